"""Operators that enlarge a feature map: both resizes and TRANSPOSE_CONV."""

from math import prod
from typing import Any

from opconform.generators.axes import (
    ACTIVATION,
    CONSTANT_PARAMETERS,
    RESCALING,
    Axis,
    Shape,
    count,
    dimension,
    ranks,
    with_input,
)
from opconform.generators.declaration import Declaration, Params
from opconform.generators.operators.limits import each
from opconform.generators.operators.weights import (
    BIAS_WIDTHS,
    WEIGHT_AXES,
    WEIGHT_RULES,
    WEIGHT_SUMS,
    add_weights,
    has_flat_output,
)
from opconform.generators.operators.windows import PADDING, window_options
from opconform.generators.site import Site

_SMALL_MAP = (
    ranks(4),
    dimension("height", (3, 1, 2, 5)),
    dimension("width", (4, 1, 2, 3, 7)),
    dimension("depth", (8, 1, 3, 7, 16, 17)),
)


def _scaled(size: int, factor: int, p: Params) -> int:
    grown = (size - 1) * factor + 1 if p.sampling == "align_corners" and size > 1 else size * factor
    scaled: int = max(grown // p.divisor, 1)
    return scaled


def _resized_shape(p: Params) -> Shape:
    return (p.batch, _scaled(p.height, p.factor_h, p), _scaled(p.width, p.factor_w, p), p.depth)


def _build_resize(site: Site) -> None:
    p = site.p
    options = {name: p.sampling in (name, "both") for name in ("align_corners", "half_pixel_centers")}
    version = 4 if p.dtype == "int16" else 3 if p.sampling != "plain" else 2 if p.dtype == "int8" else 1
    site.emit([site.input.at, site.parameter("size", _resized_shape(p)[1:3])], options, version)


def _resize(name: str, usual: list[Any], rare_sampling: tuple[str, ...]) -> Declaration:
    return Declaration(
        name=name,
        kind="resize",
        axes=with_input(
            *_SMALL_MAP,
            Axis("sampling", ("plain", "align_corners", "half_pixel_centers"), rare=rare_sampling),
            count("factor_h", (2, 1, 4, 8), unusual=(3,)),
            count("factor_w", (2, 1, 4, 8), unusual=(3,)),
            count("divisor", (1,), unusual=(2, 3)),
            CONSTANT_PARAMETERS,
        ),
        usual=[
            lambda height, width, factor_h, factor_w: (
                factor_h == factor_w
                or height == factor_h == 1
                or width == factor_w == 1
                or height == width == 1
            ),
            *usual,
        ],
        shapes=lambda p: [_resized_shape(p)],
        build=_build_resize,
        keeps_quantization=True,
        limits=[
            *(
                {
                    "height": 2,
                    "width": 2,
                    "depth": 2,
                    "factor_h": factor,
                    "factor_w": factor,
                    "sampling": sampling,
                }
                for factor in (2, 3, 4, 8, 16)
                for sampling in ("plain", "align_corners", "half_pixel_centers")
            ),
            *each({"height": 1, "width": 1}, factor_h=(3,), factor_w=(3, 5)),
            *({"factor_h": h, "factor_w": w} for h, w in ((2, 4), (4, 2), (1, 2), (2, 1))),
            *each({"height": 1, "factor_h": 1, "width": 2, "depth": 1}, factor_w=(1024, 1025, 2048)),
            *each(
                {"height": 1, "factor_h": 1, "width": 2, "depth": 1, "sampling": "align_corners"},
                factor_w=(2048, 2049, 4096),
            ),
            *each(batch=(1, 2)),
        ],
    )


def _spread(size: int, kernel: int, stride: int, p: Params) -> int:
    """The usual size, or another that the same convolution would bring back to `size`."""
    odd = p.out_size == "odd" and stride > 1
    if p.padding == "SAME":
        return size * stride - odd
    return (size - 1) * stride + kernel + 1 if odd else size * stride + max(kernel - stride, 0)


def _transposed_shape(p: Params) -> Shape:
    height, width = _spread(p.height, p.kernel_h, p.stride_h, p), _spread(p.width, p.kernel_w, p.stride_w, p)
    return (p.batch, height, width, p.out_depth)


def _build_transposed(site: Site) -> None:
    p = site.p
    shape = site.parameter("shape", _transposed_shape(p))
    rows, columns = min(-(-p.kernel_h // p.stride_h), p.height), min(-(-p.kernel_w // p.stride_w), p.width)
    used = rows * columns / (p.kernel_h * p.kernel_w)
    weighted = add_weights(site, (p.out_depth, p.kernel_h, p.kernel_w, p.depth), 0, used)
    version = 5 if weighted.options else 4 if p.activation != "NONE" else 3 if weighted.bias else 0
    site.emit(
        [shape, weighted.weights, site.input.at, *weighted.bias],
        window_options(p) | weighted.options,
        version,
    )


_TINY = {"height": 2, "width": 2, "depth": 2, "out_depth": 2}
OPERATORS = [
    _resize(
        "RESIZE_BILINEAR",
        [
            lambda sampling, factor_h, factor_w: (
                sampling != "half_pixel_centers" or max(factor_h, factor_w) <= 2
            )
        ],
        (),
    ),
    _resize("RESIZE_NEAREST_NEIGHBOR", [], ("both",)),
    Declaration(
        name="TRANSPOSE_CONV",
        kind="convolution",
        axes=with_input(
            *_SMALL_MAP,
            PADDING,
            count("kernel_h", (3, 1, 2, 4, 5)),
            count("kernel_w", (3, 1, 2, 4, 5)),
            count("stride_h", (2, 1), unusual=(3,)),
            count("stride_w", (2, 1), unusual=(3,)),
            count("out_depth", (4, 1, 8, 9, 17)),
            Axis("out_size", ("usual",), ("odd",)),
            CONSTANT_PARAMETERS,
            ACTIVATION,
            *RESCALING,
            *WEIGHT_AXES,
        ),
        rules=WEIGHT_RULES,
        usual=[
            lambda height, width, kernel_h, kernel_w, stride_h, stride_w: (
                stride_h == stride_w
                or height == kernel_h == stride_h == 1
                or width == kernel_w == stride_w == 1
            )
        ],
        shapes=lambda p: [_transposed_shape(p)],
        build=_build_transposed,
        limits=[
            *BIAS_WIDTHS,
            *each(stride_h=(1, 2, 3), stride_w=(1, 2, 3)),
            *each({"stride_h": 1}, height=(1, 2), kernel_h=(1, 2)),
            *each({"stride_w": 1}, width=(1, 2), kernel_w=(1, 2)),
            *each(padding=("SAME", "VALID"), out_size=("usual", "odd")),
            *each(_TINY | {"kernel_w": 1}, kernel_h=(64, 65)),
            *each(_TINY | {"kernel_h": 64}, kernel_w=(64, 65)),
            *each(_TINY | {"kernel_h": 8, "kernel_w": 8, "depth": 1025}, weight_sum=WEIGHT_SUMS),
            *each(batch=(1, 2)),
        ],
        saturating=has_flat_output,
        work=lambda p: prod(_transposed_shape(p)) * p.kernel_h * p.kernel_w * p.depth,
        versions={"int8": 2},
    ),
]
