import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT

from opconform.harness.errors import UsageError
from opconform.harness.fact_kinds import FACTS, fact_kinds
from opconform.harness.facts import graph_facts
from opconform.harness.graph import ABSENT, Graph, Operator, Quantization, Tensor
from opconform.harness.rules import FUNCTIONS, Condition
from opconform.harness.tflite import read_model, write_model

CONV = {"op": "CONV_2D", "dtype": "int8", "shape": [1, 8, 8, 3], "stride_h": 2, "padding": "SAME"}


@pytest.mark.parametrize(
    ("text", "holds"),
    [
        ("dtype == 'int8' and 1 <= stride_h <= 3", True),
        ("DType == 'INT8' and op in ('conv_2d', 'Add') and padding == 'same'", True),
        ("shape == (1, 8, 8, 3)", True),
        ("all(power_of_two(size) for size in shape[:-1]) and not power_of_two(shape[-1])", True),
        ("broadcastable(shape, [8, 1]) and not broadcastable(shape, [2])", True),
        ("prod(sorted(shape + [2])[-2:]) == 2**6\n  and true", True),
        ("bias_bits is None", True),
        ("bias_bits <= 40", False),
        ("not bias_bits <= 40", False),
        ("shape[9] == 1 or true", False),
        ("1 / (stride_h - 2) > 0", False),
    ],
)
def test_conditions(text, holds):
    assert Condition(text).holds(CONV) is holds


def test_a_custom_operator_is_named_as_one():
    assert Condition("op == 'custom:My_Op'").holds({"op": "My_Op"})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("strid_h == 1", "unknown fact 'strid_h'; did you mean stride_h"),
        ("dtype == 'in8'", "unknown type 'in8'; did you mean int8"),
        ("op in ('ADD', 'CONV2D')", "unknown operator 'CONV2D'; did you mean CONV_2D"),
        ("'SOFMAX' in consumers", "did you mean SOFTMAX"),
        ("any(t == 'flaot32' for t in input_dtypes)", "did you mean float32"),
        ("padding != 'VALD'", "did you mean VALID"),
        ("mx(shape) > 1", "unknown function 'mx'; did you mean max"),
        ("stride_h == '2'", "cannot compare `stride_h` (number) with `'2'` (text)"),
        ("dtype == op", "cannot compare `dtype` (type) with `op` (operator)"),
        ("dtype in 'int8'", "cannot compare"),
        ("shape > 3", "`shape`: list of number, not number"),
        ("rank[0] == 1", "`rank`: number, not list"),
        ("stride_h == 1 or 2", "`2`: number, not true or false"),
        ("stride_h", "number, not true or false"),
        ("dtype is 'int8'", "`is` goes only with None"),
        ("len(shape, shape) == 1", "len takes 1"),
        ("stride_h = 1", "cannot read the condition"),
        ("", "cannot read the condition"),
    ],
)
def test_a_mistake_is_found_at_load(text, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        Condition(text)


@pytest.mark.parametrize(
    "text",
    [
        "__import__('os').getcwd() == ''",
        "open('x') == 1",
        "().__class__ == 1",
        "dtype.startswith('int')",
        "(lambda: true)()",
        "(rank := 1) == 1",
        "f'{dtype}' == ''",
        "max(shape, key=abs) == 1",
        "len([*shape]) == 1",
        "len(shape * 10**9) == 1",
        "len('a' * 10**9) == 1",
        "any(true for a in shape for b in shape for c in shape for d in shape)",
        "-" * 1500 + "1 == 1",
        "rank == 1 or " * 200 + "true",
    ],
    ids=lambda text: text[:30],
)
def test_a_rule_cannot_run_code_or_grow_without_bound(text):
    with pytest.raises(UsageError):
        Condition(text)


@pytest.mark.parametrize(
    "text",
    [
        "9**9**9**9 > 0",
        "1 << 10**12 > 0",
        "((2**999)**999)**999 > 0",
        "new_shape * 10**12 != 0",
        "all(a + b + c > 0 for a in new_shape for b in new_shape for c in new_shape)",
    ],
)
def test_huge_arithmetic_does_not_hold(text):
    assert not Condition(text).holds({"new_shape": [7] * 4096})


WORDS = ["shape", "rank", "dtype", "new_shape", "'int8'", "0", "2.5", "-1", "None", "true", "[]"]
FORMS = [f"({{}} {sign} {{}})" for sign in ("+", "*", "/", "%", "**", "<<", ">>", "==", "<", "in", "or")]
FORMS += ["{}[{}]", "[{}, {}]", "[{} for x in {}]", "{}[::{}]", *(f"{name}({{}})" for name in FUNCTIONS)]


@given(
    st.recursive(
        st.sampled_from(WORDS),
        lambda part: st.builds(str.format, st.sampled_from(FORMS), part, part),
        max_leaves=5,
    )
)
def test_any_text_is_refused_or_has_a_verdict(text):
    try:
        condition = Condition(f"not {text}")
    except UsageError:
        return
    assert condition.holds(CONV | {"rank": 4, "new_shape": [2, 3]}) in (True, False)


def facts_of(graph):
    return graph_facts(read_model(write_model(graph)))[0]


def test_facts_of_a_convolution(chain):
    values = np.full((2, 3, 2, 2), 130, np.uint8)
    values[1] = 100
    weights = Tensor("w", values.shape, "uint8", Quantization((1.0,), (128,)), values.tobytes())
    bias = Tensor("b", (2,), "int64", data=np.int64([-(2**39), 5]).tobytes())
    options = {
        "padding": "SAME",
        "stride_h": 2,
        "stride_w": 1,
        "dilation_h_factor": 1,
        "dilation_w_factor": 3,
    }
    facts = facts_of(chain((1, 8, 8, 4), ("CONV_2D", [weights, bias], (1, 4, 8, 2), options), dtype="uint8"))
    wanted = {"dilated_h": 3, "dilated_w": 4, "pads": [0, 1, 1, 2], "groups": 2, "weight_sum": 28 * 12}
    wanted |= {"bias_bits": 40, "bias_min": -(2**39), "bias_max": 5, "per_channel": False}
    assert {name: facts[name] for name in wanted} == wanted


def test_axes_and_slices_are_resolved(chain):
    assert facts_of(chain((1, 4, 4, 8), ("MEAN", [[-2, 1, 1]], (1, 8), {})))["axes"] == [1, 2]
    assert facts_of(chain((4, 8), ("PACK", [(4, 8)], (4, 8, 2), {"axis": -1})))["axes"] == [2]
    operands, masks = [[1, -3, 2], [0, 99, 0], [1, 2, 1]], {"end_mask": 1, "shrink_axis_mask": 4}
    facts = facts_of(chain((4, 8, 6), ("STRIDED_SLICE", operands, (3, 2), masks)))
    assert [facts[f"slice_{part}"] for part in ("begin", "end", "strides")] == [
        [1, 5, 2],
        [4, 8, 3],
        [1, 2, 1],
    ]
    assert facts_of(chain((4, 8), ("SLICE", [[1, 2], [-1, 3]], (3, 3), None)))["slice_end"] == [4, 5]


@st.composite
def odd_tensors(draw):
    tensor = Tensor(
        "t",
        tuple(draw(st.lists(st.integers(0, 3), max_size=5))),
        draw(st.sampled_from(["int8", "uint8", "int32", "int64", "float32", "string", "int4"])),
        draw(st.sampled_from([None, Quantization((0.0,), (2**62,)), Quantization((1.0, 2.0), (0, 0))])),
    )
    tensor.data = draw(st.sampled_from([None, *(bytes([fill]) * tensor.nbytes for fill in (0, 127, 255))]))
    return tensor


@pytest.mark.parametrize(
    "name",
    [
        *("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED", "MAX_POOL_2D", "MEAN"),
        *("SPLIT_V", "PACK", "SOFTMAX", "SLICE", "STRIDED_SLICE"),
    ],
)
@given(st.lists(odd_tensors(), min_size=3, max_size=3), st.lists(st.integers(ABSENT, 2), max_size=4))
def test_any_readable_model_has_facts_and_all_are_described(name, tensors, inputs):
    facts = facts_of(Graph(tensors, [Operator(name, inputs, [0], {})]))
    assert facts.keys() <= fact_kinds().keys()


def test_the_manual_lists_every_fact_and_function():
    page = (ROOT / "docs/rules.md").read_text()
    rows = re.findall(r"^\| `(\w+)` \| (.*?) \| (.*) \|$", page, re.MULTILINE)
    assert rows == [(name, str(kind), meaning) for name, (kind, meaning) in FACTS.items()]
    assert all(f"`{name}(" in page for name in FUNCTIONS)
