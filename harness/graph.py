"""A TFLite graph in memory."""

from collections.abc import Sequence
from math import prod
from struct import unpack_from
from typing import Any

import numpy as np
from msgspec import Struct, field, structs
from numpy.typing import NDArray

Array = NDArray[Any]
TensorSet = list[bytes]
"""Raw little-endian contents of a graph's inputs, or of its outputs, in the graph's order."""

ABSENT = -1
"""The tensor index of an optional input that was left out."""

NPU_OPERATOR = "ethos-u"

ITEM_SIZES = {
    name: np.dtype(name).itemsize
    for name in (
        *("bool", "float16", "float32", "float64", "complex64", "complex128"),
        *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
    )
}
"""The tensor types that NumPy can hold. Others (string, resource, int4) have no `nbytes`."""


class Quantization(Struct, frozen=True):
    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    axis: int = 0


class Tensor(Struct):
    name: str
    shape: tuple[int, ...]
    dtype: str
    quantization: Quantization | None = None
    data: bytes | None = None
    variable: bool = False

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * ITEM_SIZES.get(self.dtype, 0)

    @property
    def scale(self) -> float:
        return self.quantization.scales[0] if self.quantization else 1.0

    @property
    def zero_point(self) -> int:
        return self.quantization.zero_points[0] if self.quantization else 0

    def array(self, data: bytes | None = None) -> Array:
        """A read-only view of `data`, or of the constant's own, with this tensor's type and shape."""
        return np.frombuffer((self.data or b"") if data is None else data, self.dtype).reshape(self.shape)


class Operator(Struct):
    name: str
    """The builtin's name, such as CONV_2D, or a custom operator's code."""
    inputs: Sequence[int]
    outputs: Sequence[int]
    options: dict[str, Any] | None = None
    """The schema's fields in snake case, with enumerations by name. None leaves the table out."""
    custom_options: bytes | None = None
    intermediates: Sequence[int] = ()
    version: int = 1


class Graph(Struct):
    """The main subgraph of a model."""

    tensors: list[Tensor] = field(default_factory=list)
    operators: list[Operator] = field(default_factory=list)
    inputs: list[int] = field(default_factory=list)
    outputs: list[int] = field(default_factory=list)
    metadata: dict[str, bytes] = field(default_factory=dict)
    partial: bool = False
    """The file holds more than this can (other subgraphs, sparse tensors), so it cannot be cut up."""

    @property
    def input_tensors(self) -> list[Tensor]:
        return [self.tensors[index] for index in self.inputs]

    @property
    def output_tensors(self) -> list[Tensor]:
        return [self.tensors[index] for index in self.outputs]

    @property
    def is_compiled(self) -> bool:
        return any(operator.name == NPU_OPERATOR for operator in self.operators)

    @property
    def arena_offsets(self) -> tuple[int, ...]:
        """Where a compiler put each tensor; -1 for one outside the arena. Empty without such a plan."""
        plan = self.metadata.get("OfflineMemoryAllocation", b"")
        return unpack_from(f"<{len(plan) // 4}i", plan)[3:]

    def add_tensor(self, tensor: Tensor) -> int:
        self.tensors.append(tensor)
        return len(self.tensors) - 1

    def fed_inputs(self, operators: Sequence[Operator]) -> list[int]:
        """The tensors that `operators` need from outside: neither constant, nor state, nor their own."""
        made = {index for operator in operators for index in operator.outputs}
        needed = dict.fromkeys(index for operator in operators for index in operator.inputs)
        return [
            index
            for index in needed
            if index != ABSENT
            and index not in made
            and self.tensors[index].data is None
            and not self.tensors[index].variable
        ]

    def cut(self, operators: Sequence[Operator], outputs: Sequence[int]) -> "Graph":
        """A graph of only `operators`. Its inputs are `fed_inputs(operators)`, in that order."""
        part = Graph()
        moved = {ABSENT: ABSENT}

        def move(indices: Sequence[int]) -> list[int]:
            for index in indices:
                if index not in moved:
                    moved[index] = part.add_tensor(self.tensors[index])
            return [moved[index] for index in indices]

        part.inputs = move(self.fed_inputs(operators))
        part.operators = [
            structs.replace(
                operator,
                inputs=move(operator.inputs),
                outputs=move(operator.outputs),
                intermediates=move(operator.intermediates),
            )
            for operator in operators
        ]
        part.outputs = move(outputs)
        return part
