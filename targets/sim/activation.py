"""The output stage: zero point, clamps, tables, and the built-in tanh and sigmoid."""

from functools import cache

import numpy as np

from opconform.harness.graph import Array, Graph, Operator, Quantization, Tensor
from opconform.harness.references.kernels import LITERT, run_kernels
from opconform.harness.tflite import write_model
from opconform.targets.sim.arithmetic import wrapped
from opconform.targets.sim.doubts import Doubts
from opconform.targets.sim.errors import Unknown
from opconform.targets.sim.operations import Kernel

_INT16 = (-(2**15), 2**15 - 1)
_INT32 = (-(2**31), 2**31 - 1)


def activate(kernel: Kernel, values: Array, table: bytes, doubts: Doubts) -> Array:
    """What the OFM stores for scaled `values`."""
    output, ofm = kernel.output, kernel.ofm
    if output.range is None:
        if output.function:
            raise Unknown(f"sim does not know how a {output.function} acts on 32-bit values")
        # The zero point and the limits do not apply, whatever their registers hold.
        return _clamp(values, *_INT32)
    if output.function in ("tanh", "sigmoid"):
        if ofm.dtype != np.int16:
            raise Unknown(f"sim knows the built-in {output.function} for int16 only, not {ofm.dtype}")
        doubts.fitted(f"the int16 {output.function} is the reference's own formula")
        values = _tanh(values) if output.function == "tanh" else _sigmoid(values)
    if ofm.zero_point:
        values = values + ofm.zero_point
    low, high = max(output.range[0], output.limits[0]), min(output.range[1], output.limits[1])
    if not table:
        return _clamp(values, low, high)
    if (low, high) != output.range and doubts.other_way("whether the limits act before or after a table"):
        return _clamp(_look_up(kernel, _clamp(values, *output.range), table, doubts), *output.limits)
    return _look_up(kernel, _clamp(_clamp(values, low, high), *output.range), table, doubts)


def _clamp(values: Array, low: int, high: int) -> Array:
    clamped: Array = np.maximum(values, low)
    np.minimum(clamped, high, out=clamped)
    return clamped


def _look_up(kernel: Kernel, values: Array, table: bytes, doubts: Doubts) -> Array:
    dtype, (low, high) = kernel.ofm.dtype, kernel.output.range or _INT32
    entries = np.frombuffer(table, dtype)
    if high - low == 255 and len(entries) == 256:
        return np.asarray(entries.take(values - low))
    if (low, high) != _INT16 or dtype != np.int16:
        raise Unknown(f"sim does not know tables from values of {low} to {high} to {dtype}")
    base = (values - low) >> 7 << 1
    result: Array = entries.take(base) + ((entries.take(base + 1) * (values & 127) + 64) >> 7)
    if np.count_nonzero(wrapped(result, 16) != result):
        wraps = doubts.other_way("what a 16-bit table gives when its interpolation overflows")
        return wrapped(result, 16) if wraps else _clamp(result, *_INT16)
    return result


def _tanh(values: Array) -> Array:
    level = _interpolate(values, 8, 65535 << 8)
    return np.asarray(np.where(values < 0, 2**23 - level + 127, level - 2**23 + 128) >> 8)


def _sigmoid(values: Array) -> Array:
    level = _interpolate(values, 9, 32767 << 10)
    return np.asarray(np.where(values < 0, 2**25 - level + 511, level + 512) >> 10)


def _interpolate(values: Array, fraction_bits: int, saturated: int) -> Array:
    """The sigmoid of each magnitude. Values count in units of 1/12288."""
    table, size = _sigmoid_table(), np.abs(values)
    index = np.minimum(size >> fraction_bits, 255)
    step = table.take(index + 1, mode="clip") - table[index]
    level = (table[index] << fraction_bits) + (size & (1 << fraction_bits) - 1) * step
    return np.where(index == 255, saturated, level)


@cache
def _sigmoid_table() -> Array:
    """TFLite's table of 65536 * sigmoid(i / 24). No formula gives it, but its int16 TANH reads it out."""
    tensors = [
        Tensor(str(scale), (256,), "int16", Quantization((1 / scale,), (0,))) for scale in (6144, 32768)
    ]
    graph = Graph(tensors, [Operator("TANH", [0], [1])], [0], [1])
    steps = (128 * np.arange(256)).astype(np.int16).tobytes()
    ((levels,),) = run_kernels(LITERT, write_model(graph), graph, [[steps]])
    return np.frombuffer(levels, np.int16).astype(np.int64) + 32768
