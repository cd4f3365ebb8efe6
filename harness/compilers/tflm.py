"""No compiler at all: the model goes to TFLite Micro as it is, so its CPU kernels are what is tested."""

from collections.abc import Sequence

from opconform.harness.bench import Setup
from opconform.harness.case import Case
from opconform.harness.interfaces import Artifact, Build, Compiler, Failure

TFLITE_MICRO = "tflite-micro"
"""A .tflite file for a firmware's own kernels. Targets that would use reference kernels do not take it."""


class Tflm(Compiler):
    kind = TFLITE_MICRO

    def __init__(self, setup: Setup) -> None:
        # The kernels are the target's, so its firmware's version is the one that counts.
        self.build = Build("tflm", "0", {"kernels": f"those of the firmware on {setup.target}"})

    def compile(self, cases: Sequence[Case]) -> list[Artifact | Failure]:
        return [Artifact(kind=self.kind, data=case.model, placement="cpu") for case in cases]
