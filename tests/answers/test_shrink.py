import json
from math import prod
from pathlib import Path

import pytest
from support import shared

from opconform.generators.build import build_case
from opconform.generators.spec import parse_case_id
from opconform.harness.judge import judge
from opconform.harness.known_faults import FaultEntry
from opconform.harness.tflite import load_model
from opconform.known_faults import KnownFaults
from opconform.shrinking import shrink_case

LARGE_POOL = "AVERAGE_POOL_2D:height=48,width=96,depth=32,padding=VALID,kernel_h=3,kernel_w=6,stride_w=6"
LEGACY = ("--compiler", "vela-legacy")


def case(text):
    return build_case(parse_case_id(text))


def test_a_generated_case_shrinks_to_another_id(bench):
    shrunk = shrink_case(case(f"{LARGE_POOL}+ADD+MAX_POOL_2D@5,optimise=Size"), bench("vela-legacy"), 60)
    (node,) = shrunk.trial.result.params
    assert (node["op"], node["depth"], node["stride_w"]) == ("AVERAGE_POOL_2D", 2, 4)
    assert prod(shrunk.trial.case.graph.input_tensors[0].shape) < 100
    assert not shrunk.trial.case.options
    assert "A larger case is a fault" in shrunk.remarks[-1]
    assert judge([case(shrunk.trial.case.id)], [bench("vela-legacy")])[0].result.outcome == "mismatch"


def test_a_model_shrinks_to_nothing_of_the_users(cli, model):
    path = model(f"{LARGE_POOL}+CONV_2D+ADD")
    done = cli("shrink", path, *LEGACY, "--out", "small")
    _, graph = load_model(Path("small/model.tflite"))
    assert [operator.name for operator in graph.operators] == ["AVERAGE_POOL_2D"]
    assert graph.input_tensors[0].shape[-1] == 2
    assert prod(graph.input_tensors[0].shape) < 100
    assert not {t.scale for t in graph.tensors} & {t.scale for t in load_model(path)[1].tensors}
    for file in Path("small").iterdir():
        assert b"secret" not in file.read_bytes()
        assert str(path.parent).encode() not in file.read_bytes()
    assert "are synthetic" in done.out
    assert not Path("small/PRIVATE.txt").exists()
    assert cli("replay", "small").status == 1


def test_data_that_has_to_stay_is_owned_up_to(cli):
    folder = shared("faults/fully-connected-per-channel-scale")
    done = cli("shrink", folder, *LEGACY, "--out", "small")
    assert "had to stay" in done.out
    assert "scales and zero points" in Path("small/report.md").read_text()
    assert "do not publish" in done.out
    assert Path("small/PRIVATE.txt").exists()


def test_a_crash_stays_the_same_crash(cli, model):
    assert cli("shrink", model("ADD:dtype=uint8+PRELU+MAX_POOL_2D"), "--out", "small").status == 1
    result = json.loads(Path("small/failure.json").read_text())["result"]
    assert (result["ops"], result["outcome"]) == (["PRELU"], "crash")
    assert "could not run on NPU" in result["reason"]
    assert Path("small/expected_0.bin").exists()


def test_a_gross_error_does_not_shrink_to_a_rounding_error(bench):
    shrunk = shrink_case(case("TANH+RELU:scaling=same"), bench("vela-legacy"), 60)
    assert shrunk.trial.result.ops == ["TANH", "RELU"]
    assert shrunk.trial.result.max_diff > 1


def test_a_new_failure_does_not_shrink_to_a_known_one(bench):
    rule = {"name": "narrow", "reason": "", "compiler": "vela-legacy", "versions": "", "outcome": "mismatch"}
    known = KnownFaults({"vela-legacy": [FaultEntry(**rule, when="stride_w == 4", max_diff=255)]})
    pool = case("AVERAGE_POOL_2D:width=12,depth=2,padding=VALID,stride_w=6")
    assert shrink_case(pool, bench("vela-legacy"), 60, known).trial.result.params[0]["stride_w"] > 4


def test_a_message_does_not_give_the_users_names_away(cli, model):
    assert cli("shrink", model("PACK:height=2,axis=1+MEAN"), *LEGACY, "--out", "small").status == 1
    assert "never written" in Path("small/report.md").read_text()
    assert not any(b"secret" in file.read_bytes() for file in Path("small").iterdir())


def test_the_time_budget_is_kept_and_said(bench):
    shrunk = shrink_case(case(LARGE_POOL), bench("vela-legacy"), 0)
    assert shrunk.trial.case.id == case(LARGE_POOL).id
    assert "time ran out" in shrunk.remarks[-1]


@pytest.mark.parametrize("subject", ["ADD", LARGE_POOL])
def test_what_passes_is_not_shrunk(cli, subject):
    done = cli("shrink", subject)
    assert (done.status, "Nothing to shrink" in done.out) == (0, True)
    assert not list(Path().iterdir())
