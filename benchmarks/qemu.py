"""`qemu`'s reset for each case, and its batches, against starting QEMU for each case.

python benchmarks/qemu.py [CASES]

All three run the same compiled cases of `smoke`, with one input set each, and must give the same outputs.
"""

import os
import shlex
import sys
import tempfile
import time
from pathlib import Path

from opconform.generators.build import build_case
from opconform.generators.spec import parse_case_id
from opconform.harness.bench import Setup
from opconform.harness.interfaces import Execution, Job
from opconform.harness.judge import judge
from opconform.plans import load_plan, select_cases
from opconform.setups.benches import open_benches
from opconform.setups.config import Config
from opconform.setups.targets import open_target
from opconform.targets.corstone.images import stock_image

CASES_PER_BOOT = 32
ROUNDS = 3


def runnable_jobs(setup: Setup, count: int) -> list[Job]:
    ids = select_cases(load_plan("smoke"), [], 0)
    cases = [build_case(parse_case_id(case_id)) for case_id in ids[:: len(ids) // count][:count]]
    for case in cases:
        case.input_sets = case.input_sets[:1]
    with open_benches([setup], Config()) as benches:
        ran = [trial for trial in judge(cases, benches) if isinstance(trial.executed, Execution)]
    return [
        Job(t.compiled, t.case.input_sets, t.case.graph.input_tensors, t.case.graph.output_tensors)
        for t in ran
    ]


def timed(setup: Setup, settings: dict, groups: list[list[Job]]) -> tuple[float, float, list]:
    """Wall and CPU seconds, QEMU's start and its own CPU time included, and the outputs."""
    target = open_target(setup, Config(content={"qemu": settings}))
    began, cpu, outputs = time.perf_counter(), sum(os.times()[:4]), []
    for jobs in groups:
        outputs += [answer.output_sets for answer in target.run(jobs)]
        target.close()  # Ends QEMU. The image stays parsed, and the NPU model warm.
    return time.perf_counter() - began, sum(os.times()[:4]) - cpu, outputs


def main(count: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        # The quickest way to start afresh, in which QEMU loads the image itself.
        fresh = Path(folder, "qemu")
        fresh.write_text(
            f'#!/bin/sh\nexec qemu-system-arm -kernel {shlex.quote(str(stock_image(300, "U55")))} "$@"\n'
        )
        fresh.chmod(0o755)
        for compiler in ("vela", "tflm"):
            setup = Setup(compiler=compiler, target="qemu")
            jobs = runnable_jobs(setup, count)
            ways = {
                "a new QEMU for each case": ({"executable": str(fresh)}, [[job] for job in jobs]),
                "a reset for each case": ({}, [jobs]),
                f"{CASES_PER_BOOT} cases for each boot": ({"cases_per_boot": CASES_PER_BOOT}, [jobs]),
            }
            rounds = [[timed(setup, *way) for way in ways.values()] for _ in range(ROUNDS)]
            assert all(way[2] == rounds[0][0][2] for results in rounds for way in results), "outputs differ"
            best = [
                [min(run[clock] for run in runs) for clock in (0, 1)] for runs in zip(*rounds, strict=True)
            ]
            print(f"{compiler}, {len(jobs)} cases, best of {ROUNDS}")
            for name, (wall, cpu) in zip(ways, best, strict=True):
                print(
                    f"  {name:26}{1000 * wall / len(jobs):6.1f} ms a case, {best[0][0] / wall:4.1f} times; "
                    f"CPU {1000 * cpu / len(jobs):6.1f} ms, {best[0][1] / cpu:4.1f} times"
                )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100)
