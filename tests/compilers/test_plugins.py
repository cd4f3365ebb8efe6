"""The example package, built and installed as a user would."""

import os
import re
import shutil
import subprocess
import sys

import pytest
from support import ROOT, opconform, records
from uv import find_uv_bin

EXAMPLE = ROOT / "examples/plugin"


@pytest.fixture(scope="module")
def with_example(tmp_path_factory):
    source, site = (tmp_path_factory.mktemp(name) for name in ("source", "site"))
    shutil.copytree(EXAMPLE, source, dirs_exist_ok=True)
    install = ["pip", "install", "-q", "--python", sys.executable, "--no-deps", "--target", site, source]
    subprocess.run([find_uv_bin(), *install], check=True)
    return os.environ | {"PYTHONPATH": str(site)}


def test_an_operator_a_compiler_and_a_target_from_another_package(with_example, tmp_path):
    (tmp_path / "plan.toml").write_text('[[sweep]]\nops = ["floor"]\n')
    words = ["--plan", "plan.toml", "--compiler", "Repack", "--jobs", "1", "--out", "run"]
    done = opconform("run", *words, env=with_example, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    found = records(tmp_path / "run")
    assert {(*r["ops"], r["compiler"], r["target"], r["outcome"]) for r in found} == {
        ("FLOOR", "repack", "xnnpack", "pass")
    }
    replay = opconform("replay", found[0]["case"], "--compiler", "repack", env=with_example, cwd=tmp_path)
    assert replay.returncode == 0, replay.stderr


def test_a_plug_in_that_does_not_import_is_one_line(tmp_path):
    (tmp_path / "broken-1.dist-info").mkdir()
    (tmp_path / "broken-1.dist-info/METADATA").write_text("Name: broken\nVersion: 1\n")
    (tmp_path / "broken-1.dist-info/entry_points.txt").write_text("[opconform.compilers]\nbroken = gone:It\n")
    done = opconform(
        "run", "--compiler", "broken", env=os.environ | {"PYTHONPATH": str(tmp_path)}, cwd=tmp_path
    )
    cause = "ModuleNotFoundError: No module named 'gone'"
    assert (done.returncode, done.stderr) == (
        3,
        f"opconform: the plug-in broken (gone:It) did not load: {cause}\n",
    )


@pytest.mark.parametrize("page", ["extending", "compilers", "claims"])
def test_the_manual_shows_the_examples_as_they_are(page):
    shown = re.findall(
        r"\]\(\.\./(examples/\S+)\):\n\n```\w+\n(.*?)```", (ROOT / f"docs/{page}.md").read_text(), re.S
    )
    assert shown
    for path, text in shown:
        assert all(part in (ROOT / path).read_text() for part in text.split("\n\n")), path
