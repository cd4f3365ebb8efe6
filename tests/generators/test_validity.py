"""A generated model must be valid TFLite, or a compiler is blamed for it."""

import re

import numpy as np
import pytest
from hypothesis import given
from support import ROOT

from opconform.generators.build import build_case
from opconform.generators.catalog import operators
from opconform.generators.spec import parse_case_id
from opconform.generators.strategies import case_specs, simpler_specs
from opconform.harness.compare import is_uninformative
from opconform.harness.interfaces import Execution
from opconform.harness.references.reference import Reference


def answers(specs):
    cases = [case for case in map(build_case, specs) if case.expected is None]
    return list(zip(cases, Reference("litert", 120).run(cases), strict=True))


def refusals(answered):
    return {case.id: answer.reason for case, answer in answered if not isinstance(answer, Execution)}


def is_rare(spec):
    """Types and variants that no reference runs get one case each, for the compiler's refusal."""
    return any(
        step.values[axis.name] in axis.rare for step in spec.resolved for axis in step.declaration.axes
    ) or any(
        (step.node.op, step.values["dtype"], step.values.get("bias"))
        == ("DEPTHWISE_CONV_2D", "int16", "int32")
        for step in spec.resolved
    )


@pytest.fixture(scope="module")
def smoke_answers(smoke):
    return answers(map(parse_case_id, smoke))


def test_a_reference_runs_every_smoke_case(smoke_answers):
    assert refusals(smoke_answers) == {}


def test_few_smoke_cases_have_outputs_that_prove_nothing(smoke_answers):
    meant_to_vary = [(case, answer) for case, answer in smoke_answers if "saturating" not in case.tags]
    dull = [
        c.id for c, answer in meant_to_vary if is_uninformative(c.graph.output_tensors, answer.output_sets)
    ]
    assert len(dull) < 0.02 * len(meant_to_vary)


def test_a_reference_runs_a_sample_of_nightly(nightly_specs):
    assert (
        refusals(
            answers(spec for spec in nightly_specs[::7] if not is_rare(spec) and "limit" not in spec.tags)
        )
        == {}
    )


@given(case_specs())
def test_a_drawn_case_is_valid_and_has_an_id(spec):
    assert parse_case_id(spec.id) == spec
    assert is_rare(spec) or refusals(answers([spec])) == {}


def test_simplifying_ends_and_keeps_a_case_valid(nightly_specs):
    met = []
    for spec in [spec for spec in nightly_specs if len(spec.nodes) > 2][::400]:
        seen = set()
        while spec := next(simpler_specs(spec), None):
            assert spec.id not in seen
            seen.add(spec.id)
            met.append(spec)
    assert len(met) > 50
    assert refusals(answers(spec for spec in met if not is_rare(spec))) == {}


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_a_ramp_meets_every_entry_of_a_table(dtype):
    ((data,),) = build_case(parse_case_id(f"TANH:dtype={dtype},data=ramp")).input_sets
    assert len(set(data)) == 256


def test_cancelling_operands_differ_by_a_few_steps():
    (inputs,) = build_case(parse_case_id("SUB:operand=cancelling,scaling=same")).input_sets
    first, second = (np.frombuffer(data, np.int8).astype(int) for data in inputs)
    assert np.ptp(first) == 255
    assert 0 < np.abs(first - second).max() <= 4


def test_the_manuals_new_operator_gets_valid_cases(monkeypatch, cases_of):
    (source,) = re.findall(
        r"```python\n(from opconform.*?)```", (ROOT / "docs/extending.md").read_text(), re.S
    )
    exec(source, declared := {})
    monkeypatch.setitem(operators(), "CUMSUM", declared["CUMSUM"])
    specs = cases_of('ops = "scan"')
    assert {spec.resolved[0].values["axis"] for spec in specs} == {-1, 0, 1, 2, 3}
    assert refusals(answers(specs)) == {}
