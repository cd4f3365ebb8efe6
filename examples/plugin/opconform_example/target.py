from collections.abc import Sequence

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from opconform.harness.bench import Setup
from opconform.harness.graph import TensorSet
from opconform.harness.interfaces import Cause, Execution, Failure, Job, Target
from opconform.harness.isolation import Returned, shared_child


class Xnnpack(Target):
    """LiteRT's optimised kernels on this computer, in a child process since they can abort."""

    deterministic = True

    def __init__(self, setup: Setup) -> None:
        self._time_limit = setup.time_limit

    def run(self, jobs: Sequence[Job]) -> list[Execution | Failure]:
        calls = [(job.artifact.data, job.input_sets) for job in jobs]
        return [
            Execution(reply.value)
            if isinstance(reply, Returned)
            else Failure(Cause.CANNOT_TELL, reply.message.partition("\n")[0], reply.log)
            for reply in shared_child(__name__).map("infer", calls, self._time_limit)
        ]


def infer(model: bytes, input_sets: list[TensorSet]) -> list[TensorSet]:
    output_sets = []
    for inputs in input_sets:
        interpreter = Interpreter(model_content=model)
        interpreter.allocate_tensors()
        for tensor, data in zip(interpreter.get_input_details(), inputs, strict=True):
            interpreter.set_tensor(
                tensor["index"], np.frombuffer(data, tensor["dtype"]).reshape(tensor["shape"])
            )
        interpreter.invoke()
        output_sets.append(
            [interpreter.get_tensor(t["index"]).tobytes() for t in interpreter.get_output_details()]
        )
    return output_sets
