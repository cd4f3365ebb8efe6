"""SUPPORTED_OPS.md. It holds nothing but results and versions, so the same results give the same bytes."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from opconform.harness.patterns.rule import counted, listing
from opconform.reports import audit
from opconform.reports.columns import merge_equal, target_meaning
from opconform.reports.findings import Finding
from opconform.reports.limits import NOTHING, Limit, reason_of
from opconform.reports.markdown import finding_lines, folded, gap_lines, section_lines, table_lines
from opconform.reports.matrix import MEANINGS, Cell, Status, marks_used, row_meaning, row_statuses
from opconform.reports.pools import Pool
from opconform.reports.remarks import remarks, tally
from opconform.reports.report import Report
from opconform.reports.sheet import SEQUENCES, title_of, title_parts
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
_NEVER_PLACED = "Never accepted"
_MOST_SHOWN, _MOST_PER_OPERATOR = 15, 20


def supported_ops(report: Report) -> bytes:
    never = _never_placed(report)
    parts = {
        "Summary": summary_lines(report, links=True),
        "Wrong results": _wrong_results(report),
        "Operators": _operators(report, [row for row in report.rows if row not in never]),
        _NEVER_PLACED: _never_placed_lines(report, never),
        "Claims": _audits(report),
    }
    bodies = {title: body for title, lines in parts.items() if (body := list(lines))}
    lines = [SIGNATURE, "# Supported operators", "", *gap_lines(report.runs.gaps), *_introduction(report)]
    lines += [" · ".join(map(_link, bodies)), ""]
    for title, body in bodies.items():
        lines += [f"## {title}", "", *body]
        if title == "Summary":
            for section in report.confirmations:
                lines += section_lines(section, 2, len(section.findings))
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
    for build, sheets in report.builds.items():
        yield f"- Compiler: {markdown(f'{build}, which {sheets[0].contract}')}"
    targets = {target for s in report.sheets for target in (s.column.target, *(t for _, t in s.reruns))}
    yield from (f"- Target: {markdown(target)} ({target_meaning(target)})" for target in sorted(targets))
    yield f"- Reference: {markdown(listing(sorted({s.column.reference for s in report.sheets})))}"
    yield from (f"- Versions: {markdown(', '.join(map(' '.join, report.runs.versions)))}", "")


def summary_lines(report: Report, *, links: bool) -> Iterator[str]:
    """A table for each set of identical set-ups."""
    matrices = [pool.matrix for pool in report.pools]
    used = {cell.status for matrix in matrices for cell in matrix.values()}
    legend = [f"{SYMBOLS[status]} {MEANINGS[status]}" for status in Status if status in used]
    legend += map(" ".join, marks_used(matrices).items())
    yield from ("A cell counts the cases of one operator alone, by the type of its input.", "")
    yield from (*(f"- {entry}" for entry in legend), "- an empty cell was not tested", "")
    texts = {pool: {key: _cell(cell) for key, cell in pool.matrix.items()} for pool in report.pools}
    name, never = _link if links else markdown, _never_placed(report)
    for pools in merge_equal(report.pools, texts.get):
        for builds, place in title_parts(sheet for pool in pools for sheet in pool.sheets):
            yield from (f"**{markdown(builds)}**, {markdown(place)}", "")
        yield from (line for note in sorted({pool.note for pool in pools} - {""}) for line in (note, ""))
        own, tested = texts[pools[0]], pools[0].worst.by_row
        rows = [row for row in report.rows if row in tested and row not in never]
        types = [dtype for dtype in report.types if any((row, dtype) in own for row in rows)]
        if rows:
            body = [[name(row), *(own.get((row, dtype), "") for dtype in types)] for row in rows]
            yield from table_lines(["Operator", *map(markdown, types)], body)
        statuses = row_statuses(pools[0].matrix)
        for status, words in ((Status.CPU, "Always left on the CPU"), (Status.REFUSED, "Always refused")):
            if found := [markdown(row) for row in never if statuses.get(row) is status]:
                yield from (f"{SYMBOLS[status]} {words}: {', '.join(found)}.", "")


def _cell(cell: Cell) -> str:
    text = f"**{cell.text}**" if cell.status is Status.WRONG else cell.text
    return f"{SYMBOLS[cell.status]} {text}"


def _link(row: str) -> str:
    return f"[{markdown(row)}](#{re.sub(r'[^a-z0-9_-]', '', row.lower().replace(' ', '-'))})"


def _wrong_results(report: Report) -> Iterator[str]:
    def table(findings: Sequence[Finding]) -> Iterable[str]:
        rows = [
            [
                markdown(finding.title),
                markdown(finding.label),
                f"{len({record.name for record in finding.records}):,}",
                listing(map(_link, _rows_of(finding, report)), most=3),
            ]
            for finding in findings
        ]
        return table_lines(["Fault", "Shows as", "Cases", "Details under"], rows)

    if failures := report.failures:
        yield f"Failures in {counted(len(failures), 'group')}, each a likely cause, new ones first."
        yield from ("Each operator's section has the details, and a case to replay.", "")
        yield from table(failures[:_MOST_SHOWN])
        if rest := failures[_MOST_SHOWN:]:
            yield from folded(counted(len(rest), "more group"), table(rest))
    yield from _stale_lines(report)


def _rows_of(finding: Finding, report: Report) -> list[str]:
    return [op for op in finding.operators if op in report.rows] or [SEQUENCES]


def _never_placed(report: Report) -> list[str]:
    """The operators that every set-up turned down in every case, and that did no harm."""
    statuses = [row_statuses(pool.matrix) for pool in report.pools]
    return [
        row
        for row in report.rows
        if all(own.get(row, Status.CPU) in (Status.CPU, Status.REFUSED) for own in statuses)
        and not (report.failures_of(row) or row_meaning(row))
    ]


def _never_placed_lines(report: Report, rows: Sequence[str]) -> Iterator[str]:
    table = []
    for row in rows:
        by_pool = {
            pool: [
                markdown(listing(dtype for own, dtype in pool.matrix if own == row)),
                markdown(tally(pool.worst, records)),
                _reasons(map(reason_of, records), most=1),
            ]
            for pool in report.pools
            if (records := pool.worst.by_row.get(row))
        }
        for same in merge_equal(list(by_pool), by_pool.get):
            where = f" ({_title(same)})" if len(same) < len(report.pools) else ""
            table.append([markdown(row + where), *by_pool[same[0]]])
    if table:
        yield from table_lines(["Operator", "Types tested", "Cases", "The compiler's usual reason"], table)


def _title(pools: Iterable[Pool]) -> str:
    return title_of(sheet for pool in pools for sheet in pool.sheets)


def _operators(report: Report, rows: Sequence[str]) -> Iterator[str]:
    if rows:
        yield from (_HOW_TO_READ, "")
    for row in rows:
        pools = [pool for pool in report.pools if row in pool.worst.by_row]
        bodies = {pool: list(_operator_body(report, pool, row)) for pool in pools}
        yield from (f"### {markdown(row)}", "")
        if meaning := row_meaning(row):
            yield from (meaning, "")
        for same in merge_equal(pools, bodies.get):
            if len(same) < len(report.pools):
                yield from (f"**{markdown(_title(same))}**", "")
            yield from bodies[same[0]]
        if failures := report.failures_of(row):
            yield from (f"{SYMBOLS[Status.WRONG]} Failures:", "")
            yield from finding_lines(failures, _MOST_PER_OPERATOR)


def _operator_body(report: Report, pool: Pool, row: str) -> Iterator[str]:
    sheet = pool.worst
    records, limits = sheet.by_row[row], report.limits(sheet, row)
    yield from (markdown(tally(sheet, records)), "")
    if shown := [limit for limit in limits if limit.within != NOTHING]:
        yield from ("On the NPU:" if sheet.uses_npu else "Accepted:", "")
        yield from (*(f"- {markdown(limit.brief)}" for limit in shown), "")
    details = list(_turned_down(limits))
    details += [line for note in remarks(records) for line in (markdown(note), "")]
    if tested := report.tested(sheet, row):
        details += [f"Tested: {markdown('; '.join(tested))}.", ""]
    if details:
        yield from folded(
            "The compiler's reasons, and what was tested" if limits else "What was tested", details
        )


def _turned_down(limits: Sequence[Limit]) -> Iterator[str]:
    rows = [
        (markdown(limit.within), markdown(limit.beyond), f"{limit.cases:,}", _reasons(limit.reasons))
        for limit in limits
    ]
    if rows:
        yield from table_lines(["Limit", "Turned down", "Cases", "The compiler's reason"], rows)


def _reasons(reasons: Iterable[str], most: int | None = None) -> str:
    """The commonest first."""
    return "<br>".join(markdown(reason) for reason, _ in Counter(reasons).most_common(most))


def _audits(report: Report) -> Iterator[str]:
    for title, sections in report.audits:
        yield from (f"### {markdown(title)}", "")
        yield from table_lines(["Verdict", "Cases"], [(s.title, s.summary.split()[0]) for s in sections])
        for section in sections:
            if section.findings and section.title in (audit.RIGHT, audit.WRONG):
                yield from folded(section.title, finding_lines(section.findings, len(section.findings)))
            elif section.findings:
                yield from section_lines(section, 4, len(section.findings))
