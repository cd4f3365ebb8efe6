"""A client of GDB's remote protocol, for QEMU and for boards' GDB servers alike.

gdb itself spends longer on one exchange than a small case takes, so cases do not go through it.
"""

import re
import select
import socket
from contextlib import suppress

from opconform.targets.processes import LinkError

WRITE_WATCH, ACCESS_WATCH = 2, 4
PC = 15

_PACKET = re.compile(rb"\$([^#]*)#(..)", re.DOTALL)
_REPEAT = re.compile(rb"(.)\*(.)", re.DOTALL)
_PRINTED = re.compile(rb"O(?:[0-9a-fA-F]{2})+")
_PACKET_OVERHEAD = 32


class Debugger:
    """Memory and registers can be reached only while the core is halted, as it is at first."""

    def __init__(self, link: socket.socket, patience: float) -> None:
        """`patience` is how many seconds the server may stay silent when it owes an answer."""
        self.link = link
        link.settimeout(patience)
        self._received = b""
        self._unacknowledged = b"+"
        self._chunk = 128

    def attach(self) -> None:
        self.send(b"qSupported")
        features = self.receive()
        if re.match(rb"[ST][0-9a-f]{2}", features):  # QEMU announces that connecting halted the core.
            features = self.receive()
        if size := re.search(rb"PacketSize=([0-9a-fA-F]+)", features):
            self._chunk = max(16, (min(int(size[1], 16), 2**14) - _PACKET_OVERHEAD) // 8 * 4)
        # Servers number the registers as the architecture does only for a client that has asked for this.
        self.request(b"qXfer:features:read:target.xml:0,80")
        self.request(b"?")

    def read(self, address: int, size: int) -> bytes:
        data = bytearray()
        while len(data) < size:
            data += self._hex(b"m%x,%x" % (address + len(data), min(self._chunk, size - len(data))))
        return bytes(data[:size])

    def write(self, address: int, data: bytes) -> None:
        for start in range(0, len(data), self._chunk):
            part = data[start : start + self._chunk]
            self._order(b"M%x,%x:%s" % (address + start, len(part), part.hex().encode()))

    def registers(self) -> list[int]:
        """r0 to r15."""
        data = self._hex(b"g")
        return [int.from_bytes(data[start : start + 4], "little") for start in range(0, 64, 4)]

    def set_register(self, number: int, value: int) -> None:
        self._order(b"P%x=%s" % (number, value.to_bytes(4, "little").hex().encode()))

    def watch(self, kind: int, address: int, size: int, *, on: bool = True) -> None:
        self._order(b"%s%d,%x,%x" % (b"Z" if on else b"z", kind, address, size))

    def monitor(self, command: str) -> None:
        self._order(b"qRcmd," + command.encode().hex().encode())

    def resume(self) -> None:
        self.send(b"c")

    def wait(self, seconds: float) -> bytes | None:
        """The server's notice that the core has stopped, if it comes in time."""
        while (packet := self._take()) is None or _PRINTED.fullmatch(packet):
            if packet is None:
                if not select.select([self.link], [], [], seconds)[0]:
                    return None
                self._fill()
        return self._stop(packet)

    def halt(self) -> bytes:
        self._transmit(b"\x03")
        return self._stop(self.receive())

    def request(self, packet: bytes) -> bytes:
        self.send(packet)
        return self.receive()

    def send(self, packet: bytes) -> None:
        self._transmit(frame(packet))

    def receive(self) -> bytes:
        while (packet := self._take()) is None or _PRINTED.fullmatch(packet):
            if packet is None:
                self._fill()
        return packet

    def cut(self) -> None:
        """Make whatever waits for the server fail at once. Safe from any thread."""
        with suppress(OSError):
            self.link.shutdown(socket.SHUT_RDWR)

    def _take(self) -> bytes | None:
        if not (match := _PACKET.search(self._received)):
            return None
        self._received = self._received[match.end() :]
        if match[0].lower() != frame(match[1]).lower():
            raise LinkError("the GDB server sent a damaged packet")
        self._unacknowledged += b"+"
        return _REPEAT.sub(lambda run: run[1] * (run[2][0] - 28), match[1]) if b"*" in match[1] else match[1]

    def _fill(self) -> None:
        if self._unacknowledged:
            self._transmit(b"")
        try:
            data = self.link.recv(2**16)
        except OSError as error:
            raise LinkError(f"no answer from the GDB server: {error.strerror or error}") from None
        if not data:
            raise LinkError("the GDB server closed the connection")
        self._received += data

    def _transmit(self, data: bytes) -> None:
        data, self._unacknowledged = self._unacknowledged + data, b""
        try:
            self.link.sendall(data)
        except OSError as error:
            raise LinkError(f"the link to the GDB server broke: {error.strerror or error}") from None

    def _order(self, packet: bytes) -> None:
        if (reply := self.request(packet)) != b"OK":
            raise _refusal(packet, reply)

    def _hex(self, packet: bytes) -> bytes:
        reply = self.request(packet)
        with suppress(ValueError):
            if data := bytes.fromhex(reply.decode()):
                return data
        raise _refusal(packet, reply)

    def _stop(self, packet: bytes) -> bytes:
        if packet[:1] not in (b"S", b"T"):
            raise _refusal(b"c", packet)
        return packet


def frame(packet: bytes) -> bytes:
    return b"$%s#%02x" % (packet, sum(packet) % 256)


def _refusal(packet: bytes, reply: bytes) -> LinkError:
    asked = packet.partition(b":")[0][:40].decode()
    return LinkError(f"the GDB server answered {asked} with {reply[:40].decode(errors='replace')!r}")
