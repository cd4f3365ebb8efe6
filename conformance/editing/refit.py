"""After a change of shapes or options, brings the constants and the shapes downstream into line."""

from collections.abc import Callable
from math import prod

import numpy as np
from msgspec import structs

from opconform.editing.draft import Draft
from opconform.harness.facts import operand
from opconform.harness.graph import ABSENT, Graph, Operator, Tensor
from opconform.harness.isolation import Returned, shared_child
from opconform.harness.tflite import write_model

WEIGHTED = {
    "CONV_2D": (0, 2),
    "DEPTHWISE_CONV_2D": (0, 2),
    "FULLY_CONNECTED": (0, 2),
    "TRANSPOSE_CONV": (2, 3),
}
"""Where these have their data input and their bias. The weights come second in all."""
BROADCASTING = ("ADD", "SUB", "MUL", "DIV", "MINIMUM", "MAXIMUM", "SQUARED_DIFFERENCE", "PRELU")

_TIME_LIMIT = 30


class Unfit(Exception):
    """The change leaves no valid graph."""


def refit(draft: Draft) -> None:
    old, new = draft.source.graph, draft.graph
    for before, operator in zip(old.operators, new.operators, strict=True):
        if _layout(old, before) == _layout(new, operator):
            continue
        if operator.name in _RULES:
            _RULES[operator.name](draft, before, operator)
        for index, shape in zip(operator.outputs, _output_shapes(new, operator), strict=True):
            if 0 in shape and 0 not in new.tensors[index].shape:
                raise Unfit
            new.tensors[index].shape = shape


def set_integers(draft: Draft, index: int, values: list[int]) -> None:
    """Give a vector of sizes or positions new values."""
    draft.graph.tensors[index].shape = (len(values),)
    draft.store(index, [np.array(values)] * len(draft.contents(index)))


def _layout(graph: Graph, operator: Operator) -> object:
    inputs = [graph.tensors[index] for index in operator.inputs if index != ABSENT]
    return operator.options, [(t.shape, None if t.quantization else t.data) for t in inputs]


def _output_shapes(graph: Graph, operator: Operator) -> list[tuple[int, ...]]:
    single = graph.cut([operator], operator.outputs)
    models = [write_model(_in_float(single))]
    if operator.name not in WEIGHTED:
        models.append(write_model(single))
    (reply,) = shared_child("opconform.editing.shapes").map("output_shapes", [(models,)], _TIME_LIMIT)
    if not isinstance(reply, Returned) or reply.value is None:
        raise Unfit
    return list(reply.value)


def _in_float(single: Graph) -> Graph:
    """The same shapes with no values. LiteRT has every float kernel, but not every integer one."""
    (operator,) = single.operators
    inputs = list(operator.inputs)
    numeric = [
        bool(t.quantization) or t.dtype in ("int8", "uint8", "int16", "float32") for t in single.tensors
    ]
    tensors = [
        Tensor(tensor.name, tensor.shape, "float32", variable=tensor.variable) if is_numeric else tensor
        for tensor, is_numeric in zip(single.tensors, numeric, strict=True)
    ]
    if operator.name in WEIGHTED:
        bias = WEIGHTED[operator.name][1]
        given = operand(single, operator, bias)
        channels = tensors[inputs[1]].shape[-1 if operator.name == "DEPTHWISE_CONV_2D" else 0]
        inputs[bias:] = [len(tensors)]
        tensors.append(Tensor("bias", given.shape if given else (channels,), "float32"))
    options = operator.options and {k: v for k, v in operator.options.items() if k != "quantized_bias_type"}
    twin = Graph(tensors, [structs.replace(operator, inputs=inputs, options=options, version=1)])
    return twin.cut(twin.operators, single.outputs)


def _shapes(draft: Draft, index: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """A tensor's shape before the change, and now."""
    return draft.source.graph.tensors[index].shape, draft.graph.tensors[index].shape


def _fit_weights(draft: Draft, before: Operator, operator: Operator) -> None:
    data, bias = WEIGHTED[operator.name]
    old, new = _shapes(draft, operator.inputs[data])
    weights = draft.graph.tensors[operator.inputs[1]]
    if weights.data and operator.name == "FULLY_CONNECTED" and old[-1] != weights.shape[-1]:
        draft.resize(operator.inputs[1], -1, prod(new) * weights.shape[-1] // prod(old) or 1)
    elif weights.data:
        depth, rest = divmod(weights.shape[-1] * new[-1], old[-1])
        if rest:
            raise Unfit
        draft.resize(operator.inputs[1], -1, depth)
    depthwise = operator.name == "DEPTHWISE_CONV_2D"
    if operand(draft.graph, operator, bias):
        draft.resize(operator.inputs[bias], -1, weights.shape[-1 if depthwise else 0])
    if operator.name == "TRANSPOSE_CONV":
        options = operator.options or {}
        strides = options["stride_h"], options["stride_w"]
        sizes = [
            size * stride if options["padding"] == "SAME" else (size - 1) * stride + kernel
            for size, stride, kernel in zip(new[1:3], strides, weights.shape[1:3], strict=True)
        ]
        set_integers(draft, operator.inputs[0], [new[0], *sizes, weights.shape[0]])


def _fit_broadcast(draft: Draft, before: Operator, operator: Operator) -> None:
    for constant, other in (operator.inputs, operator.inputs[::-1]):
        if draft.graph.tensors[constant].data:
            old, new = _shapes(draft, other)
            shape = draft.graph.tensors[constant].shape
            for axis in range(-min(len(shape), len(old), len(new)), 0):
                if shape[axis] == old[axis]:
                    draft.resize(constant, axis, new[axis])


def _fit_reshape(draft: Draft, before: Operator, operator: Operator) -> None:
    old, new = _shapes(draft, operator.inputs[0])
    shape = list(draft.source.graph.tensors[before.outputs[0]].shape)
    for was, now in zip(old, new, strict=False):
        if was != now and was in shape:
            shape[shape.index(was)] = now
    for axis in sorted(range(len(shape)), key=lambda axis: shape[axis] == 1):
        if prod(shape) != prod(new):
            size, rest = divmod(prod(new) * shape[axis], prod(shape))
            shape[axis] = 1 if rest else size
    if shape and prod(shape) != prod(new):
        shape = [1] * (len(shape) - 1) + [prod(new)]
    if operand(draft.graph, operator, 1):
        set_integers(draft, operator.inputs[1], shape)
    if operator.options and operator.options.get("new_shape"):
        operator.options["new_shape"] = shape


def _fit_slice(draft: Draft, before: Operator, operator: Operator) -> None:
    """LiteRT checks the bounds only when it runs."""
    shape = draft.graph.tensors[operator.inputs[0]].shape
    begin, size = (draft.contents(index)[0].tolist() for index in operator.inputs[1:3])
    begin = [min(start, length - 1) for start, length in zip(begin, shape, strict=True)]
    size = [min(count, length - start) for start, count, length in zip(begin, size, shape, strict=True)]
    set_integers(draft, operator.inputs[1], begin)
    set_integers(draft, operator.inputs[2], size)


def _fit_resize(draft: Draft, before: Operator, operator: Operator) -> None:
    old, new = _shapes(draft, operator.inputs[0])
    size = draft.contents(operator.inputs[1])[0].tolist()
    corner = int(bool((operator.options or {}).get("align_corners")))
    sizes = [
        wanted if was == now else max(1, (wanted - corner) * (now - corner) // (was - corner) + corner)
        for wanted, was, now in zip(size, old[1:3], new[1:3], strict=True)
    ]
    set_integers(draft, operator.inputs[1], sizes)


_RULES: dict[str, Callable[[Draft, Operator, Operator], None]] = {
    **dict.fromkeys(WEIGHTED, _fit_weights),
    **dict.fromkeys(BROADCASTING, _fit_broadcast),
    **dict.fromkeys(("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"), _fit_resize),
    "RESHAPE": _fit_reshape,
    "SLICE": _fit_slice,
}
