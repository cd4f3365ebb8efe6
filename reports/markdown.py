"""The Markdown that SUPPORTED_OPS.md and the diff have in common. Each function escapes what it is given."""

from collections.abc import Iterable, Iterator, Sequence

from opconform.reports.findings import Finding, Section, portable_command
from opconform.reports.text import markdown, markdown_code

MOST_FINDINGS = 40


def gap_lines(gaps: Sequence[str]) -> Iterator[str]:
    if gaps:
        yield "> [!WARNING]"
        yield "> **INCOMPLETE.** " + " ".join(map(markdown, gaps))
        yield ""


def table_lines(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    """The cells are Markdown already."""
    for row in (headings, ["---"] * len(headings), *rows):
        yield f"| {' | '.join(row)} |"
    yield ""


def finding_lines(findings: Sequence[Finding], most: int = MOST_FINDINGS) -> Iterator[str]:
    for finding in findings[:most]:
        label = f" ({markdown(finding.label)})" if finding.label else ""
        yield f"- **{markdown(finding.title)}**{label}: {markdown('; '.join(finding.details))}."
        if finding.quote:
            yield f"  > {markdown(finding.quote)}"
        if finding.records:
            yield from markdown_code(portable_command(finding.records[0]), "  ")
    if len(findings) > most:
        yield f"- and {len(findings) - most:,} more"
    if findings:
        yield ""


def section_lines(section: Section, level: int, most: int = MOST_FINDINGS) -> Iterator[str]:
    yield from (f"{'#' * level} {markdown(section.title)}", "", markdown(section.summary), "")
    yield from finding_lines(section.findings, most)


def folded(summary: str, lines: Iterable[str]) -> Iterator[str]:
    """`summary` is our own text."""
    yield from (f"<details><summary>{summary}</summary>", "", *lines, "</details>", "")
