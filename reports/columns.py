"""A column of the matrix is one set-up. Columns that say the same thing are shown as one."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import PurePath
from typing import TypeVar

from msgspec import Struct

from opconform.harness.bench import NO_TARGET, Setup
from opconform.harness.interfaces import Build
from opconform.harness.npus import NPUS
from opconform.harness.patterns.rule import listing
from opconform.harness.records import Record

T = TypeVar("T")

_TARGETS = {
    "sim": "opconform's functional model of the NPU, not hardware",
    "qemu": "firmware on an emulated Cortex-M55, with the functional model as its NPU; not hardware",
    "fvp": "the simulator that the run's versions name; not hardware",
    "host": "the CPU of the machine that ran the tests",
    NO_TARGET: "compiled only; no output was checked",
}


class Column(Struct, frozen=True):
    compiler: str
    version: str
    npu: str
    target: str
    reference: str
    options: tuple[tuple[str, str], ...] = ()

    @property
    def build(self) -> str:
        """The compiler with its version and options."""
        name = f"{self.compiler} {self.version}".strip()
        return f"{name} ({', '.join(map('='.join, self.options))})" if self.options else name

    @property
    def order(self) -> tuple[object, ...]:
        size = NPUS.index(self.npu) if self.npu in NPUS else len(NPUS)
        return (self.build, size, self.npu, self.target, self.reference, self.compiler)


def column_of(setup: Setup, build: Build) -> Column:
    """No path is part of it, so runs from different machines merge."""
    version, details = build.version, build.details
    if "commit" in details and details.get("dirty") != "yes":
        version += f" at {details['commit'][:10]}"
    elif "digest" in details:
        version += f" build {details['digest'][:10]}"
    options = tuple(sorted(without_paths(setup.options).items()))
    return Column(
        setup.compiler.partition("@")[0], version, setup.npu, setup.target, setup.reference, options
    )


def without_paths(options: Mapping[str, str]) -> dict[str, str]:
    return {
        name: PurePath(value).name if value.endswith(".ini") else value for name, value in options.items()
    }


def target_meaning(target: str) -> str:
    return _TARGETS.get(target, "a board or other target from the configuration")


def is_independent(record: Record) -> bool:
    """Whether it ran on an FVP or a board, where opconform's own model has no part."""
    return record.target.startswith("fvp") or record.board is not None


def npu_names(npus: Iterable[str]) -> str:
    """Such as `ethos-u55-128/256, ethos-u65-256`."""
    sizes = defaultdict(list)
    for npu in sorted(set(npus), key=lambda npu: (NPUS.index(npu) if npu in NPUS else len(NPUS), npu)):
        family, _, macs = npu.rpartition("-")
        sizes[family].append(macs)
    return ", ".join(f"{family}-{'/'.join(macs)}".lstrip("-") for family, macs in sizes.items())


def place_name(npus: Iterable[str], targets: Iterable[str]) -> str:
    where = listing("no target" if target == NO_TARGET else target for target in sorted(set(targets)))
    return f"{names} on {where}" if (names := npu_names(filter(None, npus))) else f"on {where}"


def merge_equal(items: Sequence[T], content: Callable[[T], object]) -> list[list[T]]:
    """The items in sets of equal content, in order."""
    merged: list[tuple[object, list[T]]] = []
    for item in items:
        own = content(item)
        if (twins := next((twins for other, twins in merged if other == own), None)) is None:
            merged.append((own, [item]))
        else:
            twins.append(item)
    return [twins for _, twins in merged]
