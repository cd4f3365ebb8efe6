"""Facts about the slices, joins and reshapes around an operator, which compilers fold into it."""

from collections.abc import Iterator, Sequence
from itertools import dropwhile
from typing import Any

from opconform.harness.graph import ABSENT, Graph

_RESHAPES = ("RESHAPE", "SQUEEZE", "EXPAND_DIMS")
_CUTS = ("SLICE", "STRIDED_SLICE", "SPLIT", "SPLIT_V", "UNPACK")
_JOINS = ("CONCATENATION", "PACK", "PAD", "PADV2", "MIRROR_PAD")


def add_layout_facts(graph: Graph, facts: Sequence[dict[str, Any]]) -> None:
    """`facts` has each operator's own facts, in the graph's order."""
    whole = [(operator, own) for operator, own in zip(graph.operators, facts, strict=True) if "shape" in own]
    reshapes = [(op.inputs[0], op.outputs[0]) for op, own in whole if _only_reshapes(own)]
    before, after = {new: old for old, new in reshapes}, dict(reshapes)
    cuts = {index: own for op, own in whole if op.name in _CUTS for index in op.outputs}
    joins = {index: own["out_shape"] for op, own in whole if op.name in _JOINS for index in op.inputs}
    for operator, own in whole:
        inputs = [index for index in operator.inputs if index != ABSENT]
        sources = [_cut_behind(graph, index, before, cuts) for index in inputs]
        if any(sources):
            own["cut_from"] = [cut and cut["shape"] for cut in sources]
            own["cut_strides"] = [cut and cut.get("slice_strides", [1] * cut["rank"]) for cut in sources]
        onwards = list(_chain(operator.outputs[0], after))
        if len(onwards) > 1:
            own["reshaped_to"] = list(graph.tensors[onwards[-1]].shape)
        if len(aside := list(_chain(inputs[0], after))) > 1:
            own["input_reshaped_to"] = list(graph.tensors[aside[-1]].shape)
        if joined := next((joins[index] for index in onwards if index in joins), None):
            own["joined_into"] = joined


def _only_reshapes(facts: dict[str, Any]) -> bool:
    """So does a TRANSPOSE that moves nothing but axes of size 1."""
    if facts["op"] != "TRANSPOSE":
        return facts["op"] in _RESHAPES
    order, shape = facts["input_values"][-1] or [], facts["shape"]
    if sorted(order) != list(range(len(shape))):
        return False
    moved = [axis for axis in order if shape[axis] > 1]
    return moved == sorted(moved)


def _chain(index: int, links: dict[int, int]) -> Iterator[int]:
    """A tensor, and those that `links` lead to. Bounded, as a broken model may hold a cycle."""
    for _ in range(len(links) + 1):
        yield index
        if index not in links:
            return
        index = links[index]


def _cut_behind(
    graph: Graph, index: int, before: dict[int, int], cuts: dict[int, dict[str, Any]]
) -> dict[str, Any] | None:
    """The facts of the slice that gives a tensor, if the tensor still has the window's axes."""
    *_, origin = _chain(index, before)
    if (cut := cuts.get(origin)) is None:
        return None
    window = list(graph.tensors[origin].shape)
    if "slice_begin" in cut:
        bounds = zip(cut["slice_begin"], cut["slice_end"], cut["slice_strides"], strict=True)
        window = [len(range(*bound)) for bound in bounds]
    elif cut["op"] == "UNPACK" and "axes" in cut:
        window.insert(cut["axes"][0], 1)
    return cut if _without_leading_ones(window) == _without_leading_ones(graph.tensors[index].shape) else None


def _without_leading_ones(shape: Sequence[int]) -> list[int]:
    return list(dropwhile(lambda size: size == 1, shape))
