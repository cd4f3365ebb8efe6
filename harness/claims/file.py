"""A claims file, read and checked. Every error names the file and the place in it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from fnmatch import filter as matching
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, field

from opconform.harness.claims.verdicts import Baseline, Claims, Pattern, Rule, Step
from opconform.harness.errors import UsageError, choose, unknown
from opconform.harness.fact_kinds import OPERATOR, spelt
from opconform.harness.npus import NPUS
from opconform.harness.rules import Condition
from opconform.harness.toml_file import Table, convert, load_toml

FORMAT = 1
_MOST_NESTING = 32
_MOST_STEPS = 8

Names = Annotated[list[str], Meta(min_length=1)]


class _RuleTable(Table):
    reason: str = ""
    test: str | None = None
    all: Names | None = None
    any: Names | None = None
    when: str | None = None
    npus: Names | None = None
    stated: str | list[str] = field(default_factory=list)


class _BaselineTable(Table):
    rules: Names
    exempt: list[str] = field(default_factory=list)
    npus: Names | None = None


class _SupportTable(Table):
    ops: Names
    rules: list[str] = field(default_factory=list)
    npus: Names | None = None


class _StepTable(Table):
    ops: Names
    rules: list[str] = field(default_factory=list)
    optional: bool = False


class _PatternTable(Table):
    name: str
    steps: Annotated[list[_StepTable], Meta(min_length=1, max_length=_MOST_STEPS)]
    npus: Names | None = None


class _NotExpressibleTable(Table):
    stated: str
    why: str


class _File(Table):
    format: int = FORMAT
    name: str = ""
    description: str = ""
    speaks_of: Names | None = None
    rules: dict[str, Any] = field(default_factory=dict)
    baseline: list[_BaselineTable] = field(default_factory=list)
    support: list[_SupportTable] = field(default_factory=list)
    pattern: list[_PatternTable] = field(default_factory=list)
    not_expressible: list[_NotExpressibleTable] = field(default_factory=list)


def read_claims(path: Path) -> Claims:
    parsed = load_toml(path, dict[str, Any])
    if parsed.get("format", FORMAT) != FORMAT:
        raise UsageError(f"{path} has format {parsed['format']!r}, and this opconform reads format {FORMAT}")
    content = convert(parsed, _File, str(path))
    if not content.support and not content.pattern:
        raise UsageError(f"{path} claims nothing: it has no [[support]] and no [[pattern]]")
    rules = _Rules(path, content.rules)
    claims = Claims(content.name or path.stem, content.description)
    claims.not_expressible = {entry.stated: entry.why for entry in content.not_expressible}
    with _place(path, "speaks_of"):
        claims.speaks_of = _operators(content.speaks_of) if content.speaks_of else None
    for baseline in content.baseline:
        with _place(path, "[[baseline]]"):
            claims.baselines.append(
                Baseline(rules.named(baseline.rules), _operators(baseline.exempt), _npus(baseline.npus))
            )
    for support in content.support:
        with _place(path, f"[[support]] of {support.ops[0]}"):
            named, ops = rules.named(support.rules), _operators(support.ops)
            for key in ((npu, op) for npu in _npus(support.npus) for op in ops):
                claims.entries.setdefault(key, []).extend(named)
    for pattern in content.pattern:
        with _place(path, f"pattern {pattern.name!r}"):
            steps = [Step(_operators(s.ops), rules.named(s.rules), s.optional) for s in pattern.steps]
            claims.patterns.append(Pattern(pattern.name, steps, _npus(pattern.npus)))
    return claims


class _Rules:
    """The file's named rules, each built after those that it refers to."""

    def __init__(self, path: Path, tables: dict[str, Any]) -> None:
        self._path = path
        self._tables = {name: convert(t, _RuleTable, f"{path}, rule {name!r}") for name, t in tables.items()}
        self._built: dict[str, Rule] = {}
        self._heights: dict[str, int] = {}
        for name in self._tables:
            self._build(name, ())

    def named(self, names: Iterable[str]) -> list[Rule]:
        return [self._built[self._spelt(name)] for name in names]

    def _spelt(self, name: str) -> str:
        return name if name in self._tables else choose("rule", name, self._tables)

    def _build(self, name: str, users: tuple[str, ...]) -> None:
        if name in self._built:
            return
        table, where = self._tables[name], f"rule {name!r}"
        with _place(self._path, where):
            if name in users:
                raise UsageError(f"it refers to itself: {' -> '.join((*users[users.index(name) :], name))}")
            if [table.test, table.all, table.any].count(None) != 2:
                raise UsageError("it needs exactly one of test, all and any")
            if not table.reason and not table.all:
                raise UsageError("it needs a reason")
            parts = [self._spelt(part) for part in table.all or table.any or ()]
        for part in parts if len(users) <= _MOST_NESTING else ():
            self._build(part, (*users, name))
        with _place(self._path, where):
            self._heights[name] = 1 + max((self._heights.get(p, _MOST_NESTING) for p in parts), default=0)
            if self._heights[name] > _MOST_NESTING:
                raise UsageError(f"rules are nested more than {_MOST_NESTING} deep")
            self._built[name] = Rule(
                name,
                " ".join(table.reason.split()),
                test=None if table.test is None else Condition(table.test),
                all_of=self.named(table.all or ()),
                any_of=self.named(table.any or ()),
                when=None if table.when is None else Condition(table.when),
                npus=_npus(table.npus),
                stated=[table.stated] if isinstance(table.stated, str) else table.stated,
            )


@contextmanager
def _place(path: Path, where: str) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{path}, {where}: {error}") from None


def _operators(names: Iterable[str]) -> frozenset[str]:
    return frozenset(spelt(OPERATOR, name) for name in names)


def _npus(patterns: list[str] | None) -> frozenset[str]:
    found: set[str] = set()
    for pattern in patterns or ["*"]:
        if not (names := matching(NPUS, pattern.lower())):
            raise unknown("NPU", pattern, NPUS)
        found.update(names)
    return frozenset(found)
