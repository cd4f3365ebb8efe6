"""What rules can see of an operator. All of it is read from the graph, so it fits any model."""

from typing import Any

import numpy as np

from opconform.harness.graph import ABSENT, ITEM_SIZES, Graph, Operator, Tensor
from opconform.harness.layout_facts import add_layout_facts

Facts = dict[str, Any]
"""By name. `fact_kinds.py` describes each."""

_DATA_INPUT = {"TRANSPOSE_CONV": 2, "SPLIT": 1, "SELECT": 1, "SELECT_V2": 1, "SCATTER_ND": 1}
_BIAS_INPUT = {"CONV_2D": 2, "DEPTHWISE_CONV_2D": 2, "FULLY_CONNECTED": 2, "TRANSPOSE_CONV": 3}
_AXES_INPUT = {
    **dict.fromkeys(("MEAN", "SUM", "ARG_MAX", "ARG_MIN", "REVERSE_V2"), 1),
    **{f"REDUCE_{kind}": 1 for kind in ("MAX", "MIN", "PROD", "ANY", "ALL")},
    "SPLIT": 0,
    "SPLIT_V": 2,
}
_ON_LAST_AXIS = ("SOFTMAX", "LOG_SOFTMAX", "L2_NORMALIZATION")
_MOST_VALUES = 16


def graph_facts(graph: Graph) -> list[Facts]:
    makers = {index: operator.name for operator in graph.operators for index in operator.outputs}
    readers: dict[int, list[str]] = {}
    for operator in graph.operators:
        for index in operator.inputs:
            readers.setdefault(index, []).append(operator.name)
    facts = [
        operator_facts(graph, operator)
        | {
            "producers": [makers[index] for index in operator.inputs if index in makers],
            "consumers": [name for index in operator.outputs for name in readers.get(index, ())],
        }
        for operator in graph.operators
    ]
    if len(facts) > 1:
        add_layout_facts(graph, facts)
        _mark_equal_weights(graph, facts)
    return facts


def _mark_equal_weights(graph: Graph, facts: list[Facts]) -> None:
    users: dict[bytes, list[Facts]] = {}
    for operator, own in zip(graph.operators, facts, strict=True):
        if operator.name in _BIAS_INPUT and (weights := operand(graph, operator, 1)) and weights.data:
            users.setdefault(bytes(weights.data), []).append(own)
    for own in (own for same in users.values() if len(same) > 1 for own in same):
        own["equal_weights"] = True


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
        per_channel=any(t.quantization and len(t.quantization.scales) > 1 for t in (*inputs, output)),
        output_count=len(operator.outputs),
    )
    if len(inputs) < len(operator.inputs):
        facts["absent_inputs"] = [at for at, index in enumerate(operator.inputs) if index == ABSENT]
    if axes := _axes(facts):
        facts["axes"] = axes
    if operator.name in ("SLICE", "STRIDED_SLICE"):
        _add_slice_facts(facts)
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
    return tensor.data is not None and tensor.dtype in ITEM_SIZES and len(tensor.data) == tensor.nbytes > 0


def _short_constant(tensor: Tensor) -> list[int] | None:
    if tensor.quantization or tensor.dtype not in ("int32", "int64") or not _is_readable(tensor):
        return None
    values = tensor.array().ravel()
    return values.tolist() if values.size <= _MOST_VALUES else None


def _axes(facts: Facts) -> list[int] | None:
    name, values = facts["op"], facts["input_values"]
    rank = len(facts["out_shape"]) if name == "PACK" else facts["rank"]
    if name in _AXES_INPUT:
        given = values[_AXES_INPUT[name]] if _AXES_INPUT[name] < len(values) else None
    else:
        given = [-1] if name in _ON_LAST_AXIS else [facts["axis"]] if "axis" in facts else None
    return sorted({axis % rank for axis in given}) if given and rank else None


def _add_slice_facts(facts: Facts) -> None:
    shape, operands = facts["shape"], facts["input_values"][1:]
    if not all(values and len(values) == len(shape) for values in operands):
        return
    if facts["op"] == "SLICE" and len(operands) == 2:
        cuts = [slice(at, None if size < 0 else at + size) for at, size in zip(*operands, strict=True)]
    elif len(operands) == 3 and all(operands[2]) and not _changes_axis_order(facts):
        cuts = [_strided_cut(facts, axis, *values) for axis, values in enumerate(zip(*operands, strict=True))]
    else:
        return
    bounds = [cut.indices(size) for cut, size in zip(cuts, shape, strict=True)]
    for position, name in enumerate(("slice_begin", "slice_end", "slice_strides")):
        facts[name] = [bound[position] for bound in bounds]


def _changes_axis_order(facts: Facts) -> bool:
    """With these masks, the n-th bound is not about the input's n-th axis."""
    return bool(facts.get("ellipsis_mask") or facts.get("new_axis_mask"))


def _strided_cut(facts: Facts, axis: int, begin: int, end: int, stride: int) -> slice:
    whole_start, whole_end, shrunk = (
        facts.get(f"{mask}_mask", 0) >> axis & 1 for mask in ("begin", "end", "shrink_axis")
    )
    start = slice(None if whole_start else begin, None, stride).indices(facts["shape"][axis])[0]
    if shrunk:
        return slice(start, start + 1)
    return slice(
        None if whole_start else begin, None if whole_end else end + start * facts.get("offset", 0), stride
    )


def _add_weight_facts(facts: Facts, weights: Tensor) -> None:
    facts["weight_dtype"] = weights.dtype
    if len(weights.shape) == 4:
        facts.update(kernel_h=weights.shape[1], kernel_w=weights.shape[2])
        if facts["op"] == "CONV_2D" and facts["shape"] and weights.shape[3]:
            facts["groups"] = facts["shape"][-1] // weights.shape[3]
    if weights.dtype in ("int8", "uint8") and weights.shape and _is_readable(weights):
        values = weights.array()
        if (groups := facts.get("groups", 1)) > 1:
            facts["equal_groups"] = len({part.tobytes() for part in np.array_split(values, groups)}) < groups
        depthwise = facts["op"] == "DEPTHWISE_CONV_2D"
        rows = values.reshape(-1, values.shape[-1]).T if depthwise else values.reshape(len(values), -1)
        if abs(weights.zero_point) < 2**8:
            distances = np.subtract(rows, weights.zero_point, dtype=np.int16)
            facts["weight_sum"] = int(np.abs(distances, out=distances).sum(axis=1).max())


def _add_bias_facts(facts: Facts, bias: Tensor | None) -> None:
    facts["bias_dtype"] = bias.dtype if bias else None
    if bias and bias.dtype in ("int32", "int64") and _is_readable(bias):
        values = bias.array().ravel().tolist()
        low, high = min(values), max(values)
        facts.update(bias_min=low, bias_max=high, bias_bits=max(high, ~low).bit_length() + 1)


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
