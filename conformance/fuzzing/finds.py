"""The distinct faults of a fuzzing run, and the folder that keeps them for later runs."""

import hashlib
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from opconform.generators.axes import CONTENT_AXES, DIMENSIONS
from opconform.generators.catalog import find_operator
from opconform.generators.spec import CaseSpec, parse_case_id
from opconform.harness.errors import UsageError
from opconform.harness.result import Outcome, Result
from opconform.harness.run_folder import write_whole
from opconform.shrinking.specs import simpler_values
from opconform.subjects.lines import say
from opconform.tracing.ways import kind_of_failing

FORMAT = 1
_LUCK = (*CONTENT_AXES, "scaling", "out_zero_point")
"""Axes that stay in a shrunk case only because other values happened to hide the fault."""
_SILENT_END = re.compile("died with|hung for|exited with")

Needs = list[tuple[str, dict[str, Any]]]
"""Each operator of a shrunk case, and the axis values that shrinking could not do without."""


@dataclass
class Find:
    """One fault, by its first shrunk case."""

    result: Result
    folder: Path
    forms: list[Needs] = field(default_factory=list)
    """The shrunk cases that are taken for this fault."""
    cases: int = 1

    def explains(self, failure: Result) -> bool:
        """Whether a failure has all that one of the forms needs, so that there is no call to shrink it."""
        if not self._fails_alike(failure):
            return False
        return _names_its_cause(failure) or any(_meets(failure, needs) for needs in self.forms)

    def is_same_as(self, shrunk: Result) -> bool:
        return self.explains(shrunk) or (
            self._fails_alike(shrunk) and _kind(needs_of(shrunk)) in map(_kind, self.forms)
        )

    def _fails_alike(self, other: Result) -> bool:
        return other.compiler == self.result.compiler and kind_of_failing(other) == kind_of_failing(
            self.result
        )


def _names_its_cause(failure: Result) -> bool:
    """A compiler's own message does. A signal, a hang or a complaint of the target has many causes."""
    return failure.outcome is Outcome.CRASH and not _SILENT_END.search(failure.reason)


def needs_of(shrunk: Result) -> Needs:
    needs = []
    for node in shrunk.params:
        axes = [axis for axis in find_operator(node["op"]).axes if axis.name not in _LUCK]
        if shrunk.max_diff == 1:  # Whether rounding shows is luck in all but the type.
            axes = [axis for axis in axes if axis.name == "dtype"]
        values = {a.name: node[a.name] for a in axes if len(simpler_values(a, node[a.name])) > 1}
        needs.append((node["op"], values))
    return needs


def _meets(failure: Result, needs: Needs) -> bool:
    nodes = iter(failure.params)
    return all(
        any(
            node["op"] == op and all(_reaches(node[name], value) for name, value in values.items())
            for node in nodes
        )
        for op, values in needs
    )


def _reaches(value: Any, needed: Any) -> bool:
    return bool(value == needed or (type(value) is type(needed) is int and abs(value) >= abs(needed)))


def _kind(needs: Needs) -> object:
    """Without the sizes, how large any other number is, and whether it is a height or a width."""
    return [
        (
            op,
            {
                re.sub("_[hw]$", "", name): type(value) is int or value
                for name, value in values.items()
                if name not in (*DIMENSIONS, "rank")
            },
        )
        for op, values in needs
    ]


class _Kept(msgspec.Struct):
    format: int
    case: str


def kept_specs(folder: Path) -> list[CaseSpec]:
    specs = []
    for path in sorted(folder.glob("find-*.json")):
        try:
            kept = msgspec.json.decode(path.read_bytes(), type=_Kept)
            if kept.format != FORMAT:
                raise UsageError(f"it has format {kept.format}, and this opconform reads format {FORMAT}")
            specs.append(parse_case_id(kept.case))
        except (msgspec.DecodeError, UsageError) as error:
            say(f"{path} is passed over: {error}", "yellow")
    return specs


def keep(folder: Path, case: str) -> None:
    """A file for each, so that runs at the same time lose none."""
    name = f"find-{hashlib.sha256(case.encode()).hexdigest()[:16]}.json"
    write_whole(folder / name, msgspec.json.encode(_Kept(FORMAT, case)) + b"\n")
