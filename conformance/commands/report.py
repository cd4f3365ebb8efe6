"""`opconform report`."""

from argparse import ArgumentParser, Namespace
from difflib import unified_diff
from itertools import islice
from pathlib import Path

from rich.console import Console

from opconform.harness.errors import UsageError, choose
from opconform.reports.report import Report, load_report
from opconform.reports.supported_ops import job_summary
from opconform.reports.terminal import plain, print_gaps, print_summary
from opconform.reports.write import DOCUMENTS, write_reports

_MOST_DIFF_LINES = 30


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("folders", nargs="+", type=Path, metavar="DIR", help="run folders, or folders that hold them")
    add(
        "--out", type=Path, metavar="DIR", help="default: the run's own folder, or a new one for several runs"
    )
    add("--only", action="append", metavar="KIND", help=f"write only {', '.join(DOCUMENTS)}. Repeatable")
    add("--check", action="store_true", help="write nothing; exit 1 if SUPPORTED_OPS.md in --out is stale")
    add("--markdown", action="store_true", help="print the summary as Markdown, as for a job summary")
    add("--gate", action="store_true", help="exit 1 if there are new failures, and 3 if results are missing")


def run(arguments: Namespace) -> int:
    kinds = [choose("report", kind, DOCUMENTS) for kind in arguments.only or DOCUMENTS]
    if arguments.check and not arguments.out:
        raise UsageError("--check needs --out DIR, the folder of the committed SUPPORTED_OPS.md")
    report, console = load_report(arguments.folders), Console()
    status = 0
    if arguments.check:
        status = _check(report, arguments.out, console)
    else:
        folder = arguments.out or _default_folder(report)
        write_reports(report, folder, kinds)
        if arguments.markdown:
            print(job_summary(report))
        else:
            print_summary(report, console)
            console.print(
                plain(f"Wrote {', '.join(DOCUMENTS[k].name for k in kinds)} in {folder}"), soft_wrap=True
            )
    if arguments.gate and report.runs.gaps:
        return 3
    return max(status, arguments.gate and any(not f.records[0].known_fault for f in report.failures))


def _default_folder(report: Report) -> Path:
    if len(report.runs.folders) == 1:
        return report.runs.folders[0]
    from opconform.setups.arguments import output_folder  # It imports every compiler.

    return output_folder(None, "report")


def _check(report: Report, folder: Path, console: Console) -> int:
    document = DOCUMENTS["md"]
    path, fresh = folder / document.name, document.render(report).decode().splitlines()
    print_gaps(report.runs.gaps, console)
    committed = path.read_text("utf-8-sig", errors="replace").splitlines() if path.is_file() else []
    if committed == fresh:
        console.print(plain(f"{path} is up to date."), soft_wrap=True)
        return 0
    changes = unified_diff(committed, fresh, "committed", "measured", n=0, lineterm="") if committed else ()
    for line in islice(changes, _MOST_DIFF_LINES):
        console.print(plain(line), soft_wrap=True)
    state = "stale" if committed else "missing"
    console.print(
        plain(f"{path} is {state}; run this again with --only md in place of --check."), soft_wrap=True
    )
    return 1
