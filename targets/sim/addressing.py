"""Where the elements of a feature map lie in memory."""

from typing import Any

import numpy as np
from msgspec import Struct

from opconform.targets.sim.errors import Fault

SHRAM = 8
"""Stands for the NPU's internal RAM among the regions, which are 0 to 7."""
BRICK = 16
"""The channels that the NHCWB16 layout keeps together."""

Shape = tuple[int, int, int]
"""Height, width and depth."""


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
    """Its part of an array with the axes input set, y, x and channel."""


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


class Area(Struct, gc=False):
    """Memory that an operation reads or writes."""

    name: str
    region: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    pieces: list[Piece]

    @property
    def address(self) -> int:
        return self.pieces[0].address

    def __str__(self) -> str:
        return f"{self.name} at {region_name(self.region)} offset {self.address:#x}"


class FeatureMap(Area, gc=False):
    zero_point: int
    bricks: bool
    """The layout is NHCWB16, not NHWC."""


_BYTE = np.dtype(np.uint8)


def byte_range(name: str, region: int, address: int, length: int) -> Area:
    return Area(name, region, _BYTE, (length,), [Piece(address, (length,), (1,), address, address + length)])


def tile_pieces(
    shape: Shape, item: int, bricks: bool, bases: tuple[int, ...], cuts: Shape, strides: Shape
) -> list[Piece]:
    """A feature map has up to four tiles. `cuts` are the height of tiles 0 and 1, and the width of tile 0."""
    height, width, depth = shape
    height0, height1, width0 = cuts
    stride_y, stride_x, stride_c = strides
    if bricks:
        stride_x = BRICK * item
    if height <= height0 and width <= width0 and not (bricks and depth > BRICK):
        return [piece(bases[0], shape, (stride_y, stride_x, item), item)]

    pieces = []
    bricked = depth - depth % BRICK if bricks else 0
    for base, top, bottom, left, right in (
        (bases[0], 0, min(height, height0), 0, min(width, width0)),
        (bases[1], 0, min(height, height1), width0, width),
        (bases[2], height0, height, 0, min(width, width0)),
        (bases[3], height1, height, width0, width),
    ):
        if top >= bottom or left >= right:
            continue
        size, steps = (bottom - top, right - left), (stride_y, stride_x)
        tile = (slice(None), slice(top, bottom), slice(left, right))
        if bricked:
            place = (*tile, slice(0, bricked))
            pieces.append(
                piece(base, (*size, bricked // BRICK, BRICK), (*steps, stride_c, item), item, place)
            )
        if bricked < depth:
            address, place = base + bricked // BRICK * stride_c, (*tile, slice(bricked, depth))
            pieces.append(piece(address, (*size, depth - bricked), (*steps, item), item, place))
    return pieces


def check_aligned(what: str, value: int, multiple: int) -> None:
    if value % multiple:
        raise Fault(f"misaligned: {what} is {value:#x}, not a multiple of {multiple}")


def check_alignment(feature_map: FeatureMap) -> None:
    multiple = 16 if feature_map.bricks else feature_map.dtype.itemsize
    if multiple == 1:
        return
    for part in feature_map.pieces:
        if (part.address | part.strides[0] | part.strides[1]) % multiple or len(part.shape) == 4:
            check_aligned(f"the address of the {feature_map.name}", part.address, multiple)
            for count, stride in zip(part.shape[:-1], part.strides, strict=False):
                check_aligned(f"a stride of the {feature_map}", stride if count > 1 else 0, multiple)
