"""CONV_2D and DEPTHWISE_CONV_2D."""

from math import prod
from typing import Any

from opconform.generators.axes import ACTIVATION, RESCALING, Shape, Values, count, with_input
from opconform.generators.declaration import Declaration, Params
from opconform.generators.operators.limits import LONGEST, THIN, each, long_dimensions
from opconform.generators.operators.weights import (
    BIAS_WIDTHS,
    WEIGHT_AXES,
    WEIGHT_RULES,
    WEIGHT_SUMS,
    add_weights,
    has_flat_output,
)
from opconform.generators.operators.windows import (
    FEATURE_MAP,
    PADDING,
    STRIDES,
    WIDE_STRIDES,
    snug,
    span,
    window_options,
    window_positions,
)
from opconform.generators.site import Site

_WINDOW = (
    PADDING,
    count("kernel_h", (3, 1, 2, 5)),
    count("kernel_w", (3, 1, 2, 4, 9)),
    *STRIDES,
    count("dilation_h", (1, 2), unusual=(3, 4)),
    count("dilation_w", (1, 2), unusual=(3, 4)),
)
_RULES: dict[str, Any] = WEIGHT_RULES | {
    "a VALID kernel must fit the height": lambda padding, height, kernel_h, dilation_h: (
        padding == "SAME" or span(kernel_h, dilation_h) <= height
    ),
    "a VALID kernel must fit the width": lambda padding, width, kernel_w, dilation_w: (
        padding == "SAME" or span(kernel_w, dilation_w) <= width
    ),
}
_POINTWISE = {"kernel_h": 1, "kernel_w": 1}


def _window_limits(narrow: Values) -> list[Values]:
    """`narrow` keeps the output's depth small."""
    return [
        *WIDE_STRIDES,
        *BIAS_WIDTHS,
        *each({"height": 9}, dilation_h=(2, 3), dilation_w=(1, 2, 3)),
        *each({"width": 24, "stride_w": 4, "padding": "VALID"}, dilation_w=(1, 2)),
        # Height 64 and area 4096, plain and after dilation, which differs between the axes.
        *(
            snug(h, w, **narrow)
            for h, w in ((64, 1), (65, 1), (1, 65), (64, 64), (17, 241), (1, 4096), (1, 4097))
        ),
        *(snug(h, 2, dilation_h=2, **narrow) for h in (32, 33)),
        *(snug(2, w, dilation_w=2, **narrow) for w in (32, 33)),
        *(snug(22, 2, dilation_h=3, **narrow), snug(33, 2, dilation_w=2, **narrow)),
        *(snug(64, w, dilation_w=3, **narrow) for w in (22, 23)),
        # SAME pads 31 before and 32 after for 64, and one more for each further step.
        *each(narrow | {"depth": 2, "kernel_w": 1}, kernel_h=(63, 64, 65, 66)),
        *each(narrow | {"depth": 2, "kernel_h": 1}, kernel_w=(63, 64, 65, 66, 255, 256, 257, 258)),
        *long_dimensions(narrow | _POINTWISE),
        *each(batch=(1, 2)),
    ]


def _out_size(p: Params) -> Shape:
    return (
        p.batch,
        window_positions(p.height, span(p.kernel_h, p.dilation_h), p.stride_h, p.padding),
        window_positions(p.width, span(p.kernel_w, p.dilation_w), p.stride_w, p.padding),
    )


def _convolve(site: Site, weight_shape: Shape, channel_axis: int, version: int, **options: Any) -> None:
    p = site.p
    rows = min(p.kernel_h, -(-p.height // p.dilation_h))
    columns = min(p.kernel_w, -(-p.width // p.dilation_w))
    weighted = add_weights(site, weight_shape, channel_axis, rows * columns / (p.kernel_h * p.kernel_w))
    options |= window_options(p) | {"dilation_h_factor": p.dilation_h, "dilation_w_factor": p.dilation_w}
    if channel_axis == 0 and weighted.options:  # The depthwise options have no field for the bias's type.
        options |= weighted.options
        version = 8
    site.emit([site.input.at, weighted.weights, *weighted.bias], options, version)


def _build_convolution(site: Site) -> None:
    p = site.p
    _convolve(site, (p.out_depth, p.kernel_h, p.kernel_w, p.depth // p.groups), 0, 6 if p.groups > 1 else 0)


def _build_depthwise(site: Site) -> None:
    p = site.p
    dilated = p.dtype in ("uint8", "float32") and p.dilation_h * p.dilation_w > 1
    shape = (1, p.kernel_h, p.kernel_w, p.depth * p.depth_multiplier)
    _convolve(site, shape, 3, 2 if dilated else 0, depth_multiplier=p.depth_multiplier)


OPERATORS = [
    Declaration(
        name="CONV_2D",
        kind="convolution",
        axes=with_input(
            *FEATURE_MAP,
            *_WINDOW,
            count("out_depth", (4, 1, 7, 8, 9, 16, 17, 33)),
            count("groups", (1,), unusual=(2, 3, 8)),
            ACTIVATION,
            *RESCALING,
            *WEIGHT_AXES,
        ),
        rules=_RULES
        | {
            "groups must divide the depth": lambda depth, groups: depth % groups == 0,
            "groups must divide the output's depth": lambda out_depth, groups: out_depth % groups == 0,
        },
        shapes=lambda p: [(*_out_size(p), p.out_depth)],
        build=_build_convolution,
        limits=[
            *_window_limits({"out_depth": 2}),
            *each({"out_depth": 8}, groups=(2, 8), per_channel=(False, True)),
            *each(THIN | _POINTWISE, out_depth=LONGEST),
            *each(snug(8, 8, depth=1025, out_depth=2), weight_sum=WEIGHT_SUMS),
            *each(snug(8, 8, depth=1025, out_depth=2, dtype="int16", bias="int64"), weight_sum=WEIGHT_SUMS),
        ],
        saturating=has_flat_output,
        work=lambda p: prod(_out_size(p)) * p.out_depth * p.kernel_h * p.kernel_w * p.depth // p.groups,
        versions={"int8": 3, "int16": 4},
    ),
    Declaration(
        name="DEPTHWISE_CONV_2D",
        kind="convolution",
        axes=with_input(
            *FEATURE_MAP,
            *_WINDOW,
            count("depth_multiplier", (1, 2, 3, 8)),
            ACTIVATION,
            *RESCALING,
            *WEIGHT_AXES,
        ),
        rules=_RULES,
        usual=[
            lambda depth, depth_multiplier: depth == 1 or depth_multiplier == 1,
            lambda dtype, bias: (dtype, bias) != ("int16", "int32"),  # No reference runs it.
        ],
        shapes=lambda p: [(*_out_size(p), p.depth * p.depth_multiplier)],
        build=_build_depthwise,
        limits=[
            *(values for values in _window_limits({}) if values.get("dtype") != "int16" or "bias" in values),
            *each(depth=(1, 2), depth_multiplier=(2, 16)),
        ],
        saturating=has_flat_output,
        work=lambda p: prod(_out_size(p)) * p.depth * p.depth_multiplier * p.kernel_h * p.kernel_w,
        versions={"int8": 3, "int16": 5},
    ),
]
