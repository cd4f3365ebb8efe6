"""The builds of Vela that lie between two given ones."""

from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from opconform.harness.compilers.vela import checkout
from opconform.harness.compilers.vela.installation import as_version, find_installation
from opconform.harness.compilers.vela.own_builds import commit_of, split_revision
from opconform.harness.compilers.vela.releases import RELEASES, SLOW_TO_INSTALL
from opconform.harness.errors import UsageError


@dataclass(frozen=True)
class Step:
    build: str
    """What follows the @ in a compiler's name."""
    title: str
    is_slow: bool = False


@dataclass(frozen=True)
class History:
    unit: str
    """`release` or `commit`."""
    steps: list[Step]
    """From the older end to the newer, both included."""
    starts_good: bool


def history_between(good: str, bad: str) -> History:
    """Each is what follows the @: nothing, a version, or a checkout with or without a revision."""
    ends = [build or find_installation("").description.version for build in (good, bad)]
    good_version, bad_version = map(as_version, ends)
    history = _releases(good_version, bad_version) if good_version and bad_version else _commits(ends)
    if len(history.steps) < 2:
        raise UsageError(f"--good and --bad name the same {history.unit}")
    return history


def _releases(good: Version, bad: Version) -> History:
    between = {version for version in map(Version, RELEASES) if min(good, bad) <= version <= max(good, bad)}
    names = map(str, sorted(between | {good, bad}))
    return History("release", [Step(name, name, name in SLOW_TO_INSTALL) for name in names], good < bad)


def _commits(ends: list[str]) -> History:
    places = [None if as_version(end) else split_revision(end) for end in ends]
    folders = {place[0].resolve() for place in places if place}
    folder = folders.pop()
    if folders or not checkout.is_repository(folder):
        raise UsageError("--good and --bad must be two releases, or two revisions of one git checkout")
    # A release stands for its tag, and a checkout without a revision for its files as they are.
    revisions = [place[1] if place else end for end, place in zip(ends, places, strict=True)]
    good, bad = (commit_of(folder, revision or "HEAD") for revision in revisions)
    is_dirty = checkout.git_state(folder).get("dirty") == "yes"
    starts_good = bool(revisions[0]) if good == bad else _is_ancestor(folder, good, bad)
    old, new = (good, bad) if starts_good else (bad, good)
    if not _is_ancestor(folder, old, new):
        raise UsageError(f"neither of the commits {good[:10]} and {bad[:10]} descends from the other")
    old_is_files, new_is_files = (is_dirty and not r for r in (revisions if starts_good else revisions[::-1]))
    if old_is_files:
        raise UsageError(
            f"{folder} has uncommitted changes, so it can only be the newer end; name a revision"
        )
    steps = [Step(f"{folder}@{commit}", title) for commit, title in _line_of_descent(folder, old, new)]
    return History(
        "commit", steps + [Step(str(folder), "the uncommitted changes")] * new_is_files, starts_good
    )


def _is_ancestor(folder: Path, old: str, new: str) -> bool:
    return checkout.git(folder, "merge-base", "--is-ancestor", old, new) is not None


def _line_of_descent(folder: Path, old: str, new: str) -> list[tuple[str, str]]:
    """Each commit and its title. A merge is one step, unless `old` lies only in what it merged."""
    commits = {}
    for selection in (("--max-count=1", old), ("--ancestry-path", f"{old}..{new}")):
        log = (
            checkout.git(folder, "log", "--no-show-signature", "--format=%H %P%x00%s", *selection, "--")
            or b""
        )
        for line in filter(None, log.decode(errors="replace").split("\n")):
            names, _, subject = line.partition("\0")
            commit, *parents = names.split()
            commits[commit] = parents, f"{commit[:10]} {''.join(filter(str.isprintable, subject))}"
    line_of_descent = [new]
    while line_of_descent[-1] != old:
        line_of_descent.append(next(name for name in commits[line_of_descent[-1]][0] if name in commits))
    return [(commit, commits[commit][1]) for commit in reversed(line_of_descent)]
