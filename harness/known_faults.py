"""Faults of a compiler that are expected. They change the exit status, and never an outcome."""

import re
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from opconform.harness.errors import UsageError, choose
from opconform.harness.interfaces import Build
from opconform.harness.result import FAILURES, Result
from opconform.harness.rules import Condition
from opconform.harness.toml_file import Table, load_toml

FORMAT = 1


class FaultEntry(Table, omit_defaults=True):
    name: str
    reason: str
    compiler: str
    """The core, as in `Build.core`."""
    versions: str
    outcome: str
    when: str | list[str]
    """A condition that one of the case's operators meets; of a list, each is met by some operator."""
    max_diff: int | float | None = None
    message: str | None = None
    """A regular expression to find in the record's reason."""
    npus: list[str] | None = None
    targets: list[str] | None = None


class FaultsFile(Table):
    format: int = FORMAT
    fault: list[FaultEntry] = []  # noqa: RUF012 (msgspec copies it)


class KnownFault:
    def __init__(self, entry: FaultEntry) -> None:
        self.entry = entry
        self._outcome = choose("outcome", entry.outcome, sorted(FAILURES))
        if entry.max_diff is None and entry.message is None:
            raise UsageError("it needs a max_diff or a message, or it would excuse anything")
        self._conditions = [
            Condition(t) for t in ([entry.when] if isinstance(entry.when, str) else entry.when)
        ]
        try:
            self._versions = SpecifierSet(entry.versions)
            self._message = re.compile(entry.message or "")
        except (InvalidSpecifier, re.error) as error:
            raise UsageError(str(error)) from None

    def is_bound_to(self, build: Build) -> bool:
        same_core = build.core.lower() == self.entry.compiler.lower()
        return same_core and (not self._versions or self._versions.contains(build.version, prereleases=True))

    def excuses(self, result: Result) -> bool:
        entry = self.entry
        return (
            result.outcome == self._outcome
            and not result.flaky
            and (
                entry.max_diff is None or (result.max_diff is not None and result.max_diff <= entry.max_diff)
            )
            and self._message.search(result.reason) is not None
            and self.covers(result)
        )

    def covers(self, result: Result) -> bool:
        """Whether the case is of the kind that the rule describes, whatever its outcome."""
        return (
            _among(result.npu, self.entry.npus)
            and _among(result.target, self.entry.targets)
            and all(any(map(condition.holds, result.facts)) for condition in self._conditions)
        )


def load_known_faults(path: Path) -> list[KnownFault]:
    content = load_toml(path, FaultsFile)
    if content.format != FORMAT:
        raise UsageError(f"{path} has format {content.format}, and this opconform reads format {FORMAT}")
    faults = []
    for entry in content.fault:
        try:
            faults.append(KnownFault(entry))
        except UsageError as error:
            raise UsageError(f"{path}, fault {entry.name!r}: {error}") from None
    return faults


def _among(name: str, allowed: list[str] | None) -> bool:
    return allowed is None or name.lower() in map(str.lower, allowed)
