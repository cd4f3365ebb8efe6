"""A folder of Vela's sources: what is in it, and a wheel built from it. Nothing here writes to it."""

import hashlib
import io
import os
import re
import shutil
import subprocess
import tarfile
import tomllib
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock
from packaging.version import Version

from opconform.harness.compilers.vela.releases import needs_of
from opconform.harness.environments import InstallError, cache_folder, environment_python, run_uv
from opconform.harness.errors import BenchError, UsageError

Files = dict[str, bytes]
"""Contents, by relative path."""

_NOT_SOURCE = re.compile(r"\.git|__pycache__|.*\.egg-info|\.eggs|\.tox|.*\.pyc")
_BUILD_PRODUCT = re.compile(r"(build|dist|output)/.*|ethosu/[^/]*\.so")
_STAGED = "source"


def git(folder: Path, *arguments: str) -> bytes | None:
    """What git prints, or None if it fails."""
    # A hook's GIT_DIR would name another repository, and an optional lock would rewrite the index.
    variables = {
        k: v for k, v in os.environ.items() if k not in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    }
    command = ["git", "--no-optional-locks", "-C", str(folder), *arguments]
    try:
        done = subprocess.run(command, capture_output=True, env=variables, check=False)
    except FileNotFoundError:
        raise BenchError(f"git is needed to read {folder}") from None
    return None if done.returncode else done.stdout


def is_repository(folder: Path) -> bool:
    return (folder / ".git").exists()


def find_commit(folder: Path, revision: str) -> str | None:
    found = git(folder, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
    return found.decode().strip() if found else None


def git_state(folder: Path) -> dict[str, str]:
    """The commit that is checked out, and whether the files differ from it."""
    if not is_repository(folder) or not (commit := find_commit(folder, "HEAD")):
        return {}
    return {"commit": commit, "dirty": "yes" if git(folder, "status", "--porcelain") else "no"}


def working_files(folder: Path) -> Files:
    """The sources as they are now, committed or not."""
    listed = is_repository(folder) and git(folder, "ls-files", "-z", "-co", "--exclude-standard")
    tops = [folder / os.fsdecode(name) for name in listed.split(b"\0") if name] if listed else [folder]
    paths = {path.relative_to(folder).as_posix(): path for top in tops for path in files_under(top)}
    return {
        name: path.read_bytes()
        for name, path in paths.items()
        if not _BUILD_PRODUCT.fullmatch(name) and not any(map(_NOT_SOURCE.fullmatch, name.split("/")))
    }


def files_under(top: Path) -> Iterator[Path]:
    if top.is_file():
        yield top
    for parent, folders, names in os.walk(top):
        folders[:] = [] if "pyvenv.cfg" in names else [f for f in folders if not _NOT_SOURCE.fullmatch(f)]
        yield from (path for name in names if (path := Path(parent, name)).is_file())


def committed_files(folder: Path, commit: str) -> Files:
    archive = git(folder, "archive", commit)
    if archive is None:
        raise InstallError(f"git cannot read the commit {commit} of {folder}")
    return tar_files(archive)


def tar_files(archive: bytes) -> Files:
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        members = [member for member in tar if member.isfile()]
        if any({"..", ""} & {*member.name.split("/")} for member in members):
            raise tarfile.ReadError("a file lies outside the archive")
        return {member.name: file.read() for member in members if (file := tar.extractfile(member))}


def digest(files: Files) -> str:
    total = hashlib.sha256()
    for name in sorted(files):
        total.update(b"%s\0%d\0" % (os.fsencode(name), len(files[name])))
        total.update(files[name])
    return total.hexdigest()[:16]


def build_wheel(title: str, checkout: Path, files: Files, destination: Path) -> Path:
    """Build in a copy that is kept for the next time, so that only the C++ that changed is compiled again."""
    version = _version(files)
    needs = needs_of(version)
    requirements = ("setuptools", "wheel", *_build_requirements(title, files), *needs.build_constraints)
    python = Path(environment_python("Vela build tools", requirements, needs.pythons))
    stage = cache_folder() / "vela-stages" / digest({str(checkout): bytes(python)})
    stage.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{stage}.lock"):
        busy = stage / "busy"
        if busy.exists():  # A killed build can leave objects that are cut short, yet look new.
            shutil.rmtree(stage / _STAGED, ignore_errors=True)
        busy.touch()
        _stage(files, stage / _STAGED)
        variables = {
            "PATH": f"{python.parent}{os.pathsep}{os.environ.get('PATH', os.defpath)}",
            "SETUPTOOLS_SCM_PRETEND_VERSION": str(version),  # The copy has no history to tell it.
        }
        options = ("--wheel", "--no-build-isolation", f"--python={python}", f"--out-dir={destination}")
        try:
            run_uv(title, destination, "build", *options, str(stage / _STAGED), variables=variables)
        except InstallError:
            busy.unlink()
            raise
        busy.unlink()
    return next(destination.glob("*.whl"))


def _stage(files: Files, copy: Path) -> None:
    """Make `copy` hold `files`, touching only those that differ, and keep its compiled objects."""
    for packaged in (*copy.glob("build/lib*"), *copy.glob("build/bdist*"), *copy.glob("*.egg-info")):
        shutil.rmtree(packaged)
    staged = working_files(copy)
    for name in staged.keys() - files.keys():
        (copy / name).unlink()
    for name, content in files.items():
        if staged.get(name) != content:
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            (copy / name).write_bytes(content)
            (copy / name).chmod(0o755 if content.startswith(b"#!") else 0o644)
    # setuptools_scm packages the data files that git lists, and the copy has no git.
    if "MANIFEST.in" not in files:
        (copy / "MANIFEST.in").write_text("graft ethosu/config_files\ngraft ethosu/vela\n")


def _version(files: Files) -> Version:
    """The release that the sources descend from. Forks have tags of their own, so tags cannot tell."""
    for name in ("CHANGELOG.md", "RELEASES.md", "PKG-INFO"):
        if found := re.search(
            rb"^(?:#+ (?:Release )?\[?|Version: )(\d+\.\d+\.\d+)", files.get(name, b""), re.M
        ):
            return Version(found[1].decode())
    return Version("0")


def _build_requirements(title: str, files: Files) -> list[str]:
    try:
        project = tomllib.loads(files.get("pyproject.toml", b"").decode("utf-8-sig"))
    except ValueError as error:
        raise InstallError(f"{title} will not install: pyproject.toml: {error}") from None
    if "setup.py" not in files and not project:
        raise UsageError(f"{title} has neither setup.py nor pyproject.toml")
    # Before 3.7, setup.py asked for these itself.
    return list(project.get("build-system", {}).get("requires", ["numpy", "setuptools_scm<8"]))
