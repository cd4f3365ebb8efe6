"""Results in a form so small that a million fit in memory: whatever repeats is stored once."""

from collections.abc import Callable
from itertools import chain, repeat
from sys import intern
from typing import Any

from msgspec import Struct

from opconform.harness.patterns.traits import traits_of
from opconform.harness.result import FAILURES, Outcome, Result


class Node(Struct, gc=False):
    """One operator of a case."""

    op: str
    dtype: str
    names: tuple[str, ...]
    values: tuple[Any, ...]
    """The values of the traits in `names`."""

    @property
    def traits(self) -> dict[str, Any]:
        return dict(zip(self.names, self.values, strict=True))


class Record(Struct, gc=False, kw_only=True):
    """The fields mean what they do in `Result`."""

    case: str
    layer: int | None
    nodes: tuple[Node, ...]
    size: int
    tags: tuple[str, ...]
    compiler: str
    npu: str
    target: str
    reference: str
    options: dict[str, str]
    placement: str | None
    cpu_operators: tuple[tuple[str, str], ...]
    """Each as its operator and the compiler's reason."""
    outcome: Outcome
    reason: str
    max_diff: int | float | None
    differing: int
    differences: tuple[tuple[int, list[int], int | float, int | float], ...]
    flaky: bool
    known_fault: str | None
    notes: tuple[str, ...]
    claims: tuple[tuple[str, bool, tuple[str, ...]], ...]
    """Each as its name, whether it claims the case, and its broken rules."""
    confirms: str | None
    board: str | None
    folder: str | None

    @property
    def failed(self) -> bool:
        return self.outcome in FAILURES

    @property
    def name(self) -> str:
        """What tells the case from the others of its set-up."""
        return self.case if self.layer is None else f"{self.case} layer {self.layer}"


def by_size(record: Record) -> tuple[Any, ...]:
    """The order in which the smallest case comes first, whatever order the records came in."""
    where = (record.compiler, record.confirms or "", record.npu, record.target)
    return (len(record.nodes), record.size, record.case, record.layer or 0, *where)


class _Pool(dict[Any, Any]):
    """Gives the first value that was equal to the one asked for."""

    def __missing__(self, value: Any) -> Any:
        self[value] = value
        return value


class Condenser:
    """Turns results into records that share their common parts."""

    def __init__(self) -> None:
        self._share: Callable[[Any], Any] = _Pool().__getitem__
        self._options: dict[tuple[tuple[str, str], ...], dict[str, str]] = {}
        self._cases: dict[tuple[str, int | None, int], Record] = {}

    def __call__(self, result: Result) -> Record:
        share = self._share
        twin = self._cases.get(key := (result.case, result.layer, result.size))
        options = tuple(sorted(result.options.items()))
        record = Record(
            case=twin.case if twin else result.case,
            layer=result.layer,
            nodes=twin.nodes if twin else self._nodes(result),
            size=twin.size if twin else result.size,
            tags=share(tuple(result.tags)),
            compiler=share(result.compiler),
            npu=share(result.npu),
            target=share(result.target),
            reference=share(result.reference),
            options=self._options.setdefault(options, dict(options)),
            placement=share(result.placement),
            cpu_operators=share(tuple([(cpu.op, cpu.reason) for cpu in result.cpu_operators])),
            outcome=result.outcome,
            reason=share(result.reason),
            max_diff=result.max_diff,
            differing=result.differing,
            differences=() if result.outcome is Outcome.PASS else tuple(result.differences),
            flaky=result.flaky,
            known_fault=share(result.known_fault or "known") if result.known else None,
            notes=share(tuple(result.notes)),
            claims=share(tuple([(n, v.claimed, tuple(v.broken_rules)) for n, v in result.claims.items()])),
            confirms=share(result.confirms),
            board=share(result.board),
            folder=result.folder,
        )
        if not twin:
            self._cases[key] = record
        return record

    def _nodes(self, result: Result) -> tuple[Node, ...]:
        """A node takes the next parameters for its operator. One operator with its helpers is one node."""
        if len(result.params) == 1 < len(result.ops) and (op := result.params[0].get("op")) in result.ops:
            return (self._node(op, _own_facts(result, op), result.params[0]),)
        params = result.params[::-1]
        nodes = []
        for op, facts in zip(result.ops, chain(result.facts, repeat({})), strict=False):
            axes = params.pop() if params and params[-1].get("op") == op else {}
            nodes.append(self._node(op, facts, axes))
        if params and len(nodes) == 1 == len(result.params):  # The generator has its own name for it.
            nodes = [self._node(params[0].get("op", nodes[0].op), (result.facts or [{}])[0], params[0])]
        return tuple(nodes) or (self._node("(empty)", {}, {}),)

    def _node(self, op: Any, facts: dict[str, Any], axes: dict[str, Any]) -> Node:
        traits = traits_of(facts, axes)
        values = tuple([intern(v) if type(v) is str else v for v in traits.values()])
        dtype = str(facts.get("dtype") or axes.get("dtype") or "other")
        return Node(self._share(op), self._share(dtype), self._share(tuple(traits)), values)


def _own_facts(result: Result, op: str) -> dict[str, Any]:
    """Without the type, which for an operator on a variable is that of the handle."""
    facts = next((facts for facts in result.facts if facts.get("op") == op), {})
    return {name: value for name, value in facts.items() if name != "dtype"}
