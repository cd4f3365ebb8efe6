"""Failures grouped by likely cause, so that a thousand failing cases read as a few faults."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from opconform.harness.patterns.causes import Population, adopt, gist
from opconform.harness.patterns.pattern import Pattern, describe, telling_terms, wording_key
from opconform.harness.records import Condenser, Record, by_size
from opconform.harness.result import RIGHT, Outcome, Result

_SAYS_NOTHING = re.compile(r"died with SIG|exited with status|hung for more than")
"""Any fault can end so."""
_FAILS_ALONE = re.compile(r"; (\w+) alone fails too")
"""Under a tolerance, the judge has run each operator of a failing sequence alone."""
_SURE = 0.8


@dataclass
class Group:
    """Records that probably have one cause."""

    patterns: list[Pattern]

    def __post_init__(self) -> None:
        self.records = sorted((r for pattern in self.patterns for r in pattern.records), key=by_size)
        """Smallest first. A case has a record for each NPU and target."""
        self.cases = list(dict.fromkeys(record.name for record in self.records))

    @property
    def smallest(self) -> Record:
        return self.records[0]

    @property
    def outcome(self) -> Outcome:
        return self.smallest.outcome

    @property
    def outcomes(self) -> str:
        """Such as `mismatch or fault`."""
        found = {record.outcome for record in self.records}
        return " or ".join(outcome for outcome in Outcome if outcome in found)

    @property
    def known_fault(self) -> str | None:
        return self.smallest.known_fault

    @property
    def fitting(self) -> int:
        """How many cases fit the description, those of the group included."""
        return len(self.cases) + sum(pattern.others for pattern in self.patterns)

    @property
    def description(self) -> str:
        """What the cases share."""
        alike = sorted(
            merge_alike(self.patterns), key=lambda patterns: -sum(len(p.records) for p in patterns)
        )
        more = f"; and {len(alike) - 3} more" if len(alike) > 3 else ""
        return "; ".join(map(describe, alike[:3])) + more


def group_failures(results: Iterable[Result | Record]) -> list[Group]:
    """New failures first, then the largest groups. Give passes too: groups are described against them."""
    condense = Condenser()
    by_compiler: dict[str, list[Record]] = defaultdict(list)
    for result in results:
        by_compiler[result.compiler].append(condense(result) if isinstance(result, Result) else result)
    groups = [group for records in by_compiler.values() for group in groups_of_one_compiler(records)]
    return sorted(groups, key=by_urgency)


def by_urgency(group: Group) -> tuple[object, ...]:
    return group.known_fault is not None, -len(group.cases), by_size(group.smallest)


def failures_by_symptom(records: Iterable[Record]) -> dict[tuple[str, Outcome, str], list[Record]]:
    """By known fault, outcome and message. A mismatch's message says only how much is wrong."""
    found = defaultdict(list)
    for record in records:
        if record.failed:
            plain = record.known_fault or record.outcome is Outcome.MISMATCH
            found[record.known_fault or "", record.outcome, "" if plain else gist(record.reason)].append(
                record
            )
    return found


def merge_alike(patterns: Iterable[Pattern]) -> list[list[Pattern]]:
    """Patterns that differ only in their operator."""
    alike = defaultdict(list)
    for pattern in patterns:
        alike[wording_key(pattern)].append(pattern)
    return list(alike.values())


def is_specific(message: str) -> bool:
    """Whether cases that share the message probably share its cause."""
    return bool(message) and not _SAYS_NOTHING.search(message)


def groups_of_one_compiler(records: list[Record]) -> list[Group]:
    symptoms = failures_by_symptom(records)
    if not symptoms:
        return []
    population = Population(records)
    right = {r.name for r in records if r.outcome in RIGHT}
    # A case that was left to the CPU says nothing about a wrong result on the NPU.
    right_as_aimed = {r.name for r in records if r.outcome in RIGHT and not _is_left_to_cpu(r)}
    compiled = {r.name for r in records if r.placement and not r.failed}
    groups: list[Group] = []
    wrong: list[Record] = []
    by_cause: dict[tuple[str, str], list[Record]] = defaultdict(list)
    for (known_fault, outcome, message), failures in symptoms.items():
        (by_cause[known_fault, message] if known_fault or outcome is Outcome.CRASH else wrong).extend(
            failures
        )
    for (_, message), failures in by_cause.items():
        # A known fault, or one message from the compiler, is one cause wherever it shows.
        one_cause = not message or is_specific(message)
        if any(record.outcome is Outcome.CRASH for record in failures):
            contrast = compiled
        else:
            contrast = right if any(map(_is_left_to_cpu, failures)) else right_as_aimed
        patterns = population.explain(failures, contrast, message, one_cause=one_cause)
        groups += map(Group, [patterns] if one_cause else by_likely_cause(patterns))
    for on_cpu, contrast in ((True, right), (False, right_as_aimed)):
        failures = [record for record in wrong if _is_left_to_cpu(record) == on_cpu]
        groups += map(Group, _wrong_results(population, failures, contrast))
    return sorted(groups, key=by_urgency)


def _wrong_results(population: Population, failures: list[Record], right: set[str]) -> list[list[Pattern]]:
    """Rounding and gross errors have different causes, but a later operator can turn one into the other.

    A fault on the target is gross: the same stray access may fault in one case and only spoil the next.
    """
    gross_names = {record.name for record in failures if record.max_diff != 1}
    singles = [record for record in failures if len(record.nodes) == 1]
    slight = [record for record in singles if record.name not in gross_names]
    gross = population.explain_singles(
        [record for record in singles if record.name in gross_names], right | {r.name for r in slight}
    )
    rounding = population.explain_singles(adopt(slight, gross, _SURE), right)
    homes = {pattern.ops[0]: pattern for pattern in reversed([*rounding, *gross])}
    sequences: list[Record] = []
    for record in failures:
        if len(record.nodes) > 1:
            home = (culprit := _FAILS_ALONE.search(record.reason)) and homes.get(culprit[1])
            (home.records if home else sequences).append(record)
    left = adopt(adopt([r for r in sequences if r.name in gross_names], gross), rounding)
    left += adopt(adopt([r for r in sequences if r.name not in gross_names], rounding), gross)
    return [
        *by_likely_cause(gross),
        *by_likely_cause(rounding),
        *by_likely_cause(population.explain_sequences(left, right)),
    ]


def by_likely_cause(patterns: Iterable[Pattern]) -> list[list[Pattern]]:
    """Without a message to go by, patterns join only by a neighbour, or by a rule that includes another."""
    causes: list[tuple[frozenset[object], list[Pattern]]] = []
    for pattern in sorted(patterns, key=lambda pattern: len(telling_terms(pattern))):
        terms = telling_terms(pattern)
        related = (
            kin for shared, kin in causes if shared and (shared <= terms or _other_end(kin[0], pattern))
        )
        if kin := next(related, None):
            kin.append(pattern)
        else:
            causes.append((terms, [pattern]))
    return [kin for _, kin in causes]


def _other_end(first: Pattern, second: Pattern) -> bool:
    """Whether both blame one attribute of one operator, as with values on each side of its default."""
    traits = [[term.trait for term in pattern.rule] for pattern in (first, second)]
    return first.ops == second.ops and len(traits[0]) == 1 and traits[0] == traits[1]


def _is_left_to_cpu(record: Record) -> bool:
    return record.placement == "cpu" and bool(record.cpu_operators)
