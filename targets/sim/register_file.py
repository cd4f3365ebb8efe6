"""What the registers say about the operation that starts."""

from operator import itemgetter

import numpy as np

from opconform.targets.sim import registers as reg
from opconform.targets.sim.addressing import (
    BRICK,
    SHRAM,
    Area,
    FeatureMap,
    Layout,
    Shape,
    byte_area,
    byte_range,
    feature_map,
    piece,
)
from opconform.targets.sim.errors import Fault, Unknown
from opconform.targets.sim.operations import (
    MIXING_CHANNELS,
    UNARY,
    Axis,
    Convolution,
    Elementwise,
    Operation,
    Output,
    Transfer,
    Windowed,
)
from opconform.targets.sim.sizes import Size

_WORD = 0xFFFFFFFF
_RESERVED = 3
"""The value that no two-bit mode has."""
_TYPES = [[np.dtype(f"<{sign}{size}") for sign in "ui"] for size in (1, 2, 4)]
_TYPE_RANGES = {1: ((0, 255), (-128, 127)), 2: ((0, 65535), (-32768, 32767)), 4: (None, None)}
_CLAMP_RANGES = {2: (0, 255), 3: (-128, 127), 5: (-32768, 32767)}
_BUILT_IN = {0: None, 3: "tanh", 4: "sigmoid"}
_TABLES = range(16, 24)
_TABLE_BYTES = {1: 256, 2: 2048, 4: 1024}
"""By the size of an OFM element."""
_MAP_FIELDS = (
    *("PRECISION", "REGION", "ZERO_POINT", "HEIGHT0_M1", "HEIGHT1_M1", "WIDTH0_M1"),
    *("STRIDE_Y", "STRIDE_X", "STRIDE_C", "BASE0", "BASE1", "BASE2", "BASE3"),
)
_MAP_REGISTERS = {
    name: itemgetter(*(getattr(reg, f"{name}_{field}") for field in _MAP_FIELDS))
    for name in ("IFM", "IFM2", "OFM")
}
_MOST_REMEMBERED = 256
_SHAPES = itemgetter(
    *(reg.OFM_HEIGHT_M1, reg.OFM_WIDTH_M1, reg.OFM_DEPTH_M1),
    *(reg.OFM_BLOCK_HEIGHT_M1, reg.OFM_BLOCK_WIDTH_M1, reg.OFM_BLOCK_DEPTH_M1),
)
_OUTPUT = itemgetter(reg.OFM_PRECISION, reg.OFM_SCALE, reg.ACTIVATION, reg.ACTIVATION_MIN, reg.ACTIVATION_MAX)
_RESET = dict.fromkeys(reg.REGISTER_NAMES, 0)

_Common = tuple[str, int, int, FeatureMap, Output, Shape, int]
"""The first fields of every `Kernel`."""


class RegisterFile:
    def __init__(self, size: Size) -> None:
        self.values = _RESET.copy()
        self._size = size
        self._address_mask = (1 << (40 if size.is_u65 else 32)) - 1
        # The operations of one stream mostly repeat each other's registers.
        self._feature_maps: dict[tuple[str, Shape, tuple[int, ...]], FeatureMap] = {}
        self._outputs: dict[tuple[int, ...], Output] = {}

    def operation(self, code: int, name: str, number: int, offset: int) -> Operation:
        if code == reg.DMA_START:
            return Transfer(name, number, offset, *self._transfer_sides())
        height, width, depth, block_height, block_width, block_depth = _SHAPES(self.values)
        shape = height + 1, width + 1, depth + 1
        ofm = self._feature_map("OFM", shape)
        block = block_height + 1, block_width + 1, block_depth + 1
        common = name, number, offset, ofm, self._output(ofm.item), block, self.values[reg.BLOCKDEP]
        if code == reg.ELEMENTWISE:
            return self._elementwise(name, common, ofm, shape)
        return self._windowed(code, name, common, ofm)

    def _elementwise(self, name: str, common: _Common, ofm: FeatureMap, shape: Shape) -> Elementwise:
        values = self.values
        broadcast, precision = values[reg.IFM2_BROADCAST], values[reg.IFM_PRECISION]
        ifm, ifm2, scalar = self._feature_map("IFM", shape), None, None
        if name in UNARY:
            broadcast = 0
        elif broadcast & 0x80:
            signed = values[reg.IFM2_PRECISION] & 1
            scalar = _short(values[reg.IFM2_SCALAR], signed) - _short(values[reg.IFM2_ZERO_POINT], signed)
        else:
            height, width, depth = shape
            shape = (
                1 if broadcast & 1 else height,
                1 if broadcast & 2 else width,
                1 if broadcast & 4 else depth,
            )
            ifm2 = self._feature_map("IFM2", shape)
        mode, rounding, first = precision >> 8 & 3, precision >> 14, values[reg.OPA_SCALE]
        if _RESERVED in (mode, rounding):
            raise Fault(f"IFM_PRECISION is {precision:#x}, which has a reserved mode")
        buffers = values[reg.IFM_BUFFER_END], values[reg.IFM2_BUFFER_START]
        maps = (ofm, ifm, ifm2) if ifm2 else (ofm, ifm)
        scaling = mode, rounding, (first & _WORD, first >> 32), values[reg.OPB_SCALE] & 0xFFFF
        return Elementwise(*common, buffers, ifm, maps, ifm2, scalar, broadcast & 0x40 != 0, *scaling)

    def _windowed(self, code: int, name: str, common: _Common, ofm: FeatureMap) -> Windowed:
        values = self.values
        height, width, depth = ofm.shape
        steps, upscale, accumulator = (
            values[reg.KERNEL_STRIDE],
            values[reg.IFM_UPSCALE],
            values[reg.ACCUMULATOR_FORMAT],
        )
        if _RESERVED in (upscale, accumulator):
            raise Fault("IFM_UPSCALE or ACCUMULATOR_FORMAT has a reserved mode")
        if accumulator > 1:
            raise Unknown("sim has no floating-point accumulator")
        stride_y, stride_x = 1 + (steps >> 1 & 1) + (steps >> 8 & 2), 1 + (steps & 1) + (steps >> 5 & 2)
        dilation_y, dilation_x = 1 + (steps >> 4 & 1), 1 + (steps >> 3 & 1)
        size_y, size_x = values[reg.KERNEL_HEIGHT_M1] + 1, values[reg.KERNEL_WIDTH_M1] + 1
        y = _axis(height, size_y, stride_y, dilation_y, values[reg.PAD_TOP], values[reg.PAD_BOTTOM])
        x = _axis(width, size_x, stride_x, dilation_x, values[reg.PAD_LEFT], values[reg.PAD_RIGHT])
        rows, columns = ((y.extent + 1) // 2, (x.extent + 1) // 2) if upscale else (y.extent, x.extent)
        channels = values[reg.IFM_DEPTH_M1] + 1 if name in MIXING_CHANNELS else depth
        ifm = self._feature_map("IFM", (rows, columns, channels))
        buffers = values[reg.IFM_BUFFER_END], values[reg.ACCUMULATOR_START]
        window = buffers, ifm, (ofm, ifm), y, x, upscale, 40 if accumulator else 32
        if code == reg.POOL:
            return Windowed(*common, *window)

        cores = values[reg.CORES_M1] + 1
        if cores > self._size.cores:
            raise Fault("it asks for two cores, and this NPU has one")
        weights = [self._stream("weights", reg.WEIGHT_REGION, reg.WEIGHT_BASE, reg.WEIGHT_LENGTH)]
        records = [self._stream("scales", reg.SCALE_REGION, reg.SCALE_BASE, reg.SCALE_LENGTH)]
        if cores > 1 and depth > 1:
            weights.append(self._stream("weights", reg.WEIGHT_REGION, reg.WEIGHT1_BASE, reg.WEIGHT1_LENGTH))
            records.append(self._stream("scales", reg.SCALE_REGION, reg.SCALE1_BASE, reg.SCALE1_LENGTH))
        return Convolution(
            *common, *window, weights, records, cores, steps & 4 != 0, 4 if steps & 0x20 else 8
        )

    def _stream(self, name: str, region: int, base: int, length: int) -> Area:
        values = self.values
        return byte_range(name, values[region], values[base] & self._address_mask, values[length] & _WORD)

    def _feature_map(self, name: str, shape: Shape) -> FeatureMap:
        key = name, shape, _MAP_REGISTERS[name](self.values)
        if (known := self._feature_maps.get(key)) is None:
            if len(self._feature_maps) > _MOST_REMEMBERED:
                self._feature_maps.clear()
            known = self._feature_maps[key] = self._new_feature_map(*key)
        return known

    def _new_feature_map(self, name: str, shape: Shape, fields: tuple[int, ...]) -> FeatureMap:
        precision, region, zero_point, height0, height1, width0, step_y, step_x, step_c = fields[:9]
        bases = base0, base1, base2, base3 = fields[9:]
        signed, size, bricks = (
            precision & 1,
            precision >> (1 if name == "OFM" else 2) & 3,
            precision & 0x40 != 0,
        )
        if size == _RESERVED:
            raise Fault(f"{name}_PRECISION is {precision:#x}, which has a reserved element size")
        if (step_y | step_x | step_c | base0 | base1 | base2 | base3) >> 31:
            step_y, step_x, step_c = map(self._stride, (step_y, step_x, step_c))
            bases = tuple(base & self._address_mask for base in bases)
        if bricks:
            step_x = BRICK << size
        layout = Layout(bases, height0 + 1, height1 + 1, width0 + 1, step_y, step_x, step_c, bricks)
        return feature_map(
            name, region, _TYPES[size][signed], shape, layout, zero_point and _short(zero_point, signed)
        )

    def _stride(self, value: int) -> int:
        value &= self._address_mask
        return value - self._address_mask - 1 if value > self._address_mask // 2 else value

    def _output(self, item: int) -> Output:
        fields = _OUTPUT(self.values)
        if (known := self._outputs.get(fields)) is None:
            known = self._outputs[fields] = self._new_output(item, *fields)
        return known

    def _new_output(
        self, item: int, precision: int, scale: int, activation: int, low: int, high: int
    ) -> Output:
        signed, rounding, function, clamp = precision & 1, precision >> 14, activation & 31, activation >> 12
        if rounding == _RESERVED:
            raise Fault(f"OFM_PRECISION is {precision:#x}, which has a reserved rounding mode")
        if activation and (
            (function not in _BUILT_IN and function not in _TABLES) or (clamp and clamp not in _CLAMP_RANGES)
        ):
            raise Fault(f"ACTIVATION is {activation:#x}, which has a reserved mode")
        table = None
        if function >= _TABLES.start:
            address = self._size.table_base + 256 * _TABLES.index(function)
            table = byte_range("table", SHRAM, address, _TABLE_BYTES[item])
        return Output(
            (scale & _WORD, scale >> 32) if precision & 0x100 else None,
            rounding,
            "table" if table else _BUILT_IN[function],
            table,
            _CLAMP_RANGES[clamp] if clamp else _TYPE_RANGES[item][signed],
            (_short(low, signed), _short(high, signed)),
        )

    def _transfer_sides(self) -> tuple[Area, Area]:
        values = self.values
        source, destination = values[reg.DMA_SOURCE_REGION], values[reg.DMA_DESTINATION_REGION]
        dimensions = 1 + max(source >> 9, destination >> 9)
        if dimensions > (3 if self._size.is_u65 else 1):
            raise Fault(f"this NPU has no {dimensions}-dimensional DMA")
        length, rows = values[reg.DMA_LENGTH] & self._address_mask, values[reg.DMA_ROWS]
        shape = (values[reg.DMA_PLANES], rows, length)[-dimensions:]

        def side(name: str, mode: int, address: int) -> Area:
            row_stride = length + (self._stride(values[reg.DMA_ROW_SKIP]) if mode >> 9 else 0)
            plane_stride = length * rows + (self._stride(values[reg.DMA_PLANE_SKIP]) if mode >> 10 else 0)
            strides = (plane_stride, row_stride, 1)[-dimensions:]
            whole = piece(values[address] & self._address_mask, shape, strides, 1)
            return byte_area(name, SHRAM if mode & 0x100 else mode & 7, whole)

        return side("source", source, reg.DMA_SOURCE), side("destination", destination, reg.DMA_DESTINATION)


def _axis(outputs: int, size: int, stride: int, dilation: int, before: int, after: int) -> Axis:
    extent = (outputs - 1) * stride + size - before - after
    if extent < 1:
        raise Fault(f"pads of {before} and {after} leave no room for the IFM")
    return Axis(outputs, size, stride, dilation, before, after, (size - 1) // dilation + 1, extent)


def _short(value: int, signed: int) -> int:
    return value - 0x10000 if signed and value > 0x7FFF else value
