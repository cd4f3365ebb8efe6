"""What rules can see of an operator. All of it is read from the graph, so it fits any model."""

from functools import cache
from typing import Any

import numpy as np

from opconform.harness.graph import ABSENT, ITEM_SIZES, Graph, Operator, Tensor
from opconform.harness.tflite.schema import option_names

Facts = dict[str, Any]

DESCRIPTIONS = {
    "op": "the builtin's name",
    "dtype": "type of the data input",
    "shape": "shape of the data input",
    "rank": "its number of axes",
    "out_dtype": "type of the first output",
    "out_shape": "shape of the first output",
    "input_dtypes": "type of each input that is present",
    "input_shapes": "shape of each of them",
    "constant_inputs": "whether each of them is constant",
    "input_values": "contents of each that is a short integer constant (axes, sizes, paddings), else None",
    "scales": "first scale of each of them, or None",
    "zero_points": "first zero point of each of them, or None",
    "out_scale": "scale of the first output",
    "out_zero_point": "its zero point",
    "producers": "operators that make its inputs",
    "consumers": "operators that read its outputs",
    "kernel_h": "kernel or filter height",
    "kernel_w": "kernel or filter width",
    "dilated_h": "kernel height after dilation",
    "dilated_w": "kernel width after dilation",
    "pads": "effective padding: top, left, bottom, right",
    "groups": "groups of a convolution",
    "weight_dtype": "type of the weights",
    "per_channel": "whether the weights have a scale for each channel",
    "weight_sum": "largest sum of abs(weight - zero point) over one output channel",
    "bias_dtype": "type of the bias; None without one",
    "bias_bits": "bits that the largest bias needs, with its sign",
}

_DATA_INPUT = {"TRANSPOSE_CONV": 2, "SPLIT": 1, "SELECT": 1, "SELECT_V2": 1, "SCATTER_ND": 1}
_BIAS_INPUT = {"CONV_2D": 2, "DEPTHWISE_CONV_2D": 2, "FULLY_CONNECTED": 2, "TRANSPOSE_CONV": 3}
_MOST_VALUES = 16


@cache
def fact_names() -> frozenset[str]:
    """The facts above, and each builtin option under the schema's name for it."""
    return frozenset(DESCRIPTIONS) | option_names()


def graph_facts(graph: Graph) -> list[Facts]:
    makers = {index: operator.name for operator in graph.operators for index in operator.outputs}
    readers: dict[int, list[str]] = {}
    for operator in graph.operators:
        for index in operator.inputs:
            readers.setdefault(index, []).append(operator.name)
    return [
        operator_facts(graph, operator)
        | {
            "producers": [makers[index] for index in operator.inputs if index in makers],
            "consumers": [name for index in operator.outputs for name in readers.get(index, ())],
        }
        for operator in graph.operators
    ]


def operator_facts(graph: Graph, operator: Operator) -> Facts:
    """All facts but those about neighbours."""
    inputs = [graph.tensors[index] for index in operator.inputs if index != ABSENT]
    facts: Facts = {"op": operator.name, **(operator.options or {})}
    if not inputs or not operator.outputs:
        return facts
    data = operand(graph, operator, _DATA_INPUT.get(operator.name, 0)) or inputs[0]
    output = graph.tensors[operator.outputs[0]]
    facts.update(
        dtype=data.dtype,
        shape=list(data.shape),
        rank=len(data.shape),
        out_dtype=output.dtype,
        out_shape=list(output.shape),
        input_dtypes=[tensor.dtype for tensor in inputs],
        input_shapes=[list(tensor.shape) for tensor in inputs],
        constant_inputs=[tensor.data is not None for tensor in inputs],
        input_values=[_short_constant(tensor) for tensor in inputs],
        scales=[tensor.scale if tensor.quantization else None for tensor in inputs],
        zero_points=[tensor.zero_point if tensor.quantization else None for tensor in inputs],
        out_scale=output.scale if output.quantization else None,
        out_zero_point=output.zero_point if output.quantization else None,
    )
    if operator.name in _BIAS_INPUT and (weights := operand(graph, operator, 1)):
        _add_weight_facts(facts, weights)
        _add_bias_facts(facts, operand(graph, operator, _BIAS_INPUT[operator.name]))
    elif "filter_height" in facts:
        facts.update(kernel_h=facts["filter_height"], kernel_w=facts.get("filter_width", 0))
    if "kernel_h" in facts and len(data.shape) == len(output.shape) == 4:
        _add_window_facts(facts)
    return facts


def operand(graph: Graph, operator: Operator, position: int) -> Tensor | None:
    present = position < len(operator.inputs) and operator.inputs[position] != ABSENT
    return graph.tensors[operator.inputs[position]] if present else None


def _is_readable(tensor: Tensor) -> bool:
    return tensor.data is not None and tensor.dtype in ITEM_SIZES and len(tensor.data) == tensor.nbytes


def _short_constant(tensor: Tensor) -> list[int] | None:
    if tensor.quantization or tensor.dtype not in ("int32", "int64") or not _is_readable(tensor):
        return None
    values = tensor.array().ravel()
    return values.tolist() if values.size <= _MOST_VALUES else None


def _add_weight_facts(facts: Facts, weights: Tensor) -> None:
    facts["weight_dtype"] = weights.dtype
    facts["per_channel"] = weights.quantization is not None and len(weights.quantization.scales) > 1
    if len(weights.shape) == 4:
        facts.update(kernel_h=weights.shape[1], kernel_w=weights.shape[2])
        if facts["op"] == "CONV_2D" and facts["shape"] and weights.shape[3]:
            facts["groups"] = facts["shape"][-1] // weights.shape[3]
    if weights.quantization and weights.shape and _is_readable(weights):
        values = weights.array()
        depthwise = facts["op"] == "DEPTHWISE_CONV_2D"
        rows = values.reshape(-1, values.shape[-1]).T if depthwise else values.reshape(len(values), -1)
        facts["weight_sum"] = int(np.abs(rows.astype(np.int32) - weights.zero_point).sum(axis=1).max())


def _add_bias_facts(facts: Facts, bias: Tensor | None) -> None:
    facts["bias_dtype"] = bias.dtype if bias else None
    if bias and bias.dtype in ("int32", "int64") and _is_readable(bias):
        values = bias.array().ravel().tolist()
        facts["bias_bits"] = max(max(values), ~min(values)).bit_length() + 1


def _add_window_facts(facts: Facts) -> None:
    wide, narrow = facts["shape"], facts["out_shape"]
    if facts["op"] == "TRANSPOSE_CONV":
        wide, narrow = narrow, wide
    before, after = [], []
    for axis, letter in ((1, "h"), (2, "w")):
        dilated = (facts[f"kernel_{letter}"] - 1) * facts.get(f"dilation_{letter}_factor", 1) + 1
        facts[f"dilated_{letter}"] = dilated
        total = max(0, (narrow[axis] - 1) * facts.get(f"stride_{letter}", 1) + dilated - wide[axis])
        before.append(total // 2)
        after.append(total - total // 2)
    facts["pads"] = before + after
