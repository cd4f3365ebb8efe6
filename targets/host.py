"""This computer, for what TVM compiles for it."""

import platform
from collections.abc import Sequence

from opconform.harness.bench import Setup
from opconform.harness.compilers.tvm.compiler import HOST_LIBRARY, WORKER, first_line
from opconform.harness.interfaces import Cause, Execution, Failure, Job, Target
from opconform.harness.isolation import Reply, Returned, shared_child


class Host(Target):
    kinds = frozenset({HOST_LIBRARY})
    batch_size = 16

    def __init__(self, setup: Setup) -> None:
        self._time_limit = setup.time_limit

    def run(self, jobs: Sequence[Job]) -> list[Execution | Failure]:
        calls = [
            (job.artifact.data, [(t.dtype, t.shape) for t in job.inputs], job.input_sets) for job in jobs
        ]
        # In a fresh process, a kernel that writes out of bounds cannot spoil a later case.
        replies = shared_child(WORKER).map("run_on_host", calls, self._time_limit, fresh=True)
        return [_interpret(reply) for reply in replies]

    def versions(self) -> dict[str, str]:
        return {"host": f"{platform.system()} {platform.machine()}"}


def _interpret(reply: Reply) -> Execution | Failure:
    if isinstance(reply, Returned):
        return Execution(reply.value, log=reply.log)
    # A full disk, or a temporary folder from which no library may be loaded, is not the program's fault.
    ours = reply.message.startswith("OSError") or "failed to map segment" in reply.message
    cause = Cause.BENCH_BROKE if ours else Cause.PROGRAM_BROKE
    return Failure(cause, f"the program failed: {first_line(reply.message)}", reply.log)
