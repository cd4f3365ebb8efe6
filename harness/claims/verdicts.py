"""Where a set of claims would put each operator of a graph, and why."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from msgspec import Struct

from opconform.harness.facts import Facts
from opconform.harness.graph import NPU_OPERATOR, Graph
from opconform.harness.npu_elementwise import is_npu_operation
from opconform.harness.npus import NPUS
from opconform.harness.result import ClaimVerdict
from opconform.harness.rules import Condition

NO_ENTRY = "no-entry"
"""The name of the rule that an operator breaks by having no rules."""


@dataclass(frozen=True, eq=False)
class Rule:
    name: str
    reason: str
    test: Condition | None = None
    all_of: Sequence["Rule"] = ()
    any_of: Sequence["Rule"] = ()
    when: Condition | None = None
    npus: frozenset[str] = frozenset(NPUS)
    stated: Sequence[str] = ()


@dataclass(frozen=True)
class Step:
    ops: frozenset[str]
    rules: Sequence[Rule]
    optional: bool


@dataclass(frozen=True)
class Pattern:
    name: str
    steps: Sequence[Step]
    npus: frozenset[str]


@dataclass(frozen=True)
class Baseline:
    rules: Sequence[Rule]
    exempt: frozenset[str]
    npus: frozenset[str]


class OperatorVerdict(Struct):
    claimed: bool | None
    """None where the claims do not speak of the operator."""
    broken_rules: list[str]
    """Each as `name: reason`."""
    pattern: str | None = None
    """The fused pattern that claims it."""


class _Trial:
    """One operator held to rules. Each rule is evaluated once, however many groups share it."""

    def __init__(self, facts: Facts, npu: str) -> None:
        self._facts, self._npu = facts, npu
        self._broken: dict[Rule, list[str]] = {}

    def broken(self, rules: Iterable[Rule]) -> list[str]:
        found: list[str] = []
        for rule in rules:
            if rule not in self._broken:
                self._broken[rule] = self._evaluate(rule)
            found += self._broken[rule]
        return list(dict.fromkeys(found))

    def _evaluate(self, rule: Rule) -> list[str]:
        if self._npu not in rule.npus or (rule.when and not rule.when.holds(self._facts)):
            return []
        if rule.test:
            return [] if rule.test.holds(self._facts) else [f"{rule.name}: {rule.reason}"]
        if rule.any_of:
            holds = not all(self.broken([choice]) for choice in rule.any_of)
            return [] if holds else [f"{rule.name}: {rule.reason}"]
        return self.broken(rule.all_of)


@dataclass
class Claims:
    name: str
    description: str = ""
    speaks_of: frozenset[str] | None = None
    """None for every operator."""
    baselines: list[Baseline] = field(default_factory=list)
    entries: dict[tuple[str, str], list[Rule]] = field(default_factory=dict)
    """The rules of each supported operator, by NPU and operator."""
    patterns: list[Pattern] = field(default_factory=list)
    not_expressible: dict[str, str] = field(default_factory=dict)
    """The vendor's sentences that no rule encodes, and why."""

    def verdict(self, graph: Graph, facts: Sequence[Facts], npu: str) -> ClaimVerdict | None:
        """For a whole case. None if it has an operator that the claims do not speak of."""
        verdicts = self.operator_verdicts(graph, facts, npu)
        if not verdicts or any(verdict.claimed is None for verdict in verdicts):
            return None
        broken = list(dict.fromkeys(rule for verdict in verdicts for rule in verdict.broken_rules))
        return ClaimVerdict(not broken, broken)

    def operator_verdicts(self, graph: Graph, facts: Sequence[Facts], npu: str) -> list[OperatorVerdict]:
        """One for each operator, in the graph's order. `facts` is `graph_facts(graph)`."""
        if is_npu_operation(graph):  # Claims are about TFLite's operators.
            return [OperatorVerdict(None, [])]
        trials = [_Trial(operator_facts, npu) for operator_facts in facts]
        verdicts = [
            self._alone(op.name, trial, npu) for op, trial in zip(graph.operators, trials, strict=True)
        ]
        for pattern, chain in self._chains(graph, npu):
            if any(verdicts[at].pattern for at, _ in chain):
                continue
            broken = [
                f"{pattern.name}/{rule}"
                for at, step in chain
                for rule in trials[at].broken(
                    [*self.baseline_rules(graph.operators[at].name, npu), *step.rules]
                )
            ]
            for at, _ in chain:
                if not broken:
                    verdicts[at] = OperatorVerdict(True, [], pattern.name)
                elif not verdicts[at].claimed:
                    own = verdicts[at].broken_rules
                    more = [rule for rule in broken if rule.removeprefix(f"{pattern.name}/") not in own]
                    verdicts[at] = OperatorVerdict(False, list(dict.fromkeys(own + more)))
        return verdicts

    def baseline_rules(self, op: str, npu: str) -> list[Rule]:
        return [rule for b in self.baselines if npu in b.npus and op not in b.exempt for rule in b.rules]

    def _alone(self, op: str, trial: _Trial, npu: str) -> OperatorVerdict:
        if (rules := self.entries.get((npu, op))) is not None:
            broken = trial.broken([*self.baseline_rules(op, npu), *rules])
            return OperatorVerdict(not broken, broken)
        if op != NPU_OPERATOR and (self.speaks_of is None or op in self.speaks_of):
            return OperatorVerdict(False, [f"{NO_ENTRY}: {op} is not listed as supported"])
        return OperatorVerdict(None, [])

    def _chains(self, graph: Graph, npu: str) -> Iterator[tuple[Pattern, list[tuple[int, Step]]]]:
        """Each place where a pattern's operators follow each other: by pattern, the longest match first."""
        patterns = [pattern for pattern in self.patterns if npu in pattern.npus]
        following = _sole_readers(graph) if patterns else {}

        def matches(steps: Sequence[Step], at: int | None) -> Iterator[list[tuple[int, Step]]]:
            if not steps:
                yield []
                return
            if at is not None and graph.operators[at].name in steps[0].ops:
                yield from ([(at, steps[0]), *rest] for rest in matches(steps[1:], following.get(at)))
            if steps[0].optional:
                yield from matches(steps[1:], at)

        for pattern in patterns:
            for start in range(len(graph.operators)):
                yield from ((pattern, chain) for chain in matches(pattern.steps, start) if chain)


def _sole_readers(graph: Graph) -> dict[int, int]:
    """The operator that each can be fused with: a result that anything else reads must stay in memory."""
    reads = [(tensor, at) for at, operator in enumerate(graph.operators) for tensor in set(operator.inputs)]
    uses = Counter([tensor for tensor, _ in reads] + graph.outputs)
    reader = {tensor: at for tensor, at in reads if uses[tensor] == 1}
    return {
        at: reader[operator.outputs[0]]
        for at, operator in enumerate(graph.operators)
        if len(operator.outputs) == 1 and operator.outputs[0] in reader
    }
