"""`opconform known`."""

import sys
from argparse import ArgumentParser, Namespace
from collections import Counter, defaultdict
from pathlib import Path

from opconform.harness.errors import UsageError
from opconform.harness.interfaces import Build
from opconform.harness.known_faults import KnownFault
from opconform.harness.patterns.rule import counted
from opconform.harness.records import Record
from opconform.harness.run_folder import read_results
from opconform.reports.known_rules import faults_toml, propose_rules, with_distinct_names
from opconform.reports.runs import Runs, load_runs
from opconform.reports.text import one_line


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("folders", nargs="+", type=Path, metavar="DIR", help="run folders, or folders that hold them")
    add("--out", type=Path, metavar="FILE", help="a new file to write (default: standard output)")
    add("--new-only", action="store_true", help="leave out failures that the run already knew")
    add("--broad", action="store_true", help="one rule for each likely cause, even if it fits passing cases")
    add("--versions", metavar="RANGE", help="such as '>=5.2,<6', or '' for any (default: the run's version)")


def run(arguments: Namespace) -> int:
    runs = load_runs(arguments.folders)
    by_build: dict[tuple[str, str], list[Record]] = defaultdict(list)
    for sheet in runs.sheets:
        wanted = [record for record in sheet.records if not (arguments.new_only and record.known_fault)]
        by_build[sheet.build.core, sheet.build.version] += wanted
    entries = with_distinct_names(
        [
            entry
            for build, records in sorted(by_build.items())
            for entry in propose_rules(
                records, Build(*build), broad=arguments.broad, versions=arguments.versions
            )
        ]
    )
    tally = _try_out([KnownFault(entry) for entry in entries], runs, arguments.new_only)
    _write(faults_toml(entries), arguments.out)

    lines = [f"INCOMPLETE: {gap}" for gap in runs.gaps]
    lines.append(f"Wrote {counted(len(entries), 'rule')} for {counted(tally['excused'], 'failure')}.")
    if tally["left"]:
        lines.append(f"No rule excuses {counted(tally['left'], 'failure')}: flaky ones never are excused.")
    print(*map(one_line, lines), sep="\n", file=sys.stderr)
    return 1 if tally["left"] else 0


def _try_out(faults: list[KnownFault], runs: Runs, new_only: bool) -> Counter[str]:
    """Judge the run's failures as `run --known` will."""
    tally: Counter[str] = Counter()
    for folder, info in zip(runs.folders, runs.infos, strict=True):
        bound = {name: [f for f in faults if f.is_bound_to(build)] for name, build in info.builds.items()}
        for result in read_results(folder):
            if result.failed and not (new_only and result.known):
                excused = any(fault.excuses(result) for fault in bound.get(result.compiler, ()))
                tally["excused" if excused else "left"] += 1
    return tally


def _write(text: str, path: Path | None) -> None:
    if path is None:
        sys.stdout.write(text)
        return
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
