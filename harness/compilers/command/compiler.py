"""A command as a compiler under test."""

import hashlib
import os
import re
import shutil
import signal
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from opconform.harness.bench import NO_TARGET, Setup
from opconform.harness.case import Case
from opconform.harness.compilers.command.table import RELEASE, CompilerTable
from opconform.harness.compilers.vela.compiler import Vela
from opconform.harness.compilers.vela.log import cpu_reasons, failure_of, one_line
from opconform.harness.compilers.vela.options import MEMORY_OPTIONS
from opconform.harness.errors import BenchError, UsageError, choose
from opconform.harness.interfaces import Artifact, Build, Cause, Compiler, Failure, Tolerance
from opconform.harness.isolation import Died, Raised, Reply, Returned, shared_child
from opconform.harness.npu_elementwise import is_npu_operation
from opconform.harness.placement import tflite_artifact
from opconform.harness.tflite.reader import MAX_MODEL_BYTES

_WORKER = "opconform.harness.compilers.command.worker"
_PLACEHOLDER = re.compile(r"\{(\w+)\}")
_VELA_ARGUMENTS = "{vela_arguments}"
_MODEL = "model.tflite"


class CommandCompiler(Compiler):
    def __init__(self, table: CompilerTable, here: Path, setup: Setup) -> None:
        """`here` is the folder of the file that holds `table`."""
        if not isinstance(table.command, list):
            raise UsageError('command must be a list of arguments, such as ["my-vela", "{model}"]')
        self._table, self._command, self._here, self._setup = table, table.command, here, setup
        self._values = {"model": _MODEL, "output": table.output, "npu": setup.npu}
        self._values |= {"here": str(here), "python": sys.executable}
        try:
            self._refusal = re.compile(table.refusal, re.MULTILINE) if table.refusal else None
        except re.error as error:
            raise UsageError(f"refusal is not a regular expression: {error}") from None
        if Path(table.output).is_absolute() or ".." in Path(table.output).parts:
            raise UsageError("output must lie in the command's working folder, which is new for each case")
        if Path(table.output) == Path(_MODEL):
            raise UsageError(f"output must not be the input, {_MODEL}")
        if any(_VELA_ARGUMENTS in text and text != _VELA_ARGUMENTS for text in table.command):
            raise UsageError(f"{_VELA_ARGUMENTS} must be an argument of its own")
        if table.tolerance:
            self.tolerance = Tolerance(table.tolerance.steps, table.tolerance.reason)
        self._options, self._vela = self._share_options()
        self.build = self._identify()

    def compile(self, cases: Sequence[Case]) -> list[Artifact | Failure]:
        return [self._compile(case) for case in cases]

    def command(self, case: Case) -> list[str]:
        return self._filled(self._command, self._vela.command(case)[2:] if self._vela else [])

    def files(self, case: Case) -> dict[str, bytes]:
        return self._vela.files(case) if self._vela else {}

    def close(self) -> None:
        if self._vela:
            self._vela.close()

    def _share_options(self) -> tuple[dict[str, str], Vela | None]:
        """Those with a placeholder, and the installed Vela, which turns the others into its arguments."""
        setup = self._setup
        used = {name.lower() for text in self._command for name in _PLACEHOLDER.findall(text)}
        own = {name: value for name, value in setup.options.items() if name in used - self._values.keys()}
        rest = {name: value for name, value in setup.options.items() if name not in own}
        if _VELA_ARGUMENTS in self._command:
            return own, Vela("vela", setup.npu, rest, setup.time_limit)
        # Other targets ask for a memory layout, which such a command must have built in.
        if unused := rest.keys() - (() if setup.target in ("sim", NO_TARGET) else MEMORY_OPTIONS):
            raise UsageError(f"the command has no placeholder for {', '.join(sorted(unused))}")
        return own, None

    def _filled(self, template: list[str], vela_arguments: Sequence[str] = ()) -> list[str]:
        values = self._options | self._values

        def fill(text: str) -> Sequence[str]:
            if text == _VELA_ARGUMENTS:
                return vela_arguments
            return [_PLACEHOLDER.sub(lambda match: values[choose("placeholder", match[1], values)], text)]

        program, *arguments = [argument for text in template for argument in fill(text)] or [""]
        return [self._program(program), *arguments]

    def _program(self, name: str) -> str:
        """A path is relative to the config. A name is sought on PATH, and then beside this Python."""
        places = os.pathsep.join([*os.get_exec_path(), str(Path(sys.executable).parent)])
        found = shutil.which(self._here / Path(name).expanduser() if "/" in name else name, path=places)
        if not found:
            raise BenchError(f"the compiler {self._setup.compiler} needs {name}, which is no program here")
        return str(Path(found).absolute())

    def _identify(self) -> Build:
        """The digest covers the files that the command names, so that an edited wrapper is another build."""
        digest = hashlib.sha256(repr(self._table).encode())
        for path in map(Path, self._filled(self._command)):
            if path.is_absolute() and os.path.isfile(path) and str(path) != sys.executable:  # noqa: PTH113
                digest.update(path.read_bytes())
        digest.update(repr(self._vela and self._vela.build.details.get("config")).encode())
        version, details = self._version(), {"digest": digest.hexdigest()[:12]}
        if self._table.known_faults_of is None:
            return Build(self._setup.compiler, version, details)
        core, _, release = self._table.known_faults_of.partition("@")
        if not re.fullmatch(RELEASE, release):
            raise UsageError("known_faults_of takes a core and a release, such as vela-regor@5.2.0")
        core = choose("core", core, ("vela-regor", "vela-legacy"))
        return Build(core, release, details | {"fork": f"{self._setup.compiler} {version}"})

    def _version(self) -> str:
        if isinstance(self._table.version, str):
            return self._table.version
        with tempfile.TemporaryDirectory(prefix="opconform-") as folder:
            reply = self._run(self._filled(self._table.version), folder, {})
        found = re.search(rf"\d+\.{RELEASE}", reply.log)
        if not (found and isinstance(reply, Returned) and reply.value == 0):
            raise BenchError(f"{self._setup.compiler} did not print its version: {_last_line(reply.log)}")
        return found[0]

    def _run(self, arguments: list[str], folder: str, files: dict[str, bytes]) -> Reply:
        calls = [(arguments, folder, files)]
        return shared_child(_WORKER).map("run_command", calls, self._setup.time_limit)[0]

    def _compile(self, case: Case) -> Artifact | Failure:
        if is_npu_operation(case.graph):
            return Failure(Cause.CANNOT_TELL, "only Vela's own API can be asked for one NPU operation")
        with tempfile.TemporaryDirectory(prefix="opconform-", ignore_cleanup_errors=True) as folder:
            reply = self._run(self.command(case), folder, {_MODEL: case.model} | self.files(case))
            if failure := self._failure(reply, output := Path(folder, self._table.output)):
                return failure
            artifact = tflite_artifact(case.graph, output.read_bytes(), reply.log, cpu_reasons(reply.log).get)
        if isinstance(artifact, Artifact):
            artifact.options = self._options | (self._vela.options_for(case) if self._vela else {})
        return artifact

    def _failure(self, reply: Reply, output: Path) -> Failure | None:
        # A fork's failures read as Vela's do, so that the known faults it opts in to can match them.
        name, log = "Vela" if self._vela else self._setup.compiler, reply.log
        if isinstance(reply, Raised):
            return Failure(Cause.BENCH_BROKE, f"{name} could not be started: {reply.message}", log)
        if isinstance(reply, Died):
            return Failure(Cause.COMPILER_BROKE, f"{name} {reply.message}", log)
        if reply.value < 0:
            return Failure(Cause.COMPILER_BROKE, f"{name} died with {signal.Signals(-reply.value).name}", log)
        if not reply.value and output.is_file():
            too_large = output.stat().st_size > MAX_MODEL_BYTES
            return Failure(Cause.COMPILER_BROKE, f"{name} wrote too large a file", log) if too_large else None
        # Above 128, a shell reports that its child died, and no earlier message excuses that.
        if not 128 < reply.value < 160 and self._refusal and (match := self._refusal.search(log)):
            return Failure(Cause.UNSUPPORTED, _line_at(log, match.start()), log)
        if self._vela and 0 < reply.value < 128:
            return Failure(*failure_of(log), log)
        what = f"exited with status {reply.value}" if reply.value else f"wrote no {self._table.output}"
        return Failure(Cause.COMPILER_BROKE, f"{name} {what}: {_last_line(log)}".removesuffix(": "), log)


def _line_at(log: str, position: int) -> str:
    line = log[log.rfind("\n", 0, position) + 1 :].partition("\n")[0]
    return "".join(filter(str.isprintable, one_line(line)))


def _last_line(log: str) -> str:
    return _line_at(log, len(log.rstrip()))
