"""From what follows the @ in a compiler's name to a running worker, and the record of what it is."""

import sys
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path

import msgspec
from packaging.version import InvalidVersion, Version

from opconform.harness.compilers.vela.releases import PACKAGE, RELEASES, needs_of
from opconform.harness.errors import BenchError
from opconform.harness.isolation import Child, Returned, shared_child

_WORKER = str(Path(__file__).with_name("worker.py"))
_REGOR_WORKER = str(Path(__file__).with_name("regor_worker.py"))
_SECONDS_TO_DESCRIBE = 120


class Description(msgspec.Struct):
    """What a Vela says of itself."""

    version: str
    numpy: str
    roots: list[str]
    """The folders of the `ethosu` package."""
    script: str
    script_is_usual: bool
    """Whether the `vela` command does no more than call Vela's entry point."""
    origin: str
    """The URL that it was installed from, unless that was a package index."""
    is_as_published: bool
    options: dict[str, tuple[bool, list[str]]]
    """For each flag, whether it takes a value, and its choices."""
    configs: dict[str, str]
    """The text of each configuration file that it ships."""


@dataclass(frozen=True)
class Installation:
    child: Child
    regor_child: Child
    description: Description
    details: dict[str, str]
    """For `Build.details`. Only a user's own build has a `source`."""


def as_version(build: str) -> Version | None:
    """The release that `build` names. Anything else is a path."""
    try:
        return Version(build)
    except InvalidVersion:
        return None


@cache
def find_installation(build: str) -> Installation:
    """`build` is a version, a path, or empty for the Vela that was installed with opconform."""
    # The other modules are imported late, as the usual Vela needs none of them.
    version = as_version(build)
    if build and not version:
        from opconform.harness.compilers.vela.own_builds import locate

        return _start(*locate(build))
    if not version or version == Version(metadata.version(PACKAGE)):
        installed = _start(sys.executable, {})
        if not version or "source" not in installed.details:
            return installed
    from opconform.harness.environments import release_python

    needs = needs_of(version)
    python = release_python(
        PACKAGE,
        next((release for release in RELEASES if Version(release) == version), build),
        known=RELEASES,
        also=needs.requirements,
        pythons=needs.pythons,
        build_constraints=needs.build_constraints,
    )
    return _start(python, {})


def _start(python: str, details: dict[str, str]) -> Installation:
    child = shared_child(_WORKER, python)
    try:
        (reply,) = child.map("describe", [()], _SECONDS_TO_DESCRIBE)
    except BenchError as error:
        cause = str(error).removeprefix(f"the worker {_WORKER} did not start: ")
        raise BenchError(f"Vela does not start in {Path(python).parent.parent}: {cause}") from None
    if not isinstance(reply, Returned):
        raise BenchError(f"Vela does not start in {Path(python).parent.parent}: {reply.message}")
    description = msgspec.convert(reply.value, Description)
    is_changed_release = not details and not (description.is_as_published and _is_plain(description.version))
    if is_changed_release or details.get("source") == "environment":
        from opconform.harness.compilers.vela.own_builds import environment_details

        details = environment_details([*description.roots, description.script], description.origin)
    return Installation(
        child, shared_child(_REGOR_WORKER, python), description, details | {"numpy": description.numpy}
    )


def _is_plain(text: str) -> bool:
    version = as_version(text)
    return version is not None and not version.local and not version.is_devrelease
