"""The record of one case on one set-up: a line of results.jsonl."""

from enum import StrEnum
from typing import Any

from msgspec import Struct, field

from opconform.harness.interfaces import CpuOperator


class Outcome(StrEnum):
    PASS = "pass"
    FALLBACK = "fallback"
    REFUSED = "refused"
    MISMATCH = "mismatch"
    CRASH = "crash"
    FAULT = "fault"
    DISPUTED = "disputed"
    UNCHECKED = "unchecked"
    ERROR = "error"


FAILURES = frozenset({Outcome.MISMATCH, Outcome.CRASH, Outcome.FAULT})
"""The compiler is to blame."""
RIGHT = frozenset({Outcome.PASS, Outcome.FALLBACK})
"""Outputs were compared, and are right."""


class ClaimVerdict(Struct):
    """What one claims file says of one case."""

    claimed: bool
    broken_rules: list[str] = field(default_factory=list)
    """Each as `name: reason`."""


class Result(Struct, kw_only=True, omit_defaults=True, gc=False):
    """Fields without a default are the public contract, and are always written."""

    case: str
    ops: list[str]
    params: list[dict[str, Any]]
    compiler: str
    options: dict[str, str]
    npu: str
    target: str
    reference: str
    placement: str | None
    outcome: Outcome
    reason: str
    max_diff: int | float | None
    flaky: bool
    known: bool

    known_fault: str | None = None
    dtype: str = ""
    """The type of the first operator's data."""
    size: int = 0
    """Bytes of the model and one input set, by which the smallest case is chosen."""
    facts: list[dict[str, Any]] = field(default_factory=list)
    """What rules see of each operator."""
    cpu_operators: list[CpuOperator] = field(default_factory=list)
    differing: int = 0
    """How many output elements differ from the reference."""
    differences: list[tuple[int, list[int], int | float, int | float]] = field(default_factory=list)
    """The first few in the first input set that has any: output, position, expected and actual value."""
    notes: list[str] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)
    claims: dict[str, ClaimVerdict] = field(default_factory=dict)
    board: str | None = None
    layer: int | None = None
    confirms: str | None = None
    """For a rerun of the same compiled bytes, the target on which they ran first."""
    folder: str | None = None
    """The failure folder, relative to the run's."""
    compiled: str = ""
    """A checksum of the compiled bytes."""

    @property
    def failed(self) -> bool:
        return self.outcome in FAILURES
