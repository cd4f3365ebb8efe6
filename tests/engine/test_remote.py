"""Workers behind a real sshd, which cannot see the files of the machine that started the run."""

import shlex
import subprocess
import sys
from importlib.resources import files

import pytest
from sshd import HOST, sshd
from support import opconform, records, tool

CLAIMS = '[[support]]\nops = ["AVERAGE_POOL_2D", "CONV_2D"]\n'
PLAN = """cases = [
    "AVERAGE_POOL_2D:width=24,depth=2,padding=VALID,kernel_w=4,stride_w=4@1",
    "CONV_2D@1", "CONV_2D@2", "ADD@1",
]"""


@pytest.fixture(scope="module")
def ssh(tmp_path_factory):
    with sshd(tmp_path_factory.mktemp("sshd")) as config:
        yield f"ssh=-F {config} {HOST}"


def python_without(hidden, script):
    """An interpreter to which the folder `hidden` is empty."""
    unshare = [tool("unshare"), "--map-root-user", "--mount"]
    if subprocess.run([*unshare, "true"], check=False).returncode:
        pytest.skip("this user may not make a mount namespace")
    inner = f'mount -t tmpfs none {shlex.quote(str(hidden))} && exec {shlex.quote(sys.executable)} "$@"'
    script.write_text(f'#!/bin/sh\nexec {shlex.join([*unshare, "sh", "-c", inner, "sh"])} "$@"\n')
    script.chmod(0o755)
    return script


def failure_files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.glob("failures/*/*")}


def test_files_travel_out_and_results_come_home(ssh, lines, tmp_path):
    home = tmp_path / "chez José"
    home.mkdir()
    (home / "plan.toml").write_text(PLAN)
    (home / "my claims.toml").write_text(CLAIMS, encoding="utf-8-sig", newline="\r\n")
    arm = (files("ethosu") / "config_files/Arm/vela.ini").read_text()
    (home / "my vela.ini").write_text(arm.replace("Memory_Mode.Sram_Only", "Memory_Mode.Mine"))
    (home / "opconform.toml").write_text(
        '[compilers.vela.options]\nconfig = "my vela.ini"\nmemory_mode = "Mine"'
    )
    run = ("run", "--plan", "plan.toml", "--compiler", "vela-legacy", "--claims", "my claims.toml")
    far = f"{ssh}//python={python_without(home, tmp_path / 'python')}"

    for name, where in (("near", ()), ("far", ("--tx", far))):
        done = opconform(*run, *where, "--shrink-time", 0, "--out", name, cwd=home)
        assert (done.returncode, done.stderr) == (1, "")
    assert lines(home / "far") == lines(home / "near")
    assert {record["options"]["memory_mode"] for record in records(home / "far")} == {"Mine"}
    assert all(record["claims"] for record in records(home / "far"))
    assert failure_files(home / "far") == failure_files(home / "near") != {}


def test_pytest_takes_remote_workers_beside_local_ones(ssh, plan, whole, lines, tmp_path):
    workers = ["--dist=load", f"--tx={ssh}//python={sys.executable}", "--tx=popen"]
    command = [sys.executable, "-m", "pytest", "--pyargs", "opconform", *workers]
    options = f"--opconform=--plan {shlex.quote(str(plan))} --out out"
    done = subprocess.run([*command, options], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert lines(tmp_path / "out") == lines(whole)


@pytest.mark.parametrize(
    ("python", "message"),
    [("/no/such/python", "/no/such/python"), (f"{sys.executable} -S", "has no opconform")],
    ids=["no Python", "no opconform"],
)
def test_a_machine_that_cannot_work_is_the_benchs_error(ssh, python, message, plan, tmp_path):
    done = opconform("run", "--plan", plan, "--tx", f"{ssh}//python={python}", "--out", tmp_path)
    assert done.returncode == 3
    assert message in done.stderr
    assert "Traceback" not in done.stderr + done.stdout
