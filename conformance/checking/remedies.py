"""Changes of type, quantization or operator that often bring a layer within a compiler's limits."""

from collections.abc import Iterator
from functools import partial
from math import prod

import numpy as np
from msgspec import structs

from opconform.editing.draft import Draft
from opconform.editing.knobs import Knob, set_option, switch
from opconform.editing.refit import BROADCASTING, WEIGHTED
from opconform.editing.synthetic import fixed_quantization, structural_tensors
from opconform.harness.facts import operand, operator_facts
from opconform.harness.graph import Graph, Quantization
from opconform.subjects.samples import generate_samples

_RELATIVES = {
    "ELU": "LEAKY_RELU",
    "GELU": "HARD_SWISH",
    "HARD_SWISH": "RELU6",
    "L2_POOL_2D": "AVERAGE_POOL_2D",
    "LOG_SOFTMAX": "SOFTMAX",
    "MIRROR_PAD": "PAD",
    "PADV2": "PAD",
    "PRELU": "LEAKY_RELU",
    "RELU_0_TO_1": "RELU6",
    "RESIZE_BILINEAR": "RESIZE_NEAREST_NEIGHBOR",
}
"""An operator that does a like job, for a model that can be trained again."""
_RELATIVE_OPTIONS = {"LEAKY_RELU": {"alpha": 0.1}, "SOFTMAX": {"beta": 1.0}}
_TYPICAL = Quantization((0.05,), (0,))


def small_remedies(layer: Graph) -> Iterator[Knob]:
    """Those that leave the layer's types and inputs as they are."""
    (operator,) = layer.operators
    options = operator.options or {}
    if options.get("padding") == "VALID":
        yield switch("SAME padding", partial(set_option, 0, "padding", "SAME"))
    if options.get("keep_dims") is False:
        yield switch("keep_dims on", partial(set_option, 0, "keep_dims", True))
    if any(index in structural_tensors(layer) for index in layer.inputs) or (
        operator.name in WEIGHTED and len(layer.inputs) > 1
    ):
        yield switch("constant operands", _make_constant)
    if operator.name in WEIGHTED and (weights := operand(layer, operator, 1)) and weights.quantization:
        if weights.dtype == "int8" and any(weights.quantization.zero_points):
            yield switch("symmetric weights (zero point 0)", _make_symmetric)
        if len(weights.quantization.scales) > 1:
            yield switch("one scale for all weights", _make_per_tensor)
        if (
            (bias := operand(layer, operator, WEIGHTED[operator.name][1]))
            and bias.data
            and bias.dtype == "int64"
        ):
            bits = max(int(bias.array().max()), ~int(bias.array().min())).bit_length() + 1
            yield Knob("bias bits", _narrow_bias, bits, min(bits, 16))
    elif len({tensor.quantization for tensor in layer.tensors if tensor.quantization}) > 1:
        yield switch("the same scale and zero point on inputs and output", _equalise)
    if operator_facts(layer, operator).get("groups", 1) > 1:
        yield switch("no groups", lambda draft: draft.resize(operator.inputs[1], -1, _depth(draft)))
    if operator.name.startswith("RESIZE_") and len(operator.inputs) > 1:
        yield switch("resizing by a factor of 2", _double)


def large_remedies(layer: Graph) -> Iterator[Knob]:
    (operator,) = layer.operators
    structural = structural_tensors(layer)
    data = [layer.tensors[index] for index in (*layer.inputs, *layer.outputs) if index not in structural]
    types = {tensor.dtype for tensor in data}
    for dtype in ("int16", "int8") if "int16" in types and operator.name not in WEIGHTED else ("int8",):
        if others := sorted(types - {dtype}):
            yield switch(f"{dtype} instead of {' and '.join(others)}", partial(_quantize, dtype))
        elif not all(tensor.quantization for tensor in data):
            yield switch("a scale and zero point on each tensor", partial(_quantize, dtype))
    rank = max((len(tensor.shape) for tensor in data), default=0)
    if rank > 4 and (operator.name in BROADCASTING or len(operator.inputs) == 1):
        yield switch(f"rank {rank} -> 4", _merge_leading_axes)


def other_operators(layer: Graph) -> Iterator[Knob]:
    name = layer.operators[0].name
    if name in _RELATIVES:
        yield switch(f"{_RELATIVES[name]} instead of {name}", _replace_operator)


def _depth(draft: Draft) -> int:
    return draft.source.graph.tensors[draft.graph.operators[0].inputs[0]].shape[-1]


def _make_constant(draft: Draft) -> None:
    graph, (operator,) = draft.graph, draft.graph.operators
    if operator.name in WEIGHTED:
        chosen = set(graph.inputs) - {operator.inputs[WEIGHTED[operator.name][0]]}
    else:
        chosen = set(graph.inputs) & structural_tensors(graph)
    for index in chosen:
        graph.tensors[index].data = draft.samples.pop(index)[0]
    graph.inputs = [index for index in graph.inputs if index not in chosen]


def _make_symmetric(draft: Draft) -> None:
    weights = draft.graph.tensors[draft.graph.operators[0].inputs[1]]
    assert weights.quantization
    weights.quantization = structs.replace(
        weights.quantization, zero_points=(0,) * len(weights.quantization.scales)
    )


def _make_per_tensor(draft: Draft) -> None:
    for tensor in draft.graph.tensors:
        if tensor.quantization:
            tensor.quantization = Quantization((tensor.scale,), (tensor.zero_point,))


def _narrow_bias(draft: Draft, bits: int) -> None:
    (operator,) = draft.graph.operators
    index = operator.inputs[WEIGHTED[operator.name][1]]
    draft.store(
        index, [values.clip(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) for values in draft.contents(index)]
    )


def _equalise(draft: Draft) -> None:
    first, *others = [tensor for tensor in draft.graph.tensors if tensor.quantization]
    for tensor in others:
        if tensor.dtype == first.dtype:
            tensor.quantization = first.quantization


def _double(draft: Draft) -> None:
    (operator,) = draft.graph.operators
    corner = int(bool((operator.options or {}).get("align_corners")))
    sizes = [2 * size - corner for size in draft.source.graph.tensors[operator.inputs[0]].shape[1:3]]
    draft.store(operator.inputs[1], [np.array(sizes)] * len(draft.contents(operator.inputs[1])))


def _quantize(dtype: str, draft: Draft) -> None:
    graph, (operator,) = draft.graph, draft.graph.operators
    if operator.name == "DEQUANTIZE":
        operator.name, operator.options = "QUANTIZE", None
    if operator.options and "quantized_bias_type" in operator.options:
        operator.options["quantized_bias_type"] = "int32"
    weighted = WEIGHTED.get(operator.name)
    bias = operator.inputs[weighted[1] :] if weighted else ()
    keep = structural_tensors(graph) | set(operator.outputs if operator.name.startswith("ARG_") else ())
    for index, tensor in enumerate(graph.tensors):
        if index in keep:
            continue
        contents = draft.contents(index)
        tensor.dtype, tensor.quantization = dtype, _TYPICAL
        if index in bias:
            tensor.dtype, tensor.quantization = "int32", Quantization((tensor.scale**2,), (0,))
        elif index in operator.outputs:
            tensor.quantization = fixed_quantization(operator.name, dtype) or _TYPICAL
        draft.store(index, [np.arange(values.size) % 7 - 3 for values in contents[:1]] * len(contents))
    for index, *column in zip(
        graph.inputs, *generate_samples(graph, count=len(draft.source.input_sets)), strict=True
    ):
        if index not in keep:
            draft.samples[index] = column


def _merge_leading_axes(draft: Draft) -> None:
    for tensor in draft.graph.tensors:
        if len(tensor.shape) > 4:
            tensor.shape = (prod(tensor.shape[:-3]), *tensor.shape[-3:])


def _replace_operator(draft: Draft) -> None:
    graph, (operator,) = draft.graph, draft.graph.operators
    operator.name, operator.version = _RELATIVES[draft.source.graph.operators[0].name], 1
    two_inputs = operator.name in ("PAD", "RESIZE_NEAREST_NEIGHBOR")
    operator.inputs = operator.inputs[: 2 if two_inputs else 1]
    graph.inputs = [index for index in graph.inputs if index in operator.inputs]
    if operator.name not in ("AVERAGE_POOL_2D", "RESIZE_NEAREST_NEIGHBOR"):
        operator.options = _RELATIVE_OPTIONS.get(operator.name)
    output = graph.tensors[operator.outputs[0]]
    output.quantization = output.quantization and (
        fixed_quantization(operator.name, output.dtype) or output.quantization
    )
