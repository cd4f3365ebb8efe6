"""Defects of TFLite on Ethos-U55 in Vela's changelog, from 3.8.0 on, that ../shared/faults lacks.

The changelog gives a line and no model, so each trigger is a model-labelled reading of that line.
"""

from math import prod

from rediscovery_graphs import Op, Trigger, among, only, pair, somewhere
from rediscovery_triggers import BINARY

SPLITS = "SPLIT SPLIT_V"
CONVOLUTIONS = "CONV_2D DEPTHWISE_CONV_2D"


def _broadcasts_batches(op: Op) -> bool:
    first, second = op.input_shapes
    return first[:-2] != second[:-2]


def _widens(op: Op) -> bool:
    return op.out_dtype == "int16" != op.dtype and bool(op.sources)


def _is_one_position(op: Op) -> bool:
    return op.shape[1:3] == [op.kernel_h, op.kernel_w] == [1, 1]


def _follows_a_split(op: Op) -> bool:
    return bool(among(op.sources, SPLITS))


DEFECTS: dict[str, dict[str, Trigger]] = {
    "5.2.0": {
        "maximum-then-rescale": pair("MAX_POOL_2D REDUCE_MAX", "QUANTIZE"),
        "strided-convolution-of-a-batch": somewhere(
            CONVOLUTIONS,
            lambda op: op.dtype != "int16" and op.shape[0] > 1 and max(op.stride_h, op.stride_w) > 3,
        ),
        "transpose-with-depth-slices": somewhere(
            "TRANSPOSE", lambda op: any(source.weight_sum and op.shape[-1] > 32 for source in op.sources)
        ),
        "matmul-broadcasts-batches": only("BATCH_MATMUL", _broadcasts_batches),
        "softmax-of-rank-5": only("SOFTMAX", lambda op: op.rank == 5),
        "fused-rescale-widens": somewhere("QUANTIZE", _widens),
        "explicit-padding-with-depth-slices": somewhere(
            "CONV_2D", lambda op: op.out_shape[-1] > 32 and among(op.sources, "PAD")
        ),
        "output-is-also-consumed": lambda ops: len(ops) == 2 and ops[0].is_output and ops[1].sources,
        "rank-0": lambda ops: any(op.rank == 0 for op in ops),
    },
    "5.1.0": {
        "elementwise-with-scaled-input": somewhere(BINARY, lambda op: among(op.sources, "QUANTIZE")),
        "matmul-beside-transpose-or-reshape": somewhere(
            "BATCH_MATMUL FULLY_CONNECTED", lambda op: among(op.sources + op.readers, "TRANSPOSE RESHAPE")
        ),
        "neg-then-add": pair("NEG", "ADD"),
        "identity-transpose": somewhere(
            "TRANSPOSE", lambda op: op.input_values[1] == list(range(op.rank)) or prod(op.shape) in op.shape
        ),
    },
    "4.4.0": {"consecutive-splits": somewhere(SPLITS, _follows_a_split)},
    "4.2.0": {"order-of-a-split's-readers": somewhere(SPLITS, lambda op: len(op.readers) > 1)},
    "4.1.0": {"int16-rsqrt-table": only("RSQRT", lambda op: op.dtype == "int16")},
    "4.0.1": {
        "mean-then-reshape": pair("MEAN", "RESHAPE SQUEEZE EXPAND_DIMS"),
        "strides-of-a-strided-slice": somewhere(
            "STRIDED_SLICE", lambda op: op.rank < 4 or op.shrink_axis_mask
        ),
    },
    "3.11.0": {
        "int16-fully-connected-rounding": only("FULLY_CONNECTED", lambda op: op.bias_dtype == "int64"),
        "fully-connected-with-variable-weights": somewhere(
            "FULLY_CONNECTED", lambda op: not op.constant_inputs[1]
        ),
    },
    "3.9.0": {
        "slice-with-variable-bounds": somewhere("SLICE", lambda op: not op.constant_inputs[1]),
        "grouped-convolution": only("CONV_2D", lambda op: op.groups > 1),
    },
    "3.8.0": {
        "pad-then-average-pool": pair("PAD", "AVERAGE_POOL_2D"),
        "mean-as-the-reference": only("MEAN", lambda op: op.axes == [1, 2] and prod(op.shape) < 2**14),
        "activation-left-on-the-cpu": only(
            CONVOLUTIONS, lambda op: op.fused_activation_function != "NONE" and op.dtype == "float32"
        ),
        "options-left-out": lambda ops: (
            len(ops) == 1 and ops[0].op in BINARY and ops[0].operator.options is None
        ),
        "convolution-of-one-position": only("CONV_2D", _is_one_position),
    },
}
"""By the release that mended them."""
