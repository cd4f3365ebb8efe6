"""The end of a run: shrinks its new failures, and writes and shows its reports."""

import time
from collections.abc import Sequence
from pathlib import Path

from rich.console import Console

from opconform.generators.build import build_case
from opconform.generators.spec import parse_case_id
from opconform.harness.bench import Bench
from opconform.harness.failure_folder import folder_name
from opconform.harness.run_folder import FAILURES, RunWriter
from opconform.known_faults import KnownFaults
from opconform.reports.diff import compare_runs
from opconform.reports.diff_text import print_diff
from opconform.reports.report import Report
from opconform.reports.runs import load_runs
from opconform.reports.terminal import plain, print_summary
from opconform.reports.write import write_reports
from opconform.subjects.evidence import evidence


def show_reports(report: Report, folder: Path, console: Console) -> None:
    write_reports(report, folder)
    print_summary(report, console)


def has_regressed(report: Report, baseline: Path, console: Console, *, timed: bool) -> bool:
    diff = compare_runs(load_runs([baseline]), report.runs, selected_only=True, timed=timed)
    print_diff(diff, console)
    return diff.regressions > 0


def shrink_new_failures(
    report: Report,
    writer: RunWriter,
    benches: Sequence[Bench],
    known: KnownFaults,
    seconds: float,
    console: Console,
) -> None:
    """Shrink the smallest case of each new group. Each gets an equal part of the time that is left."""
    from opconform.shrinking import shrink_case  # Hypothesis is slow to import, and most runs pass.

    by_setup = {(bench.setup.compiler, bench.setup.npu, bench.setup.target): bench for bench in benches}
    smallest = [
        group.smallest for groups in report.groups.values() for group in groups if not group.known_fault
    ]
    deadline, done = time.monotonic() + seconds, 0
    for position, record in enumerate(smallest):
        bench = by_setup.get((record.compiler, record.npu, record.target))
        left = deadline - time.monotonic()
        if bench is None or left <= 0:
            continue
        share = max(left / (len(smallest) - position), min(left, 2))
        with console.status(f"Shrinking a case of group {position + 1} of {len(smallest)}"):
            shrunk = shrink_case(build_case(parse_case_id(record.case)), bench, share, known)
        if shrunk:
            files = evidence(shrunk.trial, writer.info.versions, shrunk.remarks)
            writer.add_files(f"{FAILURES}/shrunk-{folder_name(shrunk.trial.result)}", files)
            done += 1
    where = writer.folder / FAILURES / "shrunk-*"
    console.print(
        plain(f"Shrunk a case of {done} of the {len(smallest)} new groups: {where}"), soft_wrap=True
    )
