"""The judge, with stand-ins that misbehave in one way each. The references are real."""

from itertools import cycle

import numpy as np
import pytest
from msgspec import structs

from opconform.harness.bench import Bench, Setup
from opconform.harness.compare import compare
from opconform.harness.errors import BenchError
from opconform.harness.graph import Tensor
from opconform.harness.interfaces import (
    Artifact,
    Build,
    Cause,
    Compiler,
    CpuOperator,
    Execution,
    Failure,
    Target,
    Tolerance,
)
from opconform.harness.judge import judge
from opconform.harness.known_answer import known_answer_case, prove_bench
from opconform.harness.placement import tflite_artifact
from opconform.harness.references.reference import Reference
from opconform.harness.tflite import write_model

GIVEN = known_answer_case()
CASE = structs.replace(GIVEN, expected=None)
RIGHT = Execution(GIVEN.expected)
WRONG = Execution([[bytes([GIVEN.expected[0][0][0] ^ 1]) + GIVEN.expected[0][0][1:]]])
ON_NPU = Artifact(data=b"", placement="npu")
ON_CPU = Artifact(data=b"", placement="cpu", cpu_operators=[CpuOperator(0, "CONV_2D", "too wide")])


class Answers(Compiler, Target):
    build = Build("stand-in", "1")

    def __init__(self, *answers):
        self.answers = cycle(answers)

    def run(self, jobs):
        return [next(self.answers) for _ in jobs]

    compile = run


def bench(compiled, *executions):
    return Bench(
        Setup(), Answers(compiled), Answers(*executions) if executions else None, Reference("litert", 60)
    )


def result(compiled, *executions, case=CASE):
    return judge([case], [bench(compiled, *executions)])[0].result


@pytest.mark.parametrize(
    ("compiled", "executed", "outcome"),
    [
        (ON_NPU, RIGHT, "pass"),
        (ON_CPU, RIGHT, "fallback"),
        (ON_NPU, WRONG, "mismatch"),
        (ON_CPU, WRONG, "mismatch"),
        (ON_NPU, Execution([]), "mismatch"),
        (ON_NPU, Execution([[GIVEN.expected[0][0][:-1]]]), "mismatch"),
        (ON_NPU, Failure(Cause.PROGRAM_BROKE, "why"), "fault"),
        (ON_NPU, Failure(Cause.CANNOT_TELL, "why"), "unchecked"),
        (ON_NPU, Failure(Cause.BENCH_BROKE, "why"), "error"),
        (Failure(Cause.UNSUPPORTED, "why"), RIGHT, "refused"),
        (Failure(Cause.COMPILER_BROKE, "why"), RIGHT, "crash"),
        (Failure(Cause.CALLED_INVALID, "why"), RIGHT, "crash"),
    ],
)
def test_outcomes(compiled, executed, outcome):
    assert result(compiled, executed).outcome == outcome


def test_a_fallback_carries_the_compilers_reason():
    assert result(ON_CPU, RIGHT).reason == "CONV_2D: too wide"


def test_without_a_target_only_placement_is_known():
    record = result(ON_NPU)
    assert (record.outcome, record.placement) == ("unchecked", "npu")


def test_a_mismatch_that_comes_and_goes_is_flaky_and_no_pass():
    assert not result(ON_NPU, WRONG).flaky
    record = result(ON_NPU, WRONG, RIGHT, RIGHT)
    assert (record.outcome, record.flaky, record.max_diff, record.differing) == ("mismatch", True, 1, 1)


def test_calling_invalid_what_no_reference_runs_is_a_refusal(single, tensor):
    case = single("HARD_SWISH", [tensor("x", [2], "int16")], tensor("y", [2], "int16"), feed=[[1, 2]])
    assert result(Failure(Cause.CALLED_INVALID, "why"), RIGHT, case=case).outcome == "refused"


def test_a_reference_that_aborts_leaves_the_case_unchecked(single, tensor):
    output = tensor("y", [1], "int8", 1 / 256, -128)
    case = single("SOFTMAX", [tensor("x", [1], "int8", 1e-9)], output, {"beta": 1.0}, feed=[[1]])
    record = result(ON_NPU, Execution([[b"\x7f"]]), case=case)
    assert (record.outcome, record.reason) == ("unchecked", "the reference litert died with SIGABRT")


def test_an_output_that_only_the_second_reference_gives_is_disputed(single, tensor):
    values = np.linspace(1, 32767, 256)
    case = single(
        "RSQRT", [tensor("x", [256], "int16", 1e-3)], tensor("y", [256], "int16", 1e-3), feed=[values]
    )
    (opinion,) = Reference("tflite-micro", 60).run([case])
    assert result(ON_NPU, opinion, case=case).outcome == "disputed"
    assert result(ON_NPU, Execution([[bytes(512)]]), case=case).outcome == "mismatch"


def test_a_bench_must_give_the_known_answer():
    prove_bench(bench(ON_NPU, RIGHT))
    with pytest.raises(BenchError, match="failed the known-answer case: mismatch"):
        prove_bench(bench(ON_NPU, WRONG))


def test_a_compiler_that_changes_the_interface_or_writes_junk_has_failed():
    retyped = structs.replace(
        CASE.graph, tensors=[structs.replace(t, dtype="uint8") for t in CASE.graph.tensors]
    )
    assert tflite_artifact(CASE.graph, write_model(retyped)).cause is Cause.PROGRAM_BROKE
    assert tflite_artifact(CASE.graph, b"junk").cause is Cause.COMPILER_BROKE


@pytest.mark.parametrize(
    ("error", "objection"),
    [
        (lambda right: np.resize([1, 1, -1, -1], 40), ""),
        (lambda right: np.arange(40) < 19, ""),
        (lambda right: np.arange(40) < 20, "all in the same direction"),
        (lambda right: -np.sign(right), "all towards zero"),
        (lambda right: 2 * (np.arange(40) == 0), "by up to 2"),
    ],
)
def test_a_tolerance_does_not_hide_a_bias(error, objection):
    right = np.resize([-9, 9], 40).astype(np.int8)
    got = (right + error(right)).astype(np.int8)
    found = compare(
        [Tensor("y", (40,), "int8")], [[right.tobytes()]], [[got.tobytes()]], Tolerance(1, "float")
    )
    assert found.objection.endswith(objection)
    assert bool(found.objection) == bool(objection)
