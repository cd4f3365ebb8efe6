"""What a compiler and a target must offer, and what passes between them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from enum import Enum, auto

from msgspec import Struct, field

from opconform.harness.case import Case
from opconform.harness.graph import Tensor, TensorSet

TFLITE = "tflite"
"""The kind of artifact that is a .tflite file, with or without `ethos-u` operators."""


class Cause(Enum):
    """Why a stage gave no result. The judge turns this into an outcome."""

    UNSUPPORTED = auto()
    """The compiler said cleanly that it does not support the model."""
    CALLED_INVALID = auto()
    """The compiler said that the model is invalid, which is clean only if no reference runs it."""
    COMPILER_BROKE = auto()
    PROGRAM_BROKE = auto()
    """The compiled program is illegal, or faulted or hung on the target."""
    KERNEL_REFUSED = auto()
    """No reference kernel runs a CPU operator of the program. The compiler may have spoilt it."""
    CANNOT_TELL = auto()
    """Nobody is to blame, and nothing can be judged."""
    BENCH_BROKE = auto()


class Failure(Struct):
    cause: Cause
    reason: str
    """One line."""
    log: str = ""
    board: str | None = None


class CpuOperator(Struct):
    """An operator that the compiler left to the CPU."""

    index: int | None
    """Its position in the source graph; None for one that the compiler made."""
    op: str
    reason: str


class Artifact(Struct, kw_only=True):
    kind: str = TFLITE
    data: bytes
    placement: str
    """`npu`, `cpu` or `mixed`."""
    cpu_operators: list[CpuOperator] = field(default_factory=list)
    """Work that was left off the place the compiler aims at. Any entry makes the case a fallback."""
    options: dict[str, str] = field(default_factory=dict)
    """The compiler options that were in force."""
    log: str = ""
    metrics: dict[str, int] = field(default_factory=dict)
    """The compiler's own figures, where it has them: `arena_bytes`, `flash_bytes`, `cycles`."""


class Tolerance(Struct, frozen=True):
    """A compiler's stated contract for one operator."""

    steps: int = 0
    """Of a quantized output."""
    reason: str = ""
    relative: float = 0.0
    """For a float output: the share of its largest finite magnitude."""


class Build(Struct, frozen=True):
    """What exactly is under test. Known faults are bound to `core` and `version`."""

    core: str
    version: str
    details: dict[str, str] = field(default_factory=dict)


class Compiler(ABC):
    """One compiler, for one NPU and one set of options. Bad options raise `UsageError` in `__init__`."""

    build: Build
    kind: str = TFLITE
    tolerance: Tolerance = Tolerance()

    @abstractmethod
    def compile(self, cases: Sequence[Case]) -> list[Artifact | Failure]:
        """One answer for each case, in order."""

    def command(self, case: Case) -> list[str]:
        """The command that compiles `model.tflite` in the same way without opconform, if there is one."""
        return []

    def files(self, case: Case) -> dict[str, bytes]:
        """What `command` needs beside the model, by file name."""
        return {}

    def close(self) -> None:  # noqa: B027 (most compilers hold nothing of their own)
        pass


class Job(Struct):
    artifact: Artifact
    input_sets: list[TensorSet]
    inputs: list[Tensor]
    outputs: list[Tensor]
    """The source graph's inputs and outputs, which give the layout of each set."""


class Execution(Struct):
    output_sets: list[TensorSet]
    notes: list[str] = field(default_factory=list)
    """What a reader must know to trust the outputs, such as arithmetic fitted to the reference."""
    log: str = ""
    board: str | None = None


class Target(ABC):
    """A long-lived place to run artifacts. `__init__` is cheap; the first `run` starts what it needs."""

    kinds: frozenset[str] = frozenset({TFLITE})
    compiler_options: Mapping[str, str] = {}
    """Options that programs for this target must be compiled with."""
    deterministic: bool = False
    """If not, a mismatch is rerun to see whether it comes and goes."""
    shareable: bool = True
    """Whether each worker may have its own. If not, one worker drives it."""
    batch_size: int = 256
    """How many cases to hand over at once: about a second's work, so that progress is saved often."""

    @abstractmethod
    def run(self, jobs: Sequence[Job]) -> list[Execution | Failure]:
        """One answer for each job, in order. Raises `BenchError` when it can run nothing any more."""

    def versions(self) -> dict[str, str]:
        """The tools and firmware involved, for the run's record."""
        return {}

    def close(self) -> None:  # noqa: B027 (not every target holds something)
        pass
