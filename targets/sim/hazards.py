"""Finds missing waits. Transfers and kernels run side by side, so neither may write what the other uses."""

from collections import deque

import numpy as np

from opconform.targets.sim.addressing import SHRAM, Area, Piece, byte_range, region_name
from opconform.targets.sim.errors import Fault
from opconform.targets.sim.operations import Kernel, Transfer, Wait
from opconform.targets.sim.sizes import BANK_BYTES, Size


class Pipeline:
    """The operations that may still be running."""

    def __init__(self, size: Size) -> None:
        self._size = size
        self._kernels: deque[Kernel] = deque(maxlen=2)
        self._transfers: deque[Transfer] = deque(maxlen=2 if size.is_u65 else 1)

    def wait(self, wait: Wait) -> None:
        running = self._transfers if wait.name == "DMA_WAIT" else self._kernels
        while len(running) > wait.remaining:
            running.popleft()

    def start_kernel(self, kernel: Kernel) -> None:
        for transfer in self._transfers:
            if shared := self._conflict(transfer, kernel):
                raise Fault(f"a DMA wait is missing: {transfer} may still be running, and both use {shared}")
        self._kernels.append(kernel)

    def start_transfer(self, transfer: Transfer) -> None:
        for kernel in self._kernels:
            if shared := self._conflict(transfer, kernel):
                raise Fault(f"a kernel wait is missing: {kernel} may still be running, and both use {shared}")
        self._transfers.append(transfer)

    def _conflict(self, transfer: Transfer, kernel: Kernel) -> str | None:
        used = [kernel.ofm, *kernel.reads()]
        if transfer.destination.region == SHRAM:
            size = self._size
            borrows = size.lends_table_banks and not kernel.output.table
            used.append(
                byte_range("buffers", SHRAM, 0, size.banks * BANK_BYTES if borrows else size.table_base)
            )
        for moved, area in [(transfer.source, kernel.ofm), *((transfer.destination, area) for area in used)]:
            if (address := first_shared_byte(moved, area)) is not None:
                return f"{region_name(area.region)} offset {address:#x}, in the {area.name}"
        return None


def first_shared_byte(one: Area, other: Area) -> int | None:
    if one.region != other.region:
        return None
    for a in one.pieces:
        for b in other.pieces:
            if max(a.start, b.start) < min(a.end, b.end):
                start = min(a.start, b.start)
                length = max(a.end, b.end) - start
                both = _mask(a, one.dtype.itemsize, start, length) & _mask(
                    b, other.dtype.itemsize, start, length
                )
                if both.any():
                    return start + int(both.argmax())
    return None


def _mask(part: Piece, item: int, start: int, length: int) -> np.typing.NDArray[np.bool]:
    mask = np.zeros(length, bool)
    np.ndarray((*part.shape, item), bool, mask, part.address - start, (*part.strides, 1)).fill(True)
    return mask
