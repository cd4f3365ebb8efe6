"""Everything that the reports say, worked out once for all of them."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from opconform.harness.grouping import Group, by_urgency, groups_of_one_compiler
from opconform.reports.audit import audits
from opconform.reports.axes import tested_ranges
from opconform.reports.confirmation import confirmations
from opconform.reports.findings import Finding, Section, failure_finding
from opconform.reports.limits import Limit, infer_limits
from opconform.reports.matrix import Matrix, build_matrix, row_order, type_order
from opconform.reports.pools import Pool, alike
from opconform.reports.runs import Runs, load_runs
from opconform.reports.sheet import SEQUENCES, Sheet


class Report:
    def __init__(self, runs: Runs) -> None:
        self.runs, self.sheets = runs, runs.sheets
        self.builds: dict[str, list[Sheet]] = defaultdict(list)
        for sheet in self.sheets:
            self.builds[sheet.column.build].append(sheet)
        self._limits: dict[object, list[Limit]] = {}
        self._tested: dict[object, list[str]] = {}
        self._known_reasons = {n: note.reason for info in runs.infos for n, note in info.known_faults.items()}

    @cached_property
    def groups(self) -> dict[str, list[Group]]:
        """For each compiler build, its failures by likely cause."""
        return {
            build: groups_of_one_compiler([record for sheet in sheets for record in sheet.records])
            for build, sheets in self.builds.items()
        }

    @cached_property
    def failures(self) -> list[Finding]:
        """New ones first."""
        found = [(group, self.builds[build]) for build, groups in self.groups.items() for group in groups]
        found.sort(key=lambda pair: by_urgency(pair[0]))
        return [self._finding(group, sheets) for group, sheets in found]

    def _finding(self, group: Group, sheets: list[Sheet]) -> Finding:
        return failure_finding(group, sheets, self._known_reasons, sole_compiler=len(self.builds) == 1)

    @cached_property
    def matrices(self) -> dict[Sheet, Matrix]:
        return {sheet: build_matrix(sheet, self.groups[sheet.column.build]) for sheet in self.sheets}

    @cached_property
    def pools(self) -> list[Pool]:
        return [Pool(same, self.groups[same[0].column.build], self.matrices) for same in alike(self.sheets)]

    @cached_property
    def rows(self) -> list[str]:
        return sorted({row for matrix in self.matrices.values() for row, _ in matrix}, key=row_order)

    @cached_property
    def types(self) -> list[str]:
        return sorted({dtype for matrix in self.matrices.values() for _, dtype in matrix}, key=type_order)

    @cached_property
    def audits(self) -> list[tuple[str, list[Section]]]:
        return [
            audit for build, sheets in self.builds.items() for audit in audits(sheets, self.groups[build])
        ]

    @cached_property
    def confirmations(self) -> list[Section]:
        return list(confirmations(self.sheets))

    @cached_property
    def stale_faults(self) -> list[str]:
        """Known-fault rules that met cases of their kind, and excused none."""
        reached = {
            name for info in self.runs.infos for name, note in info.known_faults.items() if note.reached
        }
        used = {group.known_fault for groups in self.groups.values() for group in groups}
        return sorted(reached - used)

    def limits(self, sheet: Sheet, row: str) -> list[Limit]:
        """NPU sizes mostly place alike, and then share one inference."""
        records = [] if row == SEQUENCES else sheet.by_row.get(row, [])
        key = tuple(
            [(r.name, r.placement, r.cpu_operators, r.outcome == "refused" and r.reason) for r in records]
        )
        if key not in self._limits:
            self._limits[key] = infer_limits(records)
        return self._limits[key]

    def tested(self, sheet: Sheet, row: str) -> list[str]:
        records = [] if row == SEQUENCES else sheet.by_row.get(row, [])
        key = tuple([record.name for record in records])
        if key not in self._tested:
            self._tested[key] = tested_ranges(records)
        return self._tested[key]

    def failures_of(self, row: str) -> list[Finding]:
        """The groups that are blamed on an operator, each with only that operator's cases."""
        return self._failures_by_row.get(row, [])

    @cached_property
    def _failures_by_row(self) -> dict[str, list[Finding]]:
        by_row = defaultdict(list)
        for build, groups in self.groups.items():
            for group in groups:
                rows = [
                    set(pattern.blamed).intersection(self.rows) or {SEQUENCES} for pattern in group.patterns
                ]
                for row in set().union(*rows):
                    part = Group([p for p, own in zip(group.patterns, rows, strict=True) if row in own])
                    by_row[row].append(self._finding(part, self.builds[build]))
        return by_row


def load_report(folders: Iterable[Path]) -> Report:
    return Report(load_runs(folders))
