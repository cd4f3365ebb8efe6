"""Where a compiled model's tensors live: at the offsets that the compiler chose, so that overlaps show."""

import struct

from opconform.harness.graph import ABSENT, NPU_OPERATOR, Graph, Operator
from opconform.targets.sim.errors import Fault
from opconform.targets.sim.memory import Region
from opconform.targets.sim.payload import FIXED_INPUTS, Payload

_PLAN = "OfflineMemoryAllocation"
_PLAN_HEADER_WORDS = 3


class Arena:
    def __init__(self, graph: Graph, sets: int) -> None:
        self._graph, self._sets = graph, sets
        self._places: dict[int, Region] = {}
        self._offsets = planned_offsets(graph)
        # The fast scratch has an offset too, but is another memory.
        for operator in graph.operators:
            inputs = operator.inputs
            if operator.name == NPU_OPERATOR and len(inputs) >= FIXED_INPUTS and inputs[3] != inputs[2]:
                self._offsets.pop(inputs[3], None)
        size = max((at + graph.tensors[index].nbytes for index, at in self._offsets.items()), default=0)
        self._arena = Region.blank(size, sets)

    def __getitem__(self, index: int) -> Region:
        if index not in self._places:
            tensor = self._graph.tensors[index]
            if tensor.data is not None and not tensor.variable:
                self._places[index] = Region.constant(tensor.data)
            elif index in self._offsets:
                self._places[index] = self._arena.part(self._offsets[index], tensor.nbytes)
            else:
                self._places[index] = Region.blank(tensor.nbytes, self._sets)
        return self._places[index]

    def npu_regions(self, operator: Operator, payload: Payload) -> dict[int, Region]:
        """As TFLite Micro gives them to the driver: the inputs after the payload, then the outputs."""
        tensors = [*operator.inputs[1:], *operator.outputs][:8]
        return {number: self[index] for number, index in enumerate(tensors) if index != ABSENT}


def planned_offsets(graph: Graph) -> dict[int, int]:
    """The arena offset of each tensor that has one."""
    plan = graph.metadata.get(_PLAN)
    if plan is None:
        return {}
    count = len(graph.tensors)
    if len(plan) < 4 * (_PLAN_HEADER_WORDS + count):
        raise Fault(f"the {_PLAN} metadata has {len(plan)} bytes, too few for {count} tensors")
    offsets = struct.unpack_from(f"<{count}i", plan, 4 * _PLAN_HEADER_WORDS)
    return {index: offset for index, offset in enumerate(offsets) if offset >= 0}
