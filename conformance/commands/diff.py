"""`opconform diff`."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from rich.console import Console

from opconform.harness.records import Condenser
from opconform.reports.diff import compare_runs
from opconform.reports.diff_text import MOST_GROUPS, diff_markdown, print_diff
from opconform.reports.runs import load_runs


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("old", type=Path, metavar="OLD_DIR", help="a run folder, or a folder of shards")
    parser.add_argument("new", type=Path, metavar="NEW_DIR", help="likewise")
    parser.add_argument("--markdown", action="store_true", help="print Markdown, as for a job summary")
    parser.add_argument("--all", action="store_true", help=f"show more than {MOST_GROUPS} groups of a change")


def run(arguments: Namespace) -> int:
    condense = Condenser()
    old, new = (load_runs([folder], condense) for folder in (arguments.old, arguments.new))
    diff = compare_runs(old, new)
    most = sys.maxsize if arguments.all else MOST_GROUPS
    if arguments.markdown:
        print(diff_markdown(diff, most))
    else:
        print_diff(diff, Console(), most)
    return 1 if diff.regressions else 3 if new.gaps else 0
