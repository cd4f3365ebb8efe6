"""Does a plan rediscover real faults of Vela's releases?

    python benchmarks/rediscovery.py [--plan nightly] [--seed 0] [--fault NAME]... [--changelog] [FOLDER]

FOLDER holds the faults; the default is ../shared/faults. A case rediscovers a fault if it has the fault's
trigger, shows the symptom of the fault's own model on the last release listed as bad, and is right on the
nearest one listed as good. In a sequence, each operator must also be right alone.
Exits 1 below seven in eight.

`--changelog` tries other defects, between the release that mended each and the one before. Any failure counts
as the symptom. Not every one shows in a release, so it exits 1 only if one has no case at all.
"""

import argparse
import re
import sys
import tomllib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path

from rediscovery_changelog import DEFECTS
from rediscovery_graphs import Trigger, operators_of
from rediscovery_triggers import TRIGGERS

from opconform.generators.build import build_case
from opconform.generators.spec import parse_case_id
from opconform.harness.bench import Bench, Setup
from opconform.harness.case import Case
from opconform.harness.compilers.vela.releases import RELEASES, SLOW_TO_INSTALL
from opconform.harness.judge import judge
from opconform.harness.layers import layer_cases
from opconform.harness.result import RIGHT, Outcome, Result
from opconform.harness.tflite import read_model
from opconform.plans import load_plan, select_cases
from opconform.setups.benches import open_benches
from opconform.setups.config import Config

GOAL = 7 / 8
ENOUGH = 3
"""Cases that show a fault. More than one says that it was not found by luck."""
TIME_LIMIT = 15.0
SHARED_FAULTS = Path(__file__).resolve().parents[2] / "shared" / "faults"


@dataclass
class Fault:
    name: str
    trigger: Trigger
    bad: str
    good: str
    example: Case | None = None
    """A model that is known to show it. Without one, any failure is its symptom."""


def read_fault(folder: Path) -> Fault:
    listed = tomllib.loads((folder / "fault.toml").read_text())
    model = (folder / "model.tflite").read_bytes()
    inputs = [path.read_bytes() for path in sorted(folder.glob("input_*.bin"))]
    example = Case(id=folder.name, model=model, graph=read_model(model), input_sets=[inputs])
    if not TRIGGERS[folder.name](operators_of(example.graph)):
        sys.exit(f"the model of {folder.name} lacks its trigger")
    bad = listed["bad"][-1]
    good = min(listed["good"], key=lambda good: distance(bad, good))
    return Fault(folder.name, TRIGGERS[folder.name], bad, good, example)


def changelog_faults() -> Iterator[Fault]:
    releases = [release for release in RELEASES if release not in SLOW_TO_INSTALL]
    for mended, triggers in DEFECTS.items():
        bad = releases[releases.index(mended) - 1]
        for name, trigger in triggers.items():
            yield Fault(name, trigger, f"vela@{bad}", f"vela@{mended}")


def distance(bad: str, good: str) -> tuple[bool, bool, int]:
    """The release with the fix is nearest, since the least else has changed in it."""

    def place(compiler: str) -> tuple[bool, int]:
        name, _, version = compiler.partition("@")
        at = RELEASES.index(version)
        return name == "vela-regor" or (name == "vela" and at >= RELEASES.index("5.0.0")), at

    (bad_core, bad_at), (good_core, good_at) = place(bad), place(good)
    return bad_core != good_core, good_at < bad_at, abs(good_at - bad_at)


def symptom(result: Result) -> tuple[object, ...]:
    """Last-bit errors are told from gross ones, and crashes by their message without names and numbers."""
    if result.outcome is Outcome.MISMATCH:
        return result.outcome, result.max_diff == 1
    if result.outcome is Outcome.CRASH:
        return result.outcome, re.sub(r"\S*\d\S*|'.*'|\[.*\]", "", result.reason).split()[:6]
    return (result.outcome,)


def rediscoveries(fault: Fault, cases: list[Case], bench: Callable[[str], Bench]) -> Iterator[Result]:
    def run(compiler: str, some: list[Case]) -> list[Result]:
        return [trial.result for trial in judge(some, [bench(compiler)])]

    known = run(fault.bad, [fault.example])[0] if fault.example else None
    if known and known.outcome is Outcome.PASS:
        sys.exit(f"the model of {fault.name} passes on {fault.bad}")
    fine = {Outcome.PASS} if known and known.outcome is Outcome.FALLBACK else RIGHT
    for case in sorted(cases, key=lambda case: (len(case.graph.operators), len(case.id))):
        (result,) = run(fault.bad, [case])
        shows = symptom(result) == symptom(known) if known else result.failed
        if shows and run(fault.good, [case])[0].outcome in fine:
            layers = layer_cases(case, bench(fault.bad).setup) if len(case.graph.operators) > 1 else []
            if not any(layer.failed for layer in run(fault.bad, layers)):
                yield result


def cases_by_fault(ids: list[str], faults: list[Fault]) -> dict[str, list[Case]]:
    triggered = {fault.name: [] for fault in faults}
    for text in ids:
        case = build_case(parse_case_id(text))
        operators = operators_of(case.graph)
        # Old releases hang on the largest limits, which must not count as the symptom of every defect.
        for fault in [f for f in faults if f.example] if {"limit", "large"} <= {*case.tags} else faults:
            if fault.trigger(operators):
                triggered[fault.name].append(case)
    return triggered


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path, default=SHARED_FAULTS)
    parser.add_argument("--plan", default="nightly")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--fault", action="append", default=[], help="only this one")
    parser.add_argument("--changelog", action="store_true")
    arguments = parser.parse_args()
    shared = (read_fault(path.parent) for path in sorted(arguments.folder.glob("*/fault.toml")))
    faults = list(changelog_faults() if arguments.changelog else shared)
    faults = [fault for fault in faults if fault.name in arguments.fault or not arguments.fault]
    if not faults:
        parser.error(f"no such fault in {arguments.folder}")
    triggered = cases_by_fault(select_cases(load_plan(arguments.plan), seed=arguments.seed), faults)

    found = 0
    with ExitStack() as stack:

        @cache
        def bench(compiler: str) -> Bench:
            return stack.enter_context(
                open_benches([Setup(compiler=compiler, time_limit=TIME_LIMIT)], Config())
            )[0]

        print(f"{'fault':40}{'bad':19}{'good':19}{'cases':>6}{'show it':>8}  smallest")
        for fault in faults:
            results = list(islice(rediscoveries(fault, triggered[fault.name], bench), ENOUGH))
            found += bool(results)
            smallest = min(results, key=lambda result: result.size).case if results else "MISSED"
            counts = f"{len(triggered[fault.name]):6}{len(results):8}"
            print(f"{fault.name:40}{fault.bad:19}{fault.good:19}{counts}  {smallest}", flush=True)
    print(f"\nrediscovered {found} of {len(faults)}")
    return int(not all(triggered.values()) if arguments.changelog else found < GOAL * len(faults))


if __name__ == "__main__":
    sys.exit(main())
