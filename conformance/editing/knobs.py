"""The sizes and options of a graph that can be turned down."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from opconform.editing.draft import Draft
from opconform.editing.refit import WEIGHTED, Unfit, refit
from opconform.harness.case import Case
from opconform.harness.facts import operand
from opconform.harness.graph import Graph

_COUNTS = {
    "stride": ("stride_h", "stride_w"),
    "stride height": ("stride_h",),
    "stride width": ("stride_w",),
    "dilation": ("dilation_h_factor", "dilation_w_factor"),
    "dilation height": ("dilation_h_factor",),
    "dilation width": ("dilation_w_factor",),
    "filter height": ("filter_height",),
    "filter width": ("filter_width",),
}
_PLAIN_OPTIONS = {
    "padding": ("VALID", "VALID padding"),
    "fused_activation_function": ("NONE", "no fused activation"),
    "beta": (1.0, "beta 1"),
    **{name: (False, f"{name} off") for name in ("align_corners", "half_pixel_centers", "adj_x", "adj_y")},
}
_PADS = ("PAD", "PADV2", "MIRROR_PAD")
_IMAGE_AXES = {-4: "batch", -3: "height", -2: "width", -1: "channels"}


@dataclass(frozen=True)
class Knob:
    name: str
    turn: Callable[[Draft, int], None]
    present: int = 1
    lowest: int = 0
    is_switch: bool = False
    """It is made or not, and `name` says what it does."""

    def describe(self, value: int) -> str:
        return self.name if self.is_switch else f"{self.name} {self.present} -> {value}"


def switch(name: str, change: Callable[[Draft], None]) -> Knob:
    return Knob(name, lambda draft, _: change(draft), is_switch=True)


def turned(case: Case, settings: Iterable[tuple[Knob, int]]) -> Case | None:
    """The case with its knobs at these values, or None if that is no valid model."""
    draft = Draft.of(case)
    try:
        for knob, value in settings:
            if value != knob.present:
                knob.turn(draft, value)
        refit(draft)
    except (Unfit, LookupError, TypeError, ValueError, ZeroDivisionError):
        return None  # Also where the operands are not what a knob or a rule takes them for.
    return draft.case()


def size_knobs(graph: Graph, *, from_end: bool = False) -> Iterator[Knob]:
    """The axes of the inputs, which move together where they are equal, and each layer's output channels."""
    axes: dict[tuple[int, int], list[int]] = {}
    for index in graph.inputs:
        shape = graph.tensors[index].shape
        for axis in range(-len(shape), 0):
            axes.setdefault((axis, shape[axis]), []).append(index)
    for (axis, size), indices in axes.items():
        rank = len(graph.tensors[indices[0]].shape)
        name = _IMAGE_AXES[axis] if rank == 4 else f"axis {rank + axis} of the input"
        if size > 1:
            yield Knob(name, partial(_resize, indices, axis, from_end), size, 1)
    for operator in graph.operators:
        if operator.name in WEIGHTED and operator.name != "DEPTHWISE_CONV_2D":
            weights, bias = operand(graph, operator, 1), WEIGHTED[operator.name][1]
            indices = [operator.inputs[at] for at in (1, bias) if operand(graph, operator, at)]
            if weights and weights.data and weights.shape and weights.shape[0] > 1:
                yield Knob("output channels", partial(_resize, indices, 0, from_end), weights.shape[0], 1)


def option_knobs(graph: Graph) -> Iterator[Knob]:
    for position, operator in enumerate(graph.operators):
        options = operator.options or {}
        for name, keys in _COUNTS.items():
            values = {options.get(key, 1) for key in keys}
            if len(values) == 1 and (present := values.pop()) > 1:
                yield Knob(name, partial(_lower_options, position, keys), present, 1)
        for key, (plain, name) in _PLAIN_OPTIONS.items():
            if options.get(key, plain) != plain:
                yield switch(name, partial(set_option, position, key, plain))
        second = operand(graph, operator, 1)
        if second and second.data and operator.name in WEIGHTED and len(second.shape) == 4:
            for axis, name in ((1, "kernel height"), (2, "kernel width")):
                if second.shape[axis] > 1:
                    yield Knob(
                        name, partial(_resize, [operator.inputs[1]], axis, False), second.shape[axis], 1
                    )
        if second and second.data and operator.name in _PADS and (widest := int(second.array().max())) > 1:
            yield Knob("padding", partial(_lower_values, operator.inputs[1]), widest, 1)
        if second and second.data and (multiplier := options.get("depth_multiplier", 1)) > 1:
            yield Knob("depth multiplier", partial(_set_multiplier, position), multiplier, 1)


def set_option(position: int, key: str, value: object, draft: Draft) -> None:
    operator = draft.graph.operators[position]
    operator.options = (operator.options or {}) | {key: value}


def _lower_options(position: int, keys: tuple[str, ...], draft: Draft, value: int) -> None:
    options = draft.graph.operators[position].options or {}
    options.update({key: min(options[key], value) for key in keys})


def _resize(indices: list[int], axis: int, from_end: bool, draft: Draft, size: int) -> None:
    for index in indices:
        if size < draft.graph.tensors[index].shape[axis]:
            draft.resize(index, axis, size, from_end=from_end)


def _lower_values(index: int, draft: Draft, most: int) -> None:
    draft.store(index, [np.minimum(values, most) for values in draft.contents(index)])


def _set_multiplier(position: int, draft: Draft, multiplier: int) -> None:
    operator = draft.graph.operators[position]
    draft.resize(
        operator.inputs[1], -1, draft.source.graph.tensors[operator.inputs[0]].shape[-1] * multiplier
    )
    set_option(position, "depth_multiplier", multiplier, draft)
