"""All records of one set-up."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from opconform.harness.interfaces import Build, Tolerance
from opconform.harness.patterns.rule import counted, listing
from opconform.harness.records import Record
from opconform.harness.result import FAILURES, RIGHT, Outcome
from opconform.reports.columns import Column, is_independent, place_name

SEQUENCES = "Sequences"
JUDGED = FAILURES | RIGHT | {Outcome.DISPUTED}
WORST_FIRST = [
    Outcome(name) for name in ("mismatch", "fault", "crash", "disputed", "refused", "fallback")
] + [
    Outcome.PASS,
    Outcome.UNCHECKED,
    Outcome.ERROR,
]


class Sheet:
    def __init__(self, column: Column, build: Build, tolerance: Tolerance) -> None:
        self.column, self.build, self.tolerance = column, build, tolerance
        self.first: dict[str, Record] = {}
        """By case, on the column's own target."""
        self.reruns: dict[tuple[str, str], Record] = {}
        """By case and the target that was to confirm it."""

    def add(self, record: Record) -> None:
        """Where runs overlap, the worse record stands."""
        if record.confirms:
            key = (record.name, record.target)
            self.reruns[key] = _worse(self.reruns.get(key), record)
        else:
            self.first[record.name] = _worse(self.first.get(record.name), record)

    def keep_worst(self, records: Iterable[Record]) -> None:
        """Take the records as final, whatever their target."""
        for record in records:
            held = self.first.setdefault(record.name, record)
            if held.outcome is not record.outcome or held.failed:
                self.first[record.name] = _worse(held, record)

    @property
    def contract(self) -> str:
        tolerance = self.tolerance
        bounds = [counted(tolerance.steps, "step")] * bool(tolerance.steps)
        bounds += [f"{tolerance.relative:g} of a float output's largest magnitude"] * bool(tolerance.relative)
        return f"may differ by {listing(bounds, 'or')} ({tolerance.reason})" if bounds else "must be exact"

    @property
    def records(self) -> list[Record]:
        return [*self.first.values(), *self.reruns.values()]

    @cached_property
    def deciding(self) -> dict[str, Record]:
        """For each case in order, the record that the matrix shows: an FVP's or a board's, else the worst."""
        chosen = dict(self.first)
        for (name, _), rerun in sorted(self.reruns.items()):
            held = chosen.get(name)
            if held is None or (rerun.outcome in JUDGED and is_independent(rerun) > is_independent(held)):
                chosen[name] = rerun
            elif rerun.failed or is_independent(rerun) == is_independent(held):
                chosen[name] = _worse(held, rerun)
        return {name: chosen[name] for name in sorted(chosen)}

    @cached_property
    def by_row(self) -> dict[str, list[Record]]:
        """The deciding records of each operator alone, and of the sequences."""
        rows = defaultdict(list)
        for record in self.deciding.values():
            rows[row_of(record)].append(record)
        return dict(rows)

    @cached_property
    def uses_npu(self) -> bool:
        """Whether the compiler aims at the NPU. One that has compiled nothing may."""
        return not any(r.placement == "cpu" and not r.cpu_operators for r in self.first.values()) or any(
            r.placement in ("npu", "mixed") for r in self.first.values()
        )


def row_of(record: Record) -> str:
    return record.nodes[0].op if len(record.nodes) == 1 else SEQUENCES


def is_placed(record: Record) -> bool:
    """Whether all of it went where the compiler aims, right or wrong."""
    return record.placement is not None and not record.cpu_operators


def is_turned_down(record: Record) -> bool:
    return bool(record.cpu_operators) or record.outcome is Outcome.REFUSED


def agree(first: Record, rerun: Record) -> bool:
    """Two wrong outputs that differ are a disagreement too."""
    fields = ("outcome", "max_diff", "differing", "differences")
    return all(getattr(first, name) == getattr(rerun, name) for name in fields)


def title_of(sheets: Iterable[Sheet]) -> str:
    return "; ".join(f"{builds}, {place}" for builds, place in title_parts(sheets))


def title_parts(sheets: Iterable[Sheet]) -> list[tuple[str, str]]:
    """Compilers and places, folded so that no combination is named that was not tested."""
    npus = defaultdict(list)
    for sheet in sheets:
        column = sheet.column
        npus[column.build, column.target, column.reference].append(column.npu if sheet.uses_npu else "")
    builds = defaultdict(list)
    for (build, target, reference), names in npus.items():
        against = "" if reference == "litert" else f" against {reference}"
        builds[place_name(names, [target]) + against].append(build)
    return [(listing(names), place) for place, names in builds.items()]


def _worse(held: Record | None, record: Record) -> Record:
    if held is None:
        return record
    return min(held, record, key=lambda r: (WORST_FIRST.index(r.outcome), bool(r.known_fault), repr(r)))
