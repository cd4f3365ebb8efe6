"""Failures grouped by likely cause, so that a thousand failing cases read as a few faults."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from opconform.harness.patterns.causes import Pattern, Population, describe, gist, wording_key
from opconform.harness.records import Condenser, Record, by_size
from opconform.harness.result import RIGHT, Outcome, Result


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


def groups_of_one_compiler(records: list[Record]) -> list[Group]:
    symptoms = failures_by_symptom(records)
    if not symptoms:
        return []
    population = Population(records)
    right = {r.name for r in records if r.outcome in RIGHT}
    # A case that was left to the CPU says nothing about a wrong result on the NPU.
    right_as_aimed = {r.name for r in records if r.outcome in RIGHT and r.placement != "cpu"} | {
        r.name for r in records if r.outcome is Outcome.PASS
    }
    groups: list[Group] = []
    for (known_fault, outcome, message), failures in symptoms.items():
        on_cpu = outcome is Outcome.CRASH or any(r.placement == "cpu" and r.cpu_operators for r in failures)
        patterns = population.explain(failures, right if on_cpu else right_as_aimed, message)
        # One message from the compiler is one cause, wherever it shows.
        one_cause = known_fault or outcome is Outcome.CRASH
        groups += [Group(patterns)] if one_cause else map(Group, merge_alike(patterns))
    return sorted(groups, key=by_urgency)
