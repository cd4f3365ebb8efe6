"""A Linux board: TFLite's reference kernels and the NPU's external delegate, reached over ssh."""

import shlex
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from opconform.harness.errors import BenchError
from opconform.harness.interfaces import TFLITE, Cause, Execution, Failure, Job
from opconform.harness.tflite import read_model
from opconform.targets.boards import linux_agent
from opconform.targets.boards.board import Board
from opconform.targets.jobs import SPOILED
from opconform.targets.processes import LinkError, Program, first_line

KINDS = frozenset({TFLITE})

_SSH_FAILED = 255
_NOT_DELEGATED = "the delegate did not take the NPU's operator"
_FINAL = ("Permission denied", "Host key verification failed")


class LinuxBoard(Board):
    _session: Program | None = None

    @property
    def connected(self) -> bool:
        return self._session is not None

    def connect(self, *, cold: bool) -> None:
        entry = self.entry
        agent = shlex.join([entry.python, "-c", Path(linux_agent.__file__).read_text()])
        # ssh takes the first value that it is given for an option, so the config's come first.
        options = [*(entry.ssh_options or ()), "-T", "-o", "BatchMode=yes", "-o", "ConnectTimeout=10"]
        command = ["ssh", *options, "--", entry.ssh or "", f"exec {agent}"]
        deadline = time.monotonic() + entry.start_seconds
        while True:
            self._session = session = self.start(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            try:
                greeting, _ = self._exchange(None, [], entry.start_seconds + entry.reply_seconds)
                break
            except LinkError as error:
                may_be_booting = session.process.poll() == _SSH_FAILED
                self.disconnect()
                if any(words in error.log for words in _FINAL):
                    raise BenchError(str(error)) from None
                if not may_be_booting or time.monotonic() > deadline:
                    raise
            self.pause(1)
        if "lacks" in greeting:
            raise BenchError(f"{greeting['lacks']} by {entry.python} on the board")
        self.versions |= greeting["versions"]

    def disconnect(self) -> None:
        session, self._session = self._session, None
        if session:
            self.stop(session)

    def run(self, job: Job) -> Execution | Failure:
        # A delegate may compile a plain model for the NPU by itself, and that is not the compiler under test.
        uses_npu = read_model(job.artifact.data).is_compiled
        request = {
            "sets": len(job.input_sets),
            "delegate": self.entry.delegate if uses_npu else None,
            "delegate_options": self.entry.delegate_options,
            "time_limit": self.time_limit,
            "spoiled": SPOILED,
        }
        blocks = [job.artifact.data, *(data for inputs in job.input_sets for data in inputs)]
        reply, outputs = self._exchange(request, blocks, self.time_limit + self.entry.reply_seconds)
        if "no_delegate" in reply:
            raise BenchError(
                f"the delegate {self.entry.delegate} does not load: {first_line(reply['no_delegate'])}"
            )
        if failure := self._failure(reply):
            return failure
        if uses_npu and not reply["delegated"]:
            return Failure(Cause.BENCH_BROKE, _NOT_DELEGATED, reply["log"])
        count = len(job.outputs)
        return Execution([outputs[at : at + count] for at in range(0, len(outputs), count)], log=reply["log"])

    def _failure(self, reply: dict[str, Any]) -> Failure | None:
        log, error = reply["log"], " ".join(reply.get("error", "").split())[:300]
        if died := reply.get("died"):
            how = f"hung for more than {self.time_limit:g} s" if died == "SIGALRM" else f"died with {died}"
            return Failure(Cause.PROGRAM_BROKE, f"the interpreter {how}", log)
        if "unresolved custom op: ethos-u" in error:
            return Failure(Cause.BENCH_BROKE, _NOT_DELEGATED, log)
        if "error" in reply and "delegate" in error.lower():
            return Failure(Cause.PROGRAM_BROKE, f"the delegate failed: {error}", log)
        if "error" in reply:
            return Failure(Cause.CANNOT_TELL, f"the board's interpreter refuses this case: {error}", log)
        return None

    def _exchange(
        self, request: dict[str, Any] | None, blocks: list[bytes], time_limit: float
    ) -> tuple[dict[str, Any], list[bytes]]:
        session = self._session
        assert session and session.process.stdin and session.process.stdout
        watchdog = threading.Timer(time_limit, session.kill)
        watchdog.start()
        try:
            if request:
                linux_agent.send(session.process.stdin, request, blocks)
            return linux_agent.receive(session.process.stdout)
        except (EOFError, OSError, ValueError):
            with suppress(subprocess.TimeoutExpired):
                session.process.wait(1)
            late = watchdog.finished.is_set()
            cause = f"no answer for {time_limit:g} s" if late else session.last_words()
            raise LinkError(f"ssh to {self.entry.ssh}: {cause}", session.printed()) from None
        finally:
            watchdog.cancel()
