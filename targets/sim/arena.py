"""Where a compiled model's tensors live: at the offsets that the compiler chose, so that overlaps show."""

from collections.abc import Sequence

from opconform.harness.graph import ABSENT, NPU_OPERATOR, Graph, Operator
from opconform.targets.sim.errors import Fault
from opconform.targets.sim.memory import Region
from opconform.targets.sim.payload import FIXED_INPUTS


def planned_offsets(graph: Graph, tensors_before: int = 0) -> dict[int, int]:
    """The offset of each tensor that has one. The plan lists the subgraphs' tensors one after another."""
    plan, needed = graph.arena_offsets, tensors_before + len(graph.tensors)
    if 0 < len(plan) < needed:
        raise Fault(f"the offline memory plan has {len(plan)} offsets, for {needed} tensors")
    return {index: offset for index, offset in enumerate(plan[tensors_before:needed]) if offset >= 0}


class Tensors:
    """The memory of one subgraph's tensors. One that is not in the arena has memory of its own."""

    def __init__(self, graph: Graph, offsets: dict[int, int], arena: Region | None, sets: int) -> None:
        self.graph, self._offsets, self._arena, self._sets = graph, offsets, arena, sets
        self._places: dict[int, Region] = {}

    def __getitem__(self, index: int) -> Region:
        if index not in self._places:
            tensor = self.graph.tensors[index]
            if tensor.data is not None and not tensor.variable:
                self._places[index] = Region.constant(tensor.data)
            elif self._arena and index in self._offsets:
                self._places[index] = self._arena.part(self._offsets[index], tensor.nbytes)
            else:
                self._places[index] = Region.blank(tensor.nbytes, self._sets)
        return self._places[index]

    def npu_regions(self, operator: Operator) -> dict[int, Region]:
        """As TFLite Micro gives them to the driver: the inputs after the payload, then the outputs."""
        tensors = [*operator.inputs[1:], *operator.outputs][:8]
        return {number: self[index] for number, index in enumerate(tensors) if index != ABSENT}

    def packed(self, indices: Sequence[int]) -> tuple[Region, list[Region]]:
        """With separate I/O regions: a new region that holds these tensors, and the place of each in it."""
        spans = [(self._offsets.get(index, 0), self.graph.tensors[index].nbytes) for index in indices]
        region = Region.blank((max(map(sum, spans), default=0) + 15) & ~15, self._sets)
        return region, [region.part(*span) for span in spans]


def place_tensors(graphs: Sequence[Graph], sets: int, *, separate_io: bool) -> list[Tensors]:
    """All subgraphs share one arena, unless offsets are local to separate I/O regions."""
    plans, before, size = [], 0, 0
    for graph in graphs:
        offsets = planned_offsets(graph, before)
        for operator in graph.operators:
            inputs = operator.inputs
            if operator.name == NPU_OPERATOR and len(inputs) >= FIXED_INPUTS and inputs[3] != inputs[2]:
                offsets.pop(inputs[3], None)  # The fast scratch has an offset too, but is another memory.
        size = max([size, *[offset + graph.tensors[index].nbytes for index, offset in offsets.items()]])
        plans.append(offsets)
        before += len(graph.tensors)
    arena = None if separate_io else Region.blank(size, sets)
    return [Tensors(graph, offsets, arena, sets) for graph, offsets in zip(graphs, plans, strict=True)]
