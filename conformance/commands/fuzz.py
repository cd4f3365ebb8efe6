"""opconform fuzz: search off the sweep's grid for new faults."""

import os
import secrets
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from opconform.fuzzing.finds import kept_specs
from opconform.fuzzing.rounds import Judged, try_specs
from opconform.fuzzing.session import Session
from opconform.fuzzing.workers import Task, rounds_here, rounds_in_workers
from opconform.generators.catalog import find_operator
from opconform.harness.environments import cache_folder
from opconform.harness.errors import BenchError, UsageError
from opconform.harness.patterns.rule import counted
from opconform.harness.result import Outcome
from opconform.harness.run_folder import RunWriter
from opconform.known_faults import KnownFaults
from opconform.plans import load_operator_plugins
from opconform.reports.report import load_report
from opconform.reports.write import write_reports
from opconform.setups.arguments import add_setup_arguments, duration, output_folder, positive, read_setups
from opconform.setups.benches import describe, open_benches
from opconform.subjects.lines import console, say


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--time", type=duration, help="how long to draw cases (default: 10m, or no limit with --cases)")
    add("--cases", type=positive, metavar="N", help="stop after this many draws, to repeat a run exactly")
    add("--op", action="append", default=[], help="only cases with this operator. Repeatable")
    add("--seed", type=int, metavar="N", help="default: a new one, which is printed")
    add("--jobs", "-j", type=positive, metavar="N", help="workers (default: one for each core)")
    add("--known", action="append", default=[], metavar="FILE", help="more faults to pass over. Repeatable")
    add(
        "--finds",
        type=Path,
        metavar="DIR",
        help="where finds are kept for later runs (default: in the cache)",
    )
    add("--out", type=Path, metavar="DIR", help="default: a new folder under opconform-runs/")
    add_setup_arguments(parser)


def run(arguments: Namespace) -> int:
    load_operator_plugins()
    ops = sorted({find_operator(name).name for name in arguments.op})
    seed = secrets.randbelow(2**31) if arguments.seed is None else arguments.seed
    task = Task(*read_setups(arguments), arguments.known, ops, seed)
    kept = arguments.finds or cache_folder() / "fuzz-finds"
    try:
        kept.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"cannot keep finds in {kept}: {error.strerror}; give --finds") from None

    with open_benches(task.setups, task.config) as benches:
        info = describe(benches, "fuzz")
        known = KnownFaults.load(info.builds, task.known_files)
        info.plan, info.seed, info.ops, info.known_faults = "fuzz", seed, ops, known.notes()
        shareable = all(bench.target.shareable for bench in benches if bench.target)
        jobs = (arguments.jobs or os.cpu_count() or 1) if shareable else 1
        earlier = [spec for spec in kept_specs(kept) if not ops or set(spec.ops) & set(ops)]
        rounds = rounds_in_workers(task, jobs) if jobs > 1 else rounds_here(task, benches, known)
        with RunWriter(output_folder(arguments.out, "fuzz"), info) as writer, closing(rounds):
            say(f"Seed {seed}, {counted(jobs, 'job')}, {counted(len(earlier), 'earlier find')} to try first")
            session = Session(benches, known, writer, kept)
            try:
                for judged in try_specs(earlier, benches, known):
                    session.take(judged, may_shrink=False)
                drawn = _fuzz(session, rounds, arguments)
                info.complete = True
            finally:
                rounds.close()
                info.stopped = "" if info.complete else "it was cut short"
                writer.save_info()
            write_reports(load_report([writer.folder]), writer.folder)

    _print_summary(session, f"--seed {seed} --cases {drawn}", writer.folder)
    if errors := session.outcomes[Outcome.ERROR]:
        raise BenchError(f"the bench failed on {counted(errors, 'case')}")
    if _none_judged(session) and any(bench.target for bench in benches):
        raise BenchError("no case was judged")
    return int(bool(session.finds))


def _fuzz(session: Session, rounds: Iterable[list[Judged]], arguments: Namespace) -> int:
    """How many cases were drawn."""
    deadline = time.monotonic() + (arguments.time or (float("inf") if arguments.cases else 600))
    drawn = 0
    with console().status("starting") as status:
        for batch in rounds:
            for judged in batch:
                session.take(judged, may_shrink=True)
                drawn += 1
                if drawn == arguments.cases or time.monotonic() > deadline:
                    return drawn
            if drawn and time.monotonic() > deadline:
                break
            status.update(f"{drawn:,} cases, {counted(len(session.finds), 'new fault')}")
    return drawn


def _none_judged(session: Session) -> bool:
    return set(session.outcomes) <= {Outcome.UNCHECKED, Outcome.REFUSED}


def _print_summary(session: Session, repeat: str, folder: Path) -> None:
    say()
    say(", ".join(f"{number:,} {outcome}" for outcome, number in session.outcomes.most_common()))
    failures = sum(find.cases for find in session.finds)
    if session.finds:
        say(f"{counted(len(session.finds), 'new fault')}, behind {counted(failures, 'failure')}", "bold red")
    elif _none_judged(session) or not session.runs_cases:
        say("No new crash, but no output was checked", "bold yellow")
    else:
        say("No new fault", "bold green")
    say(f"To repeat this run, with its other options: {repeat}")
    say(f"Records and reports: {folder}")
