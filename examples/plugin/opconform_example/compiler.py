from collections.abc import Sequence

from opconform.harness.bench import Setup
from opconform.harness.case import Case
from opconform.harness.errors import UsageError
from opconform.harness.interfaces import Artifact, Build, Cause, Compiler, Failure
from opconform.harness.tflite import write_model


class Repack(Compiler):
    """Writes a model anew for the CPU, without its metadata and unused tensors."""

    build = Build("repack", "1.0")
    preferred_target = "xnnpack"

    def __init__(self, setup: Setup) -> None:
        if setup.options:
            raise UsageError("repack has no options")

    def compile(self, cases: Sequence[Case]) -> list[Artifact | Failure]:
        return [self._repack(case) for case in cases]

    def _repack(self, case: Case) -> Artifact | Failure:
        graph = case.graph
        if graph.partial or graph.fed_inputs(graph.operators) != graph.inputs:
            return Failure(Cause.UNSUPPORTED, "it takes one subgraph that reads its inputs in order")
        return Artifact(data=write_model(graph.cut(graph.operators, graph.outputs)), placement="cpu")
