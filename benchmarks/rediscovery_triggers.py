"""What each fault in ../shared/faults needs of a model, from its summary. Its own model must satisfy it."""

from math import prod

from rediscovery_graphs import Op, Trigger, among, only, pair, somewhere

ON_CPU = "L2_NORMALIZATION SPACE_TO_DEPTH DEPTH_TO_SPACE GATHER"
BINARY = "ADD SUB MUL MINIMUM MAXIMUM"
IN_PLACE = f"{BINARY} ABS LEAKY_RELU"


def _plain_weights(op: Op) -> bool:
    return all(op.constant_inputs[1:]) and (op.bias_bits or 0) <= 32


def _int16_with_int32_bias(op: Op) -> bool:
    return (op.dtype, op.bias_dtype) == ("int16", "int32") and not op.per_channel and op.groups in (None, 1)


def _plain_window(op: Op) -> bool:
    return op.stride_h == op.stride_w == op.dilation_h_factor == op.dilation_w_factor == op.groups == 1


def _joins_input_across_cpu(join: Op) -> bool:
    return join.reads_model_input and any(cpu.sources for cpu in among(join.sources, ON_CPU))


def _is_read_again_after_the_cpu(cpu: Op) -> bool:
    return any(
        later.operator is last.operator
        for first in among(cpu.readers, IN_PLACE)
        for between in among(first.readers, ON_CPU)
        for later in between.readers
        for last in cpu.readers
    )


def _views_a_shared_tensor(view: Op) -> bool:
    return any(len(source.readers) > 1 for source in view.sources) and bool(among(view.readers, IN_PLACE))


def _repeats_a_table_beside_another(ops: list[Op]) -> bool:
    tables = [(op.dtype, op.scales[0], op.beta) for op in among(ops, "SOFTMAX")]
    return len(tables) == len(ops) and 1 < len(set(tables)) < len(tables)


def _unit_stride(op: Op) -> bool:
    return op.stride_h == op.stride_w == 1 and op.dtype == "int8"


TRIGGERS: dict[str, Trigger] = {
    "add-empty-tensor": only("ADD", lambda op: 0 in op.shape),
    "average-pool-stride4": only("AVERAGE_POOL_2D", lambda op: op.stride_w > 3 and op.shape[3] > 1),
    "concat-across-cpu-op": somewhere("CONCATENATION", _joins_input_across_cpu),
    "conv-batch2": only("CONV_2D", lambda op: op.shape[0] == 2 and _plain_window(op)),
    "conv-folded-stride-dilation": only("CONV_2D", lambda op: op.stride_w == op.dilation_w_factor == 2),
    "conv-int16-bias32-rounding": only("CONV_2D", _int16_with_int32_bias),
    "conv-stride4-same": only(
        "CONV_2D", lambda op: op.stride_w == 4 and op.padding == "SAME" and any(op.pads)
    ),
    "cpu-result-overwritten": somewhere(ON_CPU, _is_read_again_after_the_cpu),
    "fully-connected-int16-bias32-rounding": only("FULLY_CONNECTED", _int16_with_int32_bias),
    "fully-connected-per-channel-scale": only(
        "FULLY_CONNECTED", lambda op: op.dtype == "int8" and op.per_channel and _plain_weights(op)
    ),
    "grouped-conv-per-tensor-weights": only("CONV_2D", lambda op: op.groups > 1 and not op.per_channel),
    "max-pool-whole-input": only(
        "MAX_POOL_2D", lambda op: op.shape[1:3] == [op.kernel_h, op.kernel_w] and op.stride_w > 3
    ),
    "mean-unit-axis-rescale": only(
        "MEAN", lambda op: op.axes and op.rescales and all(op.shape[axis] == 1 for axis in op.axes)
    ),
    "prelu-then-reshape": pair("PRELU", "RESHAPE", lambda prelu, _: len(prelu.constant(1)) > 1),
    "prelu-uint8-rescale": only("PRELU", lambda op: op.dtype == "uint8" and op.rescales),
    "reshape-of-shared-tensor": somewhere("RESHAPE", _views_a_shared_tensor),
    "reshape-then-relu": pair("RESHAPE", "RELU"),
    "reshape-then-tanh": pair("RESHAPE", "TANH"),
    "resize-bilinear-runtime-size": only("RESIZE_BILINEAR", lambda op: not op.constant_inputs[1]),
    "slice-then-broadcast-add": pair(
        "STRIDED_SLICE SLICE", "ADD", lambda cut, add: cut.out_shape[-1:] == [1] != add.out_shape[-1:]
    ),
    "slice-then-strided-conv": pair(
        "SLICE",
        "CONV_2D",
        lambda cut, conv: any(cut.slice_begin[1:3]) and 2 in (conv.stride_h, conv.stride_w),
    ),
    "softmax-int16-scale-precision": only("SOFTMAX", lambda op: op.dtype == "int16"),
    "softmax-too-many-rows": only("SOFTMAX", lambda op: prod(op.shape[:-1]) > 2**16),
    "sum-rounding": only("SUM", lambda op: len(op.axes or ()) == 1 and op.rescales and op.dtype == "int8"),
    "sum-two-axes": only(
        "SUM", lambda op: op.axes == [1, 2] and op.dtype == "int8" and 1 not in op.shape[1:3]
    ),
    "tanh-then-relu": pair("TANH", "RELU"),
    "three-softmaxes": _repeats_a_table_beside_another,
    "transpose-conv-stride1-even-kernel": only(
        "TRANSPOSE_CONV",
        lambda op: _unit_stride(op) and op.padding == "SAME" and op.kernel_h * op.kernel_w % 2 == 0,
    ),
    "transpose-conv-stride1-valid": only(
        "TRANSPOSE_CONV",
        lambda op: _unit_stride(op) and op.padding == "VALID" and op.kernel_h * op.kernel_w > 1,
    ),
    "transpose-uint8": only("TRANSPOSE", lambda op: op.dtype == "uint8"),
    "zero-prelu-then-reshape": pair(
        "PRELU", "RESHAPE", lambda prelu, _: prelu.constant(1) == {0} and prelu.rescales
    ),
}
