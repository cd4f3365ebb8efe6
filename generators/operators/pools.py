"""AVERAGE_POOL_2D and MAX_POOL_2D."""

from math import prod

from opconform.generators.axes import ACTIVATION, Axis, Shape, Values, count, data, survives_clamp, with_input
from opconform.generators.declaration import Declaration, Params
from opconform.generators.operators.limits import each, long_dimensions
from opconform.generators.operators.windows import (
    FEATURE_MAP,
    PADDING,
    STRIDES,
    WIDE_STRIDES,
    snug,
    window_options,
    window_positions,
)
from opconform.generators.site import Site

# Height 256 and area 65536.
_LARGE_KERNELS = ((256, 1), (257, 1), (1, 257), (256, 256), (255, 257), (256, 257))


def _out_shape(p: Params) -> Shape:
    height = window_positions(p.height, p.kernel_h, p.stride_h, p.padding)
    return (p.batch, height, window_positions(p.width, p.kernel_w, p.stride_w, p.padding), p.depth)


def _build(site: Site) -> None:
    p = site.p
    site.emit([site.input.at], window_options(p) | {"filter_height": p.kernel_h, "filter_width": p.kernel_w})


def _pool(name: str, kinds_of_data: Axis, for_large_kernels: str, limits: list[Values]) -> Declaration:
    kernel_h, kernel_w = count("kernel_h", (2, 1, 3, 5, 8), (9,)), count("kernel_w", (2, 1, 3, 4, 7), (9, 12))
    return Declaration(
        name=name,
        kind="pool",
        axes=with_input(*FEATURE_MAP, kinds_of_data, PADDING, kernel_h, kernel_w, *STRIDES, ACTIVATION),
        rules={
            "a VALID kernel must fit the height": lambda padding, height, kernel_h: (
                padding == "SAME" or kernel_h <= height
            ),
            "a VALID kernel must fit the width": lambda padding, width, kernel_w: (
                padding == "SAME" or kernel_w <= width
            ),
        },
        usual=[survives_clamp],
        saturating=lambda p: not survives_clamp(p.activation, p.zero_point, p.input_range),
        shapes=lambda p: [_out_shape(p)],
        build=_build,
        keeps_quantization=True,
        limits=[
            *WIDE_STRIDES,
            *each({"width": 24, "kernel_w": 4, "stride_w": 4}, depth=(1, 2), padding=("SAME", "VALID")),
            *(snug(h, w, data=for_large_kernels) for h, w in _LARGE_KERNELS),
            *each(batch=(1, 2)),
            *limits,
        ],
        work=lambda p: prod(_out_shape(p)) * p.kernel_h * p.kernel_w,
        versions={"int8": 2, "int16": 3},
    )


OPERATORS = [
    _pool(
        "AVERAGE_POOL_2D",
        data("random", "levels", "ramp", "extreme", "small"),
        "levels",
        [
            *each({"height": 10, "width": 10}, kernel_h=(8, 9), kernel_w=(8, 9), padding=("SAME", "VALID")),
            *each({"width": 27, "kernel_w": 9}, stride_w=(3, 9)),
            *long_dimensions({"kernel_h": 1, "kernel_w": 1}),
        ],
    ),
    _pool(
        "MAX_POOL_2D",
        data("random", "levels", "ramp", "small", "peaked"),
        "peaked",
        [
            *each({"kernel_w": 1, "data": "levels"}, kernel_h=(256, 257)),
            *long_dimensions(),
        ],
    ),
]
