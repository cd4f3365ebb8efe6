"""The child's side of isolation. It needs only the standard library, so it runs in any environment.

The process that starts here imports the worker once and forks a server, again after each death, so
that a restart costs no imports. The server reads a batch from standard input, appends what happens
to a journal, and writes one line to a pipe when the batch is done. All printing goes to a log file.
"""

import ctypes
import gc
import importlib
import os
import pickle
import resource
import runpy
import signal
import sys
import traceback
from collections.abc import Callable
from typing import Any, NoReturn

BEGIN, STAGE, RETURNED, RAISED = range(4)
DONE = b"done\n"
PROTOCOL = 4
MOST_LOG_BYTES = 2**20

_MOST_GROWTH_BYTES = 64 * 2**20
_RETIRED = 213
_PR_SET_PDEATHSIG = 1
_libc = ctypes.CDLL(None)
_journal: int | None = None


def announce(stage: str) -> None:
    """Say what is about to run, so that a death is blamed on it. Does nothing outside a child."""
    _record(STAGE, stage)


def die_with_parent() -> None:
    """Have Linux kill this process when the thread that started it ends."""
    if sys.platform == "linux":
        _libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def collect_garbage_seldom() -> None:
    """Cases make many objects and few cycles. At Python's own pace, looking for them takes 5% of a sweep."""
    gc.set_threshold(100_000)


def read_log(descriptor: int) -> str:
    """The end of a log file."""
    size = os.lseek(descriptor, 0, os.SEEK_END)
    if not size:
        return ""
    return os.pread(descriptor, MOST_LOG_BYTES, max(0, size - MOST_LOG_BYTES)).decode(errors="replace")


def _record(*entry: object) -> None:
    if _journal is not None:
        rest = memoryview(pickle.dumps(entry, PROTOCOL))
        while rest:
            rest = rest[os.write(_journal, rest) :]


def _take_log() -> str:
    sys.stdout.flush()
    sys.stderr.flush()
    _libc.fflush(None)
    if log := read_log(1):
        os.ftruncate(1, 0)
    return log


def _call(function: Callable[..., object], arguments: tuple[Any, ...]) -> None:
    try:
        value = function(*arguments)
    except (Exception, SystemExit) as error:
        traceback.print_exc()
        _record(RAISED, f"{type(error).__name__}: {error}", _take_log())
    else:
        _record(RETURNED, value, _take_log())


def _in_fork(work: Callable[..., None], *arguments: object) -> int:
    """Run `work` in a copy of this process, and return its exit code."""
    if not (pid := os.fork()):
        try:
            die_with_parent()
            work(*arguments)
            os._exit(0)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def _peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def _serve(functions: dict[str, Any], requests: int, replies: int) -> None:
    first_peak = _peak_bytes()
    with open(requests, "rb", closefd=False) as stream:
        while stream.peek(1):
            name, calls, fresh = pickle.load(stream)
            _record(BEGIN)
            for arguments in calls:
                if not fresh:
                    _call(functions[name], arguments)
                    continue
                journal_size = os.fstat(_journal or 0).st_size
                code = _in_fork(_call, functions[name], arguments)
                if code or os.fstat(_journal or 0).st_size == journal_size:
                    os.write(replies, b"%d\n" % code)
                    break
            else:
                os.write(replies, DONE)
            if _peak_bytes() - first_peak > _MOST_GROWTH_BYTES:
                os._exit(_RETIRED)  # Native heaps keep what a large case took; a new fork starts small.
    os.killpg(0, signal.SIGKILL)  # The parent has gone.


def main(worker: str, journal: int, requests: int, replies: int) -> NoReturn:
    global _journal
    _journal = journal
    die_with_parent()
    sys.modules.setdefault("opconform.harness.isolation.child", sys.modules[__name__])
    collect_garbage_seldom()
    functions = runpy.run_path(worker) if worker.endswith(".py") else vars(importlib.import_module(worker))
    gc.freeze()  # Collections need not walk what was imported, nor forks copy it.
    while True:
        _take_log()
        if (code := _in_fork(_serve, functions, requests, replies)) != _RETIRED:
            os.write(replies, b"%d\n" % code)


if __name__ == "__main__":
    del sys.path[0]  # This folder's modules must not shadow the worker's.
    main(sys.argv[1], *map(int, sys.argv[2:5]))
