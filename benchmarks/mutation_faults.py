"""The single faults that the mutation benchmark plants in compiled programs."""

import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from random import Random

from msgspec import structs

from opconform.harness.graph import NPU_OPERATOR, Graph, Operator
from opconform.harness.tflite import write_model
from opconform.targets.sim import config_word
from opconform.targets.sim import registers as reg
from opconform.targets.sim.addressing import Area
from opconform.targets.sim.decoder import decode
from opconform.targets.sim.operations import (
    DOUBLE,
    NATURAL,
    UNARY,
    Convolution,
    Elementwise,
    Kernel,
    Operation,
    Transfer,
    Wait,
    Windowed,
)
from opconform.targets.sim.payload import operator_payload
from opconform.targets.sim.register_file import RegisterFile
from opconform.targets.sim.sizes import SIZES

_RECORD_BYTES = 10


@dataclass
class Site:
    """One operation of a compiled model."""

    graph: Graph
    operator: Operator
    npu: str
    operation: Operation
    registers: dict[int, int]
    transfers: list[Transfer]
    """Those that came before it."""

    @property
    def constants(self) -> bytes:
        return self.graph.tensors[self.operator.inputs[1]].data or b""

    def constant_offset(self, area: Area) -> int | None:
        """Where the bytes of `area` are among the constants, from which a transfer may have copied them."""
        if area.region == 0:
            return area.address
        for transfer in reversed(self.transfers):
            if transfer.destination.may_overlap(area):
                offset = area.address - transfer.destination.address
                return transfer.source.address + offset if transfer.source.region == 0 <= offset else None
        return None


@dataclass
class Change:
    registers: dict[int, int] = field(default_factory=dict)
    """Other values, for this operation only."""
    constants: dict[int, bytes] = field(default_factory=dict)
    """Other bytes, by offset."""
    drops_command: bool = False


Fault = Callable[[Site, Random], Change | None]
"""Gives None for an operation that has no such part."""


def sites(graph: Graph, npu: str) -> Iterator[Site]:
    for operator in graph.operators:
        if operator.name == NPU_OPERATOR:
            registers, transfers = RegisterFile(SIZES[npu]), []
            for operation in decode(operator_payload(graph, operator).commands, registers):
                yield Site(graph, operator, npu, operation, dict(registers.values), transfers[-8:])
                if isinstance(operation, Transfer):
                    transfers.append(operation)


def plant(site: Site, change: Change) -> bytes:
    """The model with the fault in it."""
    commands, at = operator_payload(site.graph, site.operator).commands, site.operation.offset
    before = b"".join(_command(code, value) for code, value in change.registers.items())
    after = b"".join(_command(code, site.registers[code]) for code in change.registers)
    own = b"" if change.drops_command else commands[at : at + 4]
    commands = commands[:at] + before + own + after + commands[at + 4 :]
    words = len(commands) // 4
    header = struct.pack(
        "<4s3I3IBBH", b"COP1", 1, config_word(site.npu), 0, 5, 5, 5, 2, words >> 16, words & 0xFFFF
    )
    constants = bytearray(site.constants)
    for offset, data in change.constants.items():
        constants[offset : offset + len(data)] = data
    tensors = list(site.graph.tensors)
    for index, data in zip(site.operator.inputs, (header + commands, bytes(constants)), strict=False):
        tensors[index] = structs.replace(tensors[index], shape=(len(data),), data=data)
    return write_model(structs.replace(site.graph, tensors=tensors))


def _command(code: int, value: int) -> bytes:
    if code & reg.LONG:
        return struct.pack("<HHI", code, value >> 32, value & 0xFFFFFFFF)
    return struct.pack("<HH", code, value & 0xFFFF)


def _register(code: int, alter: Callable[[int], int], applies: Callable[[Kernel], object]) -> Fault:
    def fault(site: Site, _: Random) -> Change | None:
        if not (isinstance(site.operation, Kernel) and applies(site.operation)):
            return None
        return Change({code: alter(site.registers[code]) & (-1 if code & reg.LONG else 0xFFFF)})

    return fault


def _record(start: int, size: int, alter: Callable[[int], int]) -> Fault:
    """Alters one field of one channel's record."""

    def fault(site: Site, random: Random) -> Change | None:
        kernel = site.operation
        if not isinstance(kernel, Convolution) or (offset := site.constant_offset(kernel.records[0])) is None:
            return None
        offset += _RECORD_BYTES * random.randrange(-(-kernel.ofm.shape[2] // kernel.cores)) + start
        value = alter(int.from_bytes(site.constants[offset : offset + size], "little")) % 256**size
        return Change(constants={offset: value.to_bytes(size, "little")})

    return fault


def _either(first: Fault, second: Fault) -> Fault:
    return lambda site, random: first(site, random) or second(site, random)


def _table_entry(site: Site, random: Random) -> Change | None:
    """One entry's last bit. A 32-bit entry is no output but a fraction in a softmax, so it is halved."""
    kernel = site.operation
    if not (isinstance(kernel, Kernel) and (table := kernel.output.table)):
        return None
    if (offset := site.constant_offset(table)) is None:
        return None
    size = kernel.ofm.item
    offset += random.randrange(0, table.shape[0], 1 if size == 1 else 4)
    entry = int.from_bytes(site.constants[offset : offset + size], "little")
    return Change(constants={offset: (entry >> 1 if size == 4 else entry ^ 1).to_bytes(size, "little")})


def _clamp_lost(site: Site, _: Random) -> Change | None:
    kernel = site.operation
    if not isinstance(kernel, Kernel) or kernel.output.range in (None, kernel.output.limits):
        return None
    low, high = kernel.output.range
    return Change({reg.ACTIVATION_MIN: low & 0xFFFF, reg.ACTIVATION_MAX: high & 0xFFFF})


def _dropped(name: str) -> Fault:
    return lambda site, _: (
        Change(drops_command=True)
        if isinstance(site.operation, Wait) and site.operation.name == name
        else None
    )


def _other_rounding(precision: int) -> int:
    """Double and natural differ least."""
    return precision & 0x3FFF | (NATURAL if precision >> 14 == DOUBLE else DOUBLE) << 14


def _other_pad(pad: int) -> int:
    return pad - 1 if pad else 1


def _always(kernel: Kernel) -> bool:
    return True


def _has_window(kernel: Kernel) -> bool:
    return isinstance(kernel, Windowed)


def _is_binary(kernel: Kernel) -> bool:
    return isinstance(kernel, Elementwise) and kernel.name not in UNARY


def _has_zero_point(kernel: Kernel) -> bool:
    """Whether a 32-bit input has one is not known, so no verdict on such a fault would be."""
    return kernel.ifm.item < 4


def _has_zero_point2(kernel: Kernel) -> bool:
    return _is_binary(kernel) and _has_zero_point(kernel)


def _is_sum(kernel: Kernel) -> bool:
    return kernel.name in ("ADD", "SUB")


def _has_scale(kernel: Kernel) -> bool:
    return kernel.output.scale is not None


FAULTS: dict[str, Fault] = {
    "rounding mode": _register(reg.OFM_PRECISION, _other_rounding, _always),
    "pad top": _register(reg.PAD_TOP, _other_pad, _has_window),
    "pad left": _register(reg.PAD_LEFT, _other_pad, _has_window),
    "pad bottom": _register(reg.PAD_BOTTOM, _other_pad, _has_window),
    "pad right": _register(reg.PAD_RIGHT, _other_pad, _has_window),
    "stride x": _register(reg.KERNEL_STRIDE, lambda steps: steps ^ 1, _has_window),
    "stride y": _register(reg.KERNEL_STRIDE, lambda steps: steps ^ 2, _has_window),
    "IFM zero point": _register(reg.IFM_ZERO_POINT, lambda point: point ^ 1, _has_zero_point),
    "IFM2 zero point": _register(reg.IFM2_ZERO_POINT, lambda point: point ^ 1, _has_zero_point2),
    "OFM zero point": _register(reg.OFM_ZERO_POINT, lambda point: point ^ 1, _always),
    "scale's last bit": _either(
        _record(5, 4, lambda multiplier: multiplier ^ 1),
        _register(reg.OFM_SCALE, lambda scale: scale ^ 1, _has_scale),
    ),
    "scale's shift": _either(
        _record(9, 1, lambda shift: shift ^ 1),
        _register(reg.OFM_SCALE, lambda scale: scale ^ 1 << 32, _has_scale),
    ),
    "operand scale's last bit": _register(reg.OPA_SCALE, lambda scale: scale ^ 1, _is_sum),
    "bias lost": _record(0, 5, lambda bias: 0),
    "bias plus one": _record(0, 5, lambda bias: bias + 1),
    "clamp lost": _clamp_lost,
    "lower clamp plus one": _register(reg.ACTIVATION_MIN, lambda low: low + 1, _always),
    "upper clamp less one": _register(reg.ACTIVATION_MAX, lambda high: high - 1, _always),
    "table entry": _table_entry,
    "operand order": _register(reg.IFM2_BROADCAST, lambda broadcast: broadcast ^ 0x40, _is_binary),
    "DMA wait dropped": _dropped("DMA_WAIT"),
    "kernel wait dropped": _dropped("KERNEL_WAIT"),
}
