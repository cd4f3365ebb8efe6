"""Executes a command stream, one operation after another."""

from collections.abc import Callable
from math import prod

import numpy as np

from opconform.harness.graph import Array
from opconform.targets.sim.activation import activate
from opconform.targets.sim.addressing import SHRAM
from opconform.targets.sim.blocks import check_in_place
from opconform.targets.sim.checks import check_kernel, check_transfer
from opconform.targets.sim.decoder import decode
from opconform.targets.sim.doubts import Doubts
from opconform.targets.sim.elementwise import elementwise
from opconform.targets.sim.errors import Stop, Unknown
from opconform.targets.sim.hazards import Pipeline
from opconform.targets.sim.memory import Memory, Region
from opconform.targets.sim.operations import (
    TRUNCATE,
    Convolution,
    Elementwise,
    Kernel,
    Transfer,
    Wait,
    Windowed,
)
from opconform.targets.sim.register_file import RegisterFile
from opconform.targets.sim.sizes import BANK_BYTES, TABLE_BANKS, Size
from opconform.targets.sim.weights import Order, interleave_cores, read_records, read_weights, weight_order
from opconform.targets.sim.windows import combine_windows, convolve, padded_input, scale_pool, windows

_TILE_ELEMENTS = 2**18
_MOST_ELEMENTS = 2**28
_MOST_UNPACKED_BYTES = 2**24


class Npu:
    def __init__(self, size: Size, regions: dict[int, Region], sets: int, doubts: Doubts) -> None:
        shram = Region.blank(size.banks * BANK_BYTES, sets)
        self._tables = shram.part(size.table_base, TABLE_BANKS * BANK_BYTES)
        self._lends_tables = size.working_banks(has_table=False) == size.banks
        self._memory = Memory(regions | {SHRAM: shram}, sets, doubts.junk)
        self._size, self._doubts, self._pipeline = size, doubts, Pipeline(size)
        self._unpacked: dict[tuple[bytes, Order], Array] = {}
        self._unpacked_bytes = 0

    def run(self, commands: bytes) -> None:
        for operation in decode(commands, RegisterFile(self._size)):
            self._doubts.operation = operation
            try:
                if isinstance(operation, Kernel):
                    self._run_kernel(operation)
                elif isinstance(operation, Transfer):
                    self._transfer(operation)
                elif isinstance(operation, Wait):
                    self._pipeline.wait(operation)
            except Stop as stop:
                raise stop.at(operation) from None

    def _transfer(self, transfer: Transfer) -> None:
        check_transfer(transfer, self._size)
        self._memory.copy(transfer.source, transfer.destination)
        self._pipeline.start_transfer(transfer)

    def _run_kernel(self, kernel: Kernel) -> None:
        memory, ofm = self._memory, kernel.ofm
        check_kernel(kernel, self._size)
        if prod(kernel.ifm.shape) > _TILE_ELEMENTS or prod(ofm.shape) > _TILE_ELEMENTS:
            self._check_large(kernel)
        if kernel.output.rounding == TRUNCATE:
            self._doubts.notes["truncation goes towards zero in sim, as documented but never confirmed"] = (
                None
            )
        table = memory.read_constant(kernel.output.table) if kernel.output.table else b""
        if isinstance(kernel, Elementwise):
            values = self._elementwise(kernel, table)
        elif isinstance(kernel, Convolution):
            values = self._convolution(kernel, table)
        else:
            assert isinstance(kernel, Windowed)
            values = self._pool(kernel, table)
        self._pipeline.start_kernel(kernel)
        for area in kernel.feature_maps[1:]:
            if area.may_overlap(ofm):
                check_in_place(kernel, area)
        memory.write(ofm, values)
        if self._lends_tables and not table:
            self._tables.forget()

    def _check_large(self, kernel: Kernel) -> None:
        """Before any work is done: damaged registers can describe far more than memory holds."""
        self._memory.check_writable(kernel.ofm)
        self._memory.region(kernel.ifm, "reads")
        if prod(kernel.ifm.shape) > _MOST_ELEMENTS:
            raise Unknown(f"sim holds feature maps of up to {_MOST_ELEMENTS} elements")

    def _elementwise(self, kernel: Elementwise, table: bytes) -> Array:
        ifm, ifm2 = self._memory.read(kernel.ifm), self._memory.read(kernel.ifm2) if kernel.ifm2 else None
        if ifm.size <= _TILE_ELEMENTS:
            return activate(kernel, elementwise(kernel, ifm, ifm2, self._doubts), table, self._doubts)
        second = None if ifm2 is None else np.broadcast_to(ifm2, ifm.shape)

        def compute(tile: tuple[slice, ...]) -> Array:
            return elementwise(kernel, ifm[tile], None if second is None else second[tile], self._doubts)

        return self._in_tiles(kernel, table, compute, ifm.shape[3])

    def _pool(self, kernel: Windowed, table: bytes) -> Array:
        combined = combine_windows(kernel, padded_input(kernel, self._memory.read(kernel.ifm)))

        def compute(tile: tuple[slice, ...]) -> Array:
            return scale_pool(kernel, combined, tile, self._doubts)

        return self._in_tiles(kernel, table, compute, combined.shape[3])

    def _convolution(self, kernel: Convolution, table: bytes) -> Array:
        shares = [self._core_share(kernel, core) for core in range(len(kernel.weights))]
        weights, records = shares[0] if len(shares) == 1 else map(interleave_cores, *shares)
        patches = windows(kernel, padded_input(kernel, self._memory.read(kernel.ifm)))

        def compute(tile: tuple[slice, ...]) -> Array:
            return convolve(kernel, patches[tile], weights, records, self._doubts)

        channels = kernel.ofm.shape[2]
        return self._in_tiles(kernel, table, compute, max(channels, weights.size // channels))

    def _core_share(self, kernel: Convolution, core: int) -> tuple[Array, Array]:
        """One core's weights and records."""
        weights, records = kernel.weights[core], kernel.records[core]
        stream, order = (
            self._memory.read_constant(weights),
            weight_order(kernel, core, self._size.output_group),
        )
        # The stripes of one layer share their weights.
        if (unpacked := self._unpacked.get((stream, order))) is None:
            unpacked = self._unpacked[stream, order] = read_weights(kernel, weights, stream, order)
            self._unpacked_bytes += unpacked.nbytes
            if self._unpacked_bytes > _MOST_UNPACKED_BYTES:
                self._unpacked, self._unpacked_bytes = {}, 0
        return unpacked, read_records(records, self._memory.read_constant(records), order.outputs)

    def _in_tiles(
        self, kernel: Kernel, table: bytes, compute: Callable[[tuple[slice, ...]], Array], pixel_cost: int
    ) -> Array:
        """Keeps the wide intermediate values small. `pixel_cost` counts those of one output pixel."""
        sets, (height, width, _) = self._memory.sets, kernel.ofm.shape
        pixels = max(1, _TILE_ELEMENTS // (sets * pixel_cost))
        if pixels >= height * width:
            return activate(kernel, compute(()), table, self._doubts)
        values = np.empty((sets, *kernel.ofm.shape), kernel.ofm.dtype)
        rows = max(1, pixels // width)
        for top in range(0, height, rows):
            for left in range(0, width, pixels):
                tile = slice(None), slice(top, top + rows), slice(left, left + pixels)
                values[tile] = activate(kernel, compute(tile), table, self._doubts)
        return values
