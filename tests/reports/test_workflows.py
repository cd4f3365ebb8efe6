"""The workflows pass actionlint, and their commands run as they are written, on a small plan."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from support import ROOT, tool

WORKFLOWS = ROOT / ".github" / "workflows"


class Runner:
    """Runs a job's commands in one folder, which stands in for its artifacts and caches too."""

    def __init__(self, folder):
        self.folder, self.summary = folder, folder / "summary.md"
        (folder / "plan.toml").write_text('cases = ["ADD", "ADD:depth=3", "MUL", "CONV_2D"]')
        # The project is installed already, so `uv run X` is X.
        (folder / "uv").write_text(f'#!/bin/sh\nshift\nexec {shlex.quote(sys.executable)} -m "$@"\n')
        (folder / "uv").chmod(0o755)

    def job(self, workflow, name, **variables):
        """The names of the steps that failed. As on GitHub, a failure skips most later steps."""
        steps = yaml.safe_load((WORKFLOWS / workflow).read_text())["jobs"][name]["steps"]
        environment = os.environ | {
            "PATH": f"{self.folder}{os.pathsep}{os.environ['PATH']}",
            "GITHUB_STEP_SUMMARY": str(self.summary),
            "PLAN": "plan.toml",
            **variables,
        }
        self.summary.write_text("")
        failed = []
        for step in steps:
            if "run" in step and (not failed or "!cancelled()" in step.get("if", "")):
                command = ["bash", "-eo", "pipefail", "-c", step["run"]]
                if subprocess.run(command, cwd=self.folder, env=environment, check=False).returncode:
                    failed.append(step["name"])
        return failed


@pytest.fixture
def runner(tmp_path):
    return Runner(tmp_path)


def test_actionlint_has_no_complaint():
    done = subprocess.run([tool("actionlint")], cwd=ROOT, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout) == (0, "")


def test_nightly(runner):
    for shard in "12":
        assert runner.job("nightly.yml", "sweep", SHARD=shard, SHARDS="2") == []
    assert runner.job("nightly.yml", "report") == []
    assert "no baseline yet" in runner.summary.read_text()
    assert (runner.folder / "site" / "index.html").is_file()

    lost = runner.folder / "shards" / "shard-2"
    lost.rename(runner.folder / "lost")
    assert runner.job("nightly.yml", "report") == ["Merge", "Compare with the baseline"]
    assert runner.summary.read_text().startswith("> [!WARNING]\n> **INCOMPLETE.** Shard 2 of 2 is missing")

    (runner.folder / "lost").rename(lost)
    assert runner.job("nightly.yml", "report") == []
    assert "No regression; 4 results compared" in runner.summary.read_text()


def test_pull_request(runner):
    assert runner.job("pull-request.yml", "smoke") == []
    (runner.folder / "results").rename(runner.folder / "earlier")
    (runner.folder / "plan.toml").write_text('cases = ["ADD"]')
    assert runner.job("pull-request.yml", "smoke") == ["Compare with the baseline"]
    assert "### Vanished" in runner.summary.read_text()


def test_board_lab_uploads_nothing_private(runner):
    tool("qemu-system-arm")
    Path(runner.folder, "lab.toml").touch()
    Path(runner.folder, "results", "kept").mkdir(parents=True)
    Path(runner.folder, "results", "kept", "PRIVATE.txt").touch()
    failed = runner.job("board-lab.yml", "board", BOARD="qemu", TIME="1m", CONFIG="lab.toml")
    assert failed == ["Keep private models out of the upload"]
    assert "Measured in 4 results" in runner.summary.read_text()
