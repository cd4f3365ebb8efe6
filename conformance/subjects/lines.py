"""Lines for the terminal. They are never wrapped, so that paths and commands can be pasted."""

import shlex
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from rich.console import Console
from rich.text import Text

from opconform.harness.failure_folder import PRIVATE
from opconform.harness.judge import Trial
from opconform.harness.result import RIGHT, Outcome, Result
from opconform.reports.terminal import plain


@cache
def console() -> Console:
    return Console(highlight=False)


def say(text: str = "", style: str = "") -> None:
    console().print(plain(text, style), soft_wrap=True)


def say_table(rows: Sequence[Sequence[Text]]) -> None:
    widths = [max(cell.cell_len for cell in column) for column in zip(*rows, strict=True)]
    for row in rows:
        line = Text("  ").join(
            cell + " " * (width - cell.cell_len) for cell, width in zip(row, widths, strict=True)
        )
        line.rstrip()
        console().print(Text("  ") + line, soft_wrap=True)


def style_of(result: Result) -> str:
    return "bold red" if result.failed else "green" if result.outcome is Outcome.PASS else "yellow"


def say_trial(trial: Trial) -> None:
    result = trial.result
    reason = f": {result.reason}" if result.reason else ""
    say(f"{trial.bench.setup}: {result.outcome}{' (flaky)' * result.flaky}{reason}", style_of(result))
    for output, position, expected, actual in () if result.outcome in RIGHT else result.differences:
        say(f"  output {output} at {position}: expected {expected}, got {actual}")
    for note in result.notes:
        say(f"  {note}")
    if result.known_fault:
        say(f"  a known fault: {result.known_fault}")


def say_folder(title: str, folder: Path, trial: Trial) -> None:
    private = "  (holds your weights or data: do not publish it)" if PRIVATE in trial.case.tags else ""
    say(f"{title}: {shlex.quote(str(folder))}{private}")
