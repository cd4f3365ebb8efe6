"""What a builder works with: the graph so far, its node's values and inputs, and a source of data."""

from collections.abc import Callable, Sequence
from itertools import count
from math import sqrt
from typing import Any, NamedTuple

import numpy as np

from opconform.generators.axes import QUANTIZED, Shape
from opconform.generators.data import data_limits, generate, varied
from opconform.generators.draw import Draw
from opconform.generators.nodes import Resolved
from opconform.generators.quantization import (
    FLOAT_STEP,
    LIMITS,
    clamped_range,
    fitted_quantization,
    input_quantization,
)
from opconform.harness.graph import Array, Graph, Operator, Quantization, Tensor

Feed = Callable[[dict[int, Array]], Array]
"""Makes an input's contents for one inference, given those of the earlier inputs by tensor index."""


class Flow(NamedTuple):
    """A tensor, and the real range that most of its values are expected in. Later scales are fitted to it."""

    at: int
    tensor: Tensor
    low: float
    high: float

    @property
    def reach(self) -> float:
        return max(-self.low, self.high)

    @property
    def rms(self) -> float:
        return sqrt((self.low * self.low + self.low * self.high + self.high * self.high) / 3)


class Site:
    input: Flow
    """The node's first input."""

    def __init__(self, graph: Graph, feeds: list[Feed], step: Resolved, position: int, draw: Draw) -> None:
        self.graph, self.draw, self.p = graph, draw, step.params
        self.other: Flow | None = None
        """Its second input, where that is another node's tensor."""
        self.outputs: list[Flow] = []
        self.scaling: str = step.values.get("scaling", "fitted")
        self._feeds, self._step = feeds, step
        self._prefix = f"{step.node.op.lower()}_{position}"

    def tensor(self, role: str, shape: Shape, dtype: str, quantization: Quantization | None = None) -> int:
        name = f"{self._prefix}_{role}_{len(self.graph.tensors)}"
        return self.graph.add_tensor(Tensor(name, shape, dtype, quantization))

    def supply(self, index: int, feed: Feed, *, constant: bool = False) -> int:
        """Give a tensor its contents, either in the model or as one of its inputs."""
        tensor = self.graph.tensors[index]
        if constant:
            tensor.data = feed({}).astype(tensor.dtype).tobytes()
        else:
            self.graph.inputs.append(index)
            self._feeds.append(feed)
        return index

    def fixed(
        self,
        role: str,
        values: Array,
        dtype: str,
        quantization: Quantization | None = None,
        constant: bool = True,
    ) -> int:
        """A tensor that holds `values`."""
        index = self.tensor(role, values.shape, dtype, quantization)
        return self.supply(index, lambda _: values, constant=constant)

    def parameter(self, role: str, values: Any, dtype: str = "int32") -> int:
        """Sizes, axes or the like, which follow the `constant_parameters` axis."""
        constant = self._step.values.get("constant_parameters", True)
        return self.fixed(role, np.array(values, dtype), dtype, constant=constant)

    def operand(
        self,
        role: str,
        shape: Shape,
        dtype: str,
        quantization: Quantization | None,
        *,
        data: str = "random",
        constant: bool = False,
        limits: tuple[int, int] | None = None,
    ) -> Flow:
        """A new tensor of generated data, within `limits` or else the type's range."""
        index = self.tensor(role, shape, dtype, quantization)
        tensor = self.graph.tensors[index]
        zero, draw = tensor.zero_point, self.draw
        low, high = data_limits(data, *(limits or LIMITS[dtype]), zero)
        step = FLOAT_STEP if dtype == "float32" else 1

        inferences = count()

        def feed(_: object) -> Array:
            kind, least, most = varied(data, draw, shape, low, high, next(inferences))
            values = generate(kind, draw, shape, least, most, min(max(zero, least), most))
            return values if step == 1 else np.asarray(values * step)

        self.supply(index, feed, constant=constant)
        return Flow(index, tensor, (low - zero) * tensor.scale * step, (high - zero) * tensor.scale * step)

    def quantization(self, reach: float, zero_point: str = "random") -> Quantization | None:
        """For a further operand of the input's type, whose values span about twice `reach`."""
        if self.p.dtype not in QUANTIZED:
            return None
        return input_quantization(self.draw, self.p.dtype, reach, zero_point, self.scaling)

    def new_input(self) -> Flow:
        """The first input as the node's axes describe it."""
        p, positive = self.p, self._step.declaration.needs_positive
        quantization = self.quantization(p.input_range, p.zero_point)
        zero = quantization.zero_points[0] if quantization else 0
        limits = (zero + (quantization is None), LIMITS[p.dtype][1]) if positive else None
        return self.operand("input", p.shape, p.dtype, quantization, data=p.data, limits=limits)

    def output(
        self, low: float, high: float, quantization: Quantization | None = None, activation: str = ""
    ) -> None:
        """Add the outputs, for real results from `low` to `high` before any fused activation.

        Unless it is given, their quantization follows the declaration and the rescaling axes.
        """
        step = self._step
        *forms, source = step.forms
        dtype, activation = forms[0].dtype, activation or step.values.get("activation", "NONE")
        if dtype not in QUANTIZED:
            quantization = None
        elif quantization is None and forms[0].quantized_by == source.quantized_by:
            quantization = self.input.tensor.quantization
        elif quantization is None:
            shown = clamped_range(low, high, activation, margin=0.25)
            zero_point = step.values.get("out_zero_point", "fitted")
            quantization = fitted_quantization(self.draw, dtype, *shown, zero_point, self.scaling)
        low, high = clamped_range(low, high, activation)
        if quantization:
            scale, zero = quantization.scales[0], quantization.zero_points[0]
            floor, ceiling = ((limit - zero) * scale for limit in LIMITS[dtype])
            # At least a step wide, so that no later scale comes out as nothing.
            low = min(max(low, floor), ceiling - scale)
            high = max(min(high, ceiling), low + scale)
        for form in forms:
            index = self.tensor("output", form.shape, dtype, quantization)
            self.outputs.append(Flow(index, self.graph.tensors[index], low, high))

    def emit(
        self, inputs: Sequence[int], options: dict[str, Any] | None = None, version: int = 0
    ) -> Operator:
        """Append the operator. If `output` was not called, its values are taken to be the input's."""
        if not self.outputs:
            self.output(self.input.low, self.input.high)
        declaration = self._step.declaration
        operator = Operator(declaration.name, inputs, [flow.at for flow in self.outputs])
        if not self._step.values.get("omit_options"):
            operator.options = options
        operator.version = version or declaration.versions.get(self.p.dtype, 1)
        self.graph.operators.append(operator)
        return operator
