"""CPU time for one case: `opconform run`, one `vela` command for each case, and the floor.

    python benchmarks/sweep.py [--plan nightly] [--scaling]

Every figure is the CPU time of a whole process tree, start-up and reports included. The floor is
Vela's compile plus the reference kernels, called in this process on the same cases.
"""

import argparse
import json
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from ctypes import CDLL
from pathlib import Path

from opconform.generators.build import build_case
from opconform.generators.spec import parse_case_id
from opconform.harness.compilers.vela.worker import compile_with_regor
from opconform.harness.references.interpreters import run_litert
from opconform.plans import load_plan, select_cases

NPU = "ethos-u55-128"
SAMPLE = 40
PR_SET_CHILD_SUBREAPER = 36


def measure(command, folder):
    """CPU and wall seconds of a command and of all that it started, killed children too."""
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
    status = subprocess.run(command, cwd=folder, capture_output=True, check=False).returncode
    wall = time.monotonic() - start
    with suppress(ChildProcessError):
        while True:
            os.wait()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, wall, status


def sweep(folder, plan, jobs, *, through_pytest=False):
    options = ["--plan", str(plan), "--npu", NPU, "--shrink-time", "0"]
    command = ["opconform", "run", "--jobs", str(jobs), *options]
    if through_pytest:
        command = ["pytest", "--pyargs", "opconform", "-n", str(jobs), "--opconform=" + " ".join(options)]
    cpu, wall, status = measure([sys.executable, "-m", *command], folder)
    if status not in (0, 1):
        sys.exit(f"{command} ended with status {status}")
    return cpu, wall


def vela_command(folder, ids):
    """CPU seconds of one command, over a sample of the cases."""
    vela = [Path(sys.executable).with_name("vela"), "model.tflite", "--accelerator-config", NPU]
    times = []
    for case_id in random.Random(0).sample(ids, min(SAMPLE + 1, len(ids))):
        (folder / "model.tflite").write_bytes(build_case(parse_case_id(case_id)).model)
        times.append(measure(vela, folder)[0])
    return sum(times[1:]) / len(times[1:])  # The first may have written bytecode.


@contextmanager
def silence():
    kept = [os.dup(1), os.dup(2)]
    with Path(os.devnull).open("w") as nowhere:
        for descriptor in (1, 2):
            os.dup2(nowhere.fileno(), descriptor)
    yield
    sys.stdout.flush()
    CDLL(None).fflush(None)
    for descriptor, copy in enumerate(kept, 1):
        os.dup2(copy, descriptor)


def floor(run):
    """CPU seconds for one case, over those that were right: the others might kill this process."""
    records = map(json.loads, (run / "results.jsonl").open())
    ids = [r["case"] for r in records if r["outcome"] in ("pass", "fallback") and r["reference"] == "litert"]
    seconds = 0.0
    with silence():
        for start in range(0, len(ids), 100):
            cases = [build_case(parse_case_id(case_id)) for case_id in ids[start : start + 100]]
            began = time.process_time()
            for case in cases:
                compile_with_regor((f"--accelerator-config={NPU}",), case.model)
            for case in cases:
                with suppress(RuntimeError, ValueError):
                    run_litert(
                        case.model, [(t.dtype, t.shape) for t in case.graph.input_tensors], case.input_sets
                    )
            seconds += time.process_time() - began
    return seconds / len(ids)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plan", default="nightly")
    parser.add_argument("--scaling", action="store_true", help="also compare one worker, two, and pytest")
    arguments = parser.parse_args()
    CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

    specs = [parse_case_id(case_id) for case_id in select_cases(load_plan(arguments.plan))]
    single = [spec for spec in specs if len(spec.nodes) == 1]
    parts = {
        "single operators": [spec.id for spec in single if "large" not in spec.tags],
        "limit-sized": [spec.id for spec in single if "large" in spec.tags],
        "the whole plan": [spec.id for spec in specs],
    }
    print("| Cases | Count | `vela` command | `opconform run` | Less by | Floor | Over the floor |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for title, ids in parts.items():
        if not ids:
            continue
        with tempfile.TemporaryDirectory() as name:
            folder, plan = Path(name), arguments.plan
            if len(ids) < len(specs):
                (plan := folder / "plan.toml").write_text(f"cases = {json.dumps(ids)}")
            ours, theirs = sweep(folder, plan, 2)[0] / len(ids), vela_command(folder, ids)
            least = floor(next((folder / "opconform-runs").iterdir()))
        figures = f"{theirs * 1e3:.0f} ms | {ours * 1e3:.2f} ms | {theirs / ours:.0f}x | {least * 1e3:.2f} ms"
        print(f"| {title} | {len(ids):,} | {figures} | {ours / least:.1f}x |", flush=True)

    if arguments.scaling:
        with tempfile.TemporaryDirectory() as name:
            one, two = (sweep(name, arguments.plan, jobs)[1] for jobs in (1, 2))
            through_pytest = sweep(name, arguments.plan, 2, through_pytest=True)[1]
        print(f"\nWall time: one worker {one:.1f} s, two {two:.1f} s ({one / two:.2f}x)")
        print(f"Through pytest: {through_pytest:.1f} s ({through_pytest / two:.2f} of the command's)")


if __name__ == "__main__":
    main()
