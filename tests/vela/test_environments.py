import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import wait_until

from opconform.harness.environments import InstallError, cached_folder, environment_python, release_python
from opconform.harness.errors import BenchError

FILL = """
import sys, time
from opconform.harness.environments import cache_folder, cached_folder

def fill(folder):
    (folder / "half").touch()
    with open(cache_folder() / "fills", "a") as fills:
        fills.write("x")
    time.sleep(float(sys.argv[1]))
    (folder / "whole").touch()

assert (cached_folder("thing", fill) / "whole").exists()
"""


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("OPCONFORM_CACHE", str(tmp_path))
    return tmp_path


def test_several_workers_fill_a_folder_once(cache):
    workers = [subprocess.Popen([sys.executable, "-c", FILL, "0.5"]) for _ in range(3)]
    assert [worker.wait() for worker in workers] == [0, 0, 0]
    assert (cache / "fills").read_text() == "x"


def test_what_a_killed_worker_left_is_made_again(cache):
    worker = subprocess.Popen([sys.executable, "-c", FILL, "60"])
    wait_until((cache / "fills").exists)
    worker.kill()
    worker.wait()
    folder = cached_folder("thing", lambda folder: (folder / "new").touch())
    assert [path.name for path in folder.glob("[!.]*")] == ["new"]


def test_an_environment_is_compiled_works_offline_and_is_mended(cache, monkeypatch):
    (cache / "pins.txt").write_text("flatbuffers==0.0.1")
    monkeypatch.setenv("UV_CONSTRAINT", str(cache / "pins.txt"))
    python = release_python("flatbuffers", "24.3.25")
    assert any(Path(python).parent.parent.rglob("builder.*.pyc"))

    monkeypatch.setenv("UV_OFFLINE", "1")
    with monkeypatch.context() as patch:
        patch.setenv("UV_NO_CACHE", "1")
        assert release_python("flatbuffers", "24.3.25") == python
        with pytest.raises(InstallError, match=r"flatbuffers 23\.5\.26 will not install"):
            release_python("flatbuffers", "23.5.26", known=["23.5.26"])

    os.unlink(python)  # noqa: PTH108 (as when the interpreter behind it is removed)
    check = [
        release_python("flatbuffers", "24.3.25"),
        "-c",
        "import flatbuffers; print(flatbuffers.__version__)",
    ]
    assert subprocess.check_output(check, text=True) == "24.3.25\n"


def test_a_missing_python_is_named(monkeypatch):
    monkeypatch.setenv("UV_PYTHON_DOWNLOADS", "never")
    with pytest.raises(InstallError, match=r"old tool will not install: .*3\.99"):
        environment_python("old tool", ["flatbuffers"], "==3.99.*")


def test_a_cache_that_cannot_be_made_is_named(cache, monkeypatch):
    (cache / "file").touch()
    monkeypatch.setenv("OPCONFORM_CACHE", str(cache / "file/cache"))
    with pytest.raises(BenchError, match="set OPCONFORM_CACHE"):
        cached_folder("thing", print)
