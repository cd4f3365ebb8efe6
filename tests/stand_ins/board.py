"""A board and its GDB server. Packets go on to QEMU's own server, which is given an NPU on the way."""

import re
import select
import socket
import struct
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

from support import opconform, tool

from opconform.targets.corstone.images import stock_image
from opconform.targets.corstone.qemu import Emulator
from opconform.targets.debugger import frame
from opconform.targets.firmware import load_firmware

NPU = "ethos-u55-128"
START = 0x68000000
BUFFER = range(0x60000000, 0x61000000)


def build_firmware(folder):
    """From the exported sources, as a user would."""
    assert opconform("export-runner", folder).returncode == 0
    rom = load_firmware(stock_image(300, "U55"))
    borrowed = "".join(f"{name} = {rom.address(name):#x};\n" for name in ("memcpy", "_Z8MainLoopv"))
    (folder / "board.ld").write_text(
        f"{borrowed}ENTRY(start)\nSECTIONS {{ .text {START:#x} : {{ *(.start) *(.text* .rodata*) }}\n"
        ".bss 0x68100000 : { *(.bss*) } }"
    )
    flags = ["-O2", "-mcpu=cortex-m55", "-mfloat-abi=soft", "-mlong-calls", "-ffreestanding", "-nostdlib"]
    sources = ["opconform_runner.c", Path(__file__).with_name("board_firmware.c")]
    command = [tool("arm-none-eabi-gcc"), *flags, "-Wall", "-Wextra", "-Werror", "-I.", "-T", "board.ld"]
    subprocess.run([*command, *sources, "-o", "board.elf"], cwd=folder, check=True)
    return folder / "board.elf"


class StandInBoard:
    """`mishaps` are suffered in order, each at the next transfer of a case that it applies to."""

    def __init__(self, path):
        self.path, self.mishaps, self.loads, self.cases = path, [], 0, 0
        self.is_dead = False
        self.revived_by = path.with_suffix(".power")
        rom = load_firmware(stock_image(300, "U55"))
        # ldr r0, init; blx r0; ldr r0, start; bx r0
        jump = struct.pack(
            "<4H2I", 0x4801, 0x4780, 0x4801, 0x4700, rom.address("hal_platform_init"), START | 1
        )
        self._rom = rom.patched(rom.address("main") & ~1, jump)
        self._emulator = Emulator(tool("qemu-system-arm"), NPU, 60)
        self._emulator.debugger.attach()
        self._emulator.reset(self._rom)
        self._listener = socket.create_server(str(path), family=socket.AF_UNIX)
        self._thread = threading.Thread(target=self._accept, daemon=True)
        self._thread.start()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        self._listener.close()
        self._emulator.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                if self.revived_by.exists():
                    self.revived_by.unlink()
                    self.is_dead = False
                with client, suppress(OSError, EOFError):
                    self._serve(client)

    def _serve(self, client):
        received = b""
        while not self.is_dead:
            while not (match := re.search(rb"\$([^#]*)#..", received, re.DOTALL)):
                received += self._receive(client)
            received = received[match.end() :]
            client.sendall(b"+")
            reply = self._run(client, received) if match[1] == b"c" else self._answer(match[1])
            client.sendall(frame(reply))

    def _receive(self, client):
        if not (data := client.recv(2**16)):
            raise EOFError
        return data

    def _answer(self, packet):
        if packet == b"?":  # At this QEMU would drop the NPU's watchpoints.
            return b"S02"
        if packet == b"qRcmd," + b"reset halt".hex().encode():
            self._emulator.reset(self._rom)
            return b"OK"
        transfer = re.match(rb"([mM])(\w+),(\w+)", packet)
        kind, address = (transfer[1], int(transfer[2], 16)) if transfer else (None, 0)
        self.loads += kind == b"M" and address == START
        self.cases += kind == b"M" and address == BUFFER.start
        if kind == b"M" and address in BUFFER[1:]:
            self.is_dead = self._suffers("dies")
            if self.is_dead or self._suffers("cut"):
                raise EOFError
            if self._suffers("bad write"):
                packet = damaged(packet)
        reply = self._emulator.debugger.request(packet)
        is_output = kind == b"m" and address in BUFFER and int(transfer[3], 16) > 16
        return damaged(reply) if is_output and self._suffers("bad read") else reply

    def _suffers(self, mishap):
        return self.mishaps[:1] == [mishap] and bool(self.mishaps.pop(0))

    def _run(self, client, received):
        qemu = self._emulator.debugger
        qemu.resume()
        try:
            while b"\x03" not in received:
                if stop := qemu.wait(0):
                    self._emulator.npu.serve(stop)
                    qemu.resume()
                elif client in select.select([client, qemu.link], [], [])[0]:
                    received += self._receive(client)
        finally:
            if b"watch" in (stop := qemu.halt()):
                self._emulator.npu.serve(stop)
        return b"S02"


def damaged(hex_digits):
    return hex_digits[:-1] + (b"1" if hex_digits.endswith(b"0") else b"0")
