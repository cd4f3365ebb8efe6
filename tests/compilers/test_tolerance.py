"""A tolerance covers the rounding of one operator, and no more."""

import numpy as np
import pytest

from opconform.generators.build import build_case
from opconform.generators.spec import parse_case_id
from opconform.harness.bench import Bench, Setup
from opconform.harness.compare import compare
from opconform.harness.graph import Tensor
from opconform.harness.interfaces import Artifact, Build, Compiler, Execution, Target, Tolerance
from opconform.harness.judge import judge
from opconform.harness.references.executor import answer
from opconform.harness.references.reference import Reference
from opconform.harness.tflite import read_model


class OffBy(Compiler, Target):
    """The reference, with one element off by the steps given for the model's operators."""

    build, tolerance = Build("stand-in", "1"), Tolerance(1, "why")

    def __init__(self, steps):
        self.steps = steps

    def compile(self, cases):
        return [Artifact(data=case.model, placement="cpu") for case in cases]

    def run(self, jobs):
        return [self.execute(job) for job in jobs]

    def execute(self, job):
        name = "+".join(operator.name for operator in read_model(job.artifact.data).operators)
        output_sets, _ = answer("litert", job.artifact.data, job.input_sets)
        values = np.frombuffer(output_sets[0][0], np.int8).copy()
        values[values.argmin()] += self.steps.get(name, 0)
        return Execution([[values.tobytes()], *output_sets[1:]])


@pytest.mark.parametrize(
    ("alone", "outcome", "reason"),
    [
        ({"MUL": 1}, "unchecked", "their roundings add up"),
        ({"MUL": 1, "ADD": 2}, "mismatch", "ADD alone fails too"),
        ({"ADD": 1}, "mismatch", "by up to 5"),
        ({}, "mismatch", "by up to 5"),
    ],
)
def test_a_sequence_beyond_the_tolerance_is_judged_by_its_operators(alone, outcome, reason):
    stand_in = OffBy({"MUL+ADD": 5} | alone)
    bench = Bench(Setup(), stand_in, stand_in, Reference("litert", 60))
    (trial,) = judge([build_case(parse_case_id("MUL+ADD"))], [bench])
    assert (trial.result.outcome, trial.result.max_diff) == (outcome, 5)
    assert trial.result.reason.endswith(reason)


@pytest.mark.parametrize(
    ("dtype", "got", "relative", "is_right"),
    [
        ("float32", [100.005, 0.005], 1e-4, True),
        ("float32", [100, 0.02], 1e-4, False),
        ("float32", [100, np.nan], 1e-4, False),
        ("float32", [100.005, 0], 0, False),
        ("int32", [100, 1], 1e-4, False),
        ("bool", [1, 1], 1e-4, False),
    ],
)
def test_floats_have_a_bound_of_their_own_and_indices_none(dtype, got, relative, is_right):
    expected, actual = ([[np.array(values, dtype).tobytes()]] for values in ([100, 0], got))
    found = compare([Tensor("y", (2,), dtype)], expected, actual, Tolerance(1, "why", relative))
    assert (not found.objection) == is_right
