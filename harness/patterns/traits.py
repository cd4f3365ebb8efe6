"""The traits of an operator: single values that a pattern can speak of.

A trait that comes from facts is named by its expression in the rule language, so that a pattern can be
written as a rule. One that only the generator knows is named `axis:NAME`.
"""

from collections.abc import Hashable, Mapping
from functools import lru_cache
from math import frexp, prod
from typing import Any

AXIS = "axis:"

# Where two traits tell the same story, the earlier one tells it.
_STEP_H, _STEP_W = "stride_h if out_shape[1] > 1 else 1", "stride_w if out_shape[2] > 1 else 1"
_STEP = f"max({_STEP_H}, {_STEP_W})"
_SAME_QUANTIZATION = "scales[0] == out_scale and zero_points[0] == out_zero_point"
_ALL_SAME_QUANTIZATION = (
    "all(s == out_scale for s in scales) and all(z == out_zero_point for z in zero_points)"
)
_LOWEST_RANK = "min(len(s) for s in input_shapes)"
_VARIABLE_SCALAR = "any(len(input_shapes[i]) == 0 and not constant_inputs[i] for i in [0, 1])"
_PADDED = "max(pads) > 0"
_BATCH_AXIS = "shape[-4] if rank > 3 else 1"
_EQUAL_STRIDES = "stride_h == stride_w"
_ONE_DIMENSIONAL = "(shape[1] == kernel_h == stride_h == 1) or (shape[2] == kernel_w == stride_w == 1)"
_SEVERAL_PIXELS = "shape[1] * shape[2] > 1"
_FACTORS = (
    "[(out_shape[a] - align_corners) / (shape[a] - align_corners) if shape[a] - align_corners > 0 else 0"
    " for a in (1, 2) if max(shape[a], out_shape[a]) > 1]"
)
_LARGEST_FACTOR = f"max([1] + {_FACTORS})"
_EQUAL_FACTORS = f"all(f == max({_FACTORS}) for f in {_FACTORS})"
_EVEN_FACTORS = f"all(f >= 1 and power_of_two(f) for f in {_FACTORS})"
_STRIDED_OUTSIDE = "prod(input_values[3]) != prod(input_values[3][-3:-1])"
LABELS = {
    "dtype": "type",
    "padding": "padding",
    _PADDED: "SAME padding (that does pad)",
    "stride_h": "stride height",
    "stride_w": "stride width",
    "max(stride_h, stride_w)": "stride",
    _STEP_H: "effective stride height",
    _STEP_W: "effective stride width",
    _STEP: "effective stride",
    _EQUAL_STRIDES: "equal strides",
    _ONE_DIMENSIONAL: "a one-dimensional input, kernel and stride",
    _SEVERAL_PIXELS: "an input of several pixels",
    _LARGEST_FACTOR: "scale factor",
    _EQUAL_FACTORS: "equal scale factors",
    _EVEN_FACTORS: "power-of-two enlargement",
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
    "bias_max": "largest bias",
    "bias_min": "smallest bias",
    "weight_sum": "weight sum",
    "per_channel": "per-channel scales",
    "rank": "rank",
    _VARIABLE_SCALAR: "a variable scalar input",
    _LOWEST_RANK: "lowest input rank",
    "len(out_shape)": "output rank",
    "prod(shape[:-3])": "batch",
    _BATCH_AXIS: "batch (the fourth axis from last)",
    "prod(shape)": "input elements",
    "prod(shape[:-1])": "input elements per channel",
    "max(shape)": "longest input axis",
    "shape[-3]": "input height",
    "shape[-2]": "input width",
    "shape[-1]": "input depth",
    "max(out_shape)": "longest output axis",
    "out_shape[-3]": "output height",
    "out_shape[-2]": "output width",
    "out_shape[-1]": "output depth",
    "all(constant_inputs[1:2])": "constant weights",
    "all(constant_inputs[2:])": "constant bias",
    "all(constant_inputs[3:])": "constant bias",
    "all(constant_inputs[1:])": "constant parameters",
    "constant_inputs[0]": "constant first input",
    "constant_inputs[1]": "constant second input",
    "input_shapes[0] != input_shapes[1]": "broadcasting",
    _SAME_QUANTIZATION: "equal input and output quantization",
    _ALL_SAME_QUANTIZATION: "equal quantization of all tensors",
    "prod(shape[a] for a in axes)": "reduced elements",
    "max(shape[a] for a in axes)": "longest reduced axis",
    "rank - 1 in axes": "work along the depth",
    "rank - 4 in axes": "work along the batch",
    "min(shape[-3:])": "least of height, width and depth",
    "max(slice_strides)": "largest slice stride",
    "min(slice_strides)": "smallest slice stride",
    _STRIDED_OUTSIDE: "a stride outside height and width",
    "max(pads)": "widest padding",
    "zero_points[0]": "input zero point",
    "out_zero_point": "output zero point",
}
DRAWN = frozenset({"bias_min", "bias_max", "weight_sum", "zero_points[0]", "out_zero_point"})
"""These vary with the random data, so they fit a few cases by chance more easily than others."""

DEPTHS = ("shape[-1]", "out_shape[-1]")
"""One channel is often a case of its own. Any other bound on these says little."""

_TELLING_SHAPES = (
    _STEP_H,
    _STEP_W,
    _STEP,
    _VARIABLE_SCALAR,
    *DEPTHS,
    "prod(shape[:-3])",
    _BATCH_AXIS,
    _ONE_DIMENSIONAL,
    _SEVERAL_PIXELS,
    _LARGEST_FACTOR,
    _EQUAL_FACTORS,
    _EVEN_FACTORS,
)
_STRUCTURAL_SHAPES = (_LOWEST_RANK, "len(out_shape)", "input_shapes[0] != input_shapes[1]")
_DATA_AXES = ("data", "input_range", "other_range", "zero_point", "scaling", "height", "width", "depth")
_UNSPOKEN = frozenset({"op", "out_scale", "filter_height", "filter_width"})
_REDUCTIONS = ("MEAN", "SUM", "REDUCE_", "ARG_")
_WITH_PARAMETERS = (
    *_REDUCTIONS,
    *("EXPAND_DIMS", "GATHER", "MIRROR_PAD", "PAD", "RESHAPE", "RESIZE_", "REVERSE_V2"),
    *("SLICE", "SPLIT_V", "STRIDED_SLICE", "TILE", "TRANSPOSE"),
)
"""Their second input is no operand, even where the data is int32 like it."""
_PAIRS = (("stride_h", "stride_w"), ("kernel_h", "kernel_w"), ("dilation_h_factor", "dilation_w_factor"))
_SIDES = [(name, axis, f"{name}[{axis}]") for name in ("shape", "out_shape") for axis in (-3, -2, -1)]

Traits = dict[str, Hashable]


def label(trait: str) -> str:
    return LABELS.get(trait) or trait.removeprefix(AXIS).replace("_", " ")


def suspicion(trait: str) -> float:
    """How much more evidence than usual it takes to blame a trait, in nats."""
    if trait.startswith(AXIS):
        return 1.1  # A fact that says the same holds for any model.
    if trait in DRAWN:
        return 1.0
    if "shape" in trait and trait not in _TELLING_SHAPES:
        return 0.9
    return 0.2 if trait.startswith("max(") else 0.0


@lru_cache(maxsize=4096)
def is_incidental(trait: str) -> bool:
    """Whether it says how much or what data a case has. More data shows any fault more often."""
    sized = "shape" in trait and trait not in _TELLING_SHAPES and trait not in _STRUCTURAL_SHAPES
    return sized or trait in DRAWN or trait.removeprefix(AXIS) in _DATA_AXES


def opposite(trait: str) -> str:
    """The words for a trait that is false or absent."""
    if trait == _PADDED:
        return "VALID padding (or SAME that pads nothing)"
    if trait == _SEVERAL_PIXELS:
        return "an input of one pixel"
    first, _, rest = (name := label(trait)).partition(" ")
    turned = {"constant": "variable", "equal": "unequal", "a": "no"}
    return f"{turned[first]} {rest}" if first in turned and rest else f"no {name.removesuffix(' type')}"


def traits_of(facts: Mapping[str, Any], axes: Mapping[str, Any]) -> Traits:
    traits = {
        name: value for name, value in facts.items() if type(value) is not list and name not in _UNSPOKEN
    }
    if "out_shape" in facts:
        _add_shape_traits(traits, facts)
        _add_input_traits(traits, facts)
    if "align_corners" in facts and len(facts.get("shape", ())) == len(facts.get("out_shape", ())) == 4:
        _add_resize_traits(traits, facts)
    if "pads" in facts:
        _add_window_traits(traits, facts)
    for name, value in axes.items():
        if name != "op":
            traits[AXIS + name] = _hashable(value) if type(value) in (list, dict) else value
    return traits


def _add_shape_traits(traits: Traits, facts: Mapping[str, Any]) -> None:
    shape, out_shape = facts["shape"], facts["out_shape"]
    traits["len(out_shape)"] = len(out_shape)
    traits["prod(shape[:-3])"] = prod(shape[:-3])
    if facts["op"].startswith(_REDUCTIONS):
        traits[_BATCH_AXIS] = shape[-4] if len(shape) > 3 else 1
    traits["prod(shape[:-1])"] = prod(shape[:-1])
    traits["prod(shape)"] = prod(shape)
    traits["max(shape)"] = max(shape, default=None)
    traits["max(out_shape)"] = max(out_shape, default=None)
    for name, axis, trait in _SIDES:
        traits[trait] = facts[name][axis] if len(facts[name]) >= -axis else None
    if axes := facts.get("axes"):
        traits["rank - 1 in axes"] = len(shape) - 1 in axes
        traits["rank - 4 in axes"] = len(shape) - 4 in axes
        if facts["op"].startswith(_REDUCTIONS):
            traits["prod(shape[a] for a in axes)"] = prod(shape[axis] for axis in axes)
            traits["max(shape[a] for a in axes)"] = max(shape[axis] for axis in axes)
            traits["min(shape[-3:])"] = min(shape[-3:])
    if steps := facts.get("slice_strides"):
        traits["max(slice_strides)"], traits["min(slice_strides)"] = max(steps), min(steps)
    if facts["op"] == "STRIDED_SLICE" and (steps := facts["input_values"][-1]):
        traits[_STRIDED_OUTSIDE] = prod(steps) != prod(steps[-3:-1])


def _add_input_traits(traits: Traits, facts: Mapping[str, Any]) -> None:
    scales, zero_points, constant = facts["scales"], facts["zero_points"], facts["constant_inputs"]
    same = [
        pair == (facts["out_scale"], facts["out_zero_point"])
        for pair in zip(scales, zero_points, strict=True)
    ]
    traits["zero_points[0]"] = zero_points[0]
    traits[_SAME_QUANTIZATION] = same[0]
    if len(constant) < 2:
        return
    if "weight_dtype" in facts:
        bias = 3 if facts["op"] == "TRANSPOSE_CONV" else 2
        traits["all(constant_inputs[1:2])"] = constant[1]
        traits[f"all(constant_inputs[{bias}:])"] = all(constant[bias:])
    elif facts["op"] == "SPLIT":
        traits["constant_inputs[0]"] = constant[0]
    elif (
        (scales[0] is None) == (scales[1] is None)
        and len(set(facts["input_dtypes"][:2])) == 1
        and not facts["op"].startswith(_WITH_PARAMETERS)
    ):
        shapes = facts["input_shapes"]
        traits["constant_inputs[0]"], traits["constant_inputs[1]"] = constant[:2]
        traits["input_shapes[0] != input_shapes[1]"] = shapes[0] != shapes[1]
        traits[_VARIABLE_SCALAR] = any(not (shapes[at] or constant[at]) for at in (0, 1))
        traits[_LOWEST_RANK] = min(map(len, shapes))
        traits[_ALL_SAME_QUANTIZATION] = all(same)
    else:
        traits["all(constant_inputs[1:])"] = all(constant[1:])


def _add_window_traits(traits: Traits, facts: Mapping[str, Any]) -> None:
    for first, second in _PAIRS:
        if first in facts and second in facts:
            traits[f"max({first}, {second})"] = max(facts[first], facts[second])
    traits["kernel_h * kernel_w"] = facts["kernel_h"] * facts["kernel_w"]
    traits["dilated_h * dilated_w"] = facts["dilated_h"] * facts["dilated_w"]
    traits["max(pads)"], traits[_PADDED] = max(facts["pads"]), any(facts["pads"])
    # A stride is never taken where the output has one row or column, and compilers make use of that.
    down = traits[_STEP_H] = facts.get("stride_h", 1) if facts["out_shape"][1] > 1 else 1
    across = traits[_STEP_W] = facts.get("stride_w", 1) if facts["out_shape"][2] > 1 else 1
    traits[_STEP] = max(down, across)
    if facts["op"] == "TRANSPOSE_CONV":
        traits[_EQUAL_STRIDES] = facts["stride_h"] == facts["stride_w"]
        traits[_ONE_DIMENSIONAL] = any(
            facts["shape"][axis] == facts[f"kernel_{letter}"] == facts[f"stride_{letter}"] == 1
            for axis, letter in ((1, "h"), (2, "w"))
        )


def _add_resize_traits(traits: Traits, facts: Mapping[str, Any]) -> None:
    """With aligned corners, the factor is between the gaps. An axis that stays at one pixel has none."""
    corners = facts["align_corners"]
    sizes = list(zip(facts["shape"][1:3], facts["out_shape"][1:3], strict=True))
    factors = [
        (new - corners) / (old - corners) if old > corners else 0 for old, new in sizes if max(old, new) > 1
    ]
    traits[_SEVERAL_PIXELS] = sizes[0][0] * sizes[1][0] > 1
    traits[_LARGEST_FACTOR] = max([1, *factors])
    traits[_EQUAL_FACTORS] = len(set(factors)) <= 1
    traits[_EVEN_FACTORS] = all(factor >= 1 and frexp(factor)[0] == 0.5 for factor in factors)


def _hashable(value: Any) -> Hashable:
    return (
        tuple(map(_hashable, value)) if type(value) is list else repr(value) if type(value) is dict else value
    )
