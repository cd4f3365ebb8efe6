"""SUPPORTED_OPS.md. It holds nothing but results and versions, so the same results give the same bytes."""

import re
from collections.abc import Iterator

from opconform.harness.patterns.rule import counted, listing
from opconform.reports import audit
from opconform.reports.columns import merge_equal, target_meaning
from opconform.reports.limits import Limit
from opconform.reports.markdown import finding_lines, folded, gap_lines, section_lines, table_lines
from opconform.reports.matrix import MEANINGS, Cell, Status, marks_used, row_meaning
from opconform.reports.remarks import remarks, tally
from opconform.reports.report import Report
from opconform.reports.sheet import Sheet, title_of, title_parts
from opconform.reports.text import markdown

SIGNATURE = "<!-- Written by opconform from measured results. Edits will be lost. -->"
SYMBOLS = {
    Status.SUPPORTED: "✅",
    Status.PARTIAL: "🔶",
    Status.CPU: "⬜",
    Status.REFUSED: "🚫",
    Status.WRONG: "❌",
    Status.UNVERIFIED: "❔",
}
_WHAT_PASSES = (
    "A case passes when it runs wholly where the compiler aims, "
    "and its output equals that of the reference kernels."
)
_HOW_TO_READ = (
    "Limits are inferred from where the compiler put each operator when it was alone in a model, "
    "and all limits of an operator apply together. Each range was tested; nothing is claimed beyond it. "
    "An effective stride is the stride, or 1 where the output has one row or column."
)


def supported_ops(report: Report) -> bytes:
    lines = [SIGNATURE, "# Supported operators", "", *gap_lines(report.runs.gaps), *_introduction(report)]
    lines += ["## Summary", "", *summary_lines(report, links=True)]
    if report.failures:
        lines += ["## Wrong results", "", "Failures by likely cause, each with its smallest case.", ""]
        lines += finding_lines(report.failures, len(report.failures))
    lines += _stale_lines(report)
    for section in report.confirmations:
        lines += section_lines(section, 2, len(section.findings))
    lines += ["## Operators", "", _HOW_TO_READ, ""]
    for row in report.rows:
        lines += _operator(report, row)
    for title, sections in report.audits:
        lines += [f"## {markdown(title)}", ""]
        lines += table_lines(["Verdict", "Cases"], [(s.title, s.summary.split()[0]) for s in sections])
        for section in sections:
            if section.findings and section.title == audit.RIGHT:
                lines += folded(section.title, finding_lines(section.findings, len(section.findings)))
            elif section.findings:
                lines += section_lines(section, 3, len(section.findings))
    return "\n".join(lines).rstrip().encode() + b"\n"


def job_summary(report: Report) -> str:
    """The short form, for the page of a CI job."""
    lines = [*gap_lines(report.runs.gaps), "## Supported operators", "", *_introduction(report)]
    lines += finding_lines(report.failures)
    lines += _stale_lines(report)
    for section in report.confirmations:
        lines += section_lines(section, 3)
    for title, sections in report.audits:
        lines += table_lines([markdown(title), ""], [(s.title, s.summary) for s in sections])
    return "\n".join([*lines, *folded("The matrix", summary_lines(report, links=False))])


def _stale_lines(report: Report) -> list[str]:
    stale = markdown(listing(report.stale_faults))
    return [f"Known faults that no longer match: {stale}.", ""] if stale else []


def _introduction(report: Report) -> Iterator[str]:
    results = sum(len(sheet.first) for sheet in report.sheets)
    yield f"Measured in {counted(results, 'result')} ({markdown(report.runs.scope)}). {_WHAT_PASSES}"
    yield ""
    rows = [
        ("Compiler", markdown(f"{build}: {sheets[0].contract}")) for build, sheets in report.builds.items()
    ]
    targets = {target for s in report.sheets for target in (s.column.target, *(t for _, t in s.reruns))}
    rows += [("Target", f"{markdown(target)}: {target_meaning(target)}") for target in sorted(targets)]
    rows.append(("Reference", markdown(listing(sorted({s.column.reference for s in report.sheets})))))
    rows.append(("Versions", markdown(", ".join(map(" ".join, report.runs.versions)))))
    yield from table_lines(["", ""], rows)


def summary_lines(report: Report, *, links: bool) -> Iterator[str]:
    """A table for each set of identical set-ups."""
    cells = [cell for matrix in report.matrices.values() for cell in matrix.values()]
    legend = [f"{SYMBOLS[s]} {MEANINGS[s]}" for s in Status if any(cell.status is s for cell in cells)]
    legend += map(" ".join, marks_used(report.matrices.values()).items())
    yield from (*(f"- {entry}" for entry in legend), "- an empty cell was not tested", "")
    texts = {s: {key: _cell(cell) for key, cell in report.matrices[s].items()} for s in report.sheets}
    for sheets in merge_equal(report.sheets, texts.get):
        own = texts[sheets[0]]
        types = [dtype for dtype in report.types if any(key[1] == dtype for key in own)]
        for builds, place in title_parts(sheets):
            yield from (f"**{markdown(builds)}**, {markdown(place)}", "")
        rows = [
            [_link(row) if links else markdown(row), *(own.get((row, dtype), "") for dtype in types)]
            for row in report.rows
            if row in sheets[0].by_row
        ]
        yield from table_lines(["Operator", *map(markdown, types)], rows)


def _cell(cell: Cell) -> str:
    text = f"**{cell.text}**" if cell.status is Status.WRONG else cell.text
    return f"{SYMBOLS[cell.status]} {text}"


def _link(row: str) -> str:
    return f"[{markdown(row)}](#{re.sub(r'[^a-z0-9_-]', '', row.lower().replace(' ', '-'))})"


def _operator(report: Report, row: str) -> Iterator[str]:
    sheets = [sheet for sheet in report.sheets if row in sheet.by_row]
    bodies = {sheet: list(_operator_body(report, sheet, row)) for sheet in sheets}
    merged = merge_equal(sheets, bodies.get)
    yield from (f"### {markdown(row)}", "")
    if meaning := row_meaning(row):
        yield from (meaning, "")
    for same in merged:
        if len(same) < len(report.sheets):
            yield from (f"**{markdown(title_of(same))}**", "")
        yield from bodies[same[0]]
    yield from finding_lines(report.failures_of(row), 10)
    ranges = {sheet: report.tested(sheet, row) for sheet in sheets}
    for same in (merged := merge_equal(sheets, ranges.get)):
        if tested := ranges[same[0]]:
            whose = f"{title_of(same)}: " if len(merged) > 1 else ""
            yield from folded("What was tested", [markdown(whose + "; ".join(tested)) + ".", ""])


def _operator_body(report: Report, sheet: Sheet, row: str) -> Iterator[str]:
    records = sheet.by_row[row]
    yield from (markdown(tally(sheet, records)), "")
    if limits := report.limits(sheet, row):
        yield from ("On the NPU:" if sheet.uses_npu else "Accepted:", "")
        yield from (*(f"- {markdown(limit.brief)}" for limit in limits), "")
        rows = [
            (markdown(limit.within), markdown(limit.beyond), f"{limit.cases:,}", _reasons(limit))
            for limit in limits
        ]
        headings = ["Limit", "Turned down", "Cases", "The compiler's reason"]
        yield from folded("What was turned down, and why", table_lines(headings, rows))
    for note in remarks(records):
        yield from (markdown(note), "")


def _reasons(limit: Limit) -> str:
    return "<br>".join(map(markdown, limit.reasons))
