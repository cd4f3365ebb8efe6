"""The model as a target, behind isolation."""

from collections.abc import Sequence

from opconform.harness.bench import Setup
from opconform.harness.interfaces import Cause, Execution, Failure, Job, Target
from opconform.harness.isolation import Died, Raised, Reply, shared_child
from opconform.targets.sim.interpreter import REFERENCE
from opconform.targets.sim.weights import DECODING

_WORKER = "opconform.targets.sim.worker"


class Sim(Target):
    deterministic = True

    def __init__(self, setup: Setup) -> None:
        self._setup = setup

    def run(self, jobs: Sequence[Job]) -> list[Execution | Failure]:
        setup = self._setup
        calls = [(setup.npu, setup.reference, job.artifact.data, job.input_sets) for job in jobs]
        return [
            _interpret(reply) for reply in shared_child(_WORKER).map("run_model", calls, setup.time_limit)
        ]


def _interpret(reply: Reply) -> Execution | Failure:
    if isinstance(reply, Died):
        return blame(reply)
    if isinstance(reply, Raised):
        return Failure(Cause.BENCH_BROKE, f"sim raised {reply.message}", reply.log)
    answer: Execution | Failure = reply.value
    answer.log = reply.log
    return answer


def blame(reply: Died) -> Failure:
    """Whose fault it is that a child died while it ran the model."""
    if reply.stage.startswith(DECODING):
        weights = reply.stage.removeprefix(DECODING)
        reason = f"{weights} are a short or malformed weight stream (the decoder {reply.message})"
        return Failure(Cause.PROGRAM_BROKE, reason, reply.log)
    if reply.stage.startswith(REFERENCE):
        reason = f"the reference kernel for {reply.stage.removeprefix(REFERENCE)} {reply.message}"
        return Failure(Cause.KERNEL_REFUSED, reason, reply.log)
    return Failure(Cause.BENCH_BROKE, f"sim {reply.message}", reply.log)
