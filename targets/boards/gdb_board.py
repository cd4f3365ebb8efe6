"""A bare-metal board: the portable runner, reached through a GDB server."""

import socket
import struct
import tempfile
import time
from functools import cached_property
from math import ceil
from pathlib import Path
from secrets import randbits
from typing import Any

from opconform.harness.bare_metal import BARE_METAL
from opconform.harness.compilers.tflm import TFLITE_MICRO
from opconform.harness.errors import BenchError
from opconform.harness.graph import TensorSet
from opconform.harness.interfaces import TFLITE, Cause, Execution, Failure, Job
from opconform.targets.boards.board import Board
from opconform.targets.debugger import Debugger
from opconform.targets.firmware import Firmware, load_firmware
from opconform.targets.jobs import joined
from opconform.targets.processes import LinkError, Program, ending, last_line
from opconform.targets.runner.protocol import Parcel, pack

KINDS = frozenset({TFLITE, TFLITE_MICRO, BARE_METAL})

_MAILBOX = struct.Struct("<I28x5I12x32s")
_PROTOCOL = int.from_bytes(b"OPC1", "little")
_PING, _RUN = range(2)
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.002, 0.25


class GdbBoard(Board):
    """The core is halted whenever no inference runs. It takes no breakpoints, which servers differ on."""

    _server: Program | None = None
    _link: Debugger | None = None
    _buffer = range(0)
    _mailbox = 0

    @property
    def connected(self) -> bool:
        return self._link is not None

    def connect(self, *, cold: bool) -> None:
        entry, firmware = self.entry, self._firmware
        self._mailbox = firmware.address("opconform_mailbox")
        self.versions["firmware"] = f"{firmware.path.name}, SHA-256 {firmware.digest[:16]}"
        if entry.server:
            self._server = self.start(entry.server)
        if commands := (entry.load if cold else None) or entry.reset:
            self._open_socket().close()
            self._run_gdb(commands)
        self._link = Debugger(self._open_socket(), entry.reply_seconds)
        self._link.attach()
        self._greet()

    def disconnect(self) -> None:
        link, server, self._link, self._server = self._link, self._server, None, None
        if link:
            link.link.close()
        if server:
            self.stop(server)

    def interrupt(self) -> None:
        super().interrupt()
        if link := self._link:
            link.cut()

    def run(self, job: Job) -> Execution | Failure:
        parcel = pack(job, self._buffer, self.time_limit)
        if isinstance(parcel, Failure):
            return parcel
        answer = joined(self._infer(parcel, inputs, not index) for index, inputs in enumerate(job.input_sets))
        if isinstance(answer, Failure) and answer.cause is Cause.PROGRAM_BROKE:
            self.disconnect()
        return answer

    @cached_property
    def _firmware(self) -> Firmware:
        return load_firmware(self.folder / Path(self.entry.firmware or "").expanduser())

    @property
    def _debugger(self) -> Debugger:
        assert self._link
        return self._link

    def _open_socket(self) -> socket.socket:
        """A server that was just started, or a board that was just powered, gets time to listen."""
        address, deadline = self.entry.gdb or "", time.monotonic() + self.entry.start_seconds
        while True:
            try:
                return _connect(address, self.folder, self.entry.reply_seconds)
            except OSError as error:
                if self._server and (status := self._server.process.poll()):
                    words = self._server.last_words()
                    raise LinkError(
                        f"the GDB server {ending(status)}: {words}", self._server.printed()
                    ) from None
                if time.monotonic() > deadline:
                    raise LinkError(f"no GDB server at {address}: {error.strerror or error}") from None
            self.pause(0.05)

    def _run_gdb(self, commands: list[str]) -> None:
        """gdb knows how each server programs flash. Unlike -ex, a script stops at its first error."""
        script = [f"set remotetimeout {ceil(self.entry.reply_seconds)}", f"target remote {self.entry.gdb}"]
        with tempfile.NamedTemporaryFile("w", prefix="opconform-", suffix=".gdb", encoding="utf-8") as file:
            file.write("\n".join([*script, *commands, "disconnect", ""]))
            file.flush()
            try:
                self.command(
                    [self.entry.debugger, "-batch", "-nx", "-x", file.name, str(self._firmware.path)]
                )
            except LinkError as error:
                cause = last_line(error.log) if error.log else str(error)
                raise LinkError(f"gdb could not start the firmware: {cause}", error.log) from None

    def _greet(self) -> None:
        """Ask again and again, as the firmware clears its mailbox while it starts."""
        began = time.monotonic()
        while True:
            self._post(sequence := _new_sequence(), _PING)
            self._let_run(began)
            _, answered, _, protocol, start, size, name = self._read_mailbox()
            if answered == sequence:
                break
            if time.monotonic() - began > self.entry.start_seconds:
                raise LinkError(
                    f"the runner does not answer; is {self._firmware.path.name} what the board runs?"
                )
        if protocol != _PROTOCOL:
            raise BenchError("its runner is from another release; export the sources again and rebuild it")
        if start % 32 or size % 32:
            raise BenchError("the address and size of its runner's buffer must be multiples of 32")
        npu = name.partition(b"\0")[0].decode(errors="replace")
        if npu and npu.lower() != self.entry.npu:
            raise BenchError(f"it has an {npu}, and the config says {self.entry.npu}")
        self.versions["NPU"] = npu or "not reported"
        self._buffer = range(start, start + size)

    def _infer(self, parcel: Parcel, inputs: TensorSet, is_first: bool) -> Execution | Failure:
        debugger = self._debugger
        sequence = _new_sequence()
        debugger.write(parcel.buffer.start, parcel.head(inputs, sequence))
        if is_first or parcel.native_entry:  # The checksum shows that a model is still whole; code changes.
            debugger.write(parcel.model_address, parcel.model)
        self._post(sequence, _RUN)
        began = time.monotonic()
        while True:
            stopped = self._let_run(began)
            posted, answered, damaged, *_ = self._read_mailbox()
            if answered == sequence:
                break
            if posted != sequence:
                raise LinkError("the board restarted during a case")
            if stopped or time.monotonic() - began > self.time_limit:
                reason = (
                    "the core stopped by itself" if stopped else f"hung for more than {self.time_limit:g} s"
                )
                return Failure(Cause.PROGRAM_BROKE, reason, parcel.log(debugger.read))
        if damaged:
            raise LinkError("the case was damaged on its way to the runner")
        return parcel.answer(debugger.read, sequence)

    def _post(self, sequence: int, command: int) -> None:
        self._debugger.write(self._mailbox, struct.pack("<2I", sequence, command))

    def _read_mailbox(self) -> tuple[Any, ...]:
        return _MAILBOX.unpack(self._debugger.read(self._mailbox, _MAILBOX.size))

    def _let_run(self, began: float) -> bool:
        """Run for a while. True if the core stopped unasked, as servers make it do at a fault."""
        self._debugger.resume()
        if self._debugger.wait(min(max((time.monotonic() - began) / 3, _SHORTEST_PAUSE), _LONGEST_PAUSE)):
            return True
        self._debugger.halt()
        return False


def _new_sequence() -> int:
    """Not counted, so that no reply from an earlier run can match."""
    return randbits(31) + 1


def _connect(address: str, folder: Path, time_limit: float) -> socket.socket:
    if "/" not in address:
        host, _, port = address.rpartition(":")
        link = socket.create_connection((host.strip("[]"), int(port)), time_limit)
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return link
    link = socket.socket(socket.AF_UNIX)
    try:
        link.connect(str(folder / address))
    except OSError:
        link.close()
        raise
    return link
