import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from sshd import HOST, sshd
from stand_ins.cases import bench_on, copying, generated, outcomes
from support import ROOT, descendants, tool

from opconform.harness.errors import BenchError
from opconform.harness.judge import judge
from opconform.harness.placement import tflite_artifact


@pytest.fixture(scope="module")
def entry(tmp_path_factory):
    folder = tmp_path_factory.mktemp("linux")
    delegate = folder / "it's a $delegate.so"
    subprocess.run(
        [tool("gcc"), "-shared", "-fPIC", ROOT / "tests/stand_ins/delegate.c", "-o", delegate], check=True
    )
    python = folder / "python; of the board"
    python.write_text(f'#!/bin/sh\necho Welcome to the board\nexec "{sys.executable}" "$@"\n')
    python.chmod(0o755)
    with sshd(folder) as config:
        wiring = {"ssh": HOST, "ssh_options": ["-F", str(config)], "lock": str(folder)}
        yield wiring | {"npu": "ethos-u55-128", "python": str(python), "delegate": str(delegate)}


def linux(entry, time_limit=20, **keys):
    return bench_on("linux", {"boards": {"linux": entry | keys}}, time_limit=time_limit)


def judge_on_the_cpu(bench, case):
    return judge([case], [bench], [tflite_artifact(case.graph, case.model)])


def test_the_delegate_runs_the_npus_part_and_reference_kernels_the_rest(entry):
    with linux(entry) as bench:
        trials = judge([copying()], [bench]) + judge_on_the_cpu(bench, generated("ADD", sets=3))
        assert "ai_edge_litert" in bench.target.versions()["linux interpreter"]
    assert [(trial.result.outcome, trial.result.board) for trial in trials] == [
        ("pass", "linux"),
        ("fallback", "linux"),
    ]


@pytest.mark.parametrize(
    ("mood", "outcome", "reason"),
    [
        ("declines", "error", "the delegate did not take"),
        ("idle", "mismatch", "differ"),
        ("fails", "fault", "the delegate failed"),
        ("dies", "fault", "died with SIGABRT"),
        ("hangs", "fault", "hung for more than 1 s"),
    ],
)
def test_a_delegate_that_does_not_do_the_work_never_passes(entry, mood, outcome, reason):
    with linux(entry, time_limit=1, delegate_options={"mood": mood}) as bench:
        trials = judge([copying()], [bench]) + judge_on_the_cpu(bench, copying())
    assert outcomes(trials) == [outcome, "fallback"]
    assert reason in trials[0].result.reason


def test_a_cut_link_is_made_again(entry):
    with linux(entry) as bench:
        judge([copying()], [bench])
        (ssh,) = (pid for pid in descendants(os.getpid()) if Path(f"/proc/{pid}/comm").read_text() == "ssh\n")
        os.kill(ssh, signal.SIGKILL)
        (trial,) = judge([copying()], [bench])
    assert trial.result.outcome == "pass"
    assert "transport fault" in trial.result.notes[0]


@pytest.mark.parametrize(
    ("keys", "message"),
    [({"delegate": "/absent.so"}, "/absent.so does not load"), ({"python": "/absent"}, "/absent")],
)
def test_a_board_that_lacks_something_is_the_benchs_error(entry, keys, message):
    with linux(entry, **keys) as bench, pytest.raises(BenchError, match=message):
        judge([copying()], [bench])
