"""An Ethos-U's registers for QEMU, which has none, with `sim` doing the work behind them.

The image is not changed. The driver's pointer to the NPU is turned to a page of RAM, and watchpoints show
when it starts a job. Breakpoints and single steps are avoided, as each makes QEMU translate all code anew.
"""

import re
import struct
from typing import TYPE_CHECKING, cast

from opconform.harness.graph import NPU_OPERATOR
from opconform.harness.interfaces import Cause, Failure
from opconform.harness.isolation import Raised, Returned, shared_child
from opconform.harness.tflite import ModelError, read_model
from opconform.targets.corstone.arm_log import model_line
from opconform.targets.corstone.arm_runner import MODEL_ADDRESS, MOST_MODEL_BYTES
from opconform.targets.debugger import ACCESS_WATCH, PC, WRITE_WATCH
from opconform.targets.firmware import Firmware
from opconform.targets.processes import LinkError
from opconform.targets.sim import config_word
from opconform.targets.sim.target import blame

if TYPE_CHECKING:
    from opconform.targets.corstone.qemu import Emulator

_REAL_BLOCK, _BLOCK, _BLOCK_SIZE = 0x5810_2000, 0x9400_0000, 0x1000
_ID, _STATUS, _CMD, _QBASE, _QSIZE, _PROT, _CONFIG, _BASEP = 0x00, 0x04, 0x08, 0x10, 0x20, 0x24, 0x28, 0x80
_IRQ_RAISED, _PARSE_ERROR, _END_REACHED = 1 << 1, 1 << 4, 1 << 5
_ARCHITECTURES = {"u55": 0x1010_0000, "u65": 0x1006_0000}

_STUB, _TRIGGER_REGISTER, _IRQ = 0x9400_1000, 0xE000_EF00, 56
_RAISE_IRQ = (
    0xB403,  # push  {r0, r1}
    0x4803,  # ldr   r0, trigger_register
    0x4903,  # ldr   r1, irq
    0x6001,  # str   r1, [r0]
    0xBC03,  # pop   {r0, r1}
    0xF8DF,  # ldr.w pc, return_address
    0xF00C,
    0xBF00,  # nop
)
"""A debugger's writes do not reach the interrupt controller, so the core is sent through this."""
_WORKER = "opconform.targets.corstone.npu_worker"


class NpuBlock:
    def __init__(self, emulator: "Emulator", npu: str, time_limit: float) -> None:
        self._emulator, self._npu, self._time_limit = emulator, npu, time_limit
        self._model = emulator.window(MODEL_ADDRESS, MOST_MODEL_BYTES)
        self._driver = (0, 0)
        self._watched: int | None = None

    def reset(self, firmware: Firmware) -> None:
        self._driver = firmware.symbols.get("ethosu_drv", (0, 0))
        block = bytearray(_BLOCK_SIZE)
        identity = {_ID: _ARCHITECTURES[self._npu.split("-")[1]], _CONFIG: config_word(self._npu), _PROT: 1}
        for register, value in identity.items():
            struct.pack_into("<I", block, register, value)
        self._emulator.write(_BLOCK, bytes(block))
        if self._watched is None:
            self._emulator.debugger.watch(ACCESS_WATCH, _REAL_BLOCK, _BLOCK_SIZE)
        self._watch(_QSIZE)

    def serve(self, stop: bytes) -> None:
        """Handle a stop of the core, which comes just before the access that caused it."""
        if not (watched := re.search(rb"watch:([0-9a-f]+);", stop)):
            raise LinkError(f"QEMU stopped for no known reason ({stop.decode()})")
        if int(watched[1], 16) - _REAL_BLOCK in range(_BLOCK_SIZE):
            self._turn_pointers()
        elif self._watched == _QSIZE:
            self._watch(_CMD)  # Once a job is described, the next command starts it.
        else:
            self._watch(_QSIZE)
            self._finish_job(self._run_job())

    def _watch(self, register: int) -> None:
        if register != self._watched:
            if self._watched is not None:
                self._emulator.debugger.watch(WRITE_WATCH, _BLOCK + self._watched, 4, on=False)
            self._emulator.debugger.watch(WRITE_WATCH, _BLOCK + register, 4)
            self._watched = register

    def _turn_pointers(self) -> None:
        debugger = self._emulator.debugger
        for number, value in enumerate(debugger.registers()):
            if value - _REAL_BLOCK in range(_BLOCK_SIZE):
                debugger.set_register(number, value - _REAL_BLOCK + _BLOCK)
        driver = debugger.read(*self._driver)
        real, ours = struct.pack("<I", _REAL_BLOCK), struct.pack("<I", _BLOCK)
        debugger.write(self._driver[0], driver.replace(real, ours))

    def _run_job(self) -> list[str] | Failure:
        """The model's notes, once its results are in memory."""
        emulator = self._emulator
        block = emulator.read(_BLOCK, _BLOCK_SIZE)
        (start,), (length,) = (struct.unpack_from("<I", block, register) for register in (_QBASE, _QSIZE))
        commands = emulator.read(start, min(length, MOST_MODEL_BYTES))
        sizes = self._region_sizes(commands)
        if sizes is None:
            return Failure(Cause.PROGRAM_BROKE, "the NPU was given commands that are not in the model")
        regions = list(zip(struct.unpack_from("<8Q", block, _BASEP), sizes, strict=False))
        memory = {address: emulator.read(address, end - address) for address, end in _spans(regions)}
        call = (self._npu, commands, regions, memory)
        (reply,) = shared_child(_WORKER).map("run_job", [call], self._time_limit)
        if isinstance(reply, Raised):
            return Failure(Cause.BENCH_BROKE, f"sim raised {reply.message}")
        result = reply.value if isinstance(reply, Returned) else blame(reply)
        if isinstance(result, Failure):
            return result
        notes, changed = result
        for address, data in changed.items():
            emulator.write(address, data)
        return list(notes)

    def _region_sizes(self, commands: bytes) -> list[int] | None:
        """The registers hold no sizes. They are those of the tensors of the operator that has `commands`."""
        try:
            graph = read_model(cast(bytes, self._model))
        except ModelError:
            return None
        sizes = [
            [graph.tensors[index].nbytes for index in (*operator.inputs[1:], *operator.outputs)]
            for operator in graph.operators
            if operator.name == NPU_OPERATOR and commands in (graph.tensors[operator.inputs[0]].data or b"")
        ]
        return sizes[0] if sizes else None

    def _finish_job(self, result: list[str] | Failure) -> None:
        emulator = self._emulator
        if isinstance(result, Failure):
            status, lines = _PARSE_ERROR, [model_line(result.cause.name, result.reason)]
        else:
            status, lines = _END_REACHED, [model_line("note", note) for note in result]
        emulator.uart.write(b"".join(lines))
        emulator.write(_BLOCK + _STATUS, struct.pack("<I", status | _IRQ_RAISED))
        return_address = emulator.debugger.registers()[PC] | 1
        emulator.write(_STUB, struct.pack("<8H3I", *_RAISE_IRQ, _TRIGGER_REGISTER, _IRQ, return_address))
        emulator.debugger.set_register(PC, _STUB)


def _spans(regions: list[tuple[int, int]]) -> list[list[int]]:
    """The starts and ends of the stretches of memory that `regions`, which may overlap, lie in."""
    spans: list[list[int]] = []
    for address, size in sorted(regions):
        if spans and address <= spans[-1][1]:
            spans[-1][1] = max(spans[-1][1], address + size)
        else:
            spans.append([address, address + size])
    return spans
