"""`opconform doctor`: what is installed, and whether each set-up gives known answers."""

import shutil
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from dataclasses import replace
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np

from opconform.generators.build import build_case
from opconform.generators.spec import parse_case_id
from opconform.harness.bench import Bench, Setup
from opconform.harness.case import Case
from opconform.harness.environments import cache_folder
from opconform.harness.errors import BenchError
from opconform.harness.graph import Graph, Operator, Quantization, Tensor
from opconform.harness.interfaces import Failure
from opconform.harness.judge import Trial, judge
from opconform.harness.known_answer import known_answer_case, prove_bench
from opconform.harness.result import RIGHT, Outcome
from opconform.harness.tflite import write_model
from opconform.plans import load_plan, select_cases
from opconform.setups.arguments import add_setup_arguments, read_setups
from opconform.setups.benches import open_benches
from opconform.setups.config import Config
from opconform.targets.boards.pool import BoardPool
from opconform.targets.corstone.images import DIGESTS, stock_image
from opconform.targets.corstone.target import Corstone

_TOOLS = (
    ("qemu-system-arm", "--target qemu and --compiler tflm", "apt install qemu-system-arm"),
    ("FVP_Corstone_SSE-300_Ethos-U55", "--target fvp", "download it from Arm, and add it to PATH or [fvp]"),
    ("arm-none-eabi-gcc", "TVM on a Cortex-M55", "apt install gcc-arm-none-eabi libnewlib-arm-none-eabi"),
    ("gdb-multiarch", "bare-metal boards", "apt install gdb-multiarch, or name another as `debugger`"),
    ("ssh", "Linux boards", "apt install openssh-client"),
)
_PACKAGES = (
    ("tflite_micro", "a second opinion on mismatches", "it is built only for Linux on x86-64"),
    ("tvm", "--compiler tvm", "in opconform's source folder, run: pip install '.[tvm]'"),
)
_BATCH_SAMPLE = 6
_LOG_LINES = 15
OK, ABSENT, FAILED = "ok", "absent", "FAILED"


class Finding(NamedTuple):
    state: str
    text: str
    log: str = ""


def add_arguments(parser: ArgumentParser) -> None:
    add_setup_arguments(parser)
    parser.add_argument(
        "--fetch",
        action="store_true",
        help="also put all of Arm's firmware into the cache, for a runner with no network",
    )


def run(arguments: Namespace) -> int:
    setups, config = read_setups(arguments)
    sections = [("tools", _tools())]
    sections += [("cache", _fetch())] if arguments.fetch else []
    sections += [(str(setup), _examine(setup, config)) for setup in setups]
    failed = 0
    for title, findings in sections:
        print(title, flush=True)
        for finding in _until_broken(findings):
            failed += finding.state == FAILED
            print(f"  {finding.state:7}{finding.text}", flush=True)
            for line in finding.log.strip().splitlines()[-_LOG_LINES:]:
                print(f"{'':9}| {''.join(filter(str.isprintable, line))}")
    if failed:
        raise BenchError(f"{failed} of the checks failed")
    return 0


def _until_broken(findings: Iterator[Finding]) -> Iterator[Finding]:
    try:
        yield from findings
    except BenchError as error:
        yield Finding(FAILED, str(error))


def _tools() -> Iterator[Finding]:
    """One that is absent fails only the set-ups that need it."""
    for name, use, remedy in _TOOLS:
        path = shutil.which(name)
        yield Finding(OK, path) if path else Finding(ABSENT, f"{name}, for {use}: {remedy}")
    for name, use, remedy in _PACKAGES:
        yield Finding(OK, name) if find_spec(name) else Finding(ABSENT, f"{name}, for {use}: {remedy}")


def _fetch() -> Iterator[Finding]:
    for system, family in DIGESTS:
        yield Finding(OK, str(stock_image(system, family)))
    yield Finding(OK, f"the set-ups below add their own needs; then keep {cache_folder()} (OPCONFORM_CACHE)")


def _examine(setup: Setup, config: Config) -> Iterator[Finding]:
    with open_benches([setup], config, prove=False) as (bench,):
        yield Finding(OK, f"{bench.compiler.build.core} {bench.compiler.build.version}")
        target = bench.target
        if isinstance(target, BoardPool):  # A run could leave a twin untried.
            for board in target.boards:
                alone = BoardPool([board], target.kinds, target.compiler_options)
                yield from _until_broken(_known_answers(replace(bench, target=alone), f"{board.name}: "))
            return
        findings = list(_known_answers(bench))
        yield from findings
        if isinstance(target, Corstone) and target.cases_per_boot > 1 and findings[-1].state == OK:
            yield _compare_batches(bench, target)


def _known_answers(bench: Bench, prefix: str = "") -> Iterator[Finding]:
    if bench.target is None:
        prove_bench(bench)
        yield Finding(OK, "the known-answer case compiles; nothing is run")
        return
    first, second = judge([known_answer_case(), _two_way_case()], [bench])
    for name, version in bench.target.versions().items():
        yield Finding(OK, f"{name}: {version}")
    for trial in (first, second):
        result = trial.result
        if result.outcome not in RIGHT and (trial is first or result.outcome is not Outcome.REFUSED):
            log = (trial.executed or trial.compiled).log
            yield Finding(FAILED, f"{prefix}{result.case}: {result.outcome}: {result.reason}", log)
            return
        yield Finding(OK, f"{prefix}{result.case}: {'; '.join([result.outcome, *result.notes])}")
    prove_bench(bench)
    if first.result.placement == "npu":
        yield Finding(
            OK, f"{prefix}the NPU takes programs for {bench.setup.npu}, so that is its type and size"
        )


def _two_way_case() -> Case:
    """Two inputs, two outputs and several sets, which a target that mixes any of them up gets wrong."""
    shape, unit = (1, 3, 5, 3), Quantization((1.0,), (0,))
    tensors = [Tensor(name, shape, "int8", unit) for name in ("left", "right", "sum", "difference")]
    graph = Graph(
        tensors, [Operator("ADD", [0, 1], [2], {}), Operator("SUB", [0, 1], [3], {})], [0, 1], [2, 3]
    )
    sets = (np.arange(3 * 2 * 45) * 37 % 101 - 50).astype(np.int8).reshape(3, 2, 45)
    return Case(
        id="known-answer-two-outputs",
        model=write_model(graph),
        graph=graph,
        input_sets=[[left.tobytes(), right.tobytes()] for left, right in sets],
        expected=[[(left + right).tobytes(), (left - right).tobytes()] for left, right in sets],
    )


def _compare_batches(bench: Bench, target: Corstone) -> Finding:
    ids = select_cases(load_plan("smoke"), [], 0)[:_BATCH_SAMPLE]
    cases = [build_case(parse_case_id(case_id)) for case_id in ids]
    for case in cases:
        del case.input_sets[1:]
    before = target.batched_inferences
    together = judge(cases, [bench])
    if target.batched_inferences == before:  # A broken batch is rerun case by case, which would hide it.
        return Finding(FAILED, "no batch ran to its end; set cases_per_boot = 1")
    target.cases_per_boot = 1
    for batched, single in zip(together, judge(cases, [bench]), strict=True):
        if _outputs(batched) != _outputs(single):
            return Finding(FAILED, f"{single.case.id} differs in a batch; set cases_per_boot = 1")
    return Finding(OK, f"{len(cases)} cases give the same outputs in a batch as alone")


def _outputs(trial: Trial) -> object:
    executed = trial.executed
    return executed.reason if isinstance(executed, Failure) else executed and executed.output_sets
