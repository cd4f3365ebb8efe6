"""What a run prints when it ends. All text goes through `Text`, so none of it is read as markup."""

from collections import Counter
from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from opconform.harness.patterns.rule import counted, listing
from opconform.harness.result import FAILURES, Outcome
from opconform.reports import audit
from opconform.reports.columns import merge_equal, target_meaning
from opconform.reports.findings import Finding, Section
from opconform.reports.matrix import Matrix, Status, row_cells
from opconform.reports.report import Report
from opconform.reports.sheet import title_of
from opconform.reports.text import one_line

_MOST_FINDINGS, _MOST_KNOWN, _MOST_ROWS = 12, 3, 20
_INEXACT = "within tolerance"
_HEADINGS = [Outcome.PASS, _INEXACT, *list(Outcome)[1:]]
_STYLES: dict[str, str] = {
    "pass": "green",
    "error": "bold magenta",
    **{o.value: "bold red" for o in FAILURES},
}
_DIGEST = {
    Status.SUPPORTED: ("all pass", "green"),
    Status.PARTIAL: ("some pass", "yellow"),
    Status.CPU: ("on the CPU", ""),
    Status.REFUSED: ("refused", ""),
    Status.UNVERIFIED: ("not judged", ""),
    Status.WRONG: ("fail (cases)", "bold red"),
}


def print_summary(report: Report, console: Console) -> None:
    print_gaps(report.runs.gaps, console)
    tallies = {pool: _tally(pool.matrix) for pool in report.pools}
    for pools in merge_equal(report.pools, tallies.get):
        console.print()
        console.print(plain(title_of(sheet for pool in pools for sheet in pool.sheets), "bold"))
        if note := pools[0].note:
            console.print(plain(note, "dim"))
        if len(rows := tallies[pools[0]]) <= _MOST_ROWS:
            console.print(_outcome_table(rows))
        else:
            _print_digest(pools[0].matrix, sum(rows.values(), Counter()), console)
    for target in sorted({sheet.column.target for sheet in report.sheets}):
        console.print(plain(f"{target}: {target_meaning(target)}", "dim"))
    if fitted := sum(cell.fitted for matrix in report.matrices.values() for cell in matrix.values()):
        console.print(plain(f"{counted(fitted, 'pass')} on arithmetic fitted to the reference", "dim"))

    for title, sections in report.audits:
        console.print()
        console.print(plain(title, "bold underline"))
        for section in reversed(sections):
            print_section(section, console, most=0 if section.title == audit.RIGHT else 5)
    for section in report.confirmations:
        print_section(section, console, most=len(section.findings))
    for title, known in (("Known failures", True), ("New failures", False)):
        if findings := [f for f in report.failures if bool(f.records[0].known_fault) == known]:
            results = counted(sum(len(finding.records) for finding in findings), "result")
            summary = f"{results} in {counted(len(findings), 'group')}"
            most = _MOST_KNOWN if known else _MOST_FINDINGS
            print_section(Section(title, findings, summary, alarming=not known), console, most)
    if report.stale_faults:
        console.print()
        console.print(plain(f"Known faults that no longer match: {listing(report.stale_faults)}", "yellow"))
    console.print()


def print_gaps(gaps: Sequence[str], console: Console) -> None:
    for gap in gaps:
        console.print(plain(f"INCOMPLETE: {gap}", "bold yellow"))


def print_section(section: Section, console: Console, most: int = _MOST_FINDINGS) -> None:
    console.print()
    title = plain(section.title, "bold red" if section.alarming else "bold")
    console.print(Text.assemble(title, ": ", plain(section.summary)))
    for finding in section.findings[:most]:
        _print_finding(finding, console, "red" if section.alarming else "yellow")
    if most and (rest := section.findings[most:]):
        console.print(plain(f"  and {len(rest):,} more; the written reports have them all", "dim"))


def plain(text: str, style: str = "") -> Text:
    return Text(one_line(text), style, end="\n")


def _print_finding(finding: Finding, console: Console, style: str) -> None:
    label = plain(finding.label, style) + " " if finding.label else Text()
    lines = [label + plain(finding.title, "bold"), plain("; ".join(finding.details)), plain(finding.quote)]
    if console.is_terminal:  # A log is better left unwrapped, for searching.
        lines = [part for line in lines for part in line.wrap(console, console.width - 4)]
    lines.append(plain(finding.command, "cyan"))
    for number, line in enumerate(filter(None, lines)):
        console.print(Text("    " if number else "  • ") + line, soft_wrap=True)


def _tally(matrix: Matrix) -> dict[str, Counter[str]]:
    rows: dict[str, Counter[str]] = {}
    for row, cell in row_cells(matrix).items():
        counts = rows[row] = Counter({outcome.value: number for outcome, number in cell.outcomes.items()})
        counts.update({_INEXACT: cell.inexact, "known": cell.known})
        counts[Outcome.PASS] -= cell.inexact
    return rows


def _print_digest(matrix: Matrix, total: Counter[str], console: Console) -> None:
    """The totals, then the operators by status: a table of them all would not fit on a screen."""
    names = {Outcome.PASS.value: "exact"} if total[_INEXACT] else {}
    counts = [plain(f"{total[h]:,} {names.get(h, h)}", _STYLES.get(h, "")) for h in _HEADINGS if total[h]]
    known = f" ({total['known']:,} of the failures are known)" if total["known"] else ""
    console.print(Text(", ").join(counts) + known)
    grid = Table.grid(padding=(0, 2))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    cells = row_cells(matrix)
    for status, (heading, style) in _DIGEST.items():
        entries = [
            f"{row}({cell.failed})" if cell.failed else row
            for row, cell in cells.items()
            if cell.status is status
        ]
        if entries:
            grid.add_row(plain(heading, style), plain(", ".join(entries)))
    console.print()
    console.print(grid)
    console.print()


def _outcome_table(rows: dict[str, Counter[str]]) -> Table:
    total: Counter[str] = sum(rows.values(), Counter())
    headings = [heading for heading in [*_HEADINGS, "known"] if total[heading] or heading == Outcome.PASS]
    names = {Outcome.PASS: "exact" if total[_INEXACT] else "pass", "known": "(known)"}
    table = Table(box=box.SIMPLE, show_footer=True, show_edge=False, pad_edge=False)
    table.add_column("operator", "all", no_wrap=True, min_width=min(max(map(len, rows), default=0), 30))
    for heading in headings:
        style = _STYLES.get(heading, "")
        table.add_column(names.get(heading, heading), f"{total[heading]:,}", justify="right", style=style)
    for row, counts in rows.items():
        table.add_row(plain(row), *(Text(f"{counts[h]:,}" if counts[h] else "") for h in headings))
    return table
