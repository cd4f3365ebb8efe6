"""Quantized NEG between equal scales, where the answer needs no rounding."""

import numpy as np

from opconform.harness.graph import Graph, TensorSet


def negate(graph: Graph, input_sets: list[TensorSet]) -> list[TensorSet]:
    """Run a graph whose only operator is NEG."""
    (operator,) = graph.operators
    data, output = graph.tensors[operator.inputs[0]], graph.tensors[operator.outputs[0]]
    span = np.iinfo(output.dtype)
    output_sets = []
    for inputs in input_sets:
        negated = output.zero_point + data.zero_point - data.array(next(iter(inputs), None)).astype(np.int64)
        output_sets.append([np.clip(negated, span.min, span.max).astype(output.dtype).tobytes()])
    return output_sets
