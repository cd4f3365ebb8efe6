"""Each entry of the table of reference faults, proved on the raw kernels, and the policy around it."""

import numpy as np
import pytest

from opconform.generators.build import build_case
from opconform.generators.spec import parse_case_id
from opconform.harness.graph import Tensor
from opconform.harness.references.executor import run_graph
from opconform.harness.references.faults import all_faults, covering_fault
from opconform.harness.references.kernels import run_kernels

PROOFS = {}
OLD_MATMUL = "BATCH_MATMUL:rank=4,width=1,depth=7,out_depth=8,adj_x=true,adj_y=true,other_batches=ones"


def proves(name):
    return lambda function: PROOFS.setdefault(name, function)


def raw(reference, case):
    return case.graph.output_tensors[0].array(
        run_kernels(reference, case.model, case.graph, case.input_sets)[0][0]
    )


def judged(case, reference="litert"):
    output_sets, _ = run_graph(reference, case.model, case.graph, case.input_sets)
    return case.graph.output_tensors[0].array(output_sets[0][0])


def weighted(single, tensor, op, dtype, bias_dtype, *, per_channel=False, activation="NONE", seed=0):
    """FULLY_CONNECTED or a 1x1 convolution, on the same numbers. Their scale product is exact in float32."""
    random, span = np.random.default_rng(seed), np.iinfo(dtype)
    offset = 128 * (dtype == "uint8")
    scales = np.arange(16, 32) / 2048 if per_channel else 23 / 2048
    lead, unit = ((400,), ()) if op == "FULLY_CONNECTED" else ((1, 400, 1), (1, 1))
    data = tensor("x", [*lead, 16], dtype, 3 / 64, 0 if dtype == "int16" else offset + 3)
    values = random.integers(-127, 128, (16, 16)) + offset
    weights = tensor("w", [16, *unit, 16], "uint8" if offset else "int8", scales, offset, values)
    bias = bias_dtype and tensor("b", [16], bias_dtype, scales * 3 / 64, 0, random.integers(-999, 999, 16))
    options = {"fused_activation_function": activation}
    options |= {"quantized_bias_type": bias_dtype} if bias_dtype and dtype == "int16" else {}
    options |= {"stride_h": 1, "stride_w": 1} if unit else {}
    output = tensor("y", [*lead, 16], dtype, 0.31, offset)
    return single(
        op, [data, weights, bias], output, options, [random.integers(span.min, span.max + 1, (400, 16))]
    )


@proves("litert-fully-connected-in-float")
def fully_connected_in_float(single, tensor):
    case = weighted(single, tensor, "FULLY_CONNECTED", "int16", "int64")
    return "litert", case, raw("tflite-micro", case)


@proves("litert-neg-flips-the-stored-value")
def neg(single, tensor):
    data, output = tensor("x", [3], "int8", 1, 10), tensor("y", [3], "int8", 1, 10)
    return "litert", single("NEG", [data], output, feed=[[10, 15, -128]]), [10, 5, 127]


def test_our_negation_keeps_the_zero_point_and_saturates(single, tensor):
    _, case, right = neg(single, tensor)
    assert judged(case).tolist() == right


@proves("litert-neg-ignores-scales")
def rescaling_neg(single, tensor):
    return (
        "litert",
        single("NEG", [tensor("x", [1], "int8", 1)], tensor("y", [1], "int8", 2), feed=[[8]]),
        [-4],
    )


@proves("litert-prelu-reads-int16-slopes-as-int8")
def wide_slopes(single, tensor):
    inputs = [tensor("x", [2], "int16", 1), tensor("slopes", [2], "int16", 1 / 256, values=[300, -600])]
    return "litert", single("PRELU", inputs, tensor("y", [2], "int16", 1), feed=[[-256, -256]]), [-300, 600]


@proves("resize-reads-past-its-input")
def wide_resize(single, tensor):
    size = Tensor("size", (2,), "int32", data=np.int32([2, 2050]).tobytes())
    inputs, output = [tensor("x", [1, 2, 2, 1], "int8"), size], tensor("y", [1, 2, 2050, 1], "int8")
    case = single("RESIZE_BILINEAR", inputs, output, {"align_corners": False}, [[7, 7, 50, 50]])
    assert raw("litert", case)[0, 0, -1] == raw("tflite-micro", case)[0, 0, -1] == 50
    return "litert", case, [7] * 2050 + [50] * 2050


@proves("sum-needs-a-multiplier-below-one")
def tiny_output_scale(single, tensor):
    inputs = [tensor("x", [1], "int16", 1), tensor("z", [1], "int16", 3e-5)]
    return "litert", single("SUB", inputs, tensor("y", [1], "int16", 6e-5), {}, [[100], [0]]), [32767]


@proves("micro-relu6-does-not-rescale")
def relu6(single, tensor):
    case = single("RELU6", [tensor("x", [2], "int8", 1)], tensor("y", [2], "int8", 0.5), feed=[[2, 9]])
    return "tflite-micro", case, [4, 12]


@proves("micro-reads-int32-bias-as-int64")
def narrow_bias(single, tensor):
    weights = tensor("w", [1, 1, 1, 2], "int8", values=[1, 1])
    inputs = [tensor("x", [1, 1, 1, 2], "int16"), weights, tensor("b", [2], "int32", values=[-5, 7])]
    options = {"stride_h": 1, "stride_w": 1, "depth_multiplier": 1}
    case = single("DEPTHWISE_CONV_2D", inputs, tensor("y", [1, 1, 1, 2], "int16", 1), options, [[9, 9]])
    return "tflite-micro", case, [4, 16]


@proves("old-sum-is-wrong")
def old_sum(single, tensor):
    inputs = [tensor("x", [1, 2], "int8"), Tensor("axes", (1,), "int32", data=np.int32(1).tobytes())]
    case = single("SUM", inputs, tensor("y", [1], "int8"), {"keep_dims": False}, [[100, 100]])
    return "litert@1.2.0", case, [127]


@proves("old-batch-matmul-misreads-a-transposed-operand")
def old_batch_matmul(single, tensor):
    case = build_case(parse_case_id(OLD_MATMUL))
    return "litert@1.2.0", case, raw("litert", case)


@proves("runtime-fully-connected-stops-short")
def stops_short(single, tensor):
    inputs = [tensor("x", [1, 1, 1], "int8"), tensor("w", [2, 1], "int8", [1, 2], values=[3, 3]), None]
    case = single("FULLY_CONNECTED", inputs, tensor("y", [1, 1, 2], "int8"), {"keep_num_dims": True}, [[5]])
    return "tflite-runtime", case, [15, 30]


@proves("runtime-reverses-one-axis")
def one_axis(single, tensor):
    inputs = [tensor("x", [2, 2], "int8"), Tensor("axes", (2,), "int32", data=np.int32([0, 1]).tobytes())]
    case = single("REVERSE_V2", inputs, tensor("y", [2, 2], "int8"), feed=[[1, 2, 3, 4]])
    return "tflite-runtime", case, [4, 3, 2, 1]


@proves("runtime-exp-overflows")
def exp_overflow(single, tensor):
    return (
        "tflite-runtime",
        single("EXP", [tensor("x", [1], "int8")], tensor("y", [1], "int8"), feed=[[50]]),
        [127],
    )


@pytest.mark.parametrize("fault", all_faults(), ids=lambda fault: fault.name)
def test_each_listed_fault_is_real(fault, single, tensor):
    reference, case, right = PROOFS[fault.name](single, tensor)
    assert covering_fault(reference, case.graph, case.graph.operators[0]) == fault
    assert raw(reference, case).ravel().tolist() != np.ravel(right).tolist()


@pytest.mark.parametrize("activation", ["NONE", "RELU6", "RELU_N1_TO_1"])
@pytest.mark.parametrize(
    ("dtype", "bias", "per_channel"),
    [
        *(("int8", "int32", per_channel) for per_channel in (False, True)),
        *(("int16", bias, per_channel) for bias in ("int32", "int64", None) for per_channel in (False, True)),
        ("int8", None, False),
        ("uint8", "int32", False),
    ],
)
def test_integer_fully_connected_rounds_as_the_convolution_kernel(
    single, tensor, dtype, bias, per_channel, activation
):
    ours, convolution = (
        judged(weighted(single, tensor, op, dtype, bias, per_channel=per_channel, activation=activation))
        for op in ("FULLY_CONNECTED", "CONV_2D")
    )
    assert len(np.unique(ours)) > 2
    assert ours.ravel().tolist() == convolution.ravel().tolist()


def test_the_other_reference_stands_in_and_says_so(single, tensor):
    _, case, right = relu6(single, tensor)
    output_sets, notes = run_graph("tflite-micro", case.model, case.graph, case.input_sets)
    assert (output_sets, notes) == ([[bytes(right)]], ["RELU6 was judged by litert"])


@pytest.mark.parametrize("reference", ["litert", "tflite-micro"])
@pytest.mark.parametrize("op", ["UNIDIRECTIONAL_SEQUENCE_LSTM", "SUM"])
def test_an_input_set_does_not_see_the_one_before(reference, op):
    case = build_case(parse_case_id(op))
    first, second = run_kernels(reference, case.model, case.graph, case.input_sets[:1] * 2)
    assert first == second
