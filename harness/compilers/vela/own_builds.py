"""A user's own Vela: a checkout, a commit of one, a wheel, a source archive or an environment."""

import os
import shutil
import tarfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote, urlparse

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from opconform.harness.compilers.vela import checkout
from opconform.harness.compilers.vela.releases import PACKAGE, RELEASES, needs_of
from opconform.harness.environments import PYTHON, cache_folder, cached_folder, install
from opconform.harness.errors import UsageError, unknown

_BUILDS = "vela-builds"
_KEPT_SECONDS = 7 * 24 * 3600


def split_revision(build: str) -> tuple[Path, str]:
    """The path and the git revision, or "", of PATH or PATH@REVISION. Either may hold an @ itself."""
    for cut in reversed([*(at for at, letter in enumerate(build) if letter == "@"), len(build)]):
        # Unlike Path's, these take any text: an unknown ~user, or a name that is too long.
        if cut and os.path.exists(path := os.path.expanduser(build[:cut])):  # noqa: PTH110, PTH111
            return Path(path).absolute(), build[cut + 1 :]
    if build[0].isdigit() and os.sep not in build:
        raise unknown(f"{PACKAGE} release", build, RELEASES)
    raise UsageError(f"{build} is neither a Vela release nor a path that exists")


def commit_of(folder: Path, revision: str) -> str:
    if not checkout.is_repository(folder):
        raise UsageError(f"{folder} is not a git checkout, so it has no revision {revision!r}")
    if commit := checkout.find_commit(folder, revision):
        return commit
    names = checkout.git(folder, "for-each-ref", "--format=%(refname:short)") or b""
    raise unknown("revision", revision, os.fsdecode(names).split())


def locate(build: str) -> tuple[str, dict[str, str]]:
    """The interpreter that has this build, and its details."""
    path, revision = split_revision(build)
    if revision:
        commit = commit_of(path, revision)
        details = {"source": "checkout", "commit": commit, "dirty": "no"}
        return _from_sources(f"Vela at {commit[:10]}", path, checkout.committed_files(path, commit), details)
    if path.suffix == ".whl":
        return _from_wheel(path)
    if path.name.endswith(".tar.gz"):
        return _from_sources(path.name, path, _archived_files(path), {"source": "archive"})
    if (path / "setup.py").exists() or (path / "pyproject.toml").exists():
        if not (path / "ethosu").is_dir():
            raise UsageError(f"{path} is not a checkout of Vela: it has no ethosu folder")
        details = {"source": "checkout"} | checkout.git_state(path)
        return _from_sources(f"Vela from {path}", path, checkout.working_files(path), details)
    if path.is_file() and path.name.startswith("python"):
        return str(path), {"source": "environment"}
    python = (
        path.resolve().with_name("python") if path.name == "vela" and path.is_file() else path / "bin/python"
    )
    if not python.exists():
        raise UsageError(f"{path} is not a checkout, a wheel or a Python environment")
    return str(python), {"source": "environment"}


def environment_details(paths: Sequence[str], origin: str) -> dict[str, str]:
    """For a Vela that is used where it is. `paths` hold all of it, and `origin` is where it came from."""
    tops = [Path(path) for path in paths]
    files = {
        path.relative_to(top.parent).as_posix(): path.read_bytes()
        for top in tops
        for path in checkout.files_under(top)
        if path.suffix != ".pyc"
    }
    # The interpreter's path is in the script, and differs between machines that hold the same build.
    files["vela"] = files.get("vela", b"").partition(b"\n")[2]
    source = Path(unquote(urlparse(origin).path))
    is_editable = origin.startswith("file:") and any(top.is_relative_to(source) for top in tops[:-1])
    state = checkout.git_state(source) if is_editable else {}
    return {"source": "environment", **state, "digest": checkout.digest(files)}


def _from_wheel(path: Path) -> tuple[str, dict[str, str]]:
    digest = checkout.digest({"wheel": path.read_bytes()})
    return _installed(path.name, digest, lambda folder: path), {"source": "wheel", "digest": digest}


def _from_sources(
    title: str, path: Path, files: checkout.Files, details: dict[str, str]
) -> tuple[str, dict[str, str]]:
    digest = checkout.digest(files)
    python = _installed(title, digest, lambda folder: checkout.build_wheel(title, path, files, folder))
    return python, details | {"digest": digest}


def _archived_files(path: Path) -> checkout.Files:
    try:
        files = checkout.tar_files(path.read_bytes())
    except (tarfile.TarError, EOFError):
        raise UsageError(f"{path} is not a source archive") from None
    return {name.partition("/")[2]: content for name, content in files.items()}


def _installed(title: str, digest: str, make_wheel: Callable[[Path], Path]) -> str:
    def fill(folder: Path) -> None:
        _forget_old_builds()
        wheel = make_wheel(folder)
        try:
            _, version, _, tags = parse_wheel_filename(wheel.name)
        except InvalidWheelFilename as error:
            raise UsageError(str(error)) from None
        needs = needs_of(version)
        built_for = [
            f"==3.{tag.abi[3:]}.*" for tag in tags if tag.abi.startswith("cp3") and tag.abi[3:].isdigit()
        ]
        requirements = (str(wheel), *needs.requirements)
        install(title, folder, requirements, built_for[0] if built_for else needs.pythons)

    folder = cached_folder(f"{_BUILDS}/{digest}", fill, needs=PYTHON)
    with suppress(OSError):  # A cache that is shared read-only.
        os.utime(folder)
    return str(folder / PYTHON)


def _forget_old_builds() -> None:
    """Each edit of a checkout makes a build, so those that nobody has used for a week must go."""
    for folder in (cache_folder() / _BUILDS).glob("*/"):
        with suppress(FileNotFoundError):
            if folder.stat().st_mtime < time.time() - _KEPT_SECONDS:
                (folder / PYTHON).unlink(missing_ok=True)  # First, so that a half-deleted one is made again.
                shutil.rmtree(folder, ignore_errors=True)
