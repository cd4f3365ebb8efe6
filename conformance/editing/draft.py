"""A case that is open to change."""

from dataclasses import dataclass

import numpy as np
from msgspec import structs

from opconform.harness.case import Case
from opconform.harness.graph import Array, Graph, Quantization, Tensor
from opconform.harness.tflite import write_model


@dataclass
class Draft:
    graph: Graph
    samples: dict[int, list[bytes]]
    """For each input, by tensor index, its contents in each sample."""
    source: Case

    @classmethod
    def of(cls, case: Case) -> "Draft":
        """A copy: changes leave `case` alone."""
        graph = structs.replace(
            case.graph,
            tensors=[structs.replace(tensor) for tensor in case.graph.tensors],
            operators=[
                structs.replace(op, options=op.options and dict(op.options)) for op in case.graph.operators
            ],
        )
        samples = {index: [inputs[at] for inputs in case.input_sets] for at, index in enumerate(graph.inputs)}
        return cls(graph, samples, case)

    def case(self) -> Case:
        graph = self.graph
        columns = [self.samples[index] for index in graph.inputs]
        input_sets = [list(inputs) for inputs in zip(*columns, strict=True)] or [[]]
        return structs.replace(
            self.source, model=write_model(graph), graph=graph, input_sets=input_sets, expected=None
        )

    def contents(self, index: int) -> list[Array]:
        """A constant's values, an input's in each sample, or none for a tensor that is computed."""
        tensor = self.graph.tensors[index]
        return [tensor.array(data) for data in self.samples.get(index, [tensor.data] if tensor.data else [])]

    def store(self, index: int, contents: list[Array]) -> None:
        tensor = self.graph.tensors[index]
        data = [np.asarray(values, tensor.dtype).tobytes() for values in contents]
        if index in self.samples:
            self.samples[index] = data
        elif data:
            tensor.data = data[0]

    def resize(self, index: int, axis: int, size: int, *, from_end: bool = False) -> None:
        """Keep the first or last `size` places along an axis, repeating them if it grows."""
        tensor = self.graph.tensors[index]
        axis %= len(tensor.shape)
        before = tensor.shape[axis]
        if size == before:
            return
        places = (np.arange(size) + (before - size if from_end else 0)) % before
        contents = [values.take(places, axis) for values in self.contents(index)]
        _pick_channels(tensor, axis, places)
        tensor.shape = (*tensor.shape[:axis], size, *tensor.shape[axis + 1 :])
        self.store(index, contents)


def _pick_channels(tensor: Tensor, axis: int, places: Array) -> None:
    old = tensor.quantization
    if old and len(old.scales) == tensor.shape[axis] > 1 and (axis == old.axis or len(tensor.shape) == 1):
        scales, zero_points = (
            np.take(row, places, mode="wrap").tolist() for row in (old.scales, old.zero_points)
        )
        tensor.quantization = Quantization(tuple(scales), tuple(zero_points), old.axis)
