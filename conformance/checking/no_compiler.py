"""The bench on which claims alone are checked."""

from collections.abc import Sequence

from opconform.harness.bench import NO_TARGET, Bench, Setup
from opconform.harness.case import Case
from opconform.harness.interfaces import Artifact, Build, Cause, Compiler, Failure
from opconform.harness.references.reference import Reference


class NoCompiler(Compiler):
    build = Build("", "")

    def compile(self, cases: Sequence[Case]) -> list[Artifact | Failure]:
        return [Failure(Cause.CANNOT_TELL, "claims only, so nothing was compiled") for _ in cases]


def claims_bench(setup: Setup) -> Bench:
    idle = Setup(compiler="none", npu=setup.npu, target=NO_TARGET, reference=setup.reference)
    return Bench(idle, NoCompiler(), None, Reference(setup.reference, setup.time_limit))
