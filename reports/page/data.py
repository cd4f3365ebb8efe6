"""What index.html knows: the content of matrix.json, and every case with its result on each set-up.

Cases, layouts of parameters and distinct results are tables that refer to each other by position.
"""

import shlex
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

from opconform.harness.failure_folder import PRIVATE
from opconform.harness.patterns.traits import AXIS, label
from opconform.harness.records import Node, Record
from opconform.harness.replay_command import setup_arguments
from opconform.reports.columns import merge_equal, target_meaning
from opconform.reports.findings import Finding, command_for
from opconform.reports.matrix import MEANINGS, marks_used, row_meaning
from opconform.reports.report import Report
from opconform.reports.sheet import Sheet, title_of, title_parts
from opconform.reports.tables import cell_entries, finding_entry, matrix_document

_LARGEST_EXACT = 2**53


def page_data(report: Report) -> dict[str, Any]:
    cases = {name: record for sheet in report.sheets for name, record in sheet.deciding.items()}
    names = sorted(cases, key=lambda name: (len(cases[name].nodes), cases[name].size, name))
    positions = {name: position for position, name in enumerate(names)}
    layouts, states = _Layouts(), _States()
    results = [states.of_sheet(sheet, positions) for sheet in report.sheets]

    document = matrix_document(report)
    sections = [*report.confirmations, *(section for _, found in report.audits for section in found)]
    entries = [*document["confirmations"], *(s for audit in document["audits"] for s in audit["sections"])]
    for section, entry in zip(sections, entries, strict=True):
        entry.update(findings=[_finding(f, positions) for f in section.findings], alarming=section.alarming)
    return document | {
        "failures": [_finding(finding, positions) for finding in report.failures],
        "failures_of": [[_finding(f, positions) for f in report.failures_of(row)] for row in report.rows],
        "pools": [
            {
                "parts": title_parts(sheets := [sheet for pool in same for sheet in pool.sheets]),
                "setups": list(map(report.sheets.index, sheets)),
                "cells": cell_entries(same[0].matrix),
                "note": same[0].note,
            }
            for same in merge_equal(report.pools, lambda pool: pool.matrix)
        ],
        "meanings": MEANINGS,
        "marks": marks_used(report.matrices.values()),
        "targets": {state["target"]: target_meaning(state["target"]) for state in states.table},
        "rows": report.rows,
        "row_meanings": list(map(row_meaning, report.rows)),
        "types": report.types,
        "columns": [
            {
                "title": title_of(same),
                "parts": title_parts(same),
                "setups": list(map(report.sheets.index, same)),
            }
            for same in merge_equal(report.sheets, report.matrices.get)
        ],
        "names": names,
        "nodes": [[layouts.encode(node) for node in cases[name].nodes] for name in names],
        "layouts": layouts.table,
        "results": results,
        "states": states.table,
    }


def _finding(finding: Finding, positions: dict[str, int]) -> dict[str, Any]:
    return finding_entry(finding) | {
        "replay": finding.command,
        "known": finding.records[0].known_fault is not None,
        "cases": sorted({positions[record.name] for record in finding.records}),
    }


class _Layouts:
    """A node is its layout's position, then the values of the layout's parameters."""

    def __init__(self) -> None:
        self.table: list[dict[str, Any]] = []
        self._known: dict[tuple[str, str, int], tuple[int, Callable[[Sequence[Any]], Any]]] = {}

    def encode(self, node: Node) -> tuple[Any, ...]:
        key = (node.op, node.dtype, id(node.names))
        if key not in self._known:
            generated = [at for at, name in enumerate(node.names) if name.startswith(AXIS)]
            shown = generated or range(len(node.names))
            names = [
                node.names[at].removeprefix(AXIS) if generated else label(node.names[at]) for at in shown
            ]
            pick = itemgetter(*shown) if len(shown) > 1 else lambda values: tuple(values[at] for at in shown)
            self._known[key] = len(self.table), pick
            self.table.append({"op": node.op, "type": node.dtype, "axes": names})
        position, pick = self._known[key]
        return position, *pick(node.values)


class _States:
    """Most results differ only in their case, so each distinct one is stored once."""

    def __init__(self) -> None:
        self.table: list[dict[str, Any]] = []
        self._known: dict[object, int] = {}

    def of_sheet(self, sheet: Sheet, positions: dict[str, int]) -> dict[str, Any]:
        """For each case, the record that decides (or -1), and those of other targets."""
        deciding, others = [-1] * len(positions), []
        for name, record in sheet.deciding.items():
            deciding[positions[name]] = self._position(record)
        for name, target in sorted(sheet.reruns):
            for other in (sheet.first.get(name), sheet.reruns[name, target]):
                if other and other is not sheet.deciding[name]:
                    others.append((positions[name], self._position(other)))
        return {"deciding": deciding, "others": others}

    def _position(self, r: Record) -> int:
        alone = r.name if r.differences or PRIVATE in r.tags else None
        where = (r.compiler, r.npu, r.target, r.reference, id(r.options), r.board, r.confirms)
        what = (r.outcome, r.reason, r.placement, r.cpu_operators, r.max_diff, r.flaky, r.known_fault)
        key = (alone, where, what, r.notes, r.claims)
        if key not in self._known:
            self._known[key] = len(self.table)
            self.table.append(_state(r))
        return self._known[key]


def _state(record: Record) -> dict[str, Any]:
    plain = ("outcome", "reason", "placement", "cpu_operators", "max_diff", "flaky", "known_fault", "notes")
    state = {name: getattr(record, name) for name in (*plain, "claims", "target", "board", "confirms")}
    state["differences"] = [(o, at, _exact(right), _exact(got)) for o, at, right, got in record.differences]
    if PRIVATE in record.tags:
        return state | {"command": command_for(record)}
    return state | {"arguments": shlex.join(setup_arguments(record))}


def _exact(number: int | float) -> int | float | str:
    """JavaScript would round a large integer."""
    return str(number) if isinstance(number, int) and abs(number) > _LARGEST_EXACT else number
