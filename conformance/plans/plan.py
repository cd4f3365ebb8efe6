"""A plan's file, and the checks that make its mistakes one clear line."""

from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, field

from opconform.generators.axes import value_text
from opconform.generators.catalog import operators
from opconform.generators.declaration import Declaration
from opconform.generators.nodes import MAX_NODES, Link
from opconform.generators.sequences import ANY, ANYWHERE, DEFAULT_SHARE
from opconform.generators.solver import Domains
from opconform.generators.spec import OPTION_TEXT, parse_case_id, parse_link
from opconform.harness.errors import UsageError, choose, unknown
from opconform.harness.npus import DEFAULT_NPU, NPUS
from opconform.harness.toml_file import Table, load_toml
from opconform.plans.plugins import load_operator_plugins

FORMAT = 1
MAX_CASES = 1_000_000
MAX_VALUES = 256
"""Of one axis or option."""
MAX_TABLES = 1000
_SWEEP_WORDS = {
    "ordinary": ("pairs", "values", "defaults", "none"),
    "unusual": ("pairs", "values", "none"),
    "limits": ("all", "small", "slow", "none"),
}

Scalar = bool | int | float | str
Listed = Scalar | Annotated[list[Scalar], Meta(min_length=1, max_length=MAX_VALUES)]
Names = str | list[str]
Rounds = Annotated[int, Meta(ge=1, le=1000)]


class Choice(Table, kw_only=True):
    """Which operators, with which values."""

    ops: Names = field(default_factory=list)
    """Operators, kinds and groups. None means all."""
    without: Names = field(default_factory=list)
    axes: dict[str, Listed] = field(default_factory=dict)


class SweepTable(Choice, kw_only=True):
    ordinary: str = "pairs"
    unusual: str = "pairs"
    limits: str = "all"
    rounds: Rounds = 1
    options: dict[str, Listed] = field(default_factory=dict)


class StepTable(Choice, kw_only=True):
    source: int | str | None = field(name="from", default=None)
    other: int | str | None = None
    keep: bool = False
    same_shape: bool = False
    unusual: bool = False

    def links(self, position: int) -> tuple[Link | None, Link | None]:
        """Where its first and second inputs come from."""
        previous = Link(position - 1, ANY) if position else None
        links = _link(self.source, previous), _link(self.other, None)
        if any(link and max(link.node, 0) >= position for link in links):
            raise UsageError(f"step {position} can only read the steps before it")
        return links


def _link(written: int | str | None, default: Link | None) -> Link | None:
    if written is None:
        return default
    return ANYWHERE if str(written).lower() == "any" else parse_link(str(written))


class SequenceTable(Table, kw_only=True):
    steps: Annotated[list[str | StepTable], Meta(min_length=1, max_length=MAX_NODES)]
    rounds: Rounds = 1
    cases: Annotated[int, Meta(ge=1, le=MAX_CASES)] | None = None
    axes: dict[str, Listed] = field(default_factory=dict)
    large: bool = False
    defaults: Annotated[float, Meta(ge=0, le=1)] = DEFAULT_SHARE
    """How often an axis keeps its first value rather than being drawn."""
    options: dict[str, Listed] = field(default_factory=dict)


class Plan(Choice, kw_only=True):
    format: int = FORMAT
    name: str = ""
    npus: list[str] = field(default_factory=lambda: [DEFAULT_NPU])
    """Used where the command names none."""
    groups: dict[str, list[str]] = field(default_factory=dict)
    sweep: Annotated[list[SweepTable], Meta(max_length=MAX_TABLES)] = field(default_factory=list)
    sequence: Annotated[list[SequenceTable], Meta(max_length=MAX_TABLES)] = field(default_factory=list)
    cases: list[str] = field(default_factory=list)
    """Ids to run as they are."""


def shipped_plans() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}


def load_plan(name_or_path: str | Path) -> Plan:
    load_operator_plugins()
    shipped, path = shipped_plans(), Path(name_or_path)
    if isinstance(name_or_path, str) and name_or_path.lower() in shipped:
        path = shipped[name_or_path.lower()]
    elif not path.exists() and not path.suffix and len(path.parts) <= 1:
        raise unknown("plan", str(name_or_path), shipped)
    plan = load_toml(path, Plan)
    if plan.format != FORMAT:
        raise UsageError(f"{path}: format {plan.format} is not the one this release reads, {FORMAT}")
    if plan == Plan():
        raise UsageError(f"{path}: the plan is empty; `[[sweep]]` alone sweeps every operator")
    plan.name = plan.name or path.stem
    try:
        plan.npus = [choose("NPU", npu, NPUS) for npu in plan.npus or [DEFAULT_NPU]]
        _check(plan)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    return plan


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def step_table(step: str | StepTable) -> StepTable:
    return StepTable(ops=step) if isinstance(step, str) else step


def chosen(plan: Plan, choice: Choice) -> list[Declaration]:
    """The operators that both `choice` and the plan as a whole allow, by name."""
    names = set(operators())
    for level in (plan, choice):
        if level.ops:
            names &= _expand(plan, as_list(level.ops))
        names -= _expand(plan, as_list(level.without))
    return [operators()[name] for name in sorted(names)]


def _expand(plan: Plan, names: Iterable[str], *, groups: bool = True) -> set[str]:
    meanings = _meanings(tuple(operators().values()))
    known = meanings | (plan.groups if groups else {})
    found: set[str] = set()
    for name in dict.fromkeys(names):
        meant = name if name in known else choose("operator or kind", name, known)
        is_group = groups and meant in plan.groups
        found.update(_expand(plan, plan.groups[meant], groups=False) if is_group else meanings[meant])
    return found


@cache
def _meanings(declarations: tuple[Declaration, ...]) -> dict[str, list[str]]:
    """The operators that each kind, and each operator's name, stands for."""
    kinds: dict[str, list[str]] = {}
    for declaration in declarations:
        kinds.setdefault(declaration.kind.lower(), []).append(declaration.name)
    return kinds | {d.name: [d.name] for d in declarations if d.name.lower() not in kinds}


def narrowed(declaration: Declaration, *levels: dict[str, Listed]) -> Domains | None:
    """The values that all levels allow and the operator takes; None if that leaves an axis with none."""
    domains: dict[str, list[Any]] = {}
    for axes in levels:
        for name, listed in axes.items():
            if axis := declaration.axis.get(name.lower()):
                values = _parsed(declaration, axis.name, as_list(listed))
                domains[axis.name] = [value for value in values if value in domains.get(axis.name, values)]
    return domains if all(domains.values()) else None


def _parsed(declaration: Declaration, name: str, listed: Sequence[Scalar]) -> list[Any]:
    values = []
    for value in listed:
        try:
            values.append(declaration.axis[name].parse(value_text(value)))
        except UsageError:
            continue  # It is for another operator; `_check_axes` has made sure of that.
    return list(dict.fromkeys(values))


def _check(plan: Plan) -> None:
    if not (plan.sweep or plan.sequence or plan.cases):
        plan.sweep = [SweepTable()]
    for text in plan.cases:
        try:
            parse_case_id(text)
        except UsageError as error:
            raise UsageError(f"case {text[:100]!r}: {error}") from None
    for members in plan.groups.values():
        _expand(plan, members, groups=False)
    _check_axes(plan.axes, chosen(plan, plan))
    unnarrowed = Plan(groups=plan.groups)
    for sweep in plan.sweep:
        for key, words in _SWEEP_WORDS.items():
            setattr(sweep, key, choose(f"value for {key}", getattr(sweep, key), words))
        _check_axes(sweep.axes, chosen(unnarrowed, sweep))
    for sequence in plan.sequence:
        steps = [step_table(step) for step in sequence.steps]
        for position, step in enumerate(steps):
            step.links(position)
            _check_axes(step.axes, chosen(unnarrowed, step))
        _check_axes(
            sequence.axes, [declaration for step in steps for declaration in chosen(unnarrowed, step)]
        )
    for options in (
        *(sweep.options for sweep in plan.sweep),
        *(sequence.options for sequence in plan.sequence),
    ):
        for name, listed in options.items():
            for word in (name, *map(value_text, as_list(listed))):
                if not OPTION_TEXT.fullmatch(word):
                    raise UsageError(f"{word!r} cannot be part of a case's compiler option")


def _check_axes(axes: dict[str, Listed], declarations: Sequence[Declaration]) -> None:
    """Each axis and each value must mean something to at least one of the operators."""
    for name, listed in axes.items():
        name = choose("axis", name, {axis for declaration in declarations for axis in declaration.axis})
        owners = [declaration for declaration in declarations if name in declaration.axis]
        for value in as_list(listed):
            if not any(_parsed(owner, name, [value]) for owner in owners):
                max(owners, key=lambda owner: len(owner.axis[name].listed)).axis[name].parse(
                    value_text(value)
                )
