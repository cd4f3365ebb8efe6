"""From the words of a command stream to its operations."""

from collections.abc import Iterator
from operator import length_hint
from struct import Struct

from opconform.targets.sim import registers as reg
from opconform.targets.sim.errors import Fault, Stop
from opconform.targets.sim.operations import ELEMENTWISE, POOLS, Operation, Wait
from opconform.targets.sim.register_file import RegisterFile

_WORD = Struct("<HH")
_MODES = {
    reg.CONVOLUTION: ("CONV",),
    reg.DEPTHWISE: ("DEPTHWISE",),
    reg.POOL: POOLS,
    reg.ELEMENTWISE: ELEMENTWISE,
    reg.DMA_START: ("DMA",),
}
_WAITS = {reg.DMA_WAIT: "DMA_WAIT", reg.KERNEL_WAIT: "KERNEL_WAIT"}
_SHORT = {code: ~bits & 0xFFFF for code, bits in reg.FIELD_BITS.items() if code < reg.LONG}
_LONG = {code: ~bits & 0xFFFF for code, bits in reg.FIELD_BITS.items() if code >= reg.LONG}
"""The reserved bits of each register's parameter."""


def decode(commands: bytes, registers: RegisterFile) -> Iterator[Operation]:
    """The operations up to the stop command. Registers keep their values from one to the next."""
    values, number = registers.values, 0
    words = _WORD.iter_unpack(memoryview(commands)[: len(commands) & ~3])

    def offset() -> int:
        return (len(commands) & ~3) - 4 * length_hint(words) - 4

    for code, parameter in words:
        if code in _SHORT and not parameter & _SHORT[code]:
            values[code] = parameter
        elif code in _LONG and not parameter & _LONG[code]:
            low, high = next(words, (0, 0))
            values[code] = (parameter << 16 | high) << 16 | low if parameter or high else low
        elif code in _MODES and parameter < len(_MODES[code]):
            name = _MODES[code][parameter]
            try:
                operation = registers.operation(code, name, number, offset())
            except Stop as stop:
                raise stop.at(Operation(name, number, offset())) from None
            yield operation
            number += 1
        elif code in _WAITS and parameter < 4:
            yield Wait(_WAITS[code], number, offset(), parameter)
        elif code == reg.STOP:
            return
        elif code in reg.REGISTER_NAMES:
            name = reg.REGISTER_NAMES[code]
            raise Fault(f"command {offset():#x}: {parameter:#x} does not fit the fields of {name}")
        elif code not in (reg.INTERRUPT, reg.PMU_MASK):
            raise Fault(
                f"command {offset():#x}: {parameter << 16 | code:#010x} is no Ethos-U55 or U65 command"
            )
    raise Fault(f"the command stream ends after {len(commands)} bytes with no stop command")
