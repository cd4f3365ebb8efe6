import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support import descendants, is_running, opconform, records, tool, wait_until

from opconform.harness.run_folder import RunWriter, read_info

SLOW = """
[[sweep]]
ops = ["CONV_2D", "MAX_POOL_2D"]
axes = { dtype = "int8" }
unusual = "none"
limits = "none"
rounds = 3
"""


@pytest.fixture(scope="module")
def long_run(tmp_path_factory):
    """The arguments of a run that lasts long enough to be disturbed, and its undisturbed folder."""
    folder = tmp_path_factory.mktemp("long")
    (folder / "plan.toml").write_text(SLOW)
    arguments = ["run", "--plan", str(folder / "plan.toml"), "--jobs", "1"]
    assert opconform(*arguments, "--out", folder / "run").returncode == 0
    return arguments, folder / "run"


@pytest.fixture
def started(long_run, tmp_path):
    """That run, with two workers, once it has written its first records."""
    command = [sys.executable, "-m", "opconform", *long_run[0], "--jobs", "2", "--out", tmp_path]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as run:
        results = tmp_path / "results.jsonl"
        wait_until(lambda: results.exists() and results.stat().st_size)
        yield run
        run.kill()


@pytest.mark.parametrize(
    ("kill", "number"),
    [
        (os.kill, signal.SIGKILL),
        (os.killpg, signal.SIGINT),
        (os.kill, signal.SIGTERM),
        (os.killpg, signal.SIGHUP),
    ],
)
def test_a_stopped_run_leaves_no_child_and_resumes(kill, number, started, long_run, lines, tmp_path):
    family = descendants(started.pid)
    assert len(family) > 2
    kill(started.pid, number)
    assert "Traceback" not in started.communicate()[1]
    assert started.returncode == (-number if number == signal.SIGKILL else 130)
    wait_until(lambda: not any(map(is_running, family)), 10)
    assert not json.loads((tmp_path / "run.json").read_text())["complete"]
    assert opconform(*long_run[0], "--out", tmp_path, "--resume").returncode == 0
    assert lines(tmp_path) == lines(long_run[1])


def test_a_killed_worker_loses_no_case(started, long_run, lines, tmp_path):
    worker = descendants(started.pid)[0]
    family = descendants(worker)
    os.kill(worker, signal.SIGKILL)
    assert (started.communicate()[1], started.returncode) == ("", 0)
    assert not any(map(is_running, family))
    assert lines(tmp_path) == lines(long_run[1])


def test_two_runs_cannot_share_a_folder(plan, whole, tmp_path):
    with RunWriter(tmp_path, read_info(whole)):
        second = opconform("run", "--plan", plan, "--out", tmp_path, "--resume")
    assert (second.returncode, second.stderr) == (2, f"opconform: another run is writing to {tmp_path}\n")


def test_a_full_disk_is_a_bench_error_and_the_run_resumes(long_run, lines, tmp_path):
    unshare = [tool("unshare"), "--map-root-user", "--mount"]
    if subprocess.run([*unshare, "true"], check=False).returncode:
        pytest.skip("this user may not make a mount namespace")
    (tmp_path / "small").mkdir()
    run = shlex.join([sys.executable, "-m", "opconform", *long_run[0], "--out", "small"])
    script = f"mount -t tmpfs -o size=400k none small && {run}; status=$?; cp -r small kept; exit $status"
    full = subprocess.run(
        [*unshare, "sh", "-c", script], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert (full.returncode, full.stderr.count("\n")) == (3, 1)
    assert "No space left on device" in full.stderr
    assert opconform("report", tmp_path / "kept", "--out", tmp_path / "report").returncode in (0, 3)
    assert "[!WARNING]" in (tmp_path / "report/SUPPORTED_OPS.md").read_text()[:1500]
    assert opconform(*long_run[0], "--out", tmp_path / "kept", "--resume").returncode == 0
    assert lines(tmp_path / "kept") == lines(long_run[1])


def test_half_a_line_is_run_again(plan, whole, lines, tmp_path):
    shutil.copytree(whole, tmp_path, dirs_exist_ok=True)
    os.truncate(tmp_path / "results.jsonl", (whole / "results.jsonl").stat().st_size // 2)
    assert opconform("run", "--plan", plan, "--out", tmp_path, "--resume").returncode == 0
    assert lines(tmp_path) == lines(whole)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (["--resume", "--seed", "1"], "another --seed"),
        (["--resume", "--plan", "smoke"], "another plan"),
        (["--resume", "--compiler", "vela-legacy"], "another set-up"),
        ([], "already holds run.json"),
    ],
)
def test_an_earlier_run_is_never_mixed_or_destroyed(change, message, plan, whole):
    before = contents(whole)
    done = opconform("run", "--plan", plan, "--out", whole, *change)
    assert done.returncode == 2
    assert message in done.stderr
    assert contents(whole) == before


def test_another_build_cannot_resume(plan, whole, tmp_path):
    shutil.copytree(whole, tmp_path, dirs_exist_ok=True)
    info = json.loads((whole / "run.json").read_text())
    info["builds"]["vela"]["version"] = "5.1.0"
    (tmp_path / "run.json").write_text(json.dumps(info))
    assert "another compiler build" in opconform("run", "--plan", plan, "--out", tmp_path, "--resume").stderr


def test_the_users_own_files_are_left_alone(plan, tmp_path):
    (tmp_path / "index.html").write_text("mine")
    for resume in ([], ["--resume"]):
        assert opconform("run", "--plan", plan, "--out", tmp_path, *resume).returncode == 2
    assert contents(tmp_path) == {tmp_path / "index.html": b"mine"}


def test_a_compiler_that_dies_hangs_or_prints_junk_costs_one_case(tmp_path):
    (tmp_path / "plan.toml").write_text('cases = ["ADD@1", "SUB@1", "MUL@1", "MAXIMUM@1"]')
    (tmp_path / "compiler.py").write_text(
        "import ctypes, os, pathlib, shutil, sys, time\n"
        "from opconform.harness.tflite import load_model\n"
        "op = load_model(pathlib.Path(sys.argv[1]))[1].operators[0].name\n"
        "if op == 'ADD': ctypes.string_at(0)\n"
        "if op == 'SUB': time.sleep(600)\n"
        "if op == 'MUL': os.write(1, bytes(range(256)) * 999); os.write(2, b'[/bold]\\xff'); sys.exit(1)\n"
        "shutil.copy(*sys.argv[1:])\n"
    )
    (tmp_path / "opconform.toml").write_text(
        '[compilers.mine]\ncommand = ["{python}", "{here}/compiler.py", "{model}", "{output}"]'
    )
    arguments = ("--plan", "plan.toml", "--compiler", "mine", "--timeout", "3s", "--shrink-time", 0)
    assert opconform("run", *arguments, "--out", "run", cwd=tmp_path).returncode == 1
    outcomes = {record["ops"][0]: record["outcome"] for record in records(tmp_path / "run")}
    assert outcomes == {"ADD": "crash", "SUB": "crash", "MUL": "crash", "MAXIMUM": "fallback"}
