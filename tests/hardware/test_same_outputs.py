"""Every target gives the bytes that sim gives, wherever the firmware has the operator."""

import re

import pytest
from stand_ins.cases import bench_on, generated, outcomes, smoke_sample
from support import ROOT

from opconform.harness.interfaces import Execution
from opconform.harness.judge import judge
from opconform.harness.npus import U55_U65


def assert_same_as_sim(bench, cases):
    trials = judge(cases, [bench])
    ran = [trial for trial in trials if isinstance(trial.executed, Execution)]
    with bench_on("sim", npu=bench.setup.npu) as sim:
        twins = judge([trial.case for trial in ran], [sim], [trial.compiled for trial in ran])
    for trial, twin in zip(ran, twins, strict=True):
        if trial.result.placement == "npu":
            assert trial.executed.output_sets == twin.executed.output_sets, trial.case.id
    on_npu = [trial for trial in trials if trial.result.placement == "npu"]
    assert len(on_npu) >= len(cases) / 2
    assert all(trial in ran for trial in on_npu), [trial.result.reason for trial in on_npu]
    return trials


@pytest.mark.parametrize("cases_per_boot", [1, 16])
def test_qemu(qemu, cases_per_boot):
    with bench_on("qemu", {"qemu": {"cases_per_boot": cases_per_boot}}) as bench:
        assert_same_as_sim(bench, smoke_sample(30))
        assert bool(bench.target.batched_inferences) == (cases_per_boot > 1)


def test_fvp(fvp):
    with bench_on("fvp", {"fvp": {"cases_per_boot": 10, "at_once": 2}}) as bench:
        assert_same_as_sim(bench, smoke_sample(20))
        assert bench.target.batched_inferences


def test_gdb_board(plug_in):
    board, entry = plug_in()
    with bench_on("lab", {"boards": {"lab": entry | {"memory_mode": "Shared_Sram"}}}) as bench:
        trials = assert_same_as_sim(bench, [*smoke_sample(20), generated("CONV_2D", sets=3)])
    assert {trial.result.board for trial in trials if trial.executed} == {"lab"}
    assert board.loads == 1


@pytest.mark.parametrize("npu", U55_U65)
def test_qemu_has_every_size(qemu, npu):
    with bench_on("qemu", npu=npu) as bench:
        trials = assert_same_as_sim(bench, [generated("CONV_2D", sets=2), generated("CONV_2D+MAX_POOL_2D")])
    assert outcomes(trials) == ["pass", "pass"]


def test_a_graph_that_goes_from_the_npu_to_the_cpu_and_back(qemu):
    with bench_on("qemu") as bench:
        (trial,) = judge([generated("CONV_2D+MAX_POOL_2D:kernel_h=2,stride_h=4+ADD")], [bench])
    assert (trial.result.outcome, trial.result.placement) == ("fallback", "mixed")


def test_a_pass_that_rests_on_fitted_arithmetic_says_so_on_qemu_too(qemu):
    case = generated("AVERAGE_POOL_2D:padding=SAME,kernel_h=3,kernel_w=3")
    with bench_on("qemu") as on_qemu, bench_on("sim") as on_sim:
        first, second = judge([case], [on_qemu, on_sim])
    assert first.result.notes == second.result.notes != []


def test_each_documented_fault_of_the_firmware_shows(qemu):
    page = (ROOT / "docs/findings-firmware.md").read_text()
    sections = [re.findall(r"^\|[^|]+\| `(.*?)` \|", part, re.MULTILINE) for part in page.split("\n## ")[1:3]]
    with bench_on("qemu", {"qemu": {"cases_per_boot": 16}}, compiler="tflm") as bench:
        found = [set(outcomes(judge([generated(case) for case in ids], [bench]))) for ids in sections]
    assert found == [{"mismatch"}, {"fault"}]
