"""--confirm-on and --time, with qemu as the slow target."""

import json

import pytest
from support import opconform, records, tool

WRONG = [f"AVERAGE_POOL_2D:width=24,depth=2,padding=VALID,kernel_w=4,stride_w=4@{seed}" for seed in range(5)]
FITTED = "AVERAGE_POOL_2D:kernel_h=3,kernel_w=3@1"
ORDINARY = [f"MAX_POOL_2D@{seed}" for seed in range(8)]


@pytest.fixture(autouse=True)
def qemu():
    tool("qemu-system-arm")


def test_confirming_reruns_the_same_bytes_of_the_cases_that_matter_within_the_budget(tmp_path):
    limits = '[[sweep]]\nops = ["MAX_POOL_2D"]\nordinary = "none"\nunusual = "none"\nlimits = "small"'
    (tmp_path / "plan.toml").write_text(f"cases = {json.dumps([*ORDINARY, *WRONG, FITTED])}\n{limits}")
    run = ("run", "--plan", "plan.toml", "--compiler", "vela-legacy", "--shrink-time", 0, "--out", "out")
    done = opconform(*run, "--confirm-on", "qemu", "--confirm-budget", 6, cwd=tmp_path)
    assert done.returncode == 1, done.stderr
    swept = {record["case"]: record for record in records(tmp_path / "out") if record["target"] == "sim"}
    reruns = [record for record in records(tmp_path / "out") if record["target"] == "qemu"]
    assert [record["outcome"] for record in reruns] == ["mismatch"] * 3 + ["pass"] * 3
    assert "limit" in reruns[3]["tags"]
    assert reruns[4]["case"] == FITTED
    for record in reruns:
        assert (record["confirms"], record["compiled"]) == ("sim", swept[record["case"]]["compiled"])
    report = (tmp_path / "out/SUPPORTED_OPS.md").read_text()
    assert all(words in report for words in ("Confirmation on qemu", "3 failing alike", "0 disagreements"))

    assert (
        opconform(*run, "--confirm-on", "qemu", "--confirm-budget", 8, "--resume", cwd=tmp_path).returncode
        == 1
    )
    keys = [(record["case"], record["target"]) for record in records(tmp_path / "out")]
    assert len(set(keys)) == len(keys) == len(swept) + 8


def test_a_time_limit_covers_each_operator_first_and_says_what_it_covered(tmp_path):
    ops = ["ADD", "MAX_POOL_2D", "RESHAPE"]
    (tmp_path / "plan.toml").write_text(f'[[sweep]]\nops = {json.dumps(ops)}\nlimits = "small"\nrounds = 20')
    run = ("run", "--plan", "plan.toml", "--target", "qemu", "--jobs", 1, "--out", "out")
    done = opconform(*run, "--time", "4s", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    info, first = json.loads((tmp_path / "out/run.json").read_text()), records(tmp_path / "out")
    assert not info["complete"]
    assert sorted(record["ops"][0] for record in first[:3]) == ops
    assert "limit" in first[3]["tags"]
    assert len(first) < info["cases"]
    at_limits = sum("limit" in record.get("tags", ()) for record in first)
    covered = f"the time limit was reached, having covered 3 of 3 operators and {at_limits} of "
    assert covered in " ".join(done.stdout.split())
    assert covered in (tmp_path / "out/SUPPORTED_OPS.md").read_text()[:1500]
