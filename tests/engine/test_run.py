import json
import os
import subprocess
import sys

import pytest
from support import opconform, records

from opconform.cli import main

CONTRACT = (
    *("case", "ops", "params", "compiler", "options", "npu", "target", "reference"),
    *("placement", "outcome", "reason", "max_diff", "flaky", "known"),
)
LEGACY_POOL = ("run", "--compiler", "vela-legacy", "--op", "average_pool_2d", "--shrink-time", 0)


def test_smoke_is_green_shows_known_faults_and_ignores_the_users_pytest_settings(tmp_path):
    (tmp_path / "pytest.ini").write_text("[pytest]\naddopts = --no-such-option\n")
    (tmp_path / "conftest.py").write_text("raise SystemExit(9)")
    done = opconform("run", cwd=tmp_path, env=os.environ | {"PYTEST_ADDOPTS": "--neither-this"})
    assert done.returncode == 0, done.stdout + done.stderr
    (folder,) = (tmp_path / "opconform-runs").iterdir()
    assert (folder / ".gitignore").read_text() == "*\n"
    assert f"{folder.relative_to(tmp_path)}/SUPPORTED_OPS.md" in done.stdout
    assert {"SUPPORTED_OPS.md", "index.html", "junit.xml", "failures"} <= {
        path.name for path in folder.iterdir()
    }
    results, info = records(folder), json.loads((folder / "run.json").read_text())
    assert info["complete"]
    assert info["cases"] == len({record["case"] for record in results}) == len(results)
    assert all(set(CONTRACT) <= record.keys() for record in results)
    at_limit = [r for r in results if r["params"][0].get("bias_peak") == 2**39]
    assert at_limit
    assert {(record["outcome"], record["known"]) for record in at_limit} == {("mismatch", True)}


def test_the_legacy_core_fails_wide_stride_pools_that_the_default_core_passes(tmp_path):
    assert opconform(*LEGACY_POOL, "--out", tmp_path / "legacy").returncode == 1
    wide = {
        record["case"]
        for record in records(tmp_path / "legacy")
        if record["outcome"] in ("mismatch", "fault") and record["facts"][0].get("stride_w", 0) > 3
    }
    assert wide
    assert opconform("run", "--op", "AVERAGE_POOL_2D", "--out", tmp_path / "default").returncode == 0
    assert {r["outcome"] for r in records(tmp_path / "default") if r["case"] in wide} <= {"pass", "fallback"}
    folder = next(path for path in (tmp_path / "legacy/failures").iterdir())
    assert {"model.tflite", "input_0.bin", "expected_0.bin"} <= {path.name for path in folder.iterdir()}


def test_a_new_failure_is_shrunk_and_a_baseline_that_has_it_too_is_no_regression(tmp_path):
    (tmp_path / "plan.toml").write_text(
        'cases = ["AVERAGE_POOL_2D:width=24,depth=2,kernel_w=4,stride_w=4,padding=VALID@1"]'
    )
    run = ("run", "--plan", "plan.toml", "--compiler", "vela-legacy")
    assert opconform(*run, "--shrink-time", "2s", "--out", "first", cwd=tmp_path).returncode == 1
    assert list((tmp_path / "first/failures").glob("shrunk-*/model.tflite"))
    assert opconform(*run, "--baseline", "first", "--shrink-time", 0, cwd=tmp_path).returncode == 0


def test_results_do_not_depend_on_jobs_shards_or_hash_seed(plan, whole, lines, tmp_path):
    for shard in (1, 2):
        arguments = (
            "--plan",
            plan,
            "--jobs",
            3 - shard,
            "--shard",
            f"{shard}/2",
            "--out",
            tmp_path / str(shard),
        )
        assert opconform("run", *arguments, env=os.environ | {"PYTHONHASHSEED": str(shard)}).returncode == 0
    assert abs(len(lines(tmp_path / "1")) - len(lines(tmp_path / "2"))) <= 1
    assert lines(tmp_path / "1", tmp_path / "2") == lines(whole)
    assert opconform("report", tmp_path / "2", tmp_path / "1", "--out", tmp_path / "merged").returncode == 0
    assert (tmp_path / "merged/SUPPORTED_OPS.md").read_text() == (whole / "SUPPORTED_OPS.md").read_text()


def under_pytest(folder, options, *more):
    command = [sys.executable, "-m", "pytest", "--pyargs", "opconform", f"--opconform={options}", *more]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


def test_pytest_runs_the_same_suite(plan, whole, lines, tmp_path):
    done = under_pytest(tmp_path, f'--plan "{plan}" --out here', "-n", "2")
    assert done.returncode == 0, done.stdout
    assert "here/SUPPORTED_OPS.md" in done.stdout
    assert lines(tmp_path / "here") == lines(whole)


def test_pytest_gives_our_exit_status(plan, tmp_path):
    assert under_pytest(tmp_path, "--op CONV2D").returncode == 2
    assert under_pytest(tmp_path, f'--plan "{plan}"', "--collect-only").returncode == 0
    assert not (tmp_path / "opconform-runs").exists()
    failing = under_pytest(
        tmp_path, f'--plan "{plan}" --op FULLY_CONNECTED --compiler vela-legacy --shrink-time 0'
    )
    assert failing.returncode == 1
    assert "crash: FULLY_CONNECTED" in failing.stdout


def test_a_run_that_judged_nothing_is_not_green(tmp_path):
    (tmp_path / "plan.toml").write_text('cases = ["ADD@1"]')
    done = opconform("run", "--plan", "plan.toml", "--npu", "ethos-u85-256", "--target", "sim", cwd=tmp_path)
    assert done.returncode in (2, 3)
    compiled_only = opconform(
        "run", "--plan", "plan.toml", "--npu", "ethos-u85-256", "--out", "u85", cwd=tmp_path
    )
    assert compiled_only.returncode == 0
    assert [(r["outcome"], r["placement"]) for r in records(tmp_path / "u85")] == [("unchecked", "npu")]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("rnu", "did you mean run"),
        ("run --op CONV2D", "did you mean CONV_2D"),
        ("run --npu ethos-u55-127", "did you mean ethos-u55-128"),
        ("run --sede 1", "did you mean --seed"),
        ("run --compiler velo", "did you mean vela"),
        ("run --target simm", "did you mean sim"),
        ("run --option memorymode=x", "did you mean memory_mode"),
        ("run --option memory_mode=Shared_Ram", "did you mean Shared_Sram"),
        ("run --plan smok", "smoke"),
        ("run --plan bad.toml", "bad.toml"),
        ("run --config bad.toml", "bad.toml"),
        ("run --known missing.toml", "missing.toml"),
        ("run --shard 3/2", "I/N"),
        ("run --jobs 0", "from 1"),
        ("run --tx lab1", "ssh=HOST"),
        ("run --time soon", "30m"),
        ("run --resume", "--out"),
        ("run --baseline .", "not a run folder"),
        ("run --baseline last --out ./last/ --resume", "own folder"),
        ("run --confirm-budget 5", "needs --confirm-on"),
        ("run --confirm-on qemu --confirm-budget 0", "from 1"),
        ("run --out bad.toml", "cannot write"),
        ("run --confirm-on sim", "other than sim"),
        ("check bad.toml", "not a TensorFlow Lite model"),
    ],
)
def test_wrong_use_is_one_line_and_leaves_nothing(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bad.toml").write_text("[[sweep]\n")
    assert main(arguments.split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert [path.name for path in tmp_path.iterdir()] == ["bad.toml"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"#" * (4 * 2**20 + 1), "larger than the limit of 4 MiB"),
        (b"a = " + b"[" * 5000, "not valid TOML"),
        (b"a = " + b"9" * 5000, "not valid TOML"),
        ("[qemu]".encode("utf-16"), "not UTF-8"),
        (
            b"\xef\xbb\xbf[qemu]\r\ncases_per_bot = 2\r\n",
            "unknown key 'cases_per_bot'; did you mean cases_per_boot",
        ),
        (b"[qmeu]", "did you mean qemu"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_config_is_one_line(content, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "opconform.toml").write_bytes(content)
    assert main(["run", "--op", "relu", "--target", "QEMU"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
