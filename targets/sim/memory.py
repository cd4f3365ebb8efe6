"""The NPU's view of memory, for several input sets at once.

Addresses depend on registers alone, so all sets share one record of which bytes have been written.
"""

from math import prod

import numpy as np
from msgspec import Struct

from opconform.harness.graph import Array
from opconform.targets.sim.addressing import Area, Piece, region_name
from opconform.targets.sim.errors import Fault, ReadsJunk, Unknown

MOST_BYTES = 2**29
_MOST_REMEMBERED = 256
_WRITTEN = b"\xff"
_FLAG_TYPES = {size: np.dtype(f"i{size}") for size in (1, 2, 4)}


class Region(Struct, gc=False):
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
        if size * sets > MOST_BYTES:
            raise Unknown(f"the program needs {size} bytes of memory, and sim holds {MOST_BYTES // sets}")
        pitch = (size + 15) & ~15
        return cls(bytearray(pitch * sets), bytearray(size), pitch, 0, size)

    def part(self, offset: int, size: int) -> "Region":
        return Region(self.data, self.written, self.pitch, self.start + offset, size)

    def overlaps(self, other: "Region") -> bool:
        end = min(self.start + self.size, other.start + other.size)
        return self.data is other.data and max(self.start, other.start) < end

    def load(self, index: int) -> bytes:
        start = self.start + index * self.pitch
        return bytes(self.data[start : start + self.size])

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

    def fill_unwritten(self, junk: bytes, sets: int) -> None:
        """They stay unwritten."""
        places = np.flatnonzero(np.frombuffer(self.written or b"", np.uint8, self.size, self.start) == 0)
        data = np.ndarray((sets, self.size), np.uint8, self.data, self.start, (self.pitch, 1))
        data[:, places] = np.frombuffer(junk, np.uint8)[(self.start + places) % len(junk)]

    def first_unwritten(self) -> int | None:
        found = -1 if self.written is None else self.written.find(0, self.start, self.start + self.size)
        return None if found < 0 else found - self.start


class Memory:
    """Every access is checked: it lies within its region, and reads only what was written."""

    def __init__(self, regions: dict[int, Region], sets: int, junk: bytes = b"") -> None:
        self._regions, self._junk = regions, junk
        self.sets = sets
        self._checked: dict[Area, Array] = {}
        """Views of areas that are within bounds and written, which they stay until a transfer."""

    def check_writable(self, area: Area) -> None:
        self._writable(area)

    def region(self, area: Area, verb: str) -> Region:
        region = self._regions.get(area.region)
        if region is None:
            raise Fault(f"it {verb} the {area}, and the model has no such region")
        if area.start < 0 or area.end > region.size:
            raise Fault(
                f"it {verb} outside {region_name(area.region)}, which has {region.size} bytes: "
                f"the {area.name} spans {area.start:#x} to {area.end:#x}"
            )
        return region

    def read(self, area: Area) -> Array:
        """The elements, with the input set as the first axis. It may be a view of the memory."""
        if area in self._checked:
            return self._checked[area]
        region = self.region(area, "reads")
        if complaint := _unwritten(region, area):
            if not self._junk:
                raise ReadsJunk(complaint)
            region.part(area.start, area.end - area.start).fill_unwritten(self._junk, self.sets)
        elif not area.pieces[0].place:
            return self._remember(area, self._view(region, area, area.pieces[0]))
        values = np.empty((self.sets, *area.shape), area.dtype)
        for part in area.pieces:
            view = self._view(region, area, part)
            values[part.place].reshape(view.shape)[...] = view
        return values

    def read_constant(self, area: Area) -> bytes:
        """A range of bytes that must not depend on the inputs."""
        region = self.region(area, "reads")
        if complaint := _unwritten(region, area):
            raise Fault(complaint)
        part = region.part(area.start, area.end - area.start)
        data = part.load(0)
        if self.sets > 1 and any(part.load(index) != data for index in range(1, self.sets)):
            raise Fault(f"data that depends on the input has overwritten the {area}")
        return data

    def write(self, area: Area, values: Array) -> None:
        if area in self._checked:
            self._checked[area][...] = values
            return
        region = self._writable(area)
        for part in area.pieces:
            view = self._view(region, area, part)
            if part.place:
                view[...] = values[part.place].reshape(view.shape)
            else:
                self._remember(area, view)[...] = values
        written = region.written
        if written and written.find(0, region.start + area.start, region.start + area.end) >= 0:
            for part in area.pieces:
                _flags(region, area, part).fill(-1)

    def copy(self, source: Area, destination: Area) -> None:
        """Transfers are rounded up, so they may move unwritten bytes, which then stay unwritten."""
        if 0 in source.shape:
            return
        origin, goal = self.region(source, "reads"), self._writable(destination)
        self._checked.clear()
        (taken,), (given,) = source.pieces, destination.pieces
        self._view(goal, destination, given)[...] = self._view(origin, source, taken)
        _flags(goal, destination, given)[...] = (
            -1 if origin.written is None else _flags(origin, source, taken)
        )

    def _writable(self, area: Area) -> Region:
        region = self.region(area, "writes")
        if region.written is None:
            raise Fault(f"it writes the {area}, which holds the model's constants")
        if prod(area.shape) * area.item > area.end - area.start:
            raise Unknown(f"the {area} overlaps itself, and sim does not know which write comes last")
        return region

    def _remember(self, area: Area, view: Array) -> Array:
        if len(self._checked) > _MOST_REMEMBERED:
            self._checked.clear()
        self._checked[area] = view
        return view

    def _view(self, region: Region, area: Area, part: Piece) -> Array:
        shape, strides = (self.sets, *part.shape), (region.pitch, *part.strides)
        return np.ndarray(shape, area.dtype, region.data, region.start + part.address, strides)


def _flags(region: Region, area: Area, part: Piece) -> Array:
    """-1 for each element that is wholly written."""
    offset = region.start + part.address
    return np.ndarray(part.shape, _FLAG_TYPES[area.item], region.written, offset, part.strides)


def _unwritten(region: Region, area: Area) -> str | None:
    """A complaint about the area's first element that is not wholly written."""
    if not region.written or region.written.find(0, region.start + area.start, region.start + area.end) < 0:
        return None
    for part in area.pieces:
        flags = _flags(region, area, part)
        if 0 in flags.tobytes():
            index = np.unravel_index((flags != -1).argmax(), part.shape)
            address = part.address + int(np.dot(index, part.strides))
            return (
                f"it reads bytes that were never written: {region_name(area.region)} offset {address:#x}, "
                f"in the {area.name}"
            )
    return None
