"""Splits chosen cases by what sets them apart from the rest: first operators alone, then sequences."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise

import numpy as np

from opconform.harness.patterns.pattern import Pattern, runs_of, telling_terms
from opconform.harness.patterns.rule import matches
from opconform.harness.patterns.search import evidence, likely_causes
from opconform.harness.patterns.table import Table
from opconform.harness.records import Record

_MOST_SEQUENCE_PATTERNS, _MOST_LONERS = 30, 20
_LIKELY = 0.25
"""A pattern that more cases escape than this allows does not explain a sequence that merely fits it."""
_ENOUGH_EVIDENCE = 3.0
_VARIABLE = re.compile(
    r"""'[^' ]*' | "[^" ]*" | \([^()]*\)
    | \b0x[0-9a-fA-F]+ | (?<![A-Za-z_\d])-?\d+(?:\.\d+)?(?:e[-+]?\d+)?""",
    re.VERBOSE,
)

Chain = tuple[str, ...]
ByName = dict[str, list[Record]]


class Population:
    """The cases against which chosen ones stand out."""

    def __init__(self, records: Iterable[Record]) -> None:
        self._singles: dict[str, list[Record]] = defaultdict(list)
        self._sequences: list[Record] = []
        for _, record in sorted({record.name: record for record in records}.items()):
            (self._singles[record.nodes[0].op] if len(record.nodes) == 1 else self._sequences).append(record)
        self._tables: dict[str, Table] = {}

    def explain(
        self, chosen: Sequence[Record], contrast: set[str], hint: str = "", *, one_cause: bool = False
    ) -> list[Pattern]:
        """Each of `chosen` is in one pattern. `contrast` names the cases that are known to be different.

        With `one_cause`, an operator that shows it alone explains every sequence that it is in.
        """
        patterns = self.explain_singles(chosen, contrast, hint)
        homes = {pattern.ops[0]: pattern for pattern in reversed(patterns) if one_cause}
        rest: list[Record] = []
        for record in adopt([record for record in chosen if len(record.nodes) > 1], patterns):
            home = next((homes[node.op] for node in record.nodes if node.op in homes), None)
            (home.records if home else rest).append(record)
        return patterns + self.explain_sequences(rest, contrast, hint)

    def explain_singles(self, chosen: Sequence[Record], contrast: set[str], hint: str = "") -> list[Pattern]:
        by_op: dict[str, list[Record]] = defaultdict(list)
        for record in chosen:
            if len(record.nodes) == 1:
                by_op[record.nodes[0].op].append(record)
        found = [p for op in sorted(by_op) for p in self._alone(op, _by_name(by_op[op]), contrast, hint)]
        telling = [pattern for pattern in found if telling_terms(pattern)]
        return [part for pattern in found for part in self._with_borrowed_rules(pattern, telling, contrast)]

    def explain_sequences(
        self, chosen: Sequence[Record], contrast: set[str], hint: str = ""
    ) -> list[Pattern]:
        """For sequences in which no operator is known to be at fault alone."""
        if not (left := _by_name(chosen)):
            return []
        others = [record for record in self._sequences if record.name in contrast and record.name not in left]
        elsewhere = Counter(part for record in others for part in _parts(record))
        patterns: list[Pattern] = []
        for _ in range(_MOST_SEQUENCE_PATTERNS):
            here = Counter(part for records in left.values() for part in _parts(records[0]))
            scores = {p: evidence(n, elsewhere[p], len(left), len(others)) for p, n in here.items() if n > 1}
            ops = max(sorted(scores), key=lambda p: (scores[p] - len(p), here[p]), default=())
            if not ops or (scores[ops] < _ENOUGH_EVIDENCE and here[ops] < len(left)):
                break
            patterns += _around(ops, left, others, hint)
        if len(left) > _MOST_LONERS:
            return [*patterns, Pattern((), (), _flat(left.values()), len(others), in_sequence=True)]
        by_chain: dict[Chain, list[Record]] = defaultdict(list)
        for record in _flat(left.values()):
            by_chain[tuple(node.op for node in record.nodes)].append(record)
        for chain, records in by_chain.items():
            fitting = sum(any(runs_of(record, chain)) for record in others)
            patterns.append(Pattern(chain, (), records, fitting, in_sequence=True, leftover=True))
        return patterns

    def _alone(self, op: str, left: ByName, contrast: set[str], hint: str) -> Iterator[Pattern]:
        cases = [record.name for record in self._singles[op]]
        if op not in self._tables:
            self._tables[op] = Table([record.nodes[0] for record in self._singles[op]])
        table = self._tables[op]
        wanted = np.flatnonzero([case in left for case in cases])
        others = np.flatnonzero([case in contrast and case not in left for case in cases])
        for conditions, rows in likely_causes(table, wanted, others, hint):
            records = _flat(left.pop(cases[row]) for row in rows)
            fitting, partial = len(table.select(others, *conditions)), len(rows) < len(wanted)
            yield Pattern((op,), table.terms(conditions), records, fitting, leftover=partial)
        if left:
            yield Pattern((op,), (), _flat(left.values()), len(others), leftover=len(left) < len(wanted))

    def _with_borrowed_rules(
        self, pattern: Pattern, telling: Sequence[Pattern], contrast: set[str]
    ) -> Iterator[Pattern]:
        """A rule that another operator has proved needs less evidence."""
        if pattern.rule or not pattern.others:
            yield pattern
            return
        left = _by_name(pattern.records)
        others = [r.nodes[0].traits for r in self._singles[pattern.ops[0]] if r.name in contrast]
        for rule in dict.fromkeys(p.rule for p in telling if p.ops != pattern.ops):
            hits = [name for name, own in left.items() if matches(rule, own[0].nodes[0].traits)]
            misses = sum(matches(rule, traits) for traits in others) if hits else 0
            if hits and evidence(len(hits), misses, len(left), len(others)) > _ENOUGH_EVIDENCE:
                yield Pattern(pattern.ops, rule, _flat(map(left.pop, hits)), misses)
        if left:
            pattern.leftover |= len(records := _flat(left.values())) < len(pattern.records)
            pattern.records = records
            yield pattern


def adopt(records: Sequence[Record], patterns: Sequence[Pattern], purity: float = _LIKELY) -> list[Record]:
    """Add each record to the surest pattern of single operators that it fits. Returns the rest."""
    homes: dict[str, list[tuple[float, set[str] | None, Pattern]]] = defaultdict(list)
    for pattern in patterns:
        if (own := pattern.purity) >= purity:
            homes[pattern.ops[0]].append((own, None, pattern))
        elif own >= purity / 3 and not pattern.rule:  # Too few cases for a rule: go by the type.
            homes[pattern.ops[0]].append((own, {r.nodes[0].dtype for r in pattern.records}, pattern))
    rest: list[Record] = []
    for record in records:
        fitting = [
            (own, pattern)
            for node in record.nodes
            for own, types, pattern in homes.get(node.op, ())
            if (types is None or node.dtype in types) and matches(pattern.rule, node.traits)
        ]
        (max(fitting, key=lambda home: home[0])[1].records if fitting else rest).append(record)
    return rest


@lru_cache(maxsize=4096)
def gist(message: str) -> str:
    """A message with `#` for the numbers, quoted names and asides that vary from case to case."""
    return re.sub(r"#(?:(?:, ?|x| )#)+", "#", _VARIABLE.sub("#", message))


def _around(ops: Chain, left: ByName, others: Sequence[Record], hint: str) -> Iterator[Pattern]:
    """Takes from `left` the sequences that hold `ops`: by the neighbour or the rule that explains them."""
    others = [record for record in others if ops in _parts(record)]
    own = {name: left.pop(name) for name in sorted(left) if ops in _parts(left[name][0])}
    if len(ops) == 1 and len(others) > len(own):
        here = Counter(p for records in own.values() for p in _parts(records[0]) if len(p) == 2)
        elsewhere = Counter(part for record in others for part in _parts(record))
        for side in (0, 1):
            pairs = {p for p, n in here.items() if p[side] == ops[0] and n > 1 and 2 * n >= elsewhere[p]}
            if len(pairs) <= 4 and sum(map(here.__getitem__, pairs)) >= 0.75 * len(own):
                for pair in sorted(pairs):
                    if names := [name for name in own if pair in _parts(own[name][0])]:
                        records = _flat(map(own.pop, names))
                        yield Pattern(pair, (), records, elsewhere[pair], in_sequence=True, hub=ops[0])
                left |= own
                return
    names = list(own)
    table = Table([next(runs_of(r, ops))[-1] for r in (*(own[name][0] for name in names), *others)])
    wanted, rest = np.split(np.arange(table.size), [len(names)])
    conditions, rows = next(likely_causes(table, wanted, rest, hint), ((), wanted))
    if 2 * len(rows) < len(wanted):
        conditions, rows = (), wanted
    records, fitting = _flat(own.pop(names[row]) for row in rows), len(table.select(rest, *conditions))
    yield Pattern(ops, table.terms(conditions), records, fitting, in_sequence=True)
    left |= own


def _by_name(records: Iterable[Record]) -> ByName:
    cases = defaultdict(list)
    for record in records:
        cases[record.name].append(record)
    return cases


def _flat(cases: Iterable[list[Record]]) -> list[Record]:
    return [record for records in cases for record in records]


def _parts(record: Record) -> frozenset[Chain]:
    """Its operators, and each two that follow each other."""
    return _parts_of(*[node.op for node in record.nodes])


@lru_cache(maxsize=2**15)
def _parts_of(*ops: str) -> frozenset[Chain]:
    return frozenset({*zip(ops), *pairwise(ops)})
