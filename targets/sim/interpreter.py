"""Runs a compiled model as TFLite Micro would, with reference kernels for the CPU's operators."""

from opconform.harness.graph import NPU_OPERATOR, Graph, Operator, TensorSet
from opconform.harness.isolation import announce
from opconform.harness.references.executor import run_operator
from opconform.harness.references.kernels import NoAnswer
from opconform.targets.sim.arena import Arena
from opconform.targets.sim.doubts import Doubts
from opconform.targets.sim.errors import Fault, Unknown, WrongNpu
from opconform.targets.sim.npu import Npu
from opconform.targets.sim.payload import operator_payload
from opconform.targets.sim.sizes import npu_size

REFERENCE = "reference:"
"""Starts the stage that is announced while a reference kernel runs."""


class Interpreter:
    """One inference for each input set, from a fresh state."""

    def __init__(self, graph: Graph, npu: str, reference: str, sets: int, doubts: Doubts) -> None:
        self._graph, self._npu, self._reference, self._sets, self._doubts = (
            graph,
            npu,
            reference,
            sets,
            doubts,
        )
        self._arena = Arena(graph, sets)

    def run(self, input_sets: list[TensorSet]) -> list[TensorSet]:
        graph = self._graph
        for index, tensor in enumerate(graph.tensors):
            if tensor.variable:
                rest = tensor.zero_point & 0xFF if tensor.dtype == "int8" else 0
                self._arena[index].store([bytes([rest]) * tensor.nbytes] * self._sets)
        self._store(graph.inputs, input_sets)
        for operator in graph.operators:
            if operator.name == NPU_OPERATOR:
                self._run_on_npu(operator)
            else:
                self._run_on_cpu(operator)
        return self._load(graph.outputs, "the model's output is")

    def _run_on_npu(self, operator: Operator) -> None:
        payload = operator_payload(self._graph, operator)
        if payload.npu not in (None, self._npu):
            raise WrongNpu(f"the model was compiled for {payload.npu}, and this set-up is {self._npu}")
        regions = self._arena.npu_regions(operator, payload)
        Npu(npu_size(self._npu), regions, self._sets, self._doubts).run(payload.commands)

    def _run_on_cpu(self, operator: Operator) -> None:
        input_sets = self._load(self._graph.fed_inputs([operator]), f"{operator.name} on the CPU reads")
        announce(REFERENCE + operator.name)
        try:
            output_sets, notes = run_operator(self._reference, self._graph, operator, input_sets)
        except NoAnswer as error:
            raise Unknown(str(error)) from None
        announce("")
        self._doubts.notes |= dict.fromkeys(notes)
        self._store(list(operator.outputs), output_sets)

    def _store(self, indices: list[int], tensor_sets: list[TensorSet]) -> None:
        for position, index in enumerate(indices):
            self._arena[index].store([tensors[position] for tensors in tensor_sets])

    def _load(self, indices: list[int], user: str) -> list[TensorSet]:
        places = [self._arena[index] for index in indices]
        for index, place in zip(indices, places, strict=True):
            if (byte := place.first_unwritten()) is not None:
                raise Fault(
                    f"{user} tensor {self._graph.tensors[index].name!r}, whose byte {byte} "
                    f"(arena offset {place.start + byte:#x}) was never written"
                )
        return [[place.load(number) for place in places] for number in range(self._sets)]
