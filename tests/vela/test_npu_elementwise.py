import msgspec
import numpy as np
import pytest

from opconform.generators.npu_elementwise_results import expected_outputs
from opconform.harness.bench import Setup
from opconform.harness.graph import Graph, Operator, Quantization, Tensor
from opconform.harness.interfaces import Cause
from opconform.harness.judge import judge
from opconform.harness.npu_elementwise import OPERATIONS, Attributes, read_attributes
from opconform.harness.result import Outcome
from opconform.plans import load_plan, select_cases
from opconform.setups.benches import open_benches
from opconform.setups.config import Config


def statement(operation, a, b, *, dtype="int32", out_dtype="int32", scales=(1, 1, 1), **attributes):
    shape = (1, 1, 1, len(a))
    types = (dtype, dtype, out_dtype)
    tensors = [Tensor("", shape, t, Quantization((s,), (0,))) for t, s in zip(types, scales, strict=True)]
    usual = {"depths": (len(a),) * 2, "reversed": False, "rounding": "TFL", "rescale": None, "clip": None}
    options = msgspec.json.encode(Attributes(**usual | attributes, table_slot=0, largest_block=True))
    graph = Graph(tensors, [Operator(f"NPU_{operation}", [0, 1], [2], custom_options=options)], [0, 1], [2])
    (output,) = expected_outputs(graph, [np.array(values, dtype).tobytes() for values in (a, b)])
    return np.frombuffer(output, out_dtype).tolist()


def test_the_statement_gives_worked_examples():
    halves, ones = [5, -5, 7, -7], [1] * 4
    assert statement("SHR", halves, ones, rounding="NATURAL") == [3, -2, 4, -3]
    assert statement("SHR", halves, ones, rounding="TRUNCATE") == [2, -2, 3, -3]
    assert statement("SHL", [3, 0], [-5, 9], reversed=True) == [-40, 9]
    assert statement("SUB", [1, 9], [6, 2], dtype="int8", scales=(0.5, 0.5, 1)) == [-3, 4]
    assert statement("SUB", [1], [6], dtype="int8", scales=(4, 1, 1), reversed=True) == [2]
    assert statement("MAX", [-9, 2, 9], [-8, 1, 3], dtype="int8", out_dtype="int8", clip=(-4, 5)) == [
        -4,
        2,
        5,
    ]
    assert statement("MUL", [300, -300], [2, 2], out_dtype="int8") == [127, -128]
    # A quarter: TFLite makes 5/2 into 3, and that into 2, where one rounding gives 1.
    assert statement("MUL", [5], [1], dtype="int8", rescale=(2**30, 32)) == [2]
    assert statement("MUL", [5], [1], dtype="int8", rescale=(2**30, 32), rounding="NATURAL") == [1]


@pytest.mark.parametrize("npu", ["ethos-u55-32", "ethos-u55-128", "ethos-u65-512"])
def test_the_sweep_passes(case, npu):
    ids = select_cases(load_plan("smoke"), [f"NPU_{operation}" for operation in OPERATIONS], 0)
    with open_benches([Setup(npu=npu)], Config()) as benches:
        results = [trial.result for trial in judge([case(text) for text in ids], benches)]
    assert {result.ops[0] for result in results} == {f"NPU_{operation}" for operation in OPERATIONS}
    assert [result.case for result in results if result.outcome is not Outcome.PASS] == []


@pytest.mark.parametrize("change", [{"reversed": True}, {"rounding": "TRUNCATE"}, {"clip": (-9, 9)}])
def test_a_wrongly_lowered_attribute_shows(case, change):
    wrong = case("NPU_SUB")
    attributes = msgspec.structs.replace(read_attributes(wrong.graph), **change)
    wrong.graph.operators[0].custom_options = msgspec.json.encode(attributes)
    with open_benches([Setup()], Config()) as benches:
        assert judge([wrong], benches)[0].result.outcome is Outcome.MISMATCH


def test_u85_has_no_api(vela, case):
    assert vela(npu="ethos-u85-256").compile([case("NPU_SHL")])[0].cause is Cause.CANNOT_TELL
