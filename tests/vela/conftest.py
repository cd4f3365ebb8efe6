import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from support import tool

from opconform.generators.build import build_case
from opconform.generators.spec import parse_case_id
from opconform.harness.compilers.vela.compiler import Vela

PACKAGES = Path(sysconfig.get_path("purelib"))

# A fork that builds in a second: its own entry point around the Vela that is installed here.
FORK_PROJECT = """
[project]
name = "ethos-u-vela"
version = "5.2.0"
scripts = { vela = "ethosu.fork:main" }
[build-system]
requires = ["setuptools"]
[tool.setuptools]
packages = ["ethosu"]
"""
FORK_MAIN = f"""
import site, sys
from pathlib import Path
sys.path.append({str(PACKAGES)!r})
from ethosu.vela import vela

def main():
    model = Path(sys.argv[1]).read_bytes() if Path(sys.argv[1]).is_file() else b""
    CHANGE
    return vela.main()
"""


@pytest.fixture
def case():
    return lambda text: build_case(parse_case_id(text))


@pytest.fixture
def vela():
    opened = []

    def open_vela(name="vela", npu="ethos-u55-128", **options):
        opened.append(Vela(name, npu, options, 60))
        return opened[-1]

    yield open_vela
    for compiler in opened:
        compiler.close()


@pytest.fixture(scope="session")
def session_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def own_cache(session_cache, monkeypatch):
    """Keeps the builds of made-up forks out of the user's cache."""
    monkeypatch.setenv("OPCONFORM_CACHE", str(session_cache))
    return session_cache


class Checkout:
    def __init__(self, folder):
        self.folder = folder
        (folder / "ethosu").mkdir(parents=True)
        (folder / "pyproject.toml").write_text(FORK_PROJECT)
        (folder / "CHANGELOG.md").write_text("## Release 5.2.0\n")
        self.git("init", "-q")

    def git(self, *arguments):
        identity = ("-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
        command = [tool("git"), "-C", self.folder, *identity, *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()

    def edit(self, change="pass"):
        (self.folder / "ethosu/fork.py").write_text(FORK_MAIN.replace("CHANGE", change))

    def commit(self, subject):
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", subject)
        return self.git("rev-parse", "HEAD")


@pytest.fixture
def checkout(tmp_path, own_cache):
    return Checkout(tmp_path / "my véla@work")


@pytest.fixture
def environment(tmp_path):
    """An environment with a copy of the installed Vela, and a function that changes one of its files."""
    root = tmp_path / "env"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", root], check=True)
    (packages,) = root.glob("lib/*/site-packages")
    for path in [PACKAGES / "ethosu", *PACKAGES.glob("ethos_u_vela-*")]:
        shutil.copytree(path, packages / path.name)
    for path in [*PACKAGES.glob("numpy*"), *PACKAGES.glob("flatbuffers*")]:
        (packages / path.name).symlink_to(path)
    shutil.copy(Path(sys.executable).with_name("vela"), root / "bin")

    def change(name, old, new):
        path = root / name if name.startswith("bin/") else packages / "ethosu/vela" / name
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    return root, change
