import numpy as np
import pytest

from opconform.harness.graph import ABSENT, Graph, Operator, Tensor


@pytest.fixture
def chain():
    """Builds an unquantized graph from (name, further inputs, output shape, options), each feeding the next.

    A further input is a shape (a tuple), an int32 constant (a list), a Tensor, or None for an absent one.
    """

    def build(shape, *steps, dtype="float32"):
        graph = Graph()

        def add(operand):
            if isinstance(operand, list):
                operand = Tensor("", np.shape(operand), "int32", data=np.int32(operand).tobytes())
            elif isinstance(operand, tuple):
                operand = Tensor("", operand, dtype)
            return ABSENT if operand is None else graph.add_tensor(operand)

        last = add(shape)
        for name, operands, out_shape, options in steps:
            inputs, last = [last, *map(add, operands)], add(out_shape)
            graph.operators.append(Operator(name, inputs, [last], options))
        graph.inputs, graph.outputs = graph.fed_inputs(graph.operators), [last]
        return graph

    return build
