"""The NPU's view of memory, for several input sets at once.

Addresses depend on registers alone, so all sets share one record of which bytes have been written.
"""

from math import prod
from typing import Any

import numpy as np
from msgspec import Struct

from opconform.harness.graph import Array
from opconform.targets.sim.addressing import Area, Piece, region_name
from opconform.targets.sim.errors import Fault, Unknown

MOST_BYTES = 2**30
_WRITTEN = b"\xff"
_FLAG_TYPES = {size: np.dtype(f"i{size}") for size in (1, 2, 4)}


class Region(Struct):
    """`size` bytes of `data` from `start`, again every `pitch` bytes for each further input set."""

    data: bytes | bytearray | memoryview
    written: bytearray | None
    """Non-zero for each byte of the first set that holds a value. None for constants."""
    pitch: int
    start: int
    size: int

    @classmethod
    def constant(cls, data: bytes) -> "Region":
        return cls(data, None, 0, 0, len(data))

    @classmethod
    def filled(cls, data: memoryview) -> "Region":
        return cls(data, bytearray(_WRITTEN) * len(data), 0, 0, len(data))

    @classmethod
    def blank(cls, size: int, sets: int) -> "Region":
        if size > MOST_BYTES:
            raise Unknown(f"the program needs {size} bytes of memory, and sim holds {MOST_BYTES}")
        pitch = (size + 15) & ~15
        return cls(bytearray(pitch * sets), bytearray(size), pitch, 0, size)

    def part(self, offset: int, size: int) -> "Region":
        return Region(self.data, self.written, self.pitch, self.start + offset, size)

    def load(self, index: int) -> bytes:
        start = self.start + index * self.pitch
        return bytes(memoryview(self.data)[start : start + self.size])

    def store(self, contents: list[bytes]) -> None:
        """Give each input set its contents."""
        if self.written is None:
            raise Fault("it writes to a constant tensor")
        for index, content in enumerate(contents):
            start = self.start + index * self.pitch
            memoryview(self.data)[start : start + self.size] = content
        self.written[self.start : self.start + self.size] = _WRITTEN * self.size

    def forget(self) -> None:
        if self.written is not None:
            self.written[self.start : self.start + self.size] = bytes(self.size)

    def first_unwritten(self) -> int | None:
        found = -1 if self.written is None else self.written.find(0, self.start, self.start + self.size)
        return None if found < 0 else found - self.start


class Memory:
    """Every access is checked: it lies within its region, and reads only what was written."""

    def __init__(self, regions: dict[int, Region], sets: int) -> None:
        self.regions = regions
        self.sets = sets

    def read(self, area: Area) -> Array:
        """The elements, with the input set as the first axis. It may be a view of the memory."""
        region = self._region(area, "reads")
        written, start = region.written, region.start
        for part in area.pieces:
            if written is not None and written.find(0, start + part.start, start + part.end) >= 0:
                _check_written(region, area, part)
        if not area.pieces[0].place:
            return self._view(region, area.pieces[0], area.dtype)
        values = np.empty((self.sets, *area.shape), area.dtype)
        for part in area.pieces:
            view = self._view(region, part, area.dtype)
            values[part.place].reshape(view.shape)[...] = view
        return values

    def read_constant(self, area: Area) -> bytes:
        """A range of bytes that does not depend on the inputs."""
        values = self.read(area)
        if self.sets > 1 and values.strides[0] and (values != values[0]).any():
            raise Fault(f"the {area} have been overwritten with data that depends on the input")
        return bytes(values[0])

    def write(self, area: Area, values: Array) -> None:
        region = self._region(area, "writes")
        written, start = _writable(region, area), region.start
        for part in area.pieces:
            view = self._view(region, part, area.dtype)
            view[...] = values[part.place].reshape(view.shape) if part.place else values
            if written.find(0, start + part.start, start + part.end) >= 0:
                _flags(region, part, area.dtype.itemsize).fill(-1)

    def copy(self, source: Area, destination: Area) -> None:
        """Transfers are rounded up, so they may move unwritten bytes, which then stay unwritten."""
        if 0 in source.shape:
            return
        origin, goal = self._region(source, "reads"), self._region(destination, "writes")
        _writable(goal, destination)
        (taken,), (given,) = source.pieces, destination.pieces
        self._view(goal, given, source.dtype)[...] = self._view(origin, taken, source.dtype)
        _flags(goal, given, 1)[...] = -1 if origin.written is None else _flags(origin, taken, 1)

    def check_bounds(self, area: Area, verb: str) -> None:
        self._region(area, verb)

    def _region(self, area: Area, verb: str) -> Region:
        region = self.regions.get(area.region)
        if region is None:
            raise Fault(f"it {verb} the {area}, and the model has no such region")
        for part in area.pieces:
            if part.start < 0 or part.end > region.size:
                raise Fault(
                    f"it {verb} outside {region_name(area.region)}, which has {region.size} bytes: "
                    f"the {area.name} spans {part.start:#x} to {part.end:#x}"
                )
        return region

    def _view(self, region: Region, part: Piece, dtype: np.dtype[Any]) -> Array:
        shape, strides = (self.sets, *part.shape), (region.pitch, *part.strides)
        return np.ndarray(shape, dtype, region.data, region.start + part.address, strides)


def _writable(region: Region, area: Area) -> bytearray:
    if region.written is None:
        raise Fault(f"it writes the {area}, which holds the model's constants")
    if prod(area.shape) * area.dtype.itemsize > region.size:
        raise Fault(f"the {area} is larger than its region, so it overwrites itself")
    return region.written


def _flags(region: Region, part: Piece, item: int) -> Array:
    """-1 for each element that is wholly written."""
    return np.ndarray(
        part.shape, _FLAG_TYPES[item], region.written, region.start + part.address, part.strides
    )


def _check_written(region: Region, area: Area, part: Piece) -> None:
    missing = _flags(region, part, area.dtype.itemsize) != -1
    if np.count_nonzero(missing):
        index = np.unravel_index(missing.argmax(), part.shape)
        address = part.address + int(np.dot(index, part.strides))
        raise Fault(
            f"it reads bytes that were never written: {region_name(area.region)} offset {address:#x}, "
            f"in the {area.name}"
        )
