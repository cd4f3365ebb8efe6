"""Each documented limit has a case on it and one past it, measured on the models themselves."""

import re
from math import prod
from types import SimpleNamespace

import pytest
from ethosu import regor

from opconform.generators.build import build_case
from opconform.generators.spec import parse_case_id
from opconform.harness.facts import graph_facts
from opconform.plans import load_plan, select_cases

CONVOLUTIONS = "CONV_2D DEPTHWISE_CONV_2D"
WEIGHTED = f"{CONVOLUTIONS} TRANSPOSE_CONV FULLY_CONNECTED"
POOLS = "AVERAGE_POOL_2D MAX_POOL_2D"
RESIZES = "RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR"


def reduced(f):
    return prod(f.shape[axis] for axis in f.axes)


def factor(f):
    return (f.out_shape[2] - f.align_corners) / (f.shape[2] - f.align_corners or 1)


def int32_depth(order):
    return lambda f: f.dtype == "int32" and f.input_values[1] == order and f.shape[3]


# Words of the sentence, operators, what is measured, and values on either side.
VELA = [
    ("IFM width and height", "SOFTMAX", lambda f: prod(f.shape[:-1]), 65535, 65536),
    ("one of: 2x/4x/8x", RESIZES, factor, 2, 3, 4, 8, 16),
    ("maximum 2048", RESIZES, lambda f: f.align_corners and factor(f), 2048, 2049),
    ("maximum 1024", RESIZES, lambda f: not f.align_corners and factor(f), 1024, 1025),
    ("Batch must be 1", "MEAN", lambda f: f.shape[0], 1, 2),
    ("any of h,w,c == 1", "MEAN", lambda f: f.axes == [3] and min(f.shape[1:]), 1, 2),
    ("less than 4096", "MEAN", lambda f: len(f.axes) == 1 and reduced(f), 4095, 4096, 4097),
    ("16777216", "MEAN", lambda f: f.dtype == "int8" and reduced(f), 2**24, 2**24 + 4096),
    ("8388608", "MEAN", lambda f: f.dtype == "uint8" and reduced(f), 2**23, 2**23 + 2048),
    ("65536(Int16)", "MEAN", lambda f: f.dtype == "int16" and reduced(f), 2**16, 2**16 + 256),
    ("8-bit precision", WEIGHTED, lambda f: f.weight_dtype, "int8", "int16"),
    ("8323072", "CONV_2D TRANSPOSE_CONV FULLY_CONNECTED", lambda f: f.weight_sum, 8323072, 8323073),
    ("2130706432", "FULLY_CONNECTED", lambda f: f.weight_sum, 2130706432, 2130706433),
    ("1099511627775", WEIGHTED, lambda f: f.bias_max, 2**40 - 2, 2**40 - 1, 2**40),
    ("281474976710655", WEIGHTED, lambda f: f.bias_max, 2**48 - 2, 2**48),
    ("range (1,3)", f"{CONVOLUTIONS} {POOLS}", lambda f: f.stride_h, 3, 4),
    ("Stride>3", f"{CONVOLUTIONS} {POOLS}", lambda f: (f.stride_w, f.padding), (3, "SAME"), (4, "SAME")),
    ("Stride>3", "CONV_2D", lambda f: (f.stride_w, f.dilation_w_factor), (4, 1), (4, 2)),
    ("Reduced axis must be less than or", "BATCH_MATMUL", lambda f: f.shape[-1], 65536, 65537),
    (
        "Reduced axis must be less than or",
        "FULLY_CONNECTED",
        lambda f: not f.constant_inputs[1] and f.shape[-1],
        65536,
        65537,
    ),
    ("OFM depth must", "BATCH_MATMUL", lambda f: f.out_shape[-1], 65536, 65537),
    (
        "OFM depth must",
        "FULLY_CONNECTED",
        lambda f: not f.constant_inputs[1] and f.out_shape[-1],
        65536,
        65537,
    ),
    ("256*256", POOLS, lambda f: f.kernel_h * f.kernel_w, 65536, 65536 + 256),
    ("equal to 256", POOLS, lambda f: f.kernel_h, 256, 257),
    (
        "equal to 8",
        "AVERAGE_POOL_2D",
        lambda f: f.padding == "SAME" and (f.kernel_h, f.kernel_w),
        (8, 8),
        (8, 9),
        (9, 8),
    ),
    ("equal to 127", "ARG_MAX", lambda f: f.shape[-1], 127, 128),
    (
        "1x1 OR 2x2",
        "TRANSPOSE_CONV",
        lambda f: (f.stride_h, f.stride_w),
        (1, 1),
        (2, 2),
        (1, 2),
        (2, 1),
        (3, 3),
    ),
    ("must be <= 8", "TRANSPOSE", lambda f: f.rank, 8, 9),
    ("C <= 2^14", "TRANSPOSE", int32_depth([0, 2, 1, 3]), 2**14, 2**14 + 1),
    ("C <= 2^16", "TRANSPOSE", int32_depth([0, 1, 2, 3]), 2**16, 2**16 + 1),
    ("(2^16, 2^16, 2^16)", "TRANSPOSE", lambda f: f.dtype == "int8" and max(f.shape), 2**16, 2**16 + 1),
    ("Product of any N-2", "TRANSPOSE", lambda f: f.shape[0] > 1 and prod(f.shape[2:]), 2**16, 2**16 + 256),
    ("channel=1", "SCATTER_ND", lambda f: f.input_shapes[0][-1], 1, 2),
]
# Those of TVM's back end for the same NPU, of Vela's legacy core, and of the NPU's registers.
OTHERS = [
    ("size", f"{CONVOLUTIONS} {POOLS} ADD", lambda f: max(f.shape, default=0), 65535, 65536, 65537),
    ("batch", f"{CONVOLUTIONS} {POOLS} {RESIZES}", lambda f: f.shape[0], 1, 2),
    ("dilation", CONVOLUTIONS, lambda f: (f.dilation_h_factor, f.dilation_w_factor), (2, 2), (3, 2), (2, 3)),
    (
        "kernel height",
        CONVOLUTIONS,
        lambda f: (f.dilated_h, f.dilation_h_factor),
        (64, 1),
        (65, 1),
        (63, 2),
        (65, 2),
    ),
    ("kernel area", CONVOLUTIONS, lambda f: f.dilated_h * f.dilated_w, 4096, 4097),
    ("bias", WEIGHTED, lambda f: f.bias_max, 2**39 - 1, 2**39),
    ("negative bias", WEIGHTED, lambda f: f.bias_min, -(2**39), -(2**39) - 1, -(2**40), -(2**40) - 1),
    ("padding above", CONVOLUTIONS, lambda f: (f.pads[0], f.pads[2]), (31, 32), (32, 32), (32, 33)),
    ("padding beside", CONVOLUTIONS, lambda f: (f.pads[1], f.pads[3]), (31, 32), (32, 32), (32, 33)),
    ("groups", "CONV_2D", lambda f: f.groups, 1, 2),
    (
        "softmax's cut-off and cap",
        "SOFTMAX",
        lambda f: f.scales[0] and f.beta * f.scales[0],
        1 / 16,
        1 / 8,
        16,
        32,
        64,
    ),
]


class Facts(SimpleNamespace):
    def __getattr__(self, missing):
        return None


@pytest.fixture(scope="module")
def models(nightly_specs):
    slow = map(parse_case_id, select_cases(load_plan("slow")))
    specs = [
        spec
        for spec in (*nightly_specs, *slow)
        if "limit" in spec.tags or spec.ops == ["SCATTER_ND"] or "weight_dtype" in spec.nodes[0].values
    ]
    return [Facts(**graph_facts(build_case(spec).graph)[-1]) for spec in specs]


@pytest.mark.parametrize("limit", VELA + OTHERS, ids=lambda limit: limit[0])
def test_a_limit_has_cases_on_both_sides(models, limit):
    _, names, measure, *sides = limit
    for name in names.split():
        assert set(sides) <= {measure(facts) for facts in models if facts.op == name}, name


@pytest.mark.parametrize("family", ["EthosU55", "EthosU85"])
def test_every_number_in_velas_constraints_is_among_those_limits(family):
    sentences = {text for texts in regor.tflite_operator_constraints(family).values() for text in texts}
    about_types = re.compile(r"(?i)u?int\d+|(32|64)-bit|zero-points[\s\S]*|O,1,1,..,1,I")
    numeric = [text for text in sentences if re.search(r"\d", about_types.sub("", text))]
    assert len(numeric) > 5
    assert [text for text in numeric if not any(limit[0] in text for limit in VELA)] == []
