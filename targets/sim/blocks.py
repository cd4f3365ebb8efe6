"""The order in which the NPU works through an OFM: in blocks, along the depth, then width, then height."""

from collections.abc import Iterator
from math import prod

import numpy as np

from opconform.harness.graph import Array
from opconform.targets.sim.addressing import Area, FeatureMap, first_shared_byte, region_name
from opconform.targets.sim.errors import Fault
from opconform.targets.sim.operations import Axis, Kernel, Windowed

_LEAST_INPUT_DEPTH = 8
"""The channels that a convolution's first job reads, at the very least."""
_LEAST_SUB_KERNEL = 4


def last_outputs(kernel: Kernel, count: int) -> Iterator[Area]:
    counts = _block_counts(kernel)
    total = prod(counts)
    for number in range(max(0, total - count), total):
        row, rest = divmod(number, counts[1] * counts[2])
        rows, columns, channels = (
            range(index * block, min(size, (index + 1) * block))
            for index, block, size in zip(
                (row, *divmod(rest, counts[2])), kernel.block, kernel.ofm.shape, strict=True
            )
        )
        yield kernel.ofm.part((rows, columns, channels))


def first_input(kernel: Kernel, area: FeatureMap) -> Area | None:
    """What the kernel's first job is sure to read of an input."""
    height, width, depth = map(min, kernel.block, area.shape)
    if isinstance(kernel, Windowed):
        height, width = (
            min(size, _first_extent(axis, block) >> bool(kernel.upscale))
            for axis, block, size in zip((kernel.y, kernel.x), kernel.block, area.shape, strict=False)
        )
        if kernel.mixes_channels:
            depth = min(area.shape[2], _LEAST_INPUT_DEPTH)
    return area.part((range(height), range(width), range(depth))) if height > 0 < width else None


def _first_extent(axis: Axis, block: int) -> int:
    return (min(block, axis.outputs) - 1) * axis.stride + min(axis.size, _LEAST_SUB_KERNEL) - axis.pad_before


def check_in_place(kernel: Kernel, area: FeatureMap) -> None:
    """A block must not overwrite input that a later block needs, which reading it all first would hide."""
    ofm = kernel.ofm
    pointwise = not isinstance(kernel, Windowed) or not (kernel.mixes_channels or kernel.moves)
    if pointwise and area.pieces == ofm.pieces:
        return
    counts = _block_counts(kernel)
    if counts == (1, 1, 1) or first_shared_byte(area, ofm) is None:
        return
    start = min(area.start, ofm.start)
    writers = np.full(max(area.end, ofm.end) - start, prod(counts), np.int32)
    numbers = _block_numbers(kernel, [np.arange(size) for size in ofm.shape])
    for part in ofm.pieces:
        part.bytes_in(writers, start, ofm.item)[...] = numbers[part.place[1:]].reshape(*part.shape, 1)
    readers = _block_numbers(kernel, _last_users(kernel, area))
    for part in area.pieces:
        late = part.bytes_in(writers, start, area.item) < readers[part.place[1:]].reshape(*part.shape, 1)
        if late.any():
            index = np.unravel_index(late.argmax(), late.shape)
            address = part.address + int(np.dot(index, (*part.strides, 1)))
            raise Fault(
                f"it overwrites {region_name(area.region)} offset {address:#x}, in the {area.name}, "
                "while a later block still needs it"
            )


def _last_users(kernel: Kernel, area: FeatureMap) -> list[Array]:
    """Along each axis of an input, the last output position that needs each element. -1 if none does."""
    users = [np.arange(size) for size in area.shape]
    sizes = kernel.ofm.shape
    if not isinstance(kernel, Windowed):
        return [own if len(own) == size else own + size - 1 for own, size in zip(users, sizes, strict=True)]
    for index, axis in enumerate((kernel.y, kernel.x)):
        position = (users[index] << bool(kernel.upscale)) + axis.pad_before
        last = np.minimum(position // axis.stride, axis.outputs - 1)
        users[index] = np.where(position < last * axis.stride + axis.size, last, -1)
    if kernel.mixes_channels:
        users[2] = np.full(area.shape[2], sizes[2] - 1)
    return users


def _block_numbers(kernel: Kernel, positions: list[Array]) -> Array:
    """The block of each combination of an output row, column and channel."""
    _, columns, slices = _block_counts(kernel)
    y, x, channel = np.ix_(
        *((along // block).astype(np.int32) for along, block in zip(positions, kernel.block, strict=True))
    )
    return np.where((y < 0) | (x < 0), -1, (y * columns + x) * slices + channel)


def _block_counts(kernel: Kernel) -> tuple[int, int, int]:
    (height, width, depth), (block_height, block_width, block_depth) = kernel.ofm.shape, kernel.block
    return -(-height // block_height), -(-width // block_width), -(-depth // block_depth)
