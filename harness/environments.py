"""The user's cache, and the Python environments that uv makes in it for other releases of a tool."""

import hashlib
import os
import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from platform import machine, python_version

from filelock import FileLock
from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version
from platformdirs import user_cache_path
from uv import find_uv_bin

from opconform.harness.errors import BenchError, unknown
from opconform.harness.isolation import die_with_parent

PYTHON = "venv/bin/python"
_COMPLETE = ".complete"
_QUIET_SECONDS = 3
# These describe opconform's own environment, and would forbid any other release.
_NOT_INHERITED = ("UV_CONSTRAINT", "UV_OVERRIDE", "UV_BUILD_CONSTRAINT", "UV_PYTHON", "PYTHONPATH")


class InstallError(BenchError):
    """Something that exists did not build or install here."""


def cache_folder() -> Path:
    """Everything in it can be made again, so it is safe to delete."""
    chosen = os.environ.get("OPCONFORM_CACHE")
    return Path(chosen).expanduser().absolute() if chosen else user_cache_path("opconform")


def cached_folder(name: str, fill: Callable[[Path], object], *, needs: str = ".") -> Path:
    """The cache's folder `name`, which `fill` completes once, however many processes ask at a time.

    A folder that a killed process left half made, or whose file `needs` has gone, is made again.
    """
    folder = cache_folder() / name

    def is_complete() -> bool:
        return (folder / _COMPLETE).exists() and (folder / needs).exists()

    if is_complete():
        return folder
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(f"{folder}.lock").acquire()
    except OSError as error:
        raise BenchError(f"cannot write to {folder.parent}: {error.strerror}; set OPCONFORM_CACHE") from None
    with lock:
        if not is_complete():
            (folder / _COMPLETE).unlink(missing_ok=True)
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(exist_ok=True)
            fill(folder)
            (folder / _COMPLETE).touch()
    return folder


def release_python(
    package: str,
    version: str,
    *,
    known: Iterable[str] = (),
    also: Sequence[str] = (),
    pythons: str = "",
    build_constraints: Sequence[str] = (),
) -> str:
    """`environment_python` for one release and the requirements `also`. `known` gives the near matches."""
    try:
        requirements = [f"{package}=={Version(version)}", *also]
        return environment_python(f"{package} {version}", requirements, pythons, build_constraints)
    except InvalidVersion:
        pass
    except InstallError as error:
        if f"there is no version of {package}==" not in str(error):
            raise
    if version in (known := list(known)):
        raise InstallError(f"{package} {version} will not install: the package index does not offer it")
    raise unknown(f"{package} release", version, known)


def environment_python(
    title: str, requirements: Sequence[str], pythons: str = "", build_constraints: Sequence[str] = ()
) -> str:
    """The interpreter of an environment that holds `requirements`. Only making it needs the network.

    `pythons` is a range such as `>=3.10,<3.13`. `title` names the environment in messages.
    """

    def fill(folder: Path) -> None:
        install(title, folder, requirements, pythons, build_constraints)

    recipe = repr((*requirements, pythons, *build_constraints, sys.platform, machine()))
    slug = re.sub(r"[^\w.]+", "-", title, flags=re.ASCII)[:60]
    name = f"environments/{slug}-{hashlib.sha256(recipe.encode()).hexdigest()[:12]}"
    return str(cached_folder(name, fill, needs=PYTHON) / PYTHON)


def install(
    title: str, folder: Path, requirements: Sequence[str], pythons: str, build_constraints: Sequence[str] = ()
) -> None:
    """Make the environment whose interpreter is `folder / PYTHON`."""
    # This interpreter where it will do, so that none is downloaded.
    python = sys.executable if SpecifierSet(pythons).contains(python_version(), prereleases=True) else pythons
    run_uv(title, folder, "venv", "--no-project", "--python", python, "venv")
    (folder / "build-constraints.txt").write_text("".join(f"{line}\n" for line in build_constraints))
    options = ("--python=venv", "--compile-bytecode", "--build-constraints=build-constraints.txt")
    run_uv(title, folder, "pip", "install", *options, "--", *requirements)


def run_uv(title: str, folder: Path, *arguments: str, variables: Mapping[str, str] | None = None) -> None:
    """Run uv in `folder`, away from any project's settings. Its whole output is kept in uv.log there."""
    inherited = {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED}
    log = folder / "uv.log"
    with log.open("wb") as output:
        process = subprocess.Popen(
            [find_uv_bin(), "--color", "never", *arguments],
            cwd=folder,
            env={"CMAKE_BUILD_PARALLEL_LEVEL": str(os.cpu_count() or 1), **inherited, **(variables or {})},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            preexec_fn=die_with_parent,
            start_new_session=True,
        )
    try:
        with suppress(subprocess.TimeoutExpired):
            process.wait(_QUIET_SECONDS)
        if process.poll() is None:
            _announce_once(title)
        status = process.wait()
    except BaseException:
        os.killpg(process.pid, signal.SIGKILL)  # With the compilers that a build has started.
        raise
    if status:
        raise InstallError(f"{title} will not install: {_cause(log.read_text(errors='replace'))} (see {log})")


@cache
def _announce_once(title: str) -> None:
    print(f"opconform: installing {title}; later runs find it in the cache", file=sys.stderr)


def _cause(log: str) -> str:
    """uv's error and its first causes, without the output of a build."""
    lines = re.findall(r"^(?:error|\s*cause|\s*Caused by): (.*)|^\s*[×├╰][─▶ ]*(.*)", log, re.MULTILINE)  # noqa: RUF001
    return ": ".join("".join(line).strip() for line in lines[:3])[:400] or "uv failed"
