"""What the targets that run firmware all do with a job."""

from collections.abc import Callable, Iterable
from typing import Annotated, TypeVar

from msgspec import Meta

from opconform.harness.graph import Graph
from opconform.harness.interfaces import Cause, Execution, Failure
from opconform.targets.processes import LinkError
from opconform.targets.sim import compiled_npu

T = TypeVar("T")
Count = Annotated[int, Meta(ge=1)]

SPOILED = 0xA5
"""What memory is filled with, so that an output that is never written cannot be an earlier case's."""
ATTEMPTS = 3


def aligned(size: int, step: int = 16) -> int:
    return -(-size // step) * step


def npu_conflict(graph: Graph, npu: str) -> Failure | None:
    """A driver that is handed such a model only says that it failed, which would blame the compiler."""
    if (wanted := compiled_npu(graph)) not in (None, npu):
        return Failure(Cause.BENCH_BROKE, f"the model was compiled for {wanted}, and the target has {npu}")
    return None


def retried(attempt: Callable[[], T]) -> T | Failure:
    errors = []
    for _ in range(ATTEMPTS):
        try:
            return attempt()
        except LinkError as error:
            errors.append(error)
    return gave_up(errors)


def gave_up(errors: list[LinkError]) -> Failure:
    log = "\n".join(f"attempt {number}: {error}\n{error.log}" for number, error in enumerate(errors, 1))
    return Failure(Cause.BENCH_BROKE, f"{errors[0]} ({len(errors)} attempts)", log)


def joined(answers: Iterable[Execution | Failure]) -> Execution | Failure:
    """One job's answer, from those of its input sets. It asks for none after the first failure."""
    whole = Execution([])
    for answer in answers:
        if isinstance(answer, Failure):
            return answer
        whole.output_sets += answer.output_sets
        whole.notes = list(dict.fromkeys(whole.notes + answer.notes))
        whole.log = whole.log or answer.log
    return whole
