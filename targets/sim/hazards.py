"""Finds operations that run side by side on the same memory: a missing wait, or too large a BLOCKDEP."""

from collections import deque

from opconform.targets.sim.addressing import SHRAM, Area, byte_range, first_shared_byte, region_name
from opconform.targets.sim.blocks import first_input, last_outputs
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
        if kernel.blockdep and self._kernels:
            _check_blockdep(self._kernels[-1], kernel)
        self._kernels.append(kernel)

    def start_transfer(self, transfer: Transfer) -> None:
        for kernel in self._kernels:
            if shared := self._conflict(transfer, kernel):
                raise Fault(f"a kernel wait is missing: {kernel} may still be running, and both use {shared}")
        self._transfers.append(transfer)

    def _conflict(self, transfer: Transfer, kernel: Kernel) -> str | None:
        used = kernel.areas()
        if transfer.destination.region == SHRAM:
            banks = self._size.working_banks(kernel.output.table is not None)
            used.append(byte_range("buffers", SHRAM, 0, banks * BANK_BYTES))
        for area in used:
            if shared := _shared(transfer.destination, area):
                return shared
        return _shared(transfer.source, kernel.ofm)


def _check_blockdep(before: Kernel, kernel: Kernel) -> None:
    """However the pipeline works, the first job may run with the last BLOCKDEP blocks before it."""
    for area in kernel.feature_maps[1:]:
        if area.may_overlap(before.ofm) and (needed := first_input(kernel, area)):
            for unfinished in last_outputs(before, kernel.blockdep):
                if shared := _shared(unfinished, needed):
                    raise Fault(
                        f"BLOCKDEP {kernel.blockdep} lets it read {shared}, before {before} has written it"
                    )


def _shared(one: Area, other: Area) -> str | None:
    address = first_shared_byte(one, other)
    return (
        None if address is None else f"{region_name(other.region)} offset {address:#x}, in the {other.name}"
    )
