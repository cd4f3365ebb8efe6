"""A set-up by name, and the same set-up ready to work."""

from dataclasses import dataclass

from msgspec import Struct, field

from opconform.harness.interfaces import Compiler, Target
from opconform.harness.npus import DEFAULT_NPU
from opconform.harness.references.reference import Reference

NO_TARGET = "none"


class Setup(Struct, frozen=True, kw_only=True):
    compiler: str = "vela"
    npu: str = DEFAULT_NPU
    target: str = "sim"
    reference: str = "litert"
    options: dict[str, str] = field(default_factory=dict)
    """Compiler options."""
    time_limit: float = 120.0
    """Seconds for one stage of one case."""

    def __str__(self) -> str:
        return f"{self.compiler} for {self.npu} on {self.target}"


@dataclass
class Bench:
    setup: Setup
    compiler: Compiler
    target: Target | None
    """None to compile only."""
    reference: Reference
