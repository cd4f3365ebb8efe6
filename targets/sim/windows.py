"""Convolutions and pools, up to the output stage."""

from typing import Any

import numpy as np

from opconform.harness.graph import Array
from opconform.targets.sim.arithmetic import is_unit, magnitude, scale, value_bound, wrapped
from opconform.targets.sim.doubts import Doubts
from opconform.targets.sim.errors import Fault, Unknown
from opconform.targets.sim.operations import REPEAT, TRUNCATE, Axis, Convolution, Windowed

_LARGEST_WEIGHT = 255
_LOWEST = -(2**30)
_SMALL = 2**16
"""A pool with more inputs than this saves memory by working in 32 bits."""
_WIDENED_WEIGHTS = 2**20


def padded_input(kernel: Windowed, ifm: Array) -> Array:
    """The IFM less its zero point, upscaled and padded, in a type that holds the kernel's sums exactly."""
    y, x = kernel.y, kernel.x
    bound = _sum_bound(kernel)
    dtype: Any = np.int32 if bound < -_LOWEST and ifm.size > _SMALL else np.int64
    if isinstance(kernel, Convolution):
        if ifm.itemsize == 4:
            raise Fault("a convolution cannot take a 32-bit IFM")
        # Floating point is far quicker, and exact while sums stay below 2**24 or 2**53.
        dtype = np.float32 if bound < 2**24 else np.float64
    values = ifm.astype(dtype, order="C")
    if kernel.ifm.zero_point:
        values -= kernel.ifm.zero_point
    if kernel.upscale:
        sets, height, width, depth = values.shape
        doubled = np.zeros((sets, height, 2, width, 2, depth), dtype)
        copies = 2 if kernel.upscale == REPEAT else 1
        doubled[:, :, :copies, :, :copies] = values[:, :, None, :, None]
        values = np.ascontiguousarray(
            doubled.reshape(sets, 2 * height, 2 * width, depth)[:, : y.extent, : x.extent]
        )
    if not kernel.is_padded:
        return values
    padded = np.zeros((len(values), y.padded_extent, x.padded_extent, values.shape[3]), dtype)
    if kernel.name == "MAX_POOL":
        padded.fill(_LOWEST if dtype is np.int32 else -(2**40))
    padded[:, y.pad_before : y.pad_before + y.extent, x.pad_before : x.pad_before + x.extent] = values
    return padded


def windows(kernel: Windowed, padded: Array) -> Array:
    """A view with the axes input set, output y, output x, tap y, tap x and channel."""
    y, x = kernel.y, kernel.x
    step_set, step_y, step_x, step_channel = padded.strides
    shape = len(padded), y.outputs, x.outputs, y.taps, x.taps, padded.shape[3]
    strides = (
        step_set,
        step_y * y.stride,
        step_x * x.stride,
        step_y * y.dilation,
        step_x * x.dilation,
        step_channel,
    )
    return np.ndarray(shape, padded.dtype, padded, 0, strides)


def convolve(kernel: Convolution, patches: Array, weights: Array, records: Array, doubts: Doubts) -> Array:
    if kernel.output.scale:
        raise Unknown("sim does not know how a convolution uses the global scale")
    if kernel.depthwise:
        sums = np.einsum("syxijc,ijc->syxc", patches, weights[:, :, 0].astype(patches.dtype))
    else:
        matrix = weights.reshape(-1, weights.shape[3])
        sums = _product(patches.reshape(-1, len(matrix)), matrix).reshape(*patches.shape[:3], -1)
    sums = _accumulated(kernel, sums.astype(np.int64), _sum_bound(kernel), doubts)
    sums += records[0]
    return scale(sums, 2**41, records[1], records[2], kernel.output.rounding)


def _product(rows: Array, matrix: Array) -> Array:
    """A large layer's weights are widened a few columns at a time."""
    step = max(1, _WIDENED_WEIGHTS // len(matrix))
    parts = [rows @ matrix[:, at : at + step].astype(rows.dtype) for at in range(0, matrix.shape[1], step)]
    return parts[0] if len(parts) == 1 else np.hstack(parts)


def combine_windows(kernel: Windowed, padded: Array) -> Array:
    """The maximum or the sum of each window of a pool."""
    if kernel.name == "REDUCE_SUM":
        if kernel.ofm.shape[2] != 1:
            raise Unknown("sim does not know a REDUCE_SUM with more than one output channel")
        padded = np.add.reduce(padded, 3, np.int64, keepdims=True)
    combine = np.maximum if kernel.name == "MAX_POOL" else np.add
    return _slide(_slide(padded, 1, kernel.y, combine), 2, kernel.x, combine)


def scale_pool(kernel: Windowed, combined: Array, tile: tuple[slice, ...], doubts: Doubts) -> Array:
    output, values = kernel.output, combined[tile].astype(np.int64, copy=False)
    if kernel.name != "MAX_POOL":
        bound = _sum_bound(kernel)
        values = _accumulated(kernel, values, bound, doubts)
        if kernel.name == "REDUCE_SUM" or (output.scale and not kernel.is_padded):
            return scale(values, bound, *output.scale or (1, 0), output.rounding)
        values = _average(kernel, values, tile, doubts)
    if output.scale and not is_unit(output.scale) and doubts.other_way(f"whether this {kernel.name} scales"):
        return scale(values, 2**41, *output.scale, output.rounding)
    return values


def _slide(values: Array, axis: int, window: Axis, combine: np.ufunc) -> Array:
    """Combine the taps of one axis. Two such passes cost far less than one over the whole window."""
    if window.size == 1 and window.stride == 1:
        return values
    shape, strides = list(values.shape), list(values.strides)
    step = strides[axis]
    shape[axis], strides[axis] = window.outputs, step * window.stride
    taps = np.ndarray((window.taps, *shape), values.dtype, values, 0, (step * window.dilation, *strides))
    result = np.empty(shape, values.dtype)
    combine.reduce(taps, 0, None, result)
    return result


def _average(kernel: Windowed, sums: Array, tile: tuple[slice, ...], doubts: Doubts) -> Array:
    """The mean of each window's real elements, with ties away from zero."""
    if kernel.y.taps == kernel.x.taps == 1:
        return sums
    doubts.fitted("the divider of a padded average rounds as the reference does")
    _, rows, columns = tile or (slice(None),) * 3
    counts = _real_taps(kernel.y)[rows, None, None] * _real_taps(kernel.x)[columns, None]
    if np.count_nonzero(counts) < counts.size:
        raise Unknown("sim does not know the average of a window that holds only padding")
    truncates = kernel.output.rounding == TRUNCATE and not doubts.other_way("how a padded average truncates")
    means: Array = (np.abs(sums) + (0 if truncates else counts >> 1)) // counts
    means *= np.sign(sums)
    return means


def _real_taps(axis: Axis) -> Array:
    real = np.zeros(axis.padded_extent, np.int64)
    real[axis.pad_before : axis.pad_before + axis.extent] = 1
    return _slide(real, 0, axis, np.add)


def _sum_bound(kernel: Windowed) -> int:
    ifm = kernel.ifm
    bound = value_bound(ifm) * kernel.y.taps * kernel.x.taps
    if kernel.mixes_channels:
        bound *= ifm.shape[2]
    return bound * _LARGEST_WEIGHT if isinstance(kernel, Convolution) else bound


def _accumulated(kernel: Windowed, sums: Array, bound: int, doubts: Doubts) -> Array:
    bits = kernel.accumulator_bits
    limit = 1 << bits - 1
    if bound < limit or magnitude(sums) < limit:
        return sums
    if doubts.other_way(f"what happens when a {bits}-bit accumulator overflows"):
        return wrapped(sums, bits)
    return sums.clip(-(2**45), 2**45)
