"""The parent's side of isolation: starts the child, watches its time and memory, and restarts it."""

import atexit
import fcntl
import io
import mmap
import os
import pickle
import select
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from msgspec import Struct

from opconform.harness.errors import BenchError
from opconform.harness.isolation import child

_POLL_SECONDS = 0.25
_FLOOD_BYTES = 256 * 2**20
MOST_MEMORY_BYTES = 4 * 2**30
"""For one process. A limit on address space would break sanitizers and JVMs, so the parent watches."""
# One thread each, as workers already fill the cores; one hash seed, as Vela's output can depend on it.
_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "PYTHONHASHSEED": "0"}
_ENVIRONMENT["PYTHONUNBUFFERED"] = "1"  # A log keeps its order, and its last words before a death.


class Returned(Struct):
    value: Any
    log: str


class Raised(Struct):
    message: str
    """The exception's type and text. The traceback ends the log."""
    log: str


class Died(Struct):
    message: str
    """How, such as "died with SIGSEGV"."""
    stage: str
    """What the call last announced."""
    log: str


Reply = Returned | Raised | Died


class Child:
    """Calls the functions of `worker` in another process.

    `worker` is a module's name or, for another environment's `python`, the path of a file that imports
    nothing of opconform. Arguments and results are pickled, and what a call prints is its log.
    """

    def __init__(self, worker: str, python: str = sys.executable) -> None:
        self._worker = worker
        self._python = python
        self._process: subprocess.Popen[bytes] | None = None

    def map(
        self, function: str, calls: Sequence[tuple[Any, ...]], time_limit: float, *, fresh: bool = False
    ) -> list[Reply]:
        """One reply for each call. `fresh` gives each a process that has run nothing before it."""
        replies: list[Reply] = []
        while len(replies) < len(calls):
            replies += self._attempt(function, calls[len(replies) :], time_limit, fresh)
            if isinstance(replies[-1], Died):
                # An earlier call, or something outside, may have caused it.
                replies[-1:] = self._attempt(function, [calls[len(replies) - 1]], time_limit, fresh, True)
        return replies

    def close(self) -> None:
        if self._process is None:
            return
        process, self._process = self._process, None
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        for file in (self._journal, self._log, self._requests, self._replies):
            with suppress(BrokenPipeError):
                file.close()

    def _start(self) -> None:
        self._journal, self._log = _appending_file(), _appending_file()
        requests, request_end = os.pipe()
        reply_end, replies = os.pipe()
        self._requests = os.fdopen(request_end, "wb")
        self._replies = os.fdopen(reply_end, "rb", buffering=0)
        descriptors = (self._journal.fileno(), requests, replies)
        try:
            self._process = subprocess.Popen(
                [self._python, child.__file__, self._worker, *map(str, descriptors)],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                pass_fds=descriptors,
                env=os.environ | _ENVIRONMENT,
                start_new_session=True,
            )
        except OSError as error:
            raise BenchError(f"cannot start {self._python}: {error.strerror}") from None
        finally:
            os.close(requests)
            os.close(replies)

    def _attempt(
        self, function: str, calls: Sequence[tuple[Any, ...]], limit: float, fresh: bool, last: bool = False
    ) -> list[Reply]:
        """Replies up to and including the first death."""
        if self._process is None:
            self._start()
        try:
            with suppress(BrokenPipeError):
                pickle.dump((function, calls, fresh), self._requests, child.PROTOCOL)
                self._requests.flush()
            death, usable = self._wait(limit)
        except BaseException:
            self.close()
            raise
        began, stage, replies = self._read_journal()
        if death is None:
            return replies
        log = child.read_log(self._log.fileno())
        if not (usable and began):
            self.close()
        if last and not began:
            cause = log.strip().rpartition("\n")[2] or death
            raise BenchError(f"the worker {self._worker} did not start: {cause}")
        return replies if len(replies) == len(calls) else [*replies, Died(death, stage, log)]

    def _wait(self, time_limit: float) -> tuple[str | None, bool]:
        """How the batch was cut short, if it was, and whether the child can serve another."""
        progress, deadline = 0, time.monotonic() + max(time_limit, 60)  # Imports are not the call's time.
        while not select.select([self._replies], [], [], _POLL_SECONDS)[0]:
            if (size := os.fstat(self._journal.fileno()).st_size) != progress:
                progress, deadline = size, time.monotonic() + time_limit
            if time.monotonic() > deadline:
                return f"hung for more than {time_limit:g} s", False
            if os.fstat(self._log.fileno()).st_size > _FLOOD_BYTES:
                return "printed without end", False
            if self._process and _largest_memory(self._process.pid) > MOST_MEMORY_BYTES:
                return f"used more than {MOST_MEMORY_BYTES / 2**30:g} GiB of memory", False
        line = self._replies.readline()
        if line == child.DONE:
            return None, True
        if not line:
            return "was killed", False
        code = int(line)
        return f"died with {signal.Signals(-code).name}" if code < 0 else f"exited with status {code}", True

    def _read_journal(self) -> tuple[bool, str, list[Reply]]:
        self._journal.seek(0)
        journal = io.BytesIO(self._journal.read())
        self._journal.truncate(0)
        began, stage = False, ""
        replies: list[Reply] = []
        with suppress(EOFError, pickle.UnpicklingError):  # The end, or an entry that a death cut short.
            while True:
                kind, *content = pickle.load(journal)
                began, stage = True, content[0] if kind == child.STAGE else ""
                if kind in (child.RETURNED, child.RAISED):
                    replies.append(Returned(*content) if kind == child.RETURNED else Raised(*content))
        return began, stage, replies


def _largest_memory(pid: int) -> int:
    """The resident bytes of the largest of a process and its descendants. Only Linux tells."""
    try:
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        children = " ".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children"))
    except OSError:
        return 0
    return max([pages * mmap.PAGESIZE, *(_largest_memory(int(child)) for child in children.split())])


def _appending_file() -> io.FileIO:
    """Both processes share its position, so writes must not depend on that."""
    in_memory = hasattr(os, "memfd_create")  # Far quicker to truncate, and a full disk does not stop it.
    file = io.FileIO(os.memfd_create("opconform"), "r+") if in_memory else tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
    fcntl.fcntl(file, fcntl.F_SETFL, os.O_APPEND)
    return file


@cache
def shared_child(worker: str, python: str = sys.executable) -> Child:
    """This process's one child for `worker`, so that many set-ups do not need many processes."""
    shared = Child(worker, python)
    atexit.register(shared.close)
    return shared
