"""Arm's Fixed Virtual Platforms: one process for each boot."""

import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil
from pathlib import Path

from msgspec import field

from opconform.harness.errors import BenchError
from opconform.harness.toml_file import Table
from opconform.targets.corstone.machine import END_OF_TRANSMISSION, Boot, Booted, Console, Machine
from opconform.targets.jobs import SPOILED, Count
from opconform.targets.processes import LinkError, Program, ending, first_line, last_line

_START_UP_SECONDS = 60.0
_OUT_OF_TIME = "CPU time has been exceeded"
_ARMS_BANNER = "Fast Models"


@dataclass(frozen=True)
class Platform:
    executable: str
    """Without its prefix, which is FVP_ or, in Arm Virtual Hardware, VHT_."""
    board: str = "mps3_board"
    npu: str = "ethosu"
    cpu: str = "cpu0"
    parameters: tuple[str, ...] = ()


PLATFORMS = {
    (300, "U55"): Platform("Corstone_SSE-300_Ethos-U55"),
    (300, "U65"): Platform("Corstone_SSE-300_Ethos-U65"),
    (310, "U55"): Platform("Corstone_SSE-310"),
    (310, "U65"): Platform("Corstone_SSE-310_Ethos-U65"),
    (320, "U85"): Platform(
        "Corstone_SSE-320",
        "mps4_board",
        "mps4_board.subsystem.ethosu",
        "mps4_board.subsystem.cpu0",
        ("vis_hdlcd.disable_visualisation=1",),
    ),
}
"""By Corstone system and NPU family. The first entry for a family is its default."""


class FvpSettings(Table):
    system: int | None = None
    executables: dict[str, str] = field(default_factory=dict)
    images: dict[str, str] = field(default_factory=dict)
    wrapper: list[str] = field(default_factory=list)
    arguments: list[str] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)
    at_once: Count | None = None
    cases_per_boot: Count = 1


class Fvp(Machine):
    def __init__(self, platform: Platform, executable: str | None, settings: FvpSettings, macs: int) -> None:
        self._platform, self._executable, self._settings, self._macs = platform, executable, settings, macs
        self.at_once = settings.at_once or os.cpu_count() or 1
        self._running: set[Program] = set()
        self._closed = False

    def boot(self, boot: Boot) -> Booted:
        with tempfile.TemporaryDirectory(prefix="opconform-fvp-") as name:
            folder = Path(name)
            with self._start(self._arguments(boot, folder)) as program:
                console = self._follow(program, boot.time_limit)
                status = program.process.poll()
            log = console.text
            preface = f"$ {program.command}\n{self._version}\n"
            if status is None or _OUT_OF_TIME in log:
                return Booted(log, None, not console.ended, preface)
            if status:
                raise LinkError(f"the FVP {ending(status)}: {last_line(log)}", preface + log)
            dump = (folder / "dump.bin").read_bytes() if (folder / "dump.bin").exists() else b""
        if len(dump) < boot.dump_size:
            raise LinkError(f"the FVP dumped {len(dump)} bytes of {boot.dump_size}", preface + log)
        return Booted(log, dump, False, preface)

    def versions(self) -> dict[str, str]:
        return {f"FVP_{self._platform.executable}": next(iter(self.notes()), self._version)}

    def notes(self) -> list[str]:
        return [] if _ARMS_BANNER in self._version else [f"not one of Arm's FVPs: {self._version}"]

    def close(self) -> None:
        self._closed = True
        for program in list(self._running):
            program.kill()

    @cached_property
    def _command(self) -> list[str]:
        names = [prefix + self._platform.executable for prefix in ("FVP_", "VHT_")]
        if self._executable or self._settings.wrapper:  # A wrapper may have a PATH of its own.
            return [*self._settings.wrapper, self._executable or names[0]]
        if found := next(filter(None, map(shutil.which, names)), None):
            return [found]
        raise BenchError(
            f"{names[0]} is not on PATH; download it from Arm, or name it under [fvp] executables"
        )

    @cached_property
    def _version(self) -> str:
        with self._start(["--version"]) as program:
            try:
                return first_line(program.finish(_START_UP_SECONDS))
            except LinkError as error:
                raise BenchError(f"the FVP does not start: {error}") from None

    def _start(self, arguments: Sequence[str]) -> Program:
        return Program([*self._command, *arguments], env=os.environ | self._settings.environment)

    def _arguments(self, boot: Boot, folder: Path) -> list[str]:
        """All files are in `folder`, so that a wrapper has only the temporary folder to share."""
        platform = self._platform
        (folder / "runner.axf").write_bytes(boot.firmware.data)
        arguments = ["-a", str(folder / "runner.axf")]
        # A new process holds nothing of an earlier case, but its zeros could be the right answer.
        for address, data in ({boot.dump_address: bytes([SPOILED]) * boot.dump_size} | boot.data).items():
            if data:
                (folder / f"{address:x}.bin").write_bytes(data)
                arguments += ["--data", f"{folder / f'{address:x}.bin'}@{address:#x}"]
        dump = f"{platform.cpu}={folder / 'dump.bin'}@Memory:{boot.dump_address:#x},{max(boot.dump_size, 1)}"
        arguments += ["--dump", dump, "--timelimit", str(ceil(boot.time_limit * boot.rows))]
        for parameter in (
            f"{platform.npu}.num_macs={self._macs}",
            f"{platform.board}.uart0.out_file=-",
            f"{platform.board}.uart0.unbuffered_output=1",
            f"{platform.board}.uart0.shutdown_on_eot=1",
            f"{platform.board}.telnetterminal0.start_telnet=0",
            f"{platform.board}.visualisation.disable-visualisation=1",
            *platform.parameters,
        ):
            arguments += ["-C", parameter]
        return arguments + self._settings.arguments

    def _follow(self, program: Program, time_limit: float) -> Console:
        """Until it exits, hangs, or reports a fault, after which it would spin until its time is up."""
        console = Console(program.output.fileno(), time_limit, _START_UP_SECONDS)
        self._running.add(program)
        try:
            while not (self._closed or console.ended or console.overdue) and program.process.poll() is None:
                time.sleep(console.pause)
                console.follow()
            if END_OF_TRANSMISSION in console.text and not self._closed:
                try:
                    program.process.wait(_START_UP_SECONDS)
                except subprocess.TimeoutExpired:
                    raise LinkError("the FVP did not exit when the firmware ended", console.text) from None
        finally:
            self._running.discard(program)
        if self._closed:
            raise BenchError("the FVP was stopped")
        console.follow()
        return console
