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
from opconform.reports.report import Report
from opconform.reports.sheet import Sheet, title_of
from opconform.reports.text import one_line

_MOST_FINDINGS = 12
_INEXACT = "within tolerance"
_HEADINGS = [Outcome.PASS, _INEXACT, *list(Outcome)[1:]]
_STYLES: dict[str, str] = {
    "pass": "green",
    "error": "bold magenta",
    **{o.value: "bold red" for o in FAILURES},
}


def print_summary(report: Report, console: Console) -> None:
    print_gaps(report.runs.gaps, console)
    tallies = {sheet: _tally(report, sheet) for sheet in report.sheets}
    for sheets in merge_equal(report.sheets, tallies.get):
        console.print()
        console.print(plain(title_of(sheets), "bold"))
        console.print(_outcome_table(tallies[sheets[0]]))
    for target in sorted({sheet.column.target for sheet in report.sheets}):
        console.print(plain(f"{target}: {target_meaning(target)}", "dim"))
    if fitted := sum(cell.fitted for matrix in report.matrices.values() for cell in matrix.values()):
        console.print(plain(f"{counted(fitted, 'pass')} rest on arithmetic fitted to the reference", "dim"))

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
            print_section(Section(title, findings, summary, alarming=not known), console)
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


def _tally(report: Report, sheet: Sheet) -> dict[str, Counter[str]]:
    rows: dict[str, Counter[str]] = {}
    for (row, _), cell in report.matrices[sheet].items():
        counts = rows.setdefault(row, Counter())
        counts.update({outcome.value: number for outcome, number in cell.outcomes.items()})
        counts.update({_INEXACT: cell.inexact, "known": cell.known})
        counts[Outcome.PASS] -= cell.inexact
    return rows


def _outcome_table(rows: dict[str, Counter[str]]) -> Table:
    total: Counter[str] = sum(rows.values(), Counter())
    headings = [heading for heading in [*_HEADINGS, "known"] if total[heading] or heading == Outcome.PASS]
    names = {Outcome.PASS: "exact" if total[_INEXACT] else "pass", "known": "(known)"}
    table = Table(box=box.SIMPLE, show_footer=True, show_edge=False, pad_edge=False)
    table.add_column("operator", "all", overflow="fold")
    for heading in headings:
        style = _STYLES.get(heading, "")
        table.add_column(names.get(heading, heading), f"{total[heading]:,}", justify="right", style=style)
    for row, counts in rows.items():
        table.add_row(plain(row), *(Text(f"{counts[h]:,}" if counts[h] else "") for h in headings))
    return table
