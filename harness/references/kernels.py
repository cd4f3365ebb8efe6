"""The sets of reference kernels, by name."""

from functools import cache
from importlib import metadata
from importlib.util import find_spec
from math import inf

from packaging.version import Version

from opconform.harness.errors import UsageError
from opconform.harness.graph import Graph, TensorSet
from opconform.harness.isolation import Returned, shared_child
from opconform.harness.references import interpreters
from opconform.harness.tflite import BUILTIN_CODES

LITERT = "litert"
MICRO = "tflite-micro"
RUNTIME = "tflite-runtime"
NAMES = (LITERT, MICRO, RUNTIME)
RUNTIME_VERSION = "2.14.0"
"""Its last release."""
_LITERT_RELEASES = ("1.0.1", "1.2.0", "1.3.0", "1.4.0", "2.0.3", "2.1.2", "2.2.0", "2.3.0", "2.4.1")
"""Those that were tried, to suggest after a typing mistake."""
_WITH_OWN_STATE = ("VAR_HANDLE", "RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL", "MULTINOMIAL")


class NoAnswer(Exception):
    """The reference cannot say what is right for this model."""


def require(name: str) -> None:
    """Make a reference ready before any case's time limit runs, or say why it cannot be."""
    if name == MICRO and find_spec("tflite_micro") is None:
        raise UsageError(f"{MICRO} is built only for Linux on x86-64")
    _own_python(name)


@cache
def _own_python(name: str) -> str | None:
    """The interpreter of a reference whose pins clash with opconform's own."""
    version = name.partition("@")[2]
    if name != RUNTIME and (not version or version == metadata.version("ai-edge-litert")):
        return None
    from opconform.harness.environments import release_python

    if name == RUNTIME:
        return release_python(RUNTIME, RUNTIME_VERSION, also=["numpy<2"], pythons=">=3.8,<3.12")
    also = ["numpy<2"] if Version(version) < Version("1.1") else []
    pythons = ">=3.9,<3.13" if Version(version) < Version("1.3") else ""
    return release_python("ai-edge-litert", version, known=_LITERT_RELEASES, also=also, pythons=pythons)


def _run(name: str, model: bytes, graph: Graph, input_sets: list[TensorSet]) -> list[TensorSet]:
    layout = [(tensor.dtype, tensor.shape) for tensor in graph.input_tensors]
    if name == MICRO:
        if find_spec("tflite_micro") is None:
            raise NoAnswer(f"{MICRO} is not built for this platform")
        arena = 2**16 + 1024 * len(graph.tensors) + 10 * sum(tensor.nbytes for tensor in graph.tensors)
        return interpreters.run_micro(model, layout, len(graph.outputs), input_sets, min(arena, 2**30))
    if (python := _own_python(name)) is None:
        return interpreters.run_litert(model, layout, input_sets)
    function = "run_tflite_runtime" if name == RUNTIME else "run_litert"
    # No time limit: the caller is isolated itself, and this child dies with it.
    (reply,) = shared_child(interpreters.__file__, python).map(function, [(model, layout, input_sets)], inf)
    if not isinstance(reply, Returned):
        raise RuntimeError(reply.message.removeprefix("RuntimeError: "))
    output_sets: list[TensorSet] = reply.value
    return output_sets


def _may_have_state(graph: Graph) -> bool:
    return (
        graph.partial
        or any(tensor.variable or tensor.dtype == "resource" for tensor in graph.tensors)
        or any(op.name not in BUILTIN_CODES or op.name in _WITH_OWN_STATE for op in graph.operators)
    )


def other_reference(name: str) -> str:
    """The reference that gives the second opinion, and stands in where `name` has no answer."""
    return LITERT if name == MICRO else MICRO


def run_kernels(name: str, model: bytes, graph: Graph, input_sets: list[TensorSet]) -> list[TensorSet]:
    """The whole model in one interpreter, with no policy applied."""
    apart = len(input_sets) > 1 and _may_have_state(graph)
    try:
        batches = [[inputs] for inputs in input_sets] if apart else [input_sets]
        output_sets = [outputs for batch in batches for outputs in _run(name, model, graph, batch)]
    except (RuntimeError, ValueError, TypeError) as error:
        raise NoAnswer(f"{name}: {' '.join(str(error).split())}") from None
    sizes = [tensor.nbytes for tensor in graph.output_tensors]
    if any([len(data) for data in outputs] != sizes for outputs in output_sets):
        raise NoAnswer(f"{name}: an output has another size than the model declares")
    return output_sets
