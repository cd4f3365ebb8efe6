"""--confirm-on and --time, with qemu as the slow target."""

import json
import subprocess
import sys

import pytest
from support import opconform, records, tool, wait_until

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


def confirming(tmp_path, cases):
    (tmp_path / "plan.toml").write_text(f"cases = {json.dumps(cases)}")
    return ["run", "--plan", "plan.toml", "--jobs", "1", "--out", "out", "--confirm-on", "qemu"]


def test_programs_for_the_host_are_refused_for_confirming_before_the_sweep(tmp_path):
    done = opconform(*confirming(tmp_path, ["RELU@1"]), "--compiler", "tvm", cwd=tmp_path)
    assert done.returncode == 2
    assert "use --target qemu" in done.stderr
    assert not (tmp_path / "out").exists()


def test_a_confirmation_that_judged_nothing_is_a_bench_error(tmp_path):
    beyond_the_arena = "RELU:height=256,width=256,depth=40@1"
    done = opconform(*confirming(tmp_path, [beyond_the_arena]), "--confirm-budget", "0.000001s", cwd=tmp_path)
    assert [record["outcome"] for record in records(tmp_path / "out")] == ["pass", "unchecked"]
    assert done.returncode == 3
    assert "on qemu judged none" in done.stderr


def test_a_run_says_so_if_it_had_nothing_to_confirm(tmp_path):
    done = opconform(*confirming(tmp_path, ["CONV_2D:stride_h=4@1"]), cwd=tmp_path)
    assert done.returncode == 0
    assert "Nothing was confirmed on qemu" in done.stdout


def test_a_run_cancelled_while_confirming_still_writes_its_reports(tmp_path):
    run = confirming(tmp_path, [f"MAX_POOL_2D@{seed}" for seed in range(300)])
    results = tmp_path / "out/results.jsonl"
    with subprocess.Popen([sys.executable, "-m", "opconform", *run], cwd=tmp_path) as started:
        wait_until(lambda: results.exists() and '"confirms"' in results.read_text())
        started.terminate()
    assert started.returncode == 130
    assert "interrupted while confirming" in (tmp_path / "out/SUPPORTED_OPS.md").read_text()[:500]
