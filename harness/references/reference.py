"""A reference behind isolation: its kernels abort on some valid models."""

from collections.abc import Sequence

from opconform.harness.case import Case
from opconform.harness.interfaces import Cause, Execution, Failure
from opconform.harness.isolation import Died, Raised, Reply, shared_child
from opconform.harness.references.kernels import other_reference

EXECUTOR = "opconform.harness.references.executor"


class Reference:
    def __init__(self, name: str, time_limit: float) -> None:
        self.name = name
        self._time_limit = time_limit

    def run(self, cases: Sequence[Case]) -> list[Execution | Failure]:
        calls = [(self.name, case.model, case.input_sets) for case in cases]
        return [self._interpret(r) for r in shared_child(EXECUTOR).map("answer", calls, self._time_limit)]

    def second_opinion(self) -> "Reference":
        return Reference(other_reference(self.name), self._time_limit)

    def _interpret(self, reply: Reply) -> Execution | Failure:
        if isinstance(reply, Died):
            return Failure(Cause.CANNOT_TELL, f"the reference {self.name} {reply.message}", reply.log)
        if isinstance(reply, Raised):
            return Failure(Cause.BENCH_BROKE, f"the reference executor raised {reply.message}", reply.log)
        if isinstance(reply.value, str):
            return Failure(Cause.CANNOT_TELL, reply.value, reply.log)
        return Execution(*reply.value)
