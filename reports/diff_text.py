"""A diff for the terminal, and as Markdown."""

from rich.console import Console

from opconform.reports.diff import Diff
from opconform.reports.markdown import gap_lines, section_lines, table_lines
from opconform.reports.terminal import plain, print_gaps, print_section
from opconform.reports.text import markdown

MOST_GROUPS = 25


def print_diff(diff: Diff, console: Console, most: int = MOST_GROUPS) -> None:
    """Regressions come last, next to the prompt."""
    print_gaps(diff.gaps, console)
    for line in (f"Old: {diff.old}", f"New: {diff.new}", *diff.notes):
        console.print(plain(line))
    for section in reversed(diff.sections):
        print_section(section, console, most)
    console.print()
    console.print(plain(diff.verdict, "bold red" if diff.regressions else "bold green"))


def diff_markdown(diff: Diff, most: int = MOST_GROUPS) -> str:
    symbol = "❌" if diff.regressions else "❔" if diff.gaps else "✅"
    lines = [*gap_lines(diff.gaps), f"## {symbol} {diff.verdict}", ""]
    lines += [*(f"- {markdown(line)}" for line in (f"Old: {diff.old}", f"New: {diff.new}", *diff.notes)), ""]
    if diff.sections:
        rows = [(s.title, s.summary, "yes" if s.alarming else "no") for s in diff.sections]
        lines += table_lines(["Change", "Extent", "Regression"], rows)
    for section in diff.sections:
        lines += section_lines(section, 3, most)
    return "\n".join(lines)
