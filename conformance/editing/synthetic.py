"""Made-up weights, inputs and scales, which owe nothing to the values that they replace."""

from math import prod, sqrt

import numpy as np

from opconform.editing.draft import Draft
from opconform.editing.refit import WEIGHTED
from opconform.harness.facts import operand
from opconform.harness.graph import ITEM_SIZES, Array, Graph, Operator, Quantization, Tensor
from opconform.subjects.samples import generate_samples

_STRUCTURAL = {
    (0,): "SPLIT TRANSPOSE_CONV FILL",
    (1,): "ARG_MAX ARG_MIN BROADCAST_TO CUMSUM EXPAND_DIMS MEAN MIRROR_PAD PAD PADV2 REDUCE_ALL REDUCE_ANY "
    "REDUCE_MAX REDUCE_MIN REDUCE_PROD RESHAPE RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR REVERSE_V2 SUM TILE "
    "TOPK_V2 TRANSPOSE",
    (1, 2): "BATCH_TO_SPACE_ND SLICE SPACE_TO_BATCH_ND SPLIT_V",
    (1, 2, 3): "STRIDED_SLICE",
}
_STRUCTURAL_INPUTS = {name: positions for positions, names in _STRUCTURAL.items() for name in names.split()}
_FIXED = {
    "SOFTMAX": (2**-8, -128),
    "LOGISTIC": (2**-8, -128),
    "TANH": (2**-7, 0),
    "L2_NORMALIZATION": (2**-7, 0),
    "LOG_SOFTMAX": (2**-4, 127),
}
"""The int8 output quantization that TFLite prescribes."""
_SPREAD = 74
"""The standard deviation of uniform 8-bit values."""


def structural_tensors(graph: Graph) -> set[int]:
    """Operands that hold axes, sizes or paddings: the form of a layer, and not something it has learnt."""
    return {
        index
        for operator in graph.operators
        for position, index in enumerate(operator.inputs)
        if position in _STRUCTURAL_INPUTS.get(operator.name, ())
    }


def fixed_quantization(operator: str, dtype: str) -> Quantization | None:
    if operator not in _FIXED or dtype not in ("int8", "uint8", "int16"):
        return None
    scale, zero_point = _FIXED[operator]
    if dtype == "int16":
        return Quantization((2**-15,), (0,)) if operator != "LOG_SOFTMAX" else None
    return Quantization((scale,), (zero_point + 128 * (dtype == "uint8"),))


def data_tensors(graph: Graph) -> list[int]:
    """The inputs and constants whose values are weights or data."""
    structural = structural_tensors(graph)
    return [
        index
        for index, tensor in enumerate(graph.tensors)
        if index not in structural and (tensor.data or index in graph.inputs)
    ]


def make_up_values(draft: Draft, indices: list[int], rng: np.random.Generator, style: str) -> None:
    """`style` is `random`, `zero` or `extreme`; it applies to constants."""
    graph = draft.graph
    samples = generate_samples(graph, int(rng.integers(2**32)), len(draft.source.input_sets))
    for index in indices:
        tensor = graph.tensors[index]
        if index in graph.inputs:
            draft.samples[index] = [inputs[graph.inputs.index(index)] for inputs in samples]
        elif tensor.dtype in ITEM_SIZES:
            draft.store(index, [_constant(tensor, rng, style)])
        else:
            tensor.data = rng.bytes(len(tensor.data or b""))


def _constant(tensor: Tensor, rng: np.random.Generator, style: str) -> Array:
    if style == "zero":
        return np.full(tensor.shape, tensor.zero_point)
    if "int" not in tensor.dtype:
        return rng.normal(0, 1, tensor.shape) if tensor.dtype != "bool" else rng.integers(0, 2, tensor.shape)
    limits = np.iinfo(tensor.dtype)
    if limits.bits <= 16:
        return rng.integers(limits.min + (limits.min < 0), limits.max, tensor.shape, endpoint=True)
    if tensor.quantization is None and style != "extreme":
        return rng.integers(0, 2, tensor.shape)  # Probably indices.
    largest = 2 ** int(rng.integers(16, min(limits.bits - 1, 42))) if style == "extreme" else 2**11
    return rng.integers(max(-largest, limits.min), largest, tensor.shape)


def make_up_scales(draft: Draft, rng: np.random.Generator) -> None:
    """Tensors that shared a scale and zero point still do, and the rest suit uniform random values."""
    graph = draft.graph
    old = [tensor.quantization for tensor in graph.tensors]
    chosen: dict[tuple[str, Quantization], Quantization] = {}

    def assign(index: int, scale: float | None = None, fixed: Quantization | None = None) -> None:
        tensor = graph.tensors[index]
        if before := old[index]:
            if fixed or (tensor.dtype, before) not in chosen:
                chosen[tensor.dtype, before] = fixed or _quantization(tensor, before, scale, rng)
            tensor.quantization, old[index] = chosen[tensor.dtype, before], None

    for operator in graph.operators:
        for index in operator.outputs:
            if fixed := fixed_quantization(operator.name, graph.tensors[index].dtype):
                assign(index, fixed=fixed)
    for operator in graph.operators:
        for index in operator.inputs:
            assign(index)
        for index in operator.outputs:
            assign(index, _output_scale(graph, operator))
        _derive_bias_scales(graph, operator)
    for index in range(len(graph.tensors)):
        assign(index)


def _quantization(
    tensor: Tensor, old: Quantization, scale: float | None, rng: np.random.Generator
) -> Quantization:
    """Of `old`, only the number of scales counts."""
    count = len(old.scales)
    typical = scale or (2**-12 if tensor.dtype == "int16" else 2**-5)
    scales = (typical * rng.uniform(0.6, 1.6, count)).astype(np.float32).tolist()
    middle = 128 if tensor.dtype == "uint8" else 0
    symmetric = tensor.data is not None or count > 1 or tensor.dtype not in ("int8", "uint8")
    zero_point = middle if symmetric else middle + int(rng.integers(-20, 21))
    return Quantization(tuple(scales), (zero_point,) * count, old.axis)


def _output_scale(graph: Graph, operator: Operator) -> float | None:
    if operator.name in WEIGHTED and (weights := operand(graph, operator, 1)) and weights.shape:
        data = graph.tensors[operator.inputs[WEIGHTED[operator.name][0]]]
        terms = prod(weights.shape) // max(
            1, weights.shape[-1 if operator.name == "DEPTHWISE_CONV_2D" else 0]
        )
        return data.scale * weights.scale * _SPREAD * sqrt(terms) * 1.5
    return None


def _derive_bias_scales(graph: Graph, operator: Operator) -> None:
    if operator.name in WEIGHTED:
        data, weights, bias = (
            operand(graph, operator, at) for at in (WEIGHTED[operator.name][0], 1, WEIGHTED[operator.name][1])
        )
        if data and weights and weights.quantization and bias and bias.quantization:
            scales = (np.float32(data.scale) * np.array(weights.quantization.scales, np.float32)).tolist()
            bias.quantization = Quantization(tuple(scales), (0,) * len(scales))
