"""From the words of a command stream to its operations."""

from collections.abc import Iterator
from operator import itemgetter

import numpy as np

from opconform.targets.sim import registers as reg
from opconform.targets.sim.addressing import SHRAM, Area, FeatureMap, Shape, byte_range, piece, tile_pieces
from opconform.targets.sim.errors import Fault, Stop, Unknown
from opconform.targets.sim.operations import (
    ELEMENTWISE,
    POOLS,
    ROUNDINGS,
    UNARY,
    UPSCALES,
    Axis,
    Convolution,
    Elementwise,
    Operation,
    Output,
    Transfer,
    Wait,
    Windowed,
)
from opconform.targets.sim.sizes import Size

_WORD = 0xFFFFFFFF
_TYPES = {(size, signed): np.dtype(f"<{'ui'[signed]}{1 << size}") for size in range(3) for signed in range(2)}
_TYPE_RANGES = {dtype: (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)) for dtype in _TYPES.values()}
_CLAMP_RANGES = {2: (0, 255), 3: (-128, 127), 5: (-32768, 32767)}
_FUNCTIONS = {0: None, 3: "tanh", 4: "sigmoid"} | dict.fromkeys(range(16, 24), "table")
_TABLE_BYTES = {1: 256, 2: 2048, 4: 1024}
"""By the size of an OFM element."""
_NAMES = {
    reg.CONVOLUTION: ("CONV",),
    reg.DEPTHWISE: ("DEPTHWISE",),
    reg.POOL: POOLS,
    reg.ELEMENTWISE: ELEMENTWISE,
    reg.DMA_START: ("DMA",),
}
_WAITS = {reg.DMA_WAIT: "DMA_WAIT", reg.KERNEL_WAIT: "KERNEL_WAIT"}
_FEATURE_MAP_FIELDS = "PRECISION REGION ZERO_POINT HEIGHT0_M1 HEIGHT1_M1 WIDTH0_M1 STRIDE_Y STRIDE_X STRIDE_C"
_FEATURE_MAP_REGISTERS = {
    name: (
        itemgetter(*(getattr(reg, f"{name}_{field}") for field in _FEATURE_MAP_FIELDS.split())),
        itemgetter(*(getattr(reg, f"{name}_BASE{tile}") for tile in range(4))),
    )
    for name in ("IFM", "IFM2", "OFM")
}
_RESET = dict.fromkeys(reg.REGISTER_NAMES, 0)


def decode(commands: bytes, size: Size) -> Iterator[Operation]:
    """The operations up to the stop command. Registers keep their values from one to the next."""
    registers = Registers(size)
    values, field_bits, number = registers.values, reg.FIELD_BITS, 0
    words = enumerate(memoryview(commands)[: len(commands) & ~3].cast("I"))
    for position, word in words:
        code, parameter = word & 0xFFFF, word >> 16
        if code in field_bits:
            if parameter & ~field_bits[code]:
                name = reg.REGISTER_NAMES[code]
                raise Fault(f"command {4 * position:#x}: {parameter:#x} does not fit the fields of {name}")
            values[code] = parameter << 32 | next(words, (0, 0))[1] if code & reg.LONG else parameter
        elif code in _NAMES:
            if parameter >= len(_NAMES[code]):
                raise Fault(f"command {4 * position:#x}: operation {code:#x} has no mode {parameter}")
            head = _NAMES[code][parameter], number, 4 * position
            try:
                operation = registers.operation(code, head)
            except Stop as stop:
                raise stop.at(Operation(*head)) from None
            yield operation
            number += 1
        elif code in _WAITS:
            yield Wait(_WAITS[code], number, 4 * position, parameter & 15)
        elif code == reg.STOP:
            return
        elif code not in (reg.INTERRUPT, reg.PMU_MASK):
            raise Fault(f"command {4 * position:#x}: the code {code:#06x} is no Ethos-U55 or U65 command")
    raise Fault(f"the command stream ends after {len(commands)} bytes with no stop command")


Head = tuple[str, int, int]
"""The fields that every operation has."""


class Registers:
    def __init__(self, size: Size) -> None:
        self.values = _RESET.copy()
        self._size = size
        self._address_mask = (1 << (40 if size.is_u65 else 32)) - 1

    def operation(self, code: int, head: Head) -> Operation:
        if code == reg.DMA_START:
            return self._transfer(head)
        values = self.values
        shape = values[reg.OFM_HEIGHT_M1] + 1, values[reg.OFM_WIDTH_M1] + 1, values[reg.OFM_DEPTH_M1] + 1
        block = (
            values[reg.OFM_BLOCK_HEIGHT_M1] + 1,
            values[reg.OFM_BLOCK_WIDTH_M1] + 1,
            values[reg.OFM_BLOCK_DEPTH_M1] + 1,
        )
        ofm = self._feature_map("OFM", shape)
        if code == reg.ELEMENTWISE:
            return self._elementwise(head, ofm, shape, block)
        return self._windowed(code, head, ofm, block)

    def _elementwise(self, head: Head, ofm: FeatureMap, shape: Shape, block: Shape) -> Elementwise:
        values = self.values
        broadcast, precision = values[reg.IFM2_BROADCAST], values[reg.IFM_PRECISION]
        ifm2 = scalar = None
        if head[0] in UNARY:
            broadcast = 0
        elif broadcast & 0x80:
            signed = values[reg.IFM2_PRECISION] & 1
            scalar = _short(values[reg.IFM2_SCALAR], signed) - _short(values[reg.IFM2_ZERO_POINT], signed)
        else:
            height, width, depth = shape
            narrowed = (
                1 if broadcast & 1 else height,
                1 if broadcast & 2 else width,
                1 if broadcast & 4 else depth,
            )
            ifm2 = self._feature_map("IFM2", narrowed)
        return Elementwise(
            *head,
            self._feature_map("IFM", shape),
            ofm,
            self._output(ofm),
            block,
            values[reg.BLOCKDEP],
            ifm2,
            scalar,
            swapped=bool(broadcast & 0x40),
            operand_mode=_mode("operand scale mode", precision >> 8 & 3, 3),
            operand_rounding=_mode("rounding mode", precision >> 14, len(ROUNDINGS)),
            operand_scale=(values[reg.OPA_SCALE] & _WORD, values[reg.OPA_SCALE] >> 32),
            second_multiplier=values[reg.OPB_SCALE] & 0xFFFF,
        )

    def _windowed(self, code: int, head: Head, ofm: FeatureMap, block: Shape) -> Windowed:
        values = self.values
        height, width, depth = ofm.shape
        steps = values[reg.KERNEL_STRIDE]
        stride_y, stride_x = 1 + (steps >> 1 & 1) + (steps >> 8 & 14), 1 + (steps & 1) + (steps >> 5 & 14)
        dilation_y, dilation_x = 1 + (steps >> 4 & 1), 1 + (steps >> 3 & 1)
        size_y, size_x = values[reg.KERNEL_HEIGHT_M1] + 1, values[reg.KERNEL_WIDTH_M1] + 1
        y = Axis(height, size_y, stride_y, dilation_y, values[reg.PAD_TOP], values[reg.PAD_BOTTOM])
        x = Axis(width, size_x, stride_x, dilation_x, values[reg.PAD_LEFT], values[reg.PAD_RIGHT])
        rows, columns = y.extent, x.extent
        if rows < 1 or columns < 1:
            raise Fault(f"the padding leaves an IFM of {rows} rows and {columns} columns")
        if upscale := _mode("upscale mode", values[reg.IFM_UPSCALE], len(UPSCALES)):
            rows, columns = (rows + 1) // 2, (columns + 1) // 2
        mixes_channels = head[0] in ("CONV", "REDUCE_SUM")
        ifm = self._feature_map(
            "IFM", (rows, columns, values[reg.IFM_DEPTH_M1] + 1 if mixes_channels else depth)
        )
        if values[reg.ACCUMULATOR_FORMAT] > 1:
            raise Unknown("sim has no floating-point accumulator")
        accumulator_bits = 40 if values[reg.ACCUMULATOR_FORMAT] else 32
        kernel = (*head, ifm, ofm, self._output(ofm), block, values[reg.BLOCKDEP])
        if code == reg.POOL:
            return Windowed(*kernel, y, x, upscale, accumulator_bits)

        cores = values[reg.CORES_M1] + 1
        if cores > self._size.cores:
            raise Fault("it asks for two cores, and this NPU has one")
        weights = [self._stream("weights", reg.WEIGHT_REGION, reg.WEIGHT_BASE, reg.WEIGHT_LENGTH)]
        records = [self._stream("scales", reg.SCALE_REGION, reg.SCALE_BASE, reg.SCALE_LENGTH)]
        if cores > 1 and depth > 1:
            weights.append(self._stream("weights", reg.WEIGHT_REGION, reg.WEIGHT1_BASE, reg.WEIGHT1_LENGTH))
            records.append(self._stream("scales", reg.SCALE_REGION, reg.SCALE1_BASE, reg.SCALE1_LENGTH))
        order = bool(steps & 4), 4 if steps & 0x20 else 8
        return Convolution(*kernel, y, x, upscale, accumulator_bits, weights, records, cores, *order)

    def _stream(self, name: str, region: int, base: int, length: int) -> Area:
        values = self.values
        return byte_range(name, values[region], values[base] & self._address_mask, values[length] & _WORD)

    def _feature_map(self, name: str, shape: Shape) -> FeatureMap:
        fields, base_fields = _FEATURE_MAP_REGISTERS[name]
        precision, region, zero_point, height0, height1, width0, step_y, step_x, step_c = fields(self.values)
        bases = base_fields(self.values)
        signed, bricks = precision & 1, bool(precision & 0x40)
        dtype = _TYPES[_mode("element size", precision >> (1 if name == "OFM" else 2) & 3, 3), signed]
        if (step_y | step_x | step_c | max(bases)) >> 31:
            step_y, step_x, step_c = map(self._stride, (step_y, step_x, step_c))
            bases = tuple(base & self._address_mask for base in bases)
        cuts = height0 + 1, height1 + 1, width0 + 1
        pieces = tile_pieces(shape, dtype.itemsize, bricks, bases, cuts, (step_y, step_x, step_c))
        return FeatureMap(name, region, dtype, shape, pieces, _short(zero_point, signed), bricks)

    def _stride(self, value: int) -> int:
        value &= self._address_mask
        return value - self._address_mask - 1 if value > self._address_mask // 2 else value

    def _output(self, ofm: FeatureMap) -> Output:
        values = self.values
        precision, activation, scale = (
            values[reg.OFM_PRECISION],
            values[reg.ACTIVATION],
            values[reg.OFM_SCALE],
        )
        function, clamp, item = activation & 31, activation >> 12, ofm.dtype.itemsize
        if function not in _FUNCTIONS or (clamp and clamp not in _CLAMP_RANGES):
            raise Fault(f"there is no activation {activation:#x}")
        table = None
        if function >= 16:
            table = byte_range(
                "table", SHRAM, self._size.table_base + 256 * (function - 16), _TABLE_BYTES[item]
            )
        signed = precision & 1
        return Output(
            scale=(scale & _WORD, scale >> 32) if precision & 0x100 else None,
            rounding=_mode("rounding mode", precision >> 14, len(ROUNDINGS)),
            function=_FUNCTIONS[function],
            table=table,
            range=_CLAMP_RANGES[clamp] if clamp else None if item == 4 else _TYPE_RANGES[ofm.dtype],
            limits=(_short(values[reg.ACTIVATION_MIN], signed), _short(values[reg.ACTIVATION_MAX], signed)),
        )

    def _transfer(self, head: Head) -> Transfer:
        values = self.values
        source, destination = values[reg.DMA_SOURCE_REGION], values[reg.DMA_DESTINATION_REGION]
        dimensions = 1 + _mode("DMA mode", max(source >> 9, destination >> 9), 3 if self._size.is_u65 else 1)
        length, rows = values[reg.DMA_LENGTH] & self._address_mask, values[reg.DMA_ROWS]
        shape = (values[reg.DMA_PLANES], rows, length)[-dimensions:]

        def side(name: str, mode: int, address: int) -> Area:
            row_stride = length + (self._stride(values[reg.DMA_ROW_SKIP]) if mode >> 9 else 0)
            plane_stride = length * rows + (self._stride(values[reg.DMA_PLANE_SKIP]) if mode >> 10 else 0)
            whole = piece(
                values[address] & self._address_mask, shape, (plane_stride, row_stride, 1)[-dimensions:], 1
            )
            return Area(name, SHRAM if mode & 0x100 else mode & 7, _TYPES[0, 0], shape, [whole])

        return Transfer(
            *head,
            side("source", source, reg.DMA_SOURCE),
            side("destination", destination, reg.DMA_DESTINATION),
        )


def _short(value: int, signed: int) -> int:
    return value - 0x10000 if signed and value & 0x8000 else value


def _mode(field: str, value: int, count: int) -> int:
    if value >= count:
        raise Fault(f"there is no {field} {value}")
    return value
