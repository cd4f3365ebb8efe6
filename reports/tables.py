"""The matrix for programs and spreadsheets: matrix.json and matrix.csv."""

import csv
import io
from collections import Counter
from typing import Any

import msgspec

from opconform.harness.result import Outcome
from opconform.reports import audit
from opconform.reports.columns import target_meaning
from opconform.reports.findings import Finding, Section, portable_command
from opconform.reports.limits import Limit
from opconform.reports.matrix import Cell, Matrix
from opconform.reports.remarks import remarks, tally
from opconform.reports.report import Report
from opconform.reports.sheet import Sheet, row_of, title_of
from opconform.reports.text import spreadsheet

FORMAT = 1
JSON_SIGNATURE = '"generator": "opconform"'
CSV_SIGNATURE = "status,operator,type,compiler,version,npu,target,"


def matrix_json(report: Report) -> bytes:
    return msgspec.json.format(msgspec.json.encode(matrix_document(report))) + b"\n"


def matrix_document(report: Report) -> dict[str, Any]:
    return {
        "generator": "opconform",
        "format": FORMAT,
        "complete": not report.runs.gaps,
        "incomplete_because": report.runs.gaps,
        "scope": report.runs.scope,
        "versions": [{"name": name, "version": version} for name, version in report.runs.versions],
        "setups": [_setup(report, sheet) for sheet in report.sheets],
        "failures": [finding_entry(finding) for finding in report.failures],
        "stale_known_faults": report.stale_faults,
        "confirmations": [_section(section) for section in report.confirmations],
        "audits": [
            {"title": title, "sections": list(map(_section, found))} for title, found in report.audits
        ],
    }


def finding_entry(finding: Finding) -> dict[str, Any]:
    return {
        "label": finding.label,
        "title": finding.title,
        "details": finding.details,
        "quote": finding.quote,
        "results": len(finding.records),
        "smallest": finding.records[0].name,
        "replay": portable_command(finding.records[0]),
    }


def _section(section: Section) -> dict[str, Any]:
    findings = [finding_entry(finding) for finding in section.findings]
    return {"title": section.title, "summary": section.summary, "findings": findings}


def _setup(report: Report, sheet: Sheet) -> dict[str, Any]:
    column = sheet.column
    return msgspec.structs.asdict(column) | {
        "title": title_of([sheet]),
        "options": dict(column.options),
        "target_meaning": target_meaning(column.target),
        "uses_npu": sheet.uses_npu,
        "tolerance": sheet.contract,
        "cells": cell_entries(report.matrices[sheet]),
        "operators": {
            row: {
                "summary": tally(sheet, sheet.by_row[row]),
                "limits": [_limit(limit) for limit in report.limits(sheet, row)],
                "remarks": remarks(sheet.by_row[row]),
                "tested": report.tested(sheet, row),
            }
            for row in report.rows
            if row in sheet.by_row
        },
    }


def cell_entries(matrix: Matrix) -> list[dict[str, Any]]:
    return [
        {"operator": row, "type": dtype, "status": cell.status, "text": cell.text, **_counts(cell)}
        for (row, dtype), cell in matrix.items()
    ]


def _limit(limit: Limit) -> dict[str, Any]:
    return {name: getattr(limit, name) for name in ("within", "beyond", "reasons", "cases", "example")}


def _counts(cell: Cell) -> dict[str, int]:
    return {
        "cases": cell.cases,
        **{outcome.value: cell.outcomes[outcome] for outcome in Outcome},
        "pass_within_tolerance": cell.inexact,
        "pass_on_fitted_arithmetic": cell.fitted,
        "known": cell.known,
        "wrong_in_sequences": cell.in_sequences,
        "confirmed": cell.confirmed,
        "disagreements": cell.disagreements,
    }


def matrix_csv(report: Report) -> bytes:
    """A row for each cell, after one for each reason why the results are incomplete."""
    rows: list[dict[str, Any]] = [{"status": "INCOMPLETE", "note": gap} for gap in report.runs.gaps]
    audited: dict[str, None] = {}
    for sheet in report.sheets:
        verdicts = Counter(
            (row_of(record), record.nodes[0].dtype, f"{name}: {verdict.lower()}")
            for record in sheet.deciding.values()
            for name, claimed, _ in record.claims
            if (verdict := audit.verdict(record, claimed))
        )
        audited |= dict.fromkeys(heading for _, _, heading in verdicts)
        options = " ".join(map("=".join, sheet.column.options))
        setup = msgspec.structs.asdict(sheet.column) | {"options": options}
        for (row, dtype), cell in report.matrices[sheet].items():
            place = {"status": cell.status, "operator": row, "type": dtype}
            claims = {heading: verdicts[row, dtype, heading] for heading in audited}
            rows.append(
                place | setup | _counts(cell) | claims | {"note": target_meaning(sheet.column.target)}
            )

    headings = [
        *CSV_SIGNATURE.split(",")[:-1],
        "reference",
        "options",
        *_counts(Cell()),
        *sorted(audited),
        "note",
    ]
    text = io.StringIO()
    lines = [headings, *([row.get(heading, "") for heading in headings] for row in rows)]
    csv.writer(text).writerows([spreadsheet(str(value)) for value in line] for line in lines)
    return text.getvalue().encode()
