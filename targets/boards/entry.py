"""A [boards.NAME] table of the config."""

import re
from pathlib import Path
from typing import Annotated

from msgspec import Meta, field, structs

from opconform.harness.errors import UsageError
from opconform.harness.toml_file import Table
from opconform.targets.jobs import Count

Command = Annotated[list[str], Meta(min_length=1)]
Seconds = Annotated[float, Meta(ge=0)]


class Wiring(Table):
    """What differs between identical boards."""

    gdb: str | None = None
    server: Command | None = None
    ssh: str | None = None
    ssh_options: list[str] | None = None
    lock: str | None = None
    reserve: Command | None = None
    release: Command | None = None
    power_cycle: Command | None = None


class BoardEntry(Wiring, kw_only=True):
    npu: str
    vela_config: str | None = None
    system_config: str | None = None
    memory_mode: str | None = None
    arena_cache_size: Count | None = None
    max_model_bytes: Count | None = None
    max_arena_bytes: Count | None = None
    twins: dict[str, Wiring] = field(default_factory=dict)
    wait_seconds: Seconds = 600
    start_seconds: Seconds = 60
    reply_seconds: Annotated[float, Meta(gt=0)] = 10

    firmware: str | None = None
    debugger: str = "gdb-multiarch"
    load: list[str] = field(default_factory=lambda: ["monitor reset halt", "load", "monitor reset halt"])
    reset: list[str] = field(default_factory=lambda: ["monitor reset halt"])

    python: str = "python3"
    delegate: str = "/usr/lib/libethosu_delegate.so"
    delegate_options: dict[str, str] = field(default_factory=dict)

    @property
    def lock_name(self) -> str:
        return self.lock or self.gdb or self.ssh or ""

    def compiler_options(self, folder: Path) -> dict[str, str]:
        """`folder` is the config's."""
        options = {
            "config": self.vela_config and folder / Path(self.vela_config).expanduser(),
            "system_config": self.system_config,
            "memory_mode": self.memory_mode,
            "arena_cache_size": self.arena_cache_size,
        }
        return {name: str(value) for name, value in options.items() if value}


def each_board(name: str, entry: BoardEntry, origin: str) -> dict[str, BoardEntry]:
    """The entry's one board, or each of its twins with the entry's keys filled in, by name."""
    boards = {
        f"{name}.{twin}": structs.replace(
            entry, **{key: value for key, value in structs.asdict(wiring).items() if value is not None}
        )
        for twin, wiring in entry.twins.items()
    } or {name: entry}
    for title, board in boards.items():
        if problem := _problem(board):
            raise UsageError(f"{origin}: the board {title} {problem}")
    if len({bool(board.gdb) for board in boards.values()}) > 1:
        raise UsageError(f"{origin}: the twins of {name} must all use gdb, or all ssh")
    if len({board.lock_name for board in boards.values()}) < len(boards):
        raise UsageError(f"{origin}: the twins of {name} need addresses and locks of their own")
    return boards


def _problem(board: BoardEntry) -> str | None:
    if bool(board.gdb) == bool(board.ssh):
        return "needs either gdb (bare metal) or ssh (Linux)"
    if board.ssh:
        return "has an ssh destination that starts with a dash" if board.ssh.startswith("-") else None
    if not board.firmware:
        return "needs firmware, the ELF file of its runner"
    if not re.fullmatch(r"[^|].*/.*|/.*|[\w.:\[\]-]+:\d{1,5}", board.gdb or ""):
        return f"needs gdb as HOST:PORT or the path of a socket, such as ./gdb.socket, not {board.gdb!r}"
    return None
