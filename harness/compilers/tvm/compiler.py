"""TVM as a compiler under test."""

import json
import shutil
from collections.abc import Sequence
from importlib import metadata

from opconform.harness.bare_metal import BARE_METAL
from opconform.harness.bench import NO_TARGET, Setup
from opconform.harness.case import Case
from opconform.harness.compilers.vela.options import MEMORY_OPTIONS
from opconform.harness.errors import BenchError, UsageError, choose
from opconform.harness.interfaces import Artifact, Build, Cause, Compiler, Failure, Tolerance
from opconform.harness.isolation import Died, Raised, Reply, shared_child
from opconform.harness.known_answer import known_answer_case

HOST_LIBRARY = "tvm-library"
"""The kind of artifact that is a shared library for TVM's virtual machine on this computer."""
WORKER = "opconform.harness.compilers.tvm.worker"

_PIPELINES = ("default", "zero")
_CORTEX_M55 = {"mtriple": "thumbv8.1m.main-none-eabihf", "mcpu": "cortex-m55", "mfloat-abi": "hard"}
_CAUSES = {
    **dict.fromkeys(
        ("OpNotImplemented", "OpAttributeUnImplemented", "NotImplementedError"), Cause.UNSUPPORTED
    ),
    "OpAttributeInvalid": Cause.CALLED_INVALID,
    "ChangedOutputs": Cause.PROGRAM_BROKE,
    "NeedsVirtualMachine": Cause.CANNOT_TELL,
    "OSError": Cause.BENCH_BROKE,
}


class Tvm(Compiler):
    tolerance = Tolerance(1, "TVM computes in float32, and in another order than TFLite", relative=1e-4)

    def __init__(self, setup: Setup) -> None:
        try:
            self.build = Build("tvm", metadata.version("apache-tvm"), {"tflite": metadata.version("tflite")})
        except metadata.PackageNotFoundError:
            raise UsageError(
                "--compiler tvm needs the tvm extra: in opconform's source folder, run pip install '.[tvm]'"
            ) from None
        on_host = setup.target in ("host", NO_TARGET)
        if on_host and not shutil.which("cc"):
            raise BenchError("TVM needs a C compiler, cc, to link for the host: install gcc or clang")
        self.kind = HOST_LIBRARY if on_host else BARE_METAL
        self._time_limit = setup.time_limit
        self._options = {"pipeline": "default", "target": "llvm" if on_host else "c"}
        # A target tells every compiler where its NPU's memory is, which means nothing to TVM.
        chosen = {name: value for name, value in setup.options.items() if name not in MEMORY_OPTIONS}
        self._options |= {choose("TVM option", name, self._options): value for name, value in chosen.items()}
        self._options["pipeline"] = choose("TVM pipeline", self._options["pipeline"], _PIPELINES)
        self._target = _target(self._options["target"], on_host)
        self.build.details.update(self._options)
        if chosen and isinstance(failure := self.compile([known_answer_case()])[0], Failure):
            raise UsageError(f"TVM does not accept these options: {failure.reason}")

    def compile(self, cases: Sequence[Case]) -> list[Artifact | Failure]:
        function = "compile_for_host" if self.kind == HOST_LIBRARY else "compile_for_firmware"
        calls = [
            (
                c.model,
                [(t.dtype, t.shape) for t in c.graph.output_tensors],
                self._options["pipeline"],
                self._target,
            )
            for c in cases
        ]
        return [
            self._interpret(reply) for reply in shared_child(WORKER).map(function, calls, self._time_limit)
        ]

    def command(self, case: Case) -> list[str]:
        if self.kind != HOST_LIBRARY:
            return []
        fuse = 'm = tvm.relax.get_pipeline("zero")(m); ' if self._options["pipeline"] == "zero" else ""
        script = (
            "import tflite, tvm; from tvm.relax.frontend.tflite import from_tflite; "
            'm = from_tflite(tflite.Model.GetRootAsModel(open("model.tflite", "rb").read(), 0)); '
            f'{fuse}tvm.compile(m, tvm.target.Target({json.dumps(self._target)})).export_library("model.so")'
        )
        return ["python", "-c", script]

    def _interpret(self, reply: Reply) -> Artifact | Failure:
        if isinstance(reply, Died):
            return Failure(Cause.COMPILER_BROKE, f"TVM {reply.message}", reply.log)
        if isinstance(reply, Raised):
            cause = _CAUSES.get(reply.message.partition(":")[0], Cause.COMPILER_BROKE)
            return Failure(cause, first_line(reply.message), reply.log)
        return Artifact(kind=self.kind, data=reply.value, placement="cpu", log=reply.log)


def first_line(message: str) -> str:
    """TVM's errors go on with whole modules and stack traces, which the log keeps."""
    return message.strip().partition("\n")[0][:300]


def _target(text: str, on_host: bool) -> dict[str, object]:
    try:
        target = json.loads(text) if text.lstrip().startswith("{") else {"kind": text}
    except json.JSONDecodeError as error:
        raise UsageError(f"TVM's target is not valid JSON: {error}") from None
    kind = choose("TVM target", str(target.get("kind", "llvm")), ("llvm", "c"))
    return {**({} if on_host or kind == "c" else _CORTEX_M55), **target, "kind": kind}
