"""Where the elements of a feature map lie in memory."""

from typing import Any

import numpy as np
from msgspec import Struct

from opconform.harness.graph import Array

SHRAM = 8
"""Stands for the NPU's internal RAM among the regions, which are 0 to 7."""
BRICK = 16
"""The channels that the NHCWB16 layout keeps together."""
BYTE = np.dtype(np.uint8)

Shape = tuple[int, int, int]
"""Height, width and depth."""
Box = tuple[range, range, range]
"""Rows, columns and channels."""


def region_name(region: int) -> str:
    return "SHRAM" if region == SHRAM else f"region {region}"


class Piece(Struct, gc=False):
    """Evenly spaced elements: what one NumPy view can show."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    start: int
    end: int
    """All its bytes are in `range(start, end)`."""
    place: tuple[slice, ...] = ()
    """Its part of an array with the axes input set, y, x and channel. Empty for the whole."""

    def bytes_in(self, window: Array, start: int, item: int) -> Array:
        """A view of its bytes' entries in `window`, which has one for each address from `start`."""
        size = window.itemsize
        strides = [size * stride for stride in (*self.strides, 1)]
        return np.ndarray((*self.shape, item), window.dtype, window, size * (self.address - start), strides)


def piece(
    address: int, shape: tuple[int, ...], strides: tuple[int, ...], item: int, place: tuple[slice, ...] = ()
) -> Piece:
    start, end = address, address + item
    for count, stride in zip(shape, strides, strict=True):
        if stride < 0:
            start += (count - 1) * stride
        else:
            end += (count - 1) * stride
    return Piece(address, shape, strides, start, end, place)


class Area(Struct, gc=False, eq=False):
    """Memory that an operation reads or writes."""

    name: str
    region: int
    dtype: np.dtype[Any]
    item: int
    """The bytes of one element."""
    shape: tuple[int, ...]
    pieces: list[Piece]
    start: int
    end: int

    @property
    def address(self) -> int:
        return self.pieces[0].address

    def may_overlap(self, other: "Area") -> bool:
        return self.start < other.end and other.start < self.end and self.region == other.region

    def __str__(self) -> str:
        return f"{self.name} at {region_name(self.region)} offset {self.address:#x}"


def byte_area(name: str, region: int, whole: Piece) -> Area:
    return Area(name, region, BYTE, 1, whole.shape, [whole], whole.start, whole.end)


def byte_range(name: str, region: int, address: int, length: int) -> Area:
    return byte_area(name, region, Piece(address, (length,), (1,), address, address + length))


class Layout(Struct, gc=False):
    """A feature map has up to four tiles: 0 and 1 side by side, above 2 and 3."""

    bases: tuple[int, ...]
    height0: int
    height1: int
    width0: int
    stride_y: int
    stride_x: int
    stride_c: int
    """From one brick of channels to the next."""
    bricks: bool
    """NHCWB16, not NHWC."""


class FeatureMap(Area, gc=False):
    layout: Layout
    zero_point: int

    def part(self, box: Box) -> Area:
        return Area(self.name, self.region, self.dtype, self.item, (), *_pieces(self.layout, self.item, box))


def feature_map(
    name: str, region: int, dtype: np.dtype[Any], shape: Shape, layout: Layout, zero_point: int
) -> FeatureMap:
    height, width, depth = shape
    item, stride_y, stride_x = dtype.itemsize, layout.stride_y, layout.stride_x
    one_tile = height <= layout.height0 and width <= layout.width0
    if one_tile and stride_y >= 0 <= stride_x and (depth <= BRICK or not layout.bricks):
        start = layout.bases[0]
        end = start + (height - 1) * stride_y + (width - 1) * stride_x + depth * item
        pieces = [Piece(start, shape, (stride_y, stride_x, item), start, end)]
    else:
        pieces, start, end = _pieces(layout, item, (range(height), range(width), range(depth)))
    return FeatureMap(name, region, dtype, item, shape, pieces, start, end, layout, zero_point)


def _pieces(layout: Layout, item: int, box: Box) -> tuple[list[Piece], int, int]:
    """The pieces of a box that is not empty, and the start and end of them all."""
    rows, columns, channels = box
    stride_y, stride_x, width0 = layout.stride_y, layout.stride_x, layout.width0
    pieces = []
    for base, top, bottom, left, right in (
        (layout.bases[0], 0, layout.height0, 0, width0),
        (layout.bases[1], 0, layout.height1, width0, columns.stop),
        (layout.bases[2], layout.height0, rows.stop, 0, width0),
        (layout.bases[3], layout.height1, rows.stop, width0, columns.stop),
    ):
        if top >= rows.stop or left >= columns.stop or bottom <= rows.start or right <= columns.start:
            continue
        ys = slice(max(top, rows.start), min(bottom, rows.stop))
        xs = slice(max(left, columns.start), min(right, columns.stop))
        corner = base + (ys.start - top) * stride_y + (xs.start - left) * stride_x
        size = ys.stop - ys.start, xs.stop - xs.start
        for run, offset, counts, strides in _channel_runs(layout, item, channels):
            place = slice(None), ys, xs, run
            pieces.append(piece(corner + offset, size + counts, (stride_y, stride_x, *strides), item, place))
    return pieces, min([part.start for part in pieces]), max([part.end for part in pieces])


def _channel_runs(
    layout: Layout, item: int, channels: range
) -> list[tuple[slice, int, tuple[int, ...], tuple[int, ...]]]:
    """Evenly spaced channels, each run with its offset, shape and strides."""
    first, stop = channels.start, channels.stop
    if not layout.bricks:
        return [(slice(first, stop), first * item, (stop - first,), (item,))]
    runs: list[tuple[slice, int, tuple[int, ...], tuple[int, ...]]] = []
    while first < stop:
        brick, lane = divmod(first, BRICK)
        offset = brick * layout.stride_c + lane * item
        if whole := 0 if lane else (stop - first) // BRICK:
            count = whole * BRICK
            runs.append((slice(first, first + count), offset, (whole, BRICK), (layout.stride_c, item)))
        else:
            count = min(stop - first, BRICK - lane)
            runs.append((slice(first, first + count), offset, (count,), (item,)))
        first += count
    return runs


def first_shared_byte(one: Area, other: Area) -> int | None:
    if not one.may_overlap(other):
        return None
    start = min(one.start, other.start)
    masks = np.zeros((2, max(one.end, other.end) - start), bool)
    for mask, area in zip(masks, (one, other), strict=True):
        for part in area.pieces:
            part.bytes_in(mask, start, area.item).fill(True)
    both = masks[0] & masks[1]
    first = int(both.argmax())
    return start + first if both[first] else None
