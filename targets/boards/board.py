"""One physical board: who may use it, and how it is brought back when its link fails."""

import hashlib
import re
import subprocess
from abc import ABC, abstractmethod
from contextlib import ExitStack, suppress
from pathlib import Path
from threading import Event

from filelock import FileLock, Timeout

from opconform.harness.errors import BenchError
from opconform.harness.interfaces import Execution, Failure, Job
from opconform.targets.boards.entry import BoardEntry
from opconform.targets.processes import LinkError, Program, at_our_end

LOCK_FOLDER = Path("/tmp")
"""Not the user's temporary folder, as all users and CI jobs of a machine must meet at the same lock."""


class Busy(Exception):
    """Another run has the board."""


class Board(ABC):
    """Only `interrupt` may be called while another thread uses it."""

    def __init__(self, name: str, entry: BoardEntry, folder: Path, time_limit: float) -> None:
        """`folder` is the config's, where its commands run and its paths start."""
        self.name, self.entry, self.folder, self.time_limit = name, entry, folder, time_limit
        self.versions: dict[str, str] = {}
        self.interrupted = Event()
        self._lease: ExitStack | None = None
        self._programs: set[Program] = set()

    @abstractmethod
    def connect(self, *, cold: bool) -> None:
        """Reset the board as far as its link can, and make it ready. `cold` means that it may be empty."""

    @abstractmethod
    def run(self, job: Job) -> Execution | Failure:
        """Raises `LinkError`. It disconnects if the case has left the board in need of a reset."""

    @abstractmethod
    def disconnect(self) -> None: ...

    @property
    @abstractmethod
    def connected(self) -> bool: ...

    def make_ready(self) -> None:
        """Take the board and connect. If that fails it is power-cycled, and then given up."""
        if self.connected:
            return
        cold = self._lease is None
        try:
            self._lease = self._lease or self._take()
            try:
                self.connect(cold=cold)
            except LinkError as first:
                self.disconnect()
                try:
                    if self.entry.power_cycle:
                        self.command(self.entry.power_cycle)
                    self.connect(cold=True)
                except LinkError as second:
                    raise LinkError(
                        f"{first}; then {second}" if str(second) != str(first) else str(first)
                    ) from None
        except BaseException:
            self.disconnect()
            raise

    def command(self, command: list[str]) -> str:
        program = self.start(command)
        try:
            return program.finish(self.entry.start_seconds + self.time_limit)
        finally:
            self.stop(program)

    def start(self, command: list[str], **options: object) -> Program:
        program = Program(command, cwd=self.folder, **options)
        self._programs.add(program)
        if self.interrupted.is_set():
            program.kill()
        return program

    def stop(self, program: Program) -> None:
        self._programs.discard(program)
        program.close()

    def pause(self, seconds: float) -> None:
        if self.interrupted.wait(seconds):
            raise LinkError("interrupted")

    def interrupt(self) -> None:
        self.interrupted.set()
        for program in list(self._programs):
            program.kill()

    def close(self) -> None:
        self.disconnect()
        if self._lease:
            self._lease.close()
        self._lease = None

    def _take(self) -> ExitStack:
        entry = self.entry
        digest = hashlib.sha256(entry.lock_name.encode()).hexdigest()[:8]
        slug = re.sub(r"\W+", "-", entry.lock_name, flags=re.ASCII)[-40:]
        path = LOCK_FOLDER / f"opconform-board-{slug}-{digest}.lock"
        with ExitStack() as lease:
            try:
                lease.enter_context(FileLock(path, mode=0o666, thread_local=False).acquire(timeout=0))
                if entry.reserve:
                    self.command(entry.reserve)
            except Timeout:
                raise Busy(f"another run holds {path}") from None
            except LinkError as error:
                raise Busy(str(error)) from None
            except OSError as error:
                raise BenchError(f"cannot lock {path}: {error.strerror}") from None
            if entry.release:
                releaser = at_our_end(entry.release, cwd=self.folder, stdout=subprocess.DEVNULL)
                lease.callback(self._release, releaser)
            return lease.pop_all()

    def _release(self, releaser: subprocess.Popen[bytes]) -> None:
        with suppress(subprocess.TimeoutExpired):
            releaser.communicate(timeout=self.entry.start_seconds)
        releaser.kill()
        releaser.wait()
