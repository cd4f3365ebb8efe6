"""Vela as a compiler under test."""

from collections.abc import Mapping, Sequence
from importlib import metadata
from pathlib import Path

from opconform.harness.case import Case
from opconform.harness.compilers.vela.log import cpu_reasons, one_line
from opconform.harness.compilers.vela.options import OPTIONS, checked_options, vela_arguments
from opconform.harness.errors import UsageError
from opconform.harness.interfaces import Artifact, Build, Cause, Compiler, Failure
from opconform.harness.isolation import Died, Raised, Reply, shared_child
from opconform.harness.known_answer import known_answer_case
from opconform.harness.npus import U85
from opconform.harness.placement import tflite_artifact

NAMES = ("vela", "vela-regor", "vela-legacy")
_WORKER = str(Path(__file__).with_name("worker.py"))


class Vela(Compiler):
    def __init__(self, name: str, npu: str, options: Mapping[str, str], time_limit: float) -> None:
        self._legacy = name == "vela-legacy"
        if self._legacy and npu in U85:
            raise UsageError(f"Vela's legacy core does not compile for {npu}")
        self._npu, self._options, self._time_limit = npu, checked_options(options), time_limit
        self._child = shared_child(_WORKER)
        core = "vela-legacy" if self._legacy else "vela-regor"
        self.build = Build(core, metadata.version("ethos-u-vela"), {"numpy": metadata.version("numpy")})
        if options and isinstance(failure := self.compile([known_answer_case()])[0], Failure):
            raise UsageError(f"Vela does not accept these options: {failure.reason}")

    def compile(self, cases: Sequence[Case]) -> list[Artifact | Failure]:
        calls = [(self._arguments(case), case.model) for case in cases]
        # The legacy core keeps caches in globals, so only a fresh process gives the command's bytes.
        function = "compile_with_main" if self._legacy else "compile_with_regor"
        replies = self._child.map(function, calls, self._time_limit, fresh=self._legacy)
        return [self._interpret(case, reply) for case, reply in zip(cases, replies, strict=True)]

    def command(self, case: Case) -> list[str]:
        return ["vela", "model.tflite", *self._arguments(case)]

    def _options_for(self, case: Case) -> dict[str, str]:
        return {name: value for name, value in case.options.items() if name in OPTIONS} | self._options

    def _arguments(self, case: Case) -> tuple[str, ...]:
        core = ("--debug-force-legacy-core",) if self._legacy else ()
        return vela_arguments(self._npu, self._options_for(case)) + core

    def _interpret(self, case: Case, reply: Reply) -> Artifact | Failure:
        if isinstance(reply, Died):
            return Failure(Cause.COMPILER_BROKE, f"Vela {reply.message}", reply.log)
        if isinstance(reply, Raised):
            cause = Cause.CALLED_INVALID if "invalid" in reply.message.lower() else Cause.COMPILER_BROKE
            return Failure(cause, one_line(reply.message), reply.log)
        data, metrics = reply.value
        if data is None:
            return Failure(Cause.CALLED_INVALID, one_line(reply.log.strip().rpartition("\n")[2]), reply.log)
        artifact = tflite_artifact(case.graph, data, reply.log, cpu_reasons(reply.log).get)
        if isinstance(artifact, Artifact):
            artifact.options, artifact.metrics = self._options_for(case), metrics
        return artifact
