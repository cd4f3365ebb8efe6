"""A convolution's weights and its per-channel records, from the NPU's order to plain arrays."""

import ctypes
from functools import cache

import numpy as np
from msgspec import Struct

from opconform.harness.graph import Array
from opconform.harness.isolation import announce
from opconform.targets.sim.addressing import Area
from opconform.targets.sim.errors import Fault
from opconform.targets.sim.operations import Axis, Convolution

DECODING = "weights:"
"""Starts the stage that is announced while Vela's decoder runs, which ends the process on a bad stream."""
_INPUT_GROUP = 8
_RECORD = np.dtype([("bias_low", "<u4"), ("bias_high", "i1"), ("multiplier", "<u4"), ("shift", "u1")])


class Order(Struct, frozen=True):
    """All that decides where a weight is in one core's stream."""

    outputs: int
    output_block: int
    output_group: int
    inputs: int
    input_block: int
    input_group: int
    part_kernel_first: bool
    rows: tuple[int, ...]
    columns: tuple[int, ...]
    """The taps of each sub-kernel, along each axis."""
    tap_multiple: int


def weight_order(kernel: Convolution, core: int, output_group: int) -> Order:
    wide, part_kernel_first = kernel.ifm.item > 1, kernel.part_kernel_first
    if kernel.depthwise:
        inputs, input_block, input_group, tap_multiple = 1, 1, 1, 4
    else:
        inputs, input_group = kernel.ifm.shape[2], _INPUT_GROUP
        input_block = 16 if wide or part_kernel_first else 32
        tap_multiple = 1 if not part_kernel_first else 2 if wide else 4
    outputs, output_block = (
        len(range(core, n, kernel.cores)) for n in (kernel.ofm.shape[2], kernel.block[2])
    )
    if not output_block:
        raise Fault("its block has no channel for the second core")
    rows, columns = (_sub_kernels(axis, kernel.sub_kernel_limit) for axis in (kernel.y, kernel.x))
    return Order(
        outputs,
        output_block,
        output_group,
        inputs,
        input_block,
        input_group,
        part_kernel_first,
        rows,
        columns,
        tap_multiple,
    )


def read_weights(kernel: Convolution, area: Area, stream: bytes, order: Order) -> Array:
    """One core's weights, with the axes y, x, input channel and output channel."""
    flat = _decode(stream, f"{kernel}: the {area}")
    outputs, inputs = _blocks(order.outputs, order.output_block), _blocks(order.inputs, order.input_block)
    taps = sum(
        _round_up(rows * columns, order.tap_multiple) for rows in order.rows for columns in order.columns
    )
    stored_outputs = sum(count * _round_up(depth, order.output_group) for _, count, depth in outputs)
    stored_inputs = sum(count * _stored_inputs(order, depth) for _, count, depth in inputs)
    if len(flat) != (needed := taps * stored_inputs * stored_outputs):
        way = "short" if len(flat) < needed else "long"
        raise Fault(f"the weight stream is too {way}: the {area} hold {len(flat)} values, not {needed}")

    weights = np.empty((sum(order.rows), sum(order.columns), order.inputs, order.outputs), np.int16)
    position = 0
    for first, count, depth in outputs:
        length = count * _round_up(depth, order.output_group) * stored_inputs * taps
        blocks = flat[position : position + length].reshape(count, -1)
        position += length
        _place_output_blocks(weights[..., first : first + count * depth], blocks, order, taps)
    if np.count_nonzero(weights) != np.count_nonzero(flat):
        raise Fault(f"the weight stream is malformed: the {area} have values where the order has filler")
    return weights


def _place_output_blocks(weights: Array, blocks: Array, order: Order, taps: int) -> None:
    """Blocks of output channels with equal depth. Each holds blocks of input channels."""
    stored_outputs = _round_up(weights.shape[3] // len(blocks), order.output_group)
    position = 0
    for first, count, depth in _blocks(order.inputs, order.input_block):
        length = count * _stored_inputs(order, depth) * stored_outputs * taps
        part = blocks[:, position : position + length].reshape(len(blocks), count, -1)
        position += length
        _place_input_blocks(weights[:, :, first : first + count * depth], part, order)


def _place_input_blocks(weights: Array, blocks: Array, order: Order) -> None:
    """Blocks with equal input and output depth. Each holds sub-kernels, row by row."""
    output_blocks, input_blocks, _ = blocks.shape
    inputs, outputs = weights.shape[2] // input_blocks, weights.shape[3] // output_blocks
    stored_inputs, stored_outputs = _stored_inputs(order, inputs), _round_up(outputs, order.output_group)
    input_groups, output_groups = stored_inputs // order.input_group, stored_outputs // order.output_group
    position = top = 0
    for rows in order.rows:
        left = 0
        for columns in order.columns:
            taps = _round_up(rows * columns, order.tap_multiple)
            part = blocks[:, :, position : position + taps * stored_inputs * stored_outputs]
            position += part.shape[2]
            blocked, group = (output_blocks, input_blocks), (order.output_group, order.input_group)
            # To: tap, input block, input group, input, output block, output group, output.
            if order.part_kernel_first:
                part = part.reshape(*blocked, input_groups, output_groups, taps, *group)
                part = part.transpose(4, 1, 2, 6, 0, 3, 5)
            else:
                part = part.reshape(*blocked, output_groups, taps, input_groups, *group)
                part = part.transpose(3, 1, 4, 6, 0, 2, 5)
            part = part.reshape(taps, input_blocks, stored_inputs, output_blocks, stored_outputs)
            real = part[: rows * columns, :, :inputs, :, :outputs]
            weights[top : top + rows, left : left + columns] = real.reshape(rows, columns, *weights.shape[2:])
            left += columns
        top += rows


def read_records(area: Area, stream: bytes, channels: int) -> Array:
    """Rows of biases, multipliers and shifts."""
    if len(stream) < channels * _RECORD.itemsize:
        raise Fault(f"the {area} have {len(stream)} bytes, too few for {channels} channels")
    records = np.frombuffer(stream, _RECORD, channels)
    fields = np.empty((3, channels), np.int64)
    fields[0] = records["bias_high"]
    fields[0] <<= 32
    fields[0] |= records["bias_low"]
    fields[1] = records["multiplier"]
    fields[2] = records["shift"] & 63
    return fields


def interleave_cores(even: Array, odd: Array) -> Array:
    """Two cores take the output channels in turn."""
    both = np.empty((*even.shape[:-1], even.shape[-1] + odd.shape[-1]), even.dtype)
    both[..., ::2], both[..., 1::2] = even, odd
    return both


def _decode(stream: bytes, what: str) -> Array:
    codec, values = _codec(), ctypes.c_void_p()
    announce(DECODING + what)
    count = codec.mlw_decode(stream, len(stream), ctypes.byref(values), 0) if stream else 0
    flat = np.frombuffer(ctypes.string_at(values, 2 * count), np.int16)
    codec.mlw_free_outbuf(values)
    announce("")
    return flat


@cache
def _codec() -> ctypes.CDLL:
    """Vela's decoder. Its Python function makes an object of each weight, which takes far more memory."""
    from ethosu import mlw_codec

    return ctypes.CDLL(mlw_codec.__file__)


def _sub_kernels(axis: Axis, limit: int) -> tuple[int, ...]:
    most = limit // axis.dilation
    whole, rest = divmod(axis.taps, most)
    return (most,) * whole + ((rest,) if rest else ())


def _blocks(channels: int, block: int) -> list[tuple[int, int, int]]:
    """The first channel, count and depth of the whole blocks, and of a short last one."""
    whole, rest = divmod(channels, block)
    return [run for run in ((0, whole, block), (whole * block, 1, rest)) if run[1] and run[2]]


def _stored_inputs(order: Order, depth: int) -> int:
    return _round_up(depth, order.input_group) if order.part_kernel_first else order.input_block


def _round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple
