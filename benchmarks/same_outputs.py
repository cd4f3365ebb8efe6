"""Whether the whole `smoke` plan gives the same outputs on `sim` as on the targets that run firmware.

python benchmarks/same_outputs.py [qemu] [fvp] [board]

Each case is compiled once for the target, and those bytes also run on `sim`. `board` is the tests' GDB board
on QEMU. `fvp` is the FVP on PATH or, without one, the tests' stand-in. The exit status is 1 if a case
differs for a reason that is not traced.
"""

import shutil
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from stand_ins.board import NPU, StandInBoard, build_firmware
from stand_ins.cases import bench_on, generated
from stand_ins.fvp import install

from opconform.harness.bench import Bench
from opconform.harness.interfaces import Artifact, Cause, Execution
from opconform.harness.judge import Trial, judge
from opconform.harness.result import RIGHT, Outcome
from opconform.plans import load_plan, select_cases

CASES_PER_BOOT = 32
SAME, UNTRACED = "same outputs", "DIFFERENT, and not traced"


@contextmanager
def bench_for(target: str, folder: Path) -> Iterator[Bench]:
    if target == "board":
        with closing(StandInBoard(folder / "socket")) as board:
            entry = {"npu": NPU, "firmware": str(build_firmware(folder)), "gdb": str(board.path)}
            config = {"boards": {target: entry | {"memory_mode": "Shared_Sram"}}}
            with bench_on(target, config, time_limit=20) as bench:
                yield bench
        return
    settings: dict = {"cases_per_boot": CASES_PER_BOOT}
    if target == "fvp" and not shutil.which("FVP_Corstone_SSE-300_Ethos-U55"):
        settings |= {"executables": {"U55": str(install(folder, "U55"))}, "at_once": 1}
    with bench_on(target, {target: settings}) as bench:
        yield bench


def verdict(trial: Trial, on_sim: Trial) -> str:
    ours, sims, result = trial.executed, on_sim.executed, trial.result
    if isinstance(ours, Execution) and isinstance(sims, Execution):
        if ours.output_sets == sims.output_sets:
            return SAME
    elif not isinstance(ours, Execution) and not isinstance(sims, Execution):
        return "runs on neither"
    if result.outcome is Outcome.MISMATCH and "never written" in on_sim.result.reason:
        return "wrong on both, from bytes that were never written"  # Only sim knows which those are.
    if not result.cpu_operators:
        return UNTRACED
    if not isinstance(ours, Execution) and ours.cause is Cause.CANNOT_TELL:
        return "the firmware lacks the CPU operator, or refuses its type"
    if on_sim.result.outcome is Outcome.UNCHECKED:
        return "no reference kernel runs it for sim"
    if on_sim.result.outcome in RIGHT and result.outcome is Outcome.DISPUTED:
        return "the firmware's CPU kernel equals TFLite Micro's, not LiteRT's"
    if on_sim.result.outcome in RIGHT and "without the compiler too" in result.reason:
        return "the firmware's CPU kernel fails without Vela too"
    return UNTRACED


def compare(bench: Bench, sim: Bench) -> Counter[str]:
    ids, verdicts = select_cases(load_plan("smoke"), [], 0), Counter[str]()
    for start in range(0, len(ids), 4 * CASES_PER_BOOT):
        cases = [generated(case_id, sets=None) for case_id in ids[start : start + 4 * CASES_PER_BOOT]]
        trials = [trial for trial in judge(cases, [bench]) if isinstance(trial.compiled, Artifact)]
        verdicts["not compiled"] += len(cases) - len(trials)
        twins = judge([trial.case for trial in trials], [sim], [trial.compiled for trial in trials])
        for trial, twin in zip(trials, twins, strict=True):
            verdicts[found := verdict(trial, twin)] += 1
            if found != SAME:
                print(f"  {found}: {trial.case.id}: {trial.result.reason}", flush=True)
    return verdicts


def main(targets: list[str]) -> int:
    untraced = 0
    for target in targets:
        with TemporaryDirectory() as folder, bench_for(target, Path(folder)) as bench, bench_on("sim") as sim:
            verdicts = compare(bench, sim)
            print(f"{target}, {verdicts.total()} cases: {bench.target.versions()}")
        for found, count in verdicts.most_common():
            print(f"{count:6} {found}", flush=True)
        untraced += verdicts[UNTRACED]
    return int(untraced > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or ["qemu", "fvp", "board"]))
