"""The traits of an operator: single values that a pattern can speak of.

A trait that comes from facts is named by its expression in the rule language, so that a pattern can be
written as a rule. One that only the generator knows is named `axis:NAME`.
"""

from collections.abc import Hashable, Mapping
from math import prod
from typing import Any

AXIS = "axis:"

# Where two traits tell the same story, the earlier one tells it.
LABELS = {
    "dtype": "type",
    "padding": "padding",
    "stride_h": "stride height",
    "stride_w": "stride width",
    "max(stride_h, stride_w)": "stride",
    "kernel_h": "kernel height",
    "kernel_w": "kernel width",
    "max(kernel_h, kernel_w)": "kernel side",
    "kernel_h * kernel_w": "kernel area",
    "dilation_h_factor": "dilation height",
    "dilation_w_factor": "dilation width",
    "max(dilation_h_factor, dilation_w_factor)": "dilation",
    "dilated_h": "dilated kernel height",
    "dilated_w": "dilated kernel width",
    "dilated_h * dilated_w": "dilated kernel area",
    "groups": "groups",
    "depth_multiplier": "depth multiplier",
    "fused_activation_function": "activation",
    "out_dtype": "output type",
    "weight_dtype": "weight type",
    "bias_dtype": "bias type",
    "bias_bits": "bias bits",
    "per_channel": "per-channel scales",
    "rank": "rank",
    "len(out_shape)": "output rank",
    "prod(shape[:-3])": "batch",
    "shape[-3]": "input height",
    "shape[-2]": "input width",
    "shape[-1]": "input depth",
    "out_shape[-3]": "output height",
    "out_shape[-2]": "output width",
    "out_shape[-1]": "output depth",
    "max(shape)": "longest input axis",
    "max(out_shape)": "longest output axis",
    "prod(shape)": "input elements",
    "weight_sum": "weight sum",
    "max(pads)": "widest padding",
    "zero_points[0]": "input zero point",
    "out_zero_point": "output zero point",
    "scales[0] == out_scale and zero_points[0] == out_zero_point": "equal input and output quantization",
    "input_shapes[0] != input_shapes[1]": "broadcasting",
    "constant_inputs[0]": "a constant first input",
    "constant_inputs[1]": "a constant second input",
    "constant_inputs[2]": "a constant third input",
    "prod(shape[a] for a in input_values[1])": "reduced elements",
    "max(shape[a] for a in input_values[1])": "longest reduced axis",
    "any(a % rank == rank - 1 for a in input_values[1])": "reduction over depth",
    "min(shape[-3:])": "smallest of height, width and depth",
}
_UNSPOKEN = frozenset({"op", "out_scale", "filter_height", "filter_width"})
_REDUCTIONS = frozenset(
    {"MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD", "REDUCE_ANY", "REDUCE_ALL"}
)
_BROADCASTING = frozenset({"ADD", "SUB", "MUL", "DIV", "MINIMUM", "MAXIMUM", "SQUARED_DIFFERENCE", "PRELU"})


def label(trait: str) -> str:
    return LABELS.get(trait) or trait.removeprefix(AXIS).replace("_", " ")


def traits_of(facts: Mapping[str, Any], axes: Mapping[str, Any]) -> dict[str, Hashable]:
    traits = {
        name: value for name, value in facts.items() if type(value) is not list and name not in _UNSPOKEN
    }
    if (shape := facts.get("shape")) and (out_shape := facts.get("out_shape")) is not None:
        _add_tensor_traits(traits, facts, shape, out_shape)
    for first, second in (
        ("stride_h", "stride_w"),
        ("kernel_h", "kernel_w"),
        ("dilation_h_factor", "dilation_w_factor"),
    ):
        if first in facts and second in facts:
            traits[f"max({first}, {second})"] = max(facts[first], facts[second])
    if "pads" in facts:
        traits["kernel_h * kernel_w"] = facts["kernel_h"] * facts["kernel_w"]
        traits["dilated_h * dilated_w"] = facts["dilated_h"] * facts["dilated_w"]
        traits["max(pads)"] = max(facts["pads"])
    for name, value in axes.items():
        if name != "op":
            traits[AXIS + name] = _hashable(value)
    return traits


def _add_tensor_traits(
    traits: dict[str, Hashable], facts: Mapping[str, Any], shape: list[int], out_shape: list[int]
) -> None:
    traits["len(out_shape)"] = len(out_shape)
    traits["prod(shape[:-3])"] = prod(shape[:-3])
    traits["prod(shape)"] = prod(shape)
    for name, sizes in (("shape", shape), ("out_shape", out_shape)):
        traits[f"max({name})"] = max(sizes, default=None)
        for axis in (-3, -2, -1):
            traits[f"{name}[{axis}]"] = sizes[axis] if len(sizes) >= -axis else None
    scale, zero_point = facts["scales"][0], facts["zero_points"][0]
    traits["zero_points[0]"] = zero_point
    same = scale == facts["out_scale"] and zero_point == facts["out_zero_point"]
    traits["scales[0] == out_scale and zero_points[0] == out_zero_point"] = same
    for position, constant in enumerate(facts["constant_inputs"][:3]):
        traits[f"constant_inputs[{position}]"] = constant
    if len(shapes := facts["input_shapes"]) != 2:
        return
    if facts["op"] in _BROADCASTING:
        traits["input_shapes[0] != input_shapes[1]"] = shapes[0] != shapes[1]
    elif facts["op"] in _REDUCTIONS and (axes := facts["input_values"][1]):
        rank = len(shape)
        traits["prod(shape[a] for a in input_values[1])"] = prod(shape[a % rank] for a in axes)
        traits["max(shape[a] for a in input_values[1])"] = max(shape[a % rank] for a in axes)
        traits["any(a % rank == rank - 1 for a in input_values[1])"] = any(a % rank == rank - 1 for a in axes)
        traits["min(shape[-3:])"] = min(shape[-3:])


def _hashable(value: Any) -> Hashable:
    return (
        tuple(map(_hashable, value)) if type(value) is list else repr(value) if type(value) is dict else value
    )
