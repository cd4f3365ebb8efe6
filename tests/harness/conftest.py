import numpy as np
import pytest

from opconform.harness.case import Case
from opconform.harness.graph import ABSENT, Graph, Operator, Quantization, Tensor
from opconform.harness.tflite import write_model


def _single(op, inputs, output, options=None, feed=None):
    """A case of one operator. An input of None is left out; `feed` fills the others that lack data."""
    graph = Graph()
    operands = [ABSENT if tensor is None else graph.add_tensor(tensor) for tensor in inputs]
    graph.inputs = [index for index in operands if index != ABSENT and graph.tensors[index].data is None]
    graph.outputs = [graph.add_tensor(output)]
    graph.operators = [Operator(op, operands, graph.outputs, options)]
    data = [
        np.asarray(values, t.dtype).tobytes() for values, t in zip(feed, graph.input_tensors, strict=True)
    ]
    return Case(id=op, model=write_model(graph), graph=graph, input_sets=[data])


def _tensor(name, shape, dtype, scale=1.0, zero_point=0, values=None):
    scales = tuple(np.atleast_1d(np.float32(scale)).tolist())
    data = None if values is None else np.asarray(values, dtype).tobytes()
    return Tensor(name, tuple(shape), dtype, Quantization(scales, (zero_point,) * len(scales)), data)


@pytest.fixture
def single():
    return _single


@pytest.fixture
def tensor():
    return _tensor
