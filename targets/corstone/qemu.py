"""QEMU's Corstone-300 (the MPS3 board with AN547), started once and reset for each boot."""

import fcntl
import mmap
import os
import shlex
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, suppress

from msgspec import field

from opconform.harness.toml_file import Table
from opconform.targets.corstone.machine import END_OF_TRANSMISSION, Boot, Booted, Console, Machine
from opconform.targets.corstone.npu_block import NpuBlock
from opconform.targets.debugger import Debugger
from opconform.targets.firmware import Firmware
from opconform.targets.jobs import SPOILED, Count
from opconform.targets.processes import LinkError, Program, ending, first_line

_DDR, _DDR_SIZE = 0x6000_0000, 2**31
_SHARED = range(0x7000_0000, 0xA000_0000)
"""The part of DDR that is written directly. QEMU does not notice such writes, so cases' code lies below."""
_PATIENCE = 30.0
_PAGE = 2048


class Emulator:
    """One QEMU process, halted, with its DDR mapped into ours and its debugger on a socket pair."""

    def __init__(self, executable: str, npu: str, time_limit: float) -> None:
        with ExitStack() as stack:
            ddr, self.uart, self._copy = (
                stack.enter_context(tempfile.TemporaryFile(buffering=0)) for _ in range(3)
            )
            fcntl.fcntl(self.uart, fcntl.F_SETFL, os.O_APPEND)  # QEMU and the NPU model both write to it.
            ddr.truncate(_DDR_SIZE)
            self._ddr = ddr
            self._shared = self.window(_SHARED.start, len(_SHARED))
            ours, theirs = map(stack.enter_context, socket.socketpair())
            command = [
                *(executable, "-machine", "mps3-an547,memory-backend=ddr", "-S", "-display", "none"),
                *("-monitor", "none", "-nic", "none", "-serial", "chardev:uart", "-gdb", "chardev:gdb"),
                *("-object", f"memory-backend-file,id=ddr,size=2G,share=on,mem-path=/dev/fd/{ddr.fileno()}"),
                *("-chardev", f"file,id=uart,append=on,path=/dev/fd/{self.uart.fileno()}"),
                *("-chardev", f"socket,id=gdb,fd={theirs.fileno()}"),
            ]
            shared = [file.fileno() for file in (ddr, self.uart, self._copy, theirs)]
            self.program = stack.enter_context(Program(command, pass_fds=shared))
            theirs.close()
            self.debugger = Debugger(ours, _PATIENCE)
            self.npu = NpuBlock(self, npu, time_limit)
            self.close = stack.pop_all().close

    def window(self, address: int, size: int) -> mmap.mmap:
        return mmap.mmap(self._ddr.fileno(), size, offset=address - _DDR)

    def read(self, address: int, size: int) -> bytes:
        if address in _SHARED:
            return self._shared[address - _SHARED.start : address - _SHARED.start + size]
        if size <= _PAGE:
            return self.debugger.read(address, size)
        self.debugger.monitor(f'memsave {address:#x} {size} "/dev/fd/{self._copy.fileno()}"')
        if len(data := os.pread(self._copy.fileno(), size, 0)) != size:
            raise LinkError(f"QEMU gave {len(data)} of the {size} bytes at {address:#x}")
        return data

    def write(self, address: int, data: bytes) -> None:
        if address in _SHARED:
            self._shared[address - _SHARED.start : address - _SHARED.start + len(data)] = data
        elif (present := self.read(address, len(data))) != data:
            # Reading is far cheaper than writing, and QEMU keeps its translation of code left alone.
            for start in range(0, len(data), _PAGE):
                if present[start : start + _PAGE] != data[start : start + _PAGE]:
                    self.debugger.write(address + start, data[start : start + _PAGE])

    def reset(self, firmware: Firmware) -> None:
        """Put back whatever of the image has changed, and reset the board."""
        for address, data in firmware.contents().items():
            self.write(address, data)
        self.debugger.monitor("system_reset")
        self.uart.truncate(0)
        self.npu.reset(firmware)

    def run(self, time_limit: float) -> Console:
        """Run until the firmware ends or its time is up."""
        console = Console(self.uart.fileno(), time_limit)
        self.debugger.resume()
        while not (console.ended or console.overdue):
            if stop := self.debugger.wait(console.pause):
                began = time.monotonic()
                self.npu.serve(stop)
                console.allow(time.monotonic() - began)  # The model has a limit of its own.
                self.debugger.resume()
            console.follow()
        self.debugger.halt()
        return console


class QemuSettings(Table):
    executable: str = "qemu-system-arm"
    images: dict[str, str] = field(default_factory=dict)
    cases_per_boot: Count = 1


class Qemu(Machine):
    def __init__(self, executable: str, npu: str, time_limit: float) -> None:
        self._executable, self._npu, self._time_limit = executable, npu, time_limit
        self._emulator: Emulator | None = None
        self._firmware: Firmware | None = None

    def boot(self, boot: Boot) -> Booted:
        try:
            booted = self._boot(boot)
        except BaseException:
            self.close()
            raise
        if booted.dump is None:
            self.close()  # Nothing that a wild program did may reach the next case.
        return booted

    def versions(self) -> dict[str, str]:
        with Program([self._executable, "--version"]) as program:
            return {"qemu": first_line(program.finish(_PATIENCE)).removeprefix("QEMU emulator version ")}

    def close(self) -> None:
        if emulator := self._emulator:
            self._emulator = None
            emulator.close()

    def _boot(self, boot: Boot) -> Booted:
        if self._firmware and self._firmware.path != boot.firmware.path:
            self.close()
        self._firmware = boot.firmware
        is_new = self._emulator is None
        emulator = self._emulator = self._emulator or Emulator(self._executable, self._npu, self._time_limit)
        preface = f"$ {emulator.program.command}\n$ load {shlex.quote(str(boot.firmware.path))}\n"
        try:
            if is_new:
                emulator.debugger.attach()
            emulator.reset(boot.firmware)
            for address, size in boot.stale:
                emulator.write(address, bytes([SPOILED]) * size)
            for address, data in boot.data.items():
                emulator.write(address, data)
            console = emulator.run(boot.time_limit)
            dump = emulator.read(boot.dump_address, boot.dump_size)
        except LinkError as error:
            return _after_loss(emulator, error, preface)
        uart = console.text
        return Booted(uart, dump if END_OF_TRANSMISSION in uart else None, not console.ended, preface)


def _after_loss(emulator: Emulator, error: LinkError, preface: str) -> Booted:
    with suppress(subprocess.TimeoutExpired):
        emulator.program.process.wait(1)
    console = Console(emulator.uart.fileno(), 0)
    console.follow()
    printed, status = emulator.program.printed(), emulator.program.process.returncode
    if "Lockup" in printed:  # QEMU's way of showing a fault inside the fault handler.
        return Booted(f"{console.text}\nException caught by function lockup\n{printed}", None, False, preface)
    reason = str(error) if status is None else f"QEMU {ending(status)}: {emulator.program.last_words()}"
    raise LinkError(reason, preface + console.text + printed)
