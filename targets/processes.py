"""Outside programs that never outlive this process, whichever thread starts them and however it ends."""

import os
import shlex
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from opconform.harness.errors import BenchError
from opconform.harness.isolation.child import read_log


class LinkError(Exception):
    """The way to the target failed, which says nothing about the case. It is worth another try."""

    def __init__(self, reason: str, log: str = "") -> None:
        super().__init__(reason)
        self.log = log


class Program:
    """A program in a process group of its own, whose leader kills the group when our pipe to it closes.

    Unlike a parent-death signal, this reaches what a wrapper script starts. Output that `options` do not
    direct elsewhere goes to `output`.
    """

    def __init__(self, command: Sequence[str], **options: Any) -> None:
        self.command = shlex.join(command)
        self.output = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._guard = at_our_end(["/bin/sh", "-c", "kill -s KILL 0"])
        streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": self.output, "stderr": self.output}
        try:
            self.process = subprocess.Popen(command, process_group=self._guard.pid, **(streams | options))
        except OSError as error:
            self._guard.communicate()
            self.output.close()
            raise BenchError(f"cannot start {command[0]}: {error.strerror}") from None

    def printed(self) -> str:
        return read_log(self.output.fileno())

    def last_words(self) -> str:
        return last_line(self.printed())

    def kill(self) -> None:
        """Safe from any thread."""
        if self._guard.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._guard.pid, signal.SIGKILL)

    def close(self) -> None:
        self.kill()
        self.process.kill()  # It may have left the group.
        self.process.wait()
        self._guard.wait()
        for stream in (self._guard.stdin, self.process.stdin, self.process.stdout, self.output):
            with suppress(BrokenPipeError):
                if stream:
                    stream.close()

    def __enter__(self) -> "Program":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def finish(self, time_limit: float) -> str:
        """Wait for it to succeed, and return what it printed."""
        try:
            status = self.process.wait(time_limit)
        except subprocess.TimeoutExpired:
            raise LinkError(f"`{self.command}` took more than {time_limit:g} s") from None
        if status:
            raise LinkError(f"`{self.command}` {ending(status)}: {self.last_words()}", self.printed())
        return self.printed()


def at_our_end(command: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
    """Run `command` once its standard input is closed, as happens at the latest when this process dies."""
    waiter = ["/bin/sh", "-c", 'read _; exec "$@"', "opconform", *command]
    return subprocess.Popen(waiter, stdin=subprocess.PIPE, process_group=0, **options)


def ending(status: int) -> str:
    return f"died with {signal.Signals(-status).name}" if status < 0 else f"exited with status {status}"


def last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2].strip()[:300] or "it printed nothing"


def first_line(text: str) -> str:
    return text.strip().partition("\n")[0].strip()[:300]
