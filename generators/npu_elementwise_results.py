"""What the NPU's binary elementwise operations must give, in Python's unbounded integers.

It follows the operators' description and TFLite's rounding, and shares nothing with the NPU model.
"""

from collections.abc import Callable
from fractions import Fraction
from math import frexp, lcm

import numpy as np

from opconform.harness.graph import Array, Graph, Tensor, TensorSet
from opconform.harness.npu_elementwise import BRICK, PREFIX, Attributes, read_attributes

Rounding = Callable[[Array, Array | int], Array]
"""Divides by a positive whole number."""


def _ties_up(values: Array, divisor: Array | int) -> Array:
    quotient: Array = (2 * values + divisor) // (2 * divisor)
    return quotient


def _ties_away(values: Array, divisor: Array | int) -> Array:
    return np.where(values < 0, -_ties_up(-values, divisor), _ties_up(values, divisor))


def _towards_zero(values: Array, divisor: Array | int) -> Array:
    return np.where(values < 0, -(-values // divisor), values // divisor)


def _twice(values: Array, divisor: Array | int) -> Array:
    """As TFLite: first the high half of a doubled product, then a rounding shift for the rest."""
    first = np.minimum(np.array(divisor, object), 2**31)
    return _ties_away(_ties_up(values, first), divisor // first)


_ROUNDINGS: dict[str, Rounding] = {"TFL": _twice, "NATURAL": _ties_up, "TRUNCATE": _towards_zero}


def expected_outputs(graph: Graph, inputs: TensorSet) -> TensorSet:
    (operator,), (output,), attributes = graph.operators, graph.output_tensors, read_attributes(graph)
    first, second, *table = (graph.tensors[index] for index in operator.inputs)
    operands = [
        (_channels_last(tensor.array(data), depth).astype(object) - tensor.zero_point, Fraction(tensor.scale))
        for tensor, data, depth in zip((first, second), [*inputs, None], attributes.depths, strict=False)
    ]
    (a, a_scale), (b, b_scale) = operands[::-1] if attributes.reversed else operands
    scales = (a_scale, b_scale, Fraction(output.scale))
    result = _result(operator.name.removeprefix(PREFIX), a, b, scales, attributes) + output.zero_point
    stored = _activated(result, output, attributes, table[0] if table else None).astype(output.dtype)
    if len(output.shape) == 5:
        stored = stored.reshape(*stored.shape[:3], -1, BRICK).transpose(0, 1, 3, 2, 4)
    return [stored.tobytes()]


def _channels_last(values: Array, depth: int) -> Array:
    if values.ndim < 5:
        return values.reshape(values.shape or (1, 1, 1, 1))
    batch, height, _, width, _ = values.shape
    return values.transpose(0, 1, 3, 2, 4).reshape(batch, height, width, -1)[..., :depth]


def _result(
    operation: str, a: Array, b: Array, scales: tuple[Fraction, ...], attributes: Attributes
) -> Array:
    """Of operands whose zero points are removed, in steps of the output."""
    rounded = _ROUNDINGS[attributes.rounding]
    a_scale, b_scale, out_scale = scales
    if operation in ("MIN", "MAX"):
        return np.where((a < b) == (operation == "MIN"), a, b)
    if operation in ("SHL", "SHR"):
        return a * 2**b if operation == "SHL" else rounded(a, 2**b)
    if operation == "MUL":
        multiplier, shift = attributes.rescale or _fixed_point(a_scale * b_scale / out_scale)
        return rounded(a * b * multiplier, 2**shift)
    b = -b if operation == "SUB" else b
    if attributes.rescale:
        multiplier, shift = attributes.rescale
        return rounded((a + b) * multiplier, 2**shift)
    # The generator's scales have so few bits that TFLite's steps before the last one are all exact.
    a_gain, b_gain = a_scale / out_scale, b_scale / out_scale
    divisor = lcm(a_gain.denominator, b_gain.denominator)
    total = a * int(a_gain * divisor) + b * int(b_gain * divisor)
    return (_ties_away if attributes.rounding == "TFL" else rounded)(total, divisor)


def _fixed_point(gain: Fraction) -> tuple[int, int]:
    """As a multiplier of 31 bits and a right shift."""
    shift = 31 - frexp(gain)[1]
    return int(gain * 2**shift), shift


def _activated(values: Array, output: Tensor, attributes: Attributes, table: Tensor | None) -> Array:
    limits = np.iinfo("int8" if table and output.dtype == "int32" else output.dtype)
    clipped: Array = np.clip(values, *(attributes.clip or (limits.min, limits.max))).astype(np.int64)
    if table is None:
        return clipped
    entries, position = table.array().astype(np.int64), clipped - limits.min
    if output.dtype != "int16":
        return entries.take(position)
    # A 16-bit table has a start and a rise for each run of 128 values.
    start, rise = entries[:, 0].take(position // 128), entries[:, 1].take(position // 128)
    interpolated: Array = start + _ties_up(rise * (position % 128), 128)
    return interpolated
