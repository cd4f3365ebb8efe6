"""What the controller and its workers send each other. Workers need no file of the controller's machine."""

import zlib
from collections.abc import Sequence

from msgspec import Struct, field

from opconform.harness.bench import Setup
from opconform.harness.interfaces import Build
from opconform.harness.known_faults import FaultEntry
from opconform.setups.config import Config


class Chunk(Struct):
    """One pytest item: cases to judge on some of the set-ups."""

    packed_ids: bytes
    setups: list[int]

    @classmethod
    def of(cls, ids: Sequence[str], setups: Sequence[int]) -> "Chunk":
        return cls(zlib.compress("\n".join(ids).encode(), 1), list(setups))

    @property
    def ids(self) -> list[str]:
        return zlib.decompress(self.packed_ids).decode().split("\n")


class Order(Struct, kw_only=True):
    setups: list[Setup]
    config: Config
    builds: dict[str, Build]
    versions: dict[str, str]
    known: dict[str, list[FaultEntry]]
    claims: list[str]
    files: dict[str, bytes]
    """The user's files that options and claims name, by path."""
    seconds_left: float | None = None
    chunks: list[Chunk] = field(default_factory=list)


class Delivery(Struct, kw_only=True):
    """The results of one chunk."""

    chunk: int
    lines: bytes = b""
    folders: dict[str, dict[str, bytes]] = field(default_factory=dict)
    tally: dict[tuple[int, str, bool], int] = field(default_factory=dict)
    """Records by set-up, outcome, and whether they are known faults."""
    complaints: list[str] = field(default_factory=list)
    """A line for each of the first new failures."""
    bench_error: str = ""
