"""The sets of reference kernels, by name."""

from collections.abc import Callable
from importlib.util import find_spec

from opconform.harness.graph import Graph, TensorSet
from opconform.harness.references import interpreters

LITERT = "litert"
MICRO = "tflite-micro"


class NoAnswer(Exception):
    """The reference cannot say what is right for this model."""


def _layout(graph: Graph) -> interpreters.Layout:
    return [(tensor.dtype, tensor.shape) for tensor in graph.input_tensors]


def _litert(model: bytes, graph: Graph, input_sets: list[TensorSet]) -> list[TensorSet]:
    return interpreters.run_litert(model, _layout(graph), input_sets)


def _micro(model: bytes, graph: Graph, input_sets: list[TensorSet]) -> list[TensorSet]:
    if find_spec("tflite_micro") is None:
        raise NoAnswer(f"{MICRO} is not built for this platform")
    arena = 2**16 + 1024 * len(graph.tensors) + 10 * sum(tensor.nbytes for tensor in graph.tensors)
    return interpreters.run_micro(model, _layout(graph), len(graph.outputs), input_sets, min(arena, 2**30))


_KERNELS: dict[str, Callable[[bytes, Graph, list[TensorSet]], list[TensorSet]]] = {
    LITERT: _litert,
    MICRO: _micro,
}


def other_reference(name: str) -> str:
    """The reference that gives the second opinion, and stands in where `name` has no answer."""
    return LITERT if name == MICRO else MICRO


def run_kernels(name: str, model: bytes, graph: Graph, input_sets: list[TensorSet]) -> list[TensorSet]:
    """The whole model in one interpreter, with no policy applied."""
    try:
        output_sets = _KERNELS[name](model, graph, input_sets)
    except (RuntimeError, ValueError, TypeError) as error:
        raise NoAnswer(f"{name}: {' '.join(str(error).split())}") from None
    sizes = [tensor.nbytes for tensor in graph.output_tensors]
    if any([len(data) for data in outputs] != sizes for outputs in output_sets):
        raise NoAnswer(f"{name}: an output has another size than the model declares")
    return output_sets
