"""Splits chosen cases by what sets them apart from the rest: first operators alone, then sequences."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import numpy as np

from opconform.harness.patterns.rule import Rule, Term, listing, matches, phrase
from opconform.harness.patterns.search import cover, evidence, shared
from opconform.harness.patterns.table import Table, in_order
from opconform.harness.records import Node, Record

_MOST_SEQUENCE_PATTERNS = 30
_VARIABLE = re.compile(
    r"""'[^' ]*' | "[^" ]*" | \([^()]*\)
    | \b0x[0-9a-fA-F]+ | (?<![A-Za-z_\d])-?\d+(?:\.\d+)?(?:e[-+]?\d+)?""",
    re.VERBOSE,
)


@dataclass
class Pattern:
    ops: tuple[str, ...]
    """One operator, or two that follow each other. Empty for sequences with nothing in common."""
    rule: Rule
    """What the last of `ops` is like."""
    records: list[Record]
    others: int
    """How many cases that were not chosen fit it too."""
    in_sequence: bool = False
    """Whether only sequences show it."""
    leftover: bool = False
    """Whether these are the cases of the operator that fit none of its other patterns."""

    def nodes_in(self, record: Record) -> tuple[Node, ...]:
        """The nodes of `record` that fit the pattern, if any do."""
        return next((run for run in _runs(record, self.ops) if matches(self.rule, run[-1].traits)), ())


class Population:
    """The cases against which chosen ones stand out."""

    def __init__(self, records: Iterable[Record]) -> None:
        self._singles: dict[str, list[Record]] = defaultdict(list)
        self._sequences: list[Record] = []
        for _, record in sorted({record.name: record for record in records}.items()):
            (self._singles[record.nodes[0].op] if len(record.nodes) == 1 else self._sequences).append(record)
        self._tables: dict[str, Table] = {}

    def explain(self, chosen: Sequence[Record], contrast: set[str], hint: str = "") -> list[Pattern]:
        """Each of `chosen` is in one pattern. `contrast` names the cases that are known to be different."""
        by_op: dict[str, list[Record]] = defaultdict(list)
        for record in chosen:
            by_op[record.nodes[0].op if len(record.nodes) == 1 else ""].append(record)
        sequences = by_op.pop("", [])
        patterns = [p for op in sorted(by_op) for p in self._alone(op, by_op[op], contrast, hint)]
        # A pattern that most cases escape does not explain a sequence that merely fits it.
        likely = [p for p in patterns if p.others <= 3 * len(p.records)]
        unexplained: list[Record] = []
        for record in sequences:
            home = next((pattern for pattern in likely if pattern.nodes_in(record)), None)
            (home.records if home else unexplained).append(record)
        return patterns + list(self._in_sequences(unexplained, contrast, hint))

    def _alone(self, op: str, chosen: list[Record], contrast: set[str], hint: str) -> Iterator[Pattern]:
        cases = [record.name for record in self._singles[op]]
        if op not in self._tables:
            self._tables[op] = Table([record.nodes[0] for record in self._singles[op]])
        table, left = self._tables[op], _by_name(chosen)
        wanted = np.flatnonzero([case in left for case in cases])
        others = np.flatnonzero([case in contrast and case not in left for case in cases])
        for conditions, rows in cover(table, wanted, others, exact=False, hint=hint):
            records = [record for row in rows for record in left.pop(cases[row])]
            yield Pattern((op,), table.terms(conditions), records, len(table.select(others, *conditions)))
        if left:
            rest = np.flatnonzero([case in left for case in cases])
            conditions = shared(table, rest, others, hint)
            records = [record for same_case in left.values() for record in same_case]
            fitting = len(table.select(others, *conditions))
            yield Pattern((op,), table.terms(conditions), records, fitting, leftover=len(rest) < len(wanted))

    def _in_sequences(self, chosen: list[Record], contrast: set[str], hint: str) -> Iterator[Pattern]:
        if not chosen:
            return
        left = _by_name(chosen)
        others = [record for record in self._sequences if record.name in contrast and record.name not in left]
        elsewhere = Counter(part for record in others for part in _parts(record))
        for _ in range(_MOST_SEQUENCE_PATTERNS):
            here = Counter(part for records in left.values() for part in _parts(records[0]))
            scores = {p: evidence(n, elsewhere[p], len(left), len(others)) for p, n in here.items()}
            ops = max(sorted(here), key=lambda p: (scores[p] - len(p), here[p]), default=())
            if not ops or (scores[ops] < 3 and here[ops] < len(left)):
                break
            cases = [left.pop(name) for name in sorted(left) if ops in _parts(left[name][0])]
            nodes = [next(_runs(records[0], ops))[-1] for records in cases]
            nodes += [run[-1] for record in others if (run := next(_runs(record, ops), None))]
            table, rows = Table(nodes), np.arange(len(nodes))
            conditions = shared(table, rows[: len(cases)], rows[len(cases) :], hint)
            fitting = len(table.select(rows[len(cases) :], *conditions))
            yield Pattern(ops, table.terms(conditions), [r for c in cases for r in c], fitting, True)
        if left:
            yield Pattern((), (), [record for case in left.values() for record in case], len(others), True)


def describe(patterns: Sequence[Pattern]) -> str:
    """Patterns that have the same `wording_key`, as one phrase."""
    first = patterns[0]
    if not first.ops:
        return "sequences with nothing found in common"
    subjects = listing((" → ".join(pattern.ops) for pattern in patterns), most=5)
    if first.in_sequence and len(first.ops) == 1:
        subjects += " in a sequence"
    if first.rule:
        nodes = [run[-1] for p in patterns for record in p.records if (run := p.nodes_in(record))]
        return f"{subjects} with {', '.join(_as_seen(term, nodes) for term in first.rule)}"
    if not (first.others or first.leftover):
        return f"{subjects}, all cases"
    cases = {record.name for pattern in patterns for record in pattern.records}
    return f"{subjects}, {'scattered cases' if len(cases) > 1 else 'an isolated case'}"


def _as_seen(term: Term, nodes: Sequence[Node]) -> str:
    """The term with only the values that these nodes have."""
    values = {
        node.values[node.names.index(term.trait)] if term.trait in node.names else None for node in nodes
    }
    return phrase(term.trait, in_order(values)[0], term.ordered)


def wording_key(pattern: Pattern) -> tuple[object, ...]:
    terms = [(term.trait, (term.low, term.high) if term.ordered else term.values) for term in pattern.rule]
    return (len(pattern.ops), pattern.in_sequence, *(terms or [pattern.leftover or pattern.others > 0]))


@lru_cache(maxsize=4096)
def gist(message: str) -> str:
    """A message with `#` for the numbers, quoted names and asides that vary from case to case."""
    return re.sub(r"#(?:(?:, ?|x| )#)+", "#", _VARIABLE.sub("#", message))


def _by_name(records: Iterable[Record]) -> dict[str, list[Record]]:
    cases = defaultdict(list)
    for record in records:
        cases[record.name].append(record)
    return cases


def _parts(record: Record) -> set[tuple[str, ...]]:
    ops = [node.op for node in record.nodes]
    return {*zip(ops), *pairwise(ops)}


def _runs(record: Record, ops: tuple[str, ...]) -> Iterator[tuple[Node, ...]]:
    """Each stretch of nodes that `ops` names."""
    nodes = record.nodes
    for at in range(len(ops) - 1, len(nodes) if ops else 0):
        if nodes[at].op == ops[-1] and (len(ops) == 1 or nodes[at - 1].op == ops[0]):
            yield nodes[at + 1 - len(ops) : at + 1]
