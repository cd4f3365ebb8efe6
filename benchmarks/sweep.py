"""What a sweep costs, beside one `vela` command for each case and beside the floor. Linux only.

    python benchmarks/sweep.py [cost] [scale] [memory] [start]

It prints the tables of docs/performance.md, which gives the method. `scale` and `start` go by the
clock, so they need two idle cores.
"""

import argparse
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, contextmanager, suppress
from ctypes import CDLL
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from statistics import mean, median

import msgspec
import tomli_w

from opconform.generators.build import build_case
from opconform.generators.spec import parse_case_id
from opconform.harness.compilers.vela.compiler import Vela
from opconform.harness.compilers.vela.regor_worker import compile_with_regor
from opconform.harness.compilers.vela.worker import regor_call
from opconform.harness.errors import choose
from opconform.harness.known_answer import known_answer_case
from opconform.harness.references.interpreters import run_litert
from opconform.plans import load_plan, select_cases

PLAN, NPU = "nightly", "ethos-u55-128"
SCRIPTS = Path(sys.executable).parent
COMMANDS_TIMED = 30
PR_SET_CHILD_SUBREAPER = 36


class Record(msgspec.Struct):
    case: str
    outcome: str
    notes: list[str] = []


@dataclass
class Usage:
    cpu: float
    wall: float
    status: int
    megabytes: list[float]
    records: list[Record] = field(default_factory=list)


def measure(command, folder, *, watch_memory=False):
    """What a command used, with all that it started. Orphans count too, as this process reaps them."""
    others = children(os.getpid())
    before, start, megabytes = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic(), []
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while watch_memory and process.poll() is None:
        megabytes.append(largest_worker(process.pid) * 1024 / 1e6)
        time.sleep(0.05)
    status, wall = process.wait(), time.monotonic() - start
    while orphans := children(os.getpid()) - others:
        os.waitpid(orphans.pop(), 0)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return Usage(after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, wall, status, megabytes)


def children(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return {int(child) for path in lists for child in path.read_text().split()}


def largest_worker(controller):
    """The kilobytes of the largest of the controller's children, with all that it started."""
    with suppress(OSError):
        return max(map(tree_kilobytes, children(controller)), default=0)
    return 0


def tree_kilobytes(pid):
    """Proportional set size, which counts a page that forks share only once."""
    try:
        own = int(Path(f"/proc/{pid}/smaps_rollup").read_text().partition("Pss:")[2].split()[0])
        return own + sum(map(tree_kilobytes, children(pid)))
    except (OSError, IndexError):  # It has just ended.
        return 0


def sweep(plan, *options, jobs=1, through_pytest=False, watch_memory=False):
    options = ["--plan", str(plan), "--out", "run", "--shrink-time", "0", *options]
    command = [SCRIPTS / "opconform", "run", "--jobs", str(jobs), *options]
    if through_pytest:
        command = [
            SCRIPTS / "pytest",
            "--pyargs",
            "opconform",
            f"-n{jobs}",
            f"--opconform={' '.join(options)}",
        ]
    with tempfile.TemporaryDirectory() as folder:
        usage = measure(command, folder, watch_memory=watch_memory)
        if usage.status not in (0, 1):
            sys.exit(f"{' '.join(map(str, command))} ended with status {usage.status}")
        with Path(folder, "run", "results.jsonl").open() as lines:
            usage.records = [msgspec.json.decode(line, type=Record) for line in lines]
    return usage


def single_operator_plans(folder):
    """The plan's sweeps without their limit-sized cases, and those cases."""
    plan = load_plan(PLAN)
    plan.sequence = []
    singles = select_cases(plan)
    for table in plan.sweep:
        table.limits = "small" if table.limits == "all" else table.limits
    small = {case.partition("@")[0] for case in select_cases(plan)}
    contents = msgspec.to_builtins(plan), {"cases": [c for c in singles if c.partition("@")[0] not in small]}
    paths = folder / "single.toml", folder / "limits.toml"
    for path, content in zip(paths, contents, strict=True):
        path.write_text(tomli_w.dumps(content))
    return paths


def with_arguments(records, vela):
    """Each record's case and its options for the `vela` command, unless it is a bare NPU operation."""
    for record in records:
        case = build_case(parse_case_id(record.case))
        if command := vela.command(case):
            yield case, tuple(command[2:])


def command_seconds(records, vela, folder):
    """The mean CPU time of one `vela` command, over a seeded sample of the cases."""
    times = []
    shuffled = random.Random(0).sample(records, len(records))
    for case, arguments in islice(with_arguments(shuffled, vela), COMMANDS_TIMED + 1):
        (folder / "model.tflite").write_bytes(case.model)
        times.append(measure([SCRIPTS / "vela", "model.tflite", *arguments], folder).cpu)
    return mean(times[1:])  # The first may have written bytecode.


@contextmanager
def silence():
    kept = [os.dup(1), os.dup(2)]
    with Path(os.devnull).open("w") as nowhere:
        for descriptor in (1, 2):
            os.dup2(nowhere.fileno(), descriptor)
    try:
        yield
    finally:
        sys.stdout.flush()
        CDLL(None).fflush(None)
        for descriptor, copy in enumerate(kept, 1):
            os.dup2(copy, descriptor)


def floor_seconds(records, vela, folder):
    """The mean CPU time of Regor plus LiteRT. Only right cases count: others might kill this process."""
    right = [
        record
        for record in records
        if record.outcome in ("pass", "fallback") and not any("judged by" in n for n in record.notes)
    ]
    cases, calls, seconds, count = with_arguments(right, vela), {}, 0.0, 0
    with silence(), chdir(folder):
        while batch := list(islice(cases, 100)):
            for arguments in {arguments for _, arguments in batch} - calls.keys():
                calls[arguments] = regor_call(str(folder), arguments, known_answer_case().model)
            began = time.process_time()
            for case, arguments in batch:
                compile_with_regor(calls[arguments], case.model)
            for case, _ in batch:
                layout = [(tensor.dtype, tensor.shape) for tensor in case.graph.input_tensors]
                with suppress(RuntimeError, ValueError):
                    run_litert(case.model, layout, case.input_sets)
            seconds += time.process_time() - began
            count += len(batch)
    return seconds / count


def cost(folder):
    single, limits = single_operator_plans(folder)
    vela = Vela("vela", NPU, {}, 120)
    print("| Cases | Count | `vela` command | `opconform run` | Less by | Floor | Over the floor |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for title, part in {"Single operators": single, "Limit-sized": limits, "The whole plan": PLAN}.items():
        run = sweep(part, "--npu", NPU, jobs=2)
        ours = run.cpu / len(run.records)
        theirs, least = (way(run.records, vela, folder) for way in (command_seconds, floor_seconds))
        against_command = f"{theirs * 1e3:.0f} ms | {ours * 1e3:.2f} ms | {theirs / ours:.0f}x"
        against_floor = f"{least * 1e3:.2f} ms | {ours / least:.1f}x"
        print(f"| {title} | {len(run.records):,} | {against_command} | {against_floor} |", flush=True)


def scale(folder):
    ways = {"one": {}, "two": {"jobs": 2}, "pytest": {"jobs": 2, "through_pytest": True}}
    rounds = [{name: sweep(PLAN, "--npu", NPU, **how) for name, how in ways.items()} for _ in range(2)]
    one, two, through_pytest = (
        min((runs[name] for runs in rounds), key=lambda run: run.wall) for name in ways
    )
    tenth = sweep(PLAN, "--npu", NPU, "--shard", "1/10")
    print("| Comparison | First | Second | Ratio |\n|---|--:|--:|--:|")
    row("One worker, two workers", one.wall, two.wall, "s")
    row("`pytest --pyargs opconform -n2`, `opconform run --jobs 2`", through_pytest.wall, two.wall, "s")
    row("CPU time of the plan, of a tenth of it", one.cpu, tenth.cpu, "s")


def memory(folder):
    whole, tenth = (
        sweep(PLAN, "--npu", NPU, "--shard", shard, jobs=2, watch_memory=True).megabytes
        for shard in ("1/1", "1/10")
    )
    print("| A worker with its children | First | Second | Ratio |\n|---|--:|--:|--:|")
    row("Peak in the plan, in a tenth of it", max(whole), max(tenth), "MB")
    fifth = len(whole) // 5
    early, late = (median(whole[part * fifth :][:fifth]) for part in (1, 3))
    row("Median in the fourth fifth of the run, in the second", late, early, "MB")


def start(folder):
    print("| Comparison | First | Second | Ratio |\n|---|--:|--:|--:|")
    for words in ("--help", "run --help"):
        pair = [SCRIPTS / "opconform", *words.split()], [sys.executable, "-c", "import numpy"]
        rounds = [[measure(command, folder).wall * 1e3 for command in pair] for _ in range(11)]
        row(f'`opconform {words}`, `python -c "import numpy"`', *map(median, zip(*rounds, strict=True)), "ms")


def row(title, first, second, unit):
    print(f"| {title} | {first:.0f} {unit} | {second:.0f} {unit} | {first / second:.2f} |", flush=True)


def main():
    parts = {part.__name__: part for part in (cost, scale, memory, start)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(parts)} (default: all)")
    arguments = parser.parse_args()
    CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # As opconform does, or idle threads would count against Vela.
    for name in arguments.parts or parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[choose("part", name, parts)](Path(folder))
        print()


if __name__ == "__main__":
    main()
