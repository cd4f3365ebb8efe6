"""Vela as a compiler under test."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from opconform.harness.case import Case
from opconform.harness.compilers.vela.installation import Description, find_installation
from opconform.harness.compilers.vela.log import blames_options, cpu_reasons, failure_of
from opconform.harness.compilers.vela.npu_operation import compiled_model, lowering_request
from opconform.harness.compilers.vela.options import (
    CONFIG_COPY,
    FAST_PATH,
    MEMORY_OPTIONS,
    Invocation,
    invocation,
    option_names,
)
from opconform.harness.compilers.vela.releases import RELEASES
from opconform.harness.errors import BenchError, UsageError
from opconform.harness.interfaces import Artifact, Build, Cause, Compiler, Failure
from opconform.harness.isolation import Died, Reply, Returned
from opconform.harness.known_answer import known_answer_case
from opconform.harness.npu_elementwise import is_npu_operation
from opconform.harness.npus import U85
from opconform.harness.placement import tflite_artifact

NAMES = ("vela", "vela-regor", "vela-legacy")
_REGOR, _LEGACY = NAMES[1:]
_FORCE = {_REGOR: "--debug-force-regor", _LEGACY: "--debug-force-legacy-core"}
_COMMAND, _MAIN, _DIRECT = "compile_with_command", "compile_with_main", "compile_with_regor"
_REPEATS_OF_COMMAND = 3


class Vela(Compiler):
    def __init__(self, name: str, npu: str, options: Mapping[str, str], time_limit: float) -> None:
        core, at, build = name.partition("@")
        if at and not build:
            raise UsageError(f"{name} needs a version or a path after the @")
        installation = find_installation(build)
        self._name, self._npu, self._time_limit = name, npu, time_limit
        self._child, self._vela = installation.child, installation.description
        self._regor_child = installation.regor_child
        self._core_flags = _core_flags(name, npu, self._vela)
        self._own = invocation(self._vela, npu, options)
        self._invocations: dict[tuple[tuple[str, str], ...], Invocation] = {(): self._own}
        self._folder = tempfile.TemporaryDirectory(prefix="opconform-vela-")
        self._written: dict[Invocation, tuple[str, ...]] = {}
        self._regor_calls: dict[Invocation, object] = {}

        if options and (objection := self._objection(self._own)):
            raise UsageError(f"Vela does not accept these options: {objection}")
        used = self._core_in_use(core)
        config = {} if self._own.config is None else {"config": self._own.config_digest}
        self.build = Build(used, self._vela.version, installation.details | config)

        # Only a release whose `main` is known to treat all models alike may be bypassed.
        is_known = "source" not in installation.details and self._vela.version in RELEASES
        self._function = _DIRECT if is_known and used == _REGOR else _MAIN
        if self._own.options.get(FAST_PATH) == "false" or not self._vela.script_is_usual:
            self._function = _COMMAND
        self._compiled = 0
        # The command costs as much as a hundred cases, so the sample thins out as a run goes on.
        self._next_sample, self._sample_ratio = (256, 16) if is_known else (1, 4)

    def compile(self, cases: Sequence[Case]) -> list[Artifact | Failure]:
        models = iter(self._compile_models([case for case in cases if not is_npu_operation(case.graph)]))
        return [self._lower(case) if is_npu_operation(case.graph) else next(models) for case in cases]

    def command(self, case: Case) -> list[str]:
        if is_npu_operation(case.graph):
            return []
        return ["vela", "model.tflite", *self._invocation(case).arguments(CONFIG_COPY), *self._core_flags]

    def files(self, case: Case) -> dict[str, bytes]:
        config = self._invocation(case).config
        return {} if config is None else {CONFIG_COPY: config.encode()}

    def options_for(self, case: Case) -> dict[str, str]:
        """Those in force: the user's, and as many of the case's as can be honoured."""
        return self._invocation(case).options

    def close(self) -> None:
        self._folder.cleanup()

    def _core_in_use(self, named: str) -> str:
        """By watching a compilation, as a fork may have another default."""
        probe = self._call("uses_regor", self._own, known_answer_case().model)
        if not isinstance(probe, Returned):  # It broke before it reached Regor, so its flags must tell.
            has_regor = _FORCE[_LEGACY] in self._vela.options or self._npu in U85
            return named if named in _FORCE else _REGOR if has_regor else _LEGACY
        used = _REGOR if probe.value else _LEGACY
        if named not in ("vela", used):
            raise UsageError(f"{self._name} cannot be had: this Vela compiles for {self._npu} only as {used}")
        return used

    def _lower(self, case: Case) -> Artifact | Failure:
        try:
            request = lowering_request(case.graph, self._npu)
        except (ValueError, IndexError, TypeError) as error:  # Only a damaged file can have these.
            return Failure(Cause.UNSUPPORTED, f"the NPU operation is not well formed: {error}")
        (reply,) = self._child.map("lower_operation", [(request,)], self._time_limit)
        if not isinstance(reply, Returned):
            return _failure(reply)
        if reply.value is None:
            return Failure(Cause.CANNOT_TELL, "this Vela has no low-level API for this NPU")
        return tflite_artifact(case.graph, compiled_model(case.graph, reply.value), reply.log)

    def _compile_models(self, cases: Sequence[Case]) -> list[Artifact | Failure]:
        invocations = [self._invocation(case) for case in cases]
        replies = self._replies(invocations, [case.model for case in cases])
        first, self._compiled = self._compiled, self._compiled + len(cases)
        while self._next_sample <= self._compiled and self._function != _COMMAND:
            at = self._next_sample - first - 1
            self._next_sample *= self._sample_ratio
            if not self._agrees_with_command(invocations[at], cases[at].model, replies[at]):
                if first:
                    raise BenchError(
                        f"the command of {self._name} and its warm worker give different results for "
                        f"{cases[at].id}; run again with --option {FAST_PATH}=false"
                    )
                self._function = _COMMAND  # Nothing has been handed out yet.
                return self._compile_models(cases)
        return [*map(_interpret, cases, invocations, replies)]

    def _replies(self, ways: list[Invocation], models: list[bytes]) -> list[Reply]:
        if self._function == _DIRECT and all(calls := [*map(self._regor_call, ways)]):
            return self._regor_child.map(_DIRECT, [*zip(calls, models, strict=True)], self._time_limit)
        function = _COMMAND if self._function == _COMMAND else _MAIN
        return self._child.map(function, [*map(self._request, ways, models)], self._time_limit)

    def _regor_call(self, way: Invocation) -> object:
        if way not in self._regor_calls:
            reply = self._call("regor_call", way, known_answer_case().model)
            self._regor_calls[way] = reply.value if isinstance(reply, Returned) else None
        return self._regor_calls[way]

    def _invocation(self, case: Case) -> Invocation:
        key = tuple(case.options.items())
        if key not in self._invocations:
            self._invocations[key] = self._with_options_of(case)
        return self._invocations[key]

    def _with_options_of(self, case: Case) -> Invocation:
        """The case's options under the user's, less those that this Vela or configuration cannot honour."""
        wanted = {name: case.options[name] for name in option_names(self._vela) if name in case.options}
        for doubtful in (None, *MEMORY_OPTIONS):
            if doubtful and wanted.pop(doubtful, None) is None:
                continue
            try:
                found = invocation(self._vela, self._npu, wanted | self._own.options)
            except UsageError:
                continue
            if not blames_options(self._objection(found)):
                return found
        return self._own

    def _objection(self, way: Invocation) -> str:
        """Why Vela does not compile the simplest of models in this way, if it does not."""
        case = known_answer_case()
        answer = _interpret(case, way, self._call(_MAIN, way, case.model))
        return answer.reason if isinstance(answer, Failure) else ""

    def _agrees_with_command(self, way: Invocation, model: bytes, reply: Reply) -> bool:
        """A Vela whose command does not agree with itself gives nothing to compare with."""
        if isinstance(reply, Died):
            return True  # It was tried again in a fresh process already.
        answers = set()
        for _ in range(_REPEATS_OF_COMMAND):
            answers.add(_output(self._call(_COMMAND, way, model)))
            if _output(reply) in answers:
                return True
        return len(answers) > 1

    def _call(self, function: str, way: Invocation, model: bytes) -> Reply:
        return self._child.map(function, [self._request(way, model)], self._time_limit)[0]

    def _request(self, way: Invocation, model: bytes) -> tuple[str, tuple[str, ...], bytes]:
        if way not in self._written:
            config_name = f"{way.config_digest}.ini"
            if way.config is not None:
                Path(self._folder.name, config_name).write_text(way.config, encoding="utf-8")
            self._written[way] = (*way.arguments(config_name), *self._core_flags)
        return self._folder.name, self._written[way], model


def _core_flags(name: str, npu: str, vela: Description) -> tuple[str, ...]:
    """The flag that selects the named core, unless it is this Vela's default."""
    core = name.partition("@")[0]
    if npu not in vela.options.get("--accelerator-config", (True, [npu]))[1]:
        raise UsageError(f"Vela {vela.version} does not compile for {npu}")
    if core == _LEGACY and npu in U85:
        raise UsageError(f"Vela's legacy core does not compile for {npu}")
    is_default = core == _REGOR and (npu in U85 or _FORCE[_LEGACY] in vela.options)
    return (_FORCE[core],) if _FORCE.get(core) in vela.options and not is_default else ()


def _output(reply: Reply) -> bytes | None:
    return reply.value[0] if isinstance(reply, Returned) else None


def _failure(reply: Reply, names: Sequence[str] = ()) -> Failure:
    if isinstance(reply, Died):
        return Failure(Cause.COMPILER_BROKE, f"Vela {reply.message}", reply.log)
    return Failure(*failure_of(reply.log, names), reply.log)


def _interpret(case: Case, way: Invocation, reply: Reply) -> Artifact | Failure:
    names = [tensor.name for tensor in case.graph.tensors] if reply.log else []
    if not isinstance(reply, Returned) or reply.value[0] is None:
        return _failure(reply, names)
    data, cycles = reply.value
    artifact = tflite_artifact(case.graph, data, reply.log, cpu_reasons(reply.log, names).get)
    if isinstance(artifact, Artifact):
        artifact.options = way.options
        if cycles is not None:
            artifact.metrics["cycles"] = cycles
    return artifact
