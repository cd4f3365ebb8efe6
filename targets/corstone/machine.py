"""What QEMU and an FVP have in common: boot an image over some data, and give back a log and a dump."""

import os
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass

from opconform.targets.firmware import Firmware

END_OF_TRANSMISSION = "\x04"
END_OF_ROW = "opconform: end of row"
"""What a boot that runs several inferences prints after each."""

_LAST_WORDS = (END_OF_TRANSMISSION.encode(), b"FAULTMSK:")  # After a fault's report the firmware only spins.
_MOST_LOG_BYTES = 16 * 2**20
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.001, 0.05


@dataclass(frozen=True)
class Boot:
    firmware: Firmware
    data: dict[int, bytes]
    """What memory must hold at the start, by address."""
    dump_address: int
    dump_size: int
    time_limit: float
    """Seconds for one inference."""
    rows: int = 1
    """How many inferences it runs."""
    stale: tuple[tuple[int, int], ...] = ()
    """Addresses and sizes that must not hold what an earlier boot left there."""


@dataclass(frozen=True)
class Booted:
    uart: str
    dump: bytes | None
    """None if the firmware faulted or hung."""
    hung: bool
    preface: str
    """How it was started, for the log."""


class Machine(ABC):
    at_once: int = 1
    """How many threads may boot at a time."""

    @abstractmethod
    def boot(self, boot: Boot) -> Booted:
        """Raises `LinkError` if the simulator fails, and `BenchError` if it cannot be started."""

    @abstractmethod
    def versions(self) -> dict[str, str]: ...

    def notes(self) -> list[str]:
        """What every result must say of this machine."""
        return []

    @abstractmethod
    def close(self) -> None:
        """Also ends the boots of other threads."""


class Console:
    """Follows the file that a simulator writes the UART to, and keeps the time.

    A pipe would wake this process for each character.
    """

    def __init__(self, descriptor: int, time_limit: float, start_up: float = 0) -> None:
        self._descriptor, self._time_limit = descriptor, time_limit
        self._text = bytearray()
        self._row_began = time.monotonic()
        self._deadline = self._row_began + time_limit + start_up
        self.ended = False

    @property
    def text(self) -> str:
        return self._text.decode(errors="replace").replace("\r", "")

    @property
    def overdue(self) -> bool:
        return time.monotonic() > self._deadline or len(self._text) > _MOST_LOG_BYTES

    @property
    def pause(self) -> float:
        """How long to wait before looking again."""
        return min(max((time.monotonic() - self._row_began) / 20, _SHORTEST_PAUSE), _LONGEST_PAUSE)

    def allow(self, seconds: float) -> None:
        self._deadline += seconds

    def follow(self) -> None:
        seen = len(self._text)
        while len(self._text) <= _MOST_LOG_BYTES and (
            new := os.pread(self._descriptor, 2**16, len(self._text))
        ):
            self._text += new
        if self._arrived(END_OF_ROW.encode(), seen):
            self._row_began = time.monotonic()
            self._deadline = self._row_began + self._time_limit
        self.ended |= any(self._arrived(words, seen) for words in _LAST_WORDS)

    def _arrived(self, words: bytes, seen: int) -> bool:
        return self._text.find(words, max(0, seen - len(words) + 1)) >= 0
