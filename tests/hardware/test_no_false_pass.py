"""Arm's runner exits with 0 after an error, and leaves the previous output in memory."""

import os
import signal
import threading
from pathlib import Path

import pytest
from msgspec import structs
from stand_ins import cases
from stand_ins.cases import COPY, bench_on, copying, judge_native, outcomes
from support import descendants, tool

from opconform.harness.judge import judge
from opconform.harness.placement import tflite_artifact
from opconform.harness.tflite import read_model, write_model
from opconform.targets.sim.payload import read_payload

U55, U65 = "ethos-u55-128", "ethos-u65-256"
ENDINGS = {
    U55: [
        (cases.missing_operator, "unchecked", "the firmware lacks GELU", "Didn't find op"),
        (cases.full_arena, "unchecked", "too large for the firmware's arena", "Failed to resize buffer"),
        (cases.silent_assertion, "fault", "without a word", "Allocating tensors"),
    ],
    U65: [
        (cases.hard_fault, "fault", "took a fault", "FAULTMSK"),
        (cases.endless, "fault", "hung for more than 2 s", "populated"),
    ],
}


def assert_endings(bench, npu):
    """Each between two good cases, of which the first leaves the very output that is expected."""
    trials = judge([copying(), *(c for make, *_ in ENDINGS[npu] for c in (make(), copying()))], [bench])
    assert set(outcomes(trials[::2])) == {"pass"}
    for trial, (_, outcome, reason, log) in zip(trials[1::2], ENDINGS[npu], strict=True):
        assert trial.result.outcome == outcome, trial.result.reason
        assert reason in trial.result.reason
        assert log in trial.executed.log


@pytest.mark.parametrize("npu", ENDINGS)
@pytest.mark.parametrize("cases_per_boot", [1, 8])
def test_endings_on_qemu(qemu, npu, cases_per_boot):
    config = {"qemu": {"cases_per_boot": cases_per_boot}}
    with bench_on("qemu", config, compiler="tflm", npu=npu, time_limit=2) as bench:
        assert_endings(bench, npu)


@pytest.mark.parametrize("npu", ENDINGS)
def test_endings_on_the_fvp(fvp, npu):
    with bench_on("fvp", compiler="tflm", npu=npu, time_limit=2) as bench:
        assert_endings(bench, npu)


def test_a_fault_that_follows_a_refusal_is_not_the_compilers(qemu):
    """TFLite Micro then frees operators that it never set up, through whatever the arena held."""
    lacking = cases.generated("REVERSE_V2:rank=2,width=2,axis=-2+BATCH_MATMUL:out_depth=17,adj_x=true")
    with bench_on("qemu") as bench:
        trial = judge(
            [cases.generated("CONV_2D"), cases.generated("RELU:height=256,width=256,depth=15"), lacking],
            [bench],
        )[-1]
    assert (trial.result.outcome, trial.result.reason) == ("unchecked", "the firmware lacks REVERSE_V2")
    assert "HardFault" in trial.executed.log


def with_commands(trial, change):
    graph = read_model(trial.compiled.data)
    tensor = graph.tensors[graph.operators[0].inputs[0]]
    commands = read_payload(tensor.data).commands
    tensor.data = tensor.data.replace(commands, change(commands))
    return tflite_artifact(trial.case.graph, write_model(graph))


@pytest.mark.parametrize("cases_per_boot", [1, 8])
def test_an_npu_program_that_writes_nothing_does_not_inherit_the_right_answer(qemu, cases_per_boot):
    case = cases.generated("CONV_2D")
    with bench_on("qemu", {"qemu": {"cases_per_boot": cases_per_boot}}) as bench:
        (good,) = judge([case], [bench])
        idle = with_commands(good, lambda commands: commands[-4:] * (len(commands) // 4))
        illegal = with_commands(good, lambda commands: b"\xff\x03\0\0" + commands[4:])
        trials = judge([case] * 4, [bench], [good.compiled, idle, illegal, good.compiled])
    assert outcomes(trials) == ["pass", "mismatch", "fault", "pass"]
    assert "failed to invoke" in trials[2].executed.log  # The real driver saw the NPU's error.


def test_a_model_for_another_npu_size_is_the_benchs_error(qemu):
    with bench_on("none", npu="ethos-u55-256") as other, bench_on("qemu") as bench:
        artifacts = [trial.compiled for trial in judge([copying()], [other, bench])]
        trials = judge([copying()] * 2, [bench], artifacts)
    assert outcomes(trials) == ["error", "pass"]
    assert "ethos-u55-256" in trials[0].result.reason


def test_an_fvp_with_another_npu_size_is_the_benchs_error(fvp):
    with bench_on("fvp", {"fvp": {"arguments": ["-C", "ethosu.num_macs=64"]}}) as bench:
        (trial,) = judge([copying()], [bench])
    assert (trial.result.outcome, trial.result.reason) == ("error", "the NPU has 64 MACs, not 128")
    assert "failed to invoke" in trial.executed.log


def test_a_short_dump_or_a_killed_fvp_is_tried_again_and_then_an_error(stand_in):
    stand_in.write_text("short dump\nkilled\nkilled\n" + "killed\n")
    with bench_on("fvp", {"fvp": {"at_once": 1}}, compiler="tflm") as bench:
        lost, saved = judge([copying(), copying()], [bench])
    assert (lost.result.outcome, lost.result.reason) == (
        "error",
        "the FVP dumped 47 bytes of 48 (3 attempts)",
    )
    assert "Inference completed" in lost.executed.log
    assert saved.result.outcome == "pass"


def kill_qemu():
    (pid,) = (pid for pid in descendants(os.getpid()) if "qemu" in Path(f"/proc/{pid}/comm").read_text())
    os.kill(pid, signal.SIGKILL)


def test_a_qemu_that_is_killed_between_or_during_cases_is_started_again(qemu):
    with bench_on("qemu", compiler="tflm", npu=U65, time_limit=2) as bench:
        trials = judge([copying()], [bench])
        kill_qemu()
        trials += judge([copying()], [bench])
        threading.Timer(0.5, kill_qemu).start()
        trials += judge([cases.endless(), copying()], [bench])
    assert outcomes(trials) == ["pass", "pass", "fault", "pass"]
    assert "hung" in trials[2].result.reason


NATIVE = [
    ("", "mismatch", "differ"),
    ("__builtin_trap();", "fault", "took a fault"),
    ("for (;;) ;", "fault", "hung for more than 1 s"),
    ("abort();", "fault", "called exit() or abort()"),
    ('job->log("no luck"); return OPCONFORM_FAILED;', "fault", "the inference failed: no luck"),
    ("void *volatile all = malloc(1 << 30); if (!all) return OPCONFORM_FAILED;", "unchecked", "too large"),
    ("static volatile char big[1 << 29]; big[job->model_size] = 1;", "unchecked", "too large"),
    ("extern void absent(void); absent();", "crash", "undefined reference to `absent'"),
]
FRESH = "static int calls; static volatile float four = 4; if (calls++ || sqrtf(four++) != 2) return 1;"


@pytest.mark.parametrize("target", ["qemu", "lab"])
def test_endings_of_native_code(plug_in, target):
    config = {"boards": {"lab": plug_in()[1]}} if target == "lab" else {}
    with bench_on(target, config, compiler="tflm", time_limit=1) as bench:
        trials = judge_native(bench, COPY, *(body for body, *_ in NATIVE))
        twice = copying()
        twice = structs.replace(twice, input_sets=twice.input_sets * 2, expected=twice.expected * 2)
        trials += judge([twice], [bench], [cases.native(FRESH + COPY)])
    assert outcomes(trials) == ["pass", *(outcome for _, outcome, _ in NATIVE), "pass"]
    for trial, (_, _, reason) in zip(trials[1:], NATIVE, strict=False):
        assert reason in trial.result.reason


def test_native_code_on_the_fvp(fvp):
    tool("arm-none-eabi-gcc")
    with bench_on("fvp", compiler="tflm") as bench:
        assert outcomes(judge_native(bench, COPY, "__builtin_trap();")) == ["pass", "fault"]


def test_a_fault_of_the_firmwares_own_kernel_is_not_the_compilers(qemu):
    """Its pooling does only the first item of a batch, and Vela leaves this stride to it."""
    case = cases.generated("MAX_POOL_2D:batch=2,height=9,kernel_h=2,stride_h=4")
    with bench_on("qemu", compiler="tflm") as alone, bench_on("qemu") as compiled:
        trials = judge([case], [alone, compiled])
        good = cases.generated("MAX_POOL_2D:height=9,kernel_h=2,stride_h=4")
        graph = read_model(good.model)
        graph.operators[0].name = "AVERAGE_POOL_2D"
        trials += judge([good], [compiled], [tflite_artifact(good.graph, write_model(graph))])
    assert outcomes(trials) == ["mismatch", "unchecked", "mismatch"]
    assert "MAX_POOL_2D kernel fails without the compiler too" in trials[1].result.reason


@pytest.mark.parametrize(
    ("compiler", "npu_part", "outcome"),
    [
        ("vela", "AVERAGE_POOL_2D:width=24,depth=2,padding=VALID,kernel_w=4,stride_w=4", "unchecked"),
        ("vela-legacy", "AVERAGE_POOL_2D:width=24,depth=2,padding=VALID,kernel_w=4,stride_w=4", "mismatch"),
        ("vela-legacy", "AVERAGE_POOL_2D:width=2,depth=33,padding=VALID,kernel_w=1,stride_w=6", "fault"),
    ],
)
def test_a_wrong_kernel_does_not_hide_the_compilers_fault_beside_it(qemu, compiler, npu_part, outcome):
    case = cases.generated(f"{npu_part}+MAX_POOL_2D:batch=2,height=9,kernel_h=2,stride_h=4,from=new")
    with bench_on("qemu", compiler=compiler) as bench:
        (trial,) = judge([case], [bench])
    assert (trial.result.placement, trial.result.outcome) == ("mixed", outcome)
