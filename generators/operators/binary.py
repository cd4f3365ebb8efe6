"""Elementwise operators of two tensors, with broadcasting."""

from collections.abc import Callable
from typing import Any

import numpy as np

from opconform.generators.axes import (
    ACTIVATION,
    IF_QUANTIZED,
    MAYBE_EMPTY,
    OMIT_OPTIONS,
    QUANTIZED,
    RESCALING,
    Axis,
    Rule,
    Shape,
    Values,
    data,
    dtypes,
    flag,
    survives_clamp,
    with_input,
)
from opconform.generators.declaration import Declaration, Params
from opconform.generators.operators.limits import SHAPE_LIMITS, each
from opconform.generators.quantization import LIMITS, per_tensor, styled_scale
from opconform.generators.site import Flow, Site
from opconform.harness.graph import Array

Range = tuple[float, float]


def _ones_at(*axes: int) -> Callable[[Shape], Shape]:
    return lambda shape: tuple([1 if at - len(shape) in axes else size for at, size in enumerate(shape)])


def _grown(shape: Shape, others: Shape) -> Shape:
    return tuple([3 if size == 1 and at >= len(shape) - 3 else others[at] for at, size in enumerate(shape)])


_BROADCASTS: dict[str, Callable[[Shape], Shape]] = {
    "none": lambda shape: shape,
    "scalar": lambda shape: (),
    "ones": lambda shape: (1,) * len(shape),
    "vector": lambda shape: shape[-1:],
    "depth": _ones_at(-1),
    "width": _ones_at(-2),
    "height": _ones_at(-3),
    "plane": _ones_at(-2, -3),
    "batch": _ones_at(-4),
    # In the rest it is the first input that is repeated: along its unit axes, along a new one, or both are.
    "grow": lambda shape: _grown(shape, shape),
    "outer": lambda shape: (2, *shape),
    "cross": lambda shape: _grown(shape, (1,) * len(shape)),
}
_LEAST_RANK = {"ones": 1, "vector": 2, "depth": 1, "width": 2, "height": 3, "plane": 3, "batch": 4, "grow": 1}
_BROADCAST = Axis(
    "broadcast",
    ("none", "scalar", "ones", "vector", "depth", "width", "height", "plane", "grow"),
    unusual=("batch", "outer", "cross"),
)
_OTHER_RANGE = Axis("other_range", (1.0, 0.4, 3.0, 0.02), bounds=(2**-10, 2**10), applies=IF_QUANTIZED)
"""The second input's range as a multiple of the first's."""
_OMIT_UNLESS_FUSED = Axis(
    "omit_options", (False,), (True,), applies=Rule(lambda activation: activation == "NONE")
)
BROADCAST_RULES: dict[str, Any] = {
    "the input lacks the axis to broadcast": lambda rank, broadcast: (
        _LEAST_RANK.get(broadcast, 0) <= rank < (5 if broadcast == "outer" else 6)
    ),
    "only an axis of size 1 can grow": lambda rank, height, width, depth, broadcast: (
        broadcast not in ("grow", "cross") or 1 in (depth, width, height)[:rank]
    ),
    "this operand has the first input's shape": lambda operand, broadcast: (
        broadcast == "none" or operand in ("input", "constant")
    ),
}


def binary_axes(types: Axis, *more: Axis, operands: tuple[str, ...] = ("itself",)) -> tuple[Axis, ...]:
    """`swap` puts the second input first."""
    operand = Axis("operand", ("input", "constant", *operands))
    return with_input(types, MAYBE_EMPTY, _BROADCAST, operand, flag("swap"), *more)


def other_shape(p: Params) -> Shape:
    return _BROADCASTS[p.broadcast](p.shape)


def broadcast_shapes(p: Params) -> list[Shape]:
    if p.broadcast == "outer":
        return [other_shape(p)]
    return [_grown(p.shape, p.shape) if p.broadcast in ("grow", "cross") else p.shape]


def second_input(
    site: Site, quantization: Any, limits: tuple[int, int] | None = None, kind: str = ""
) -> Flow:
    p = site.p
    if site.other or p.operand == "itself":
        return site.other or site.input
    kind = kind or ("random" if p.data in ("ramp", "constant") or p.broadcast != "none" else p.data)
    constant = p.operand == "constant"
    return site.operand(
        "other", other_shape(p), p.dtype, quantization, data=kind, constant=constant, limits=limits
    )


def in_order(site: Site, other: Flow) -> tuple[Flow, Flow]:
    return (other, site.input) if site.p.swap else (site.input, other)


def _cancelling_input(site: Site, sign: int) -> tuple[Flow, float]:
    """An input within a few steps of `sign` times the first, and how far off it can be."""
    first, draw = site.input.tensor, site.draw
    low, high = LIMITS[first.dtype]
    zero = first.zero_point if sign > 0 or first.dtype == "int16" else low + high - first.zero_point
    scale = (
        first.scale if site.scaling in ("same", "pow2") else styled_scale(draw, first.scale * 1.15, "fitted")
    )
    noise = 200 if first.dtype == "int16" else 4

    def feed(earlier: dict[int, Array]) -> Array:
        steps = (earlier[site.input.at].astype(np.int64) - first.zero_point) * (sign * first.scale / scale)
        return np.asarray(
            np.clip(np.rint(steps) + zero + draw.integers(-noise, noise, first.shape), low, high)
        )

    index = site.supply(site.tensor("other", first.shape, first.dtype, per_tensor(scale, zero)), feed)
    return Flow(index, site.graph.tensors[index], -site.input.reach, site.input.reach), (noise + 1) * scale


def _sum(a: Range, b: Range) -> Range:
    return a[0] + b[0], a[1] + b[1]


def _difference(a: Range, b: Range) -> Range:
    return a[0] - b[1], a[1] - b[0]


def _product(a: Range, b: Range) -> Range:
    corners = [x * y for x in a for y in b]
    return min(corners), max(corners)


def _squared_difference(a: Range, b: Range) -> Range:
    reach = max(map(abs, _difference(a, b)))
    return 0.0, reach * reach * 0.7


def _square_fits(scaling: str, input_range: float) -> bool:
    return scaling != "same" or input_range <= 1


def _arithmetic(
    name: str, result: Callable[[Range, Range], Range], axes: tuple[Axis, ...], versions: dict[str, int]
) -> Declaration:
    def build(site: Site) -> None:
        p, source = site.p, site.input
        if p.operand == "cancelling" and not site.other and source.at in site.graph.inputs:
            other, gap = _cancelling_input(site, -1 if name == "ADD" else 1)
            low, high = result((-gap, gap), (0.0, 0.0))
        else:
            scaled = name == "MUL" and site.scaling == "same"  # Its product should then be about the input.
            quantization = site.quantization(1.0 if scaled else source.reach * p.other_range)
            if site.scaling == "same" and p.other_range == 1 and not scaled:
                quantization = source.tensor.quantization
            small = name in ("MUL", "SQUARED_DIFFERENCE") and p.dtype in ("int32", "int64")
            other = second_input(site, quantization, (-15, 15) if small else None)
            low, high = result(*((flow.low, flow.high) for flow in in_order(site, other)))
        site.output(low, high)
        options: dict[str, Any] = (
            {"fused_activation_function": p.activation} if hasattr(p, "activation") else {}
        )
        if name in ("ADD", "SUB"):
            options["pot_scale_int16"] = False
        site.emit([flow.at for flow in in_order(site, other)], options)

    def is_flat(p: Params) -> bool:
        if p.height == 0 or (p.operand == "itself" and name in ("SUB", "SQUARED_DIFFERENCE")):
            return True
        if name == "SQUARED_DIFFERENCE":
            return not _square_fits(p.scaling, p.input_range)
        return not survives_clamp(p.activation, p.zero_point, p.input_range)

    return Declaration(
        name=name,
        kind="elementwise",
        axes=axes,
        rules=BROADCAST_RULES
        | {
            "only quantized values cancel": lambda dtype, operand: (
                operand != "cancelling" or dtype in QUANTIZED
            ),
            "its square would overflow": lambda dtype, operand: (
                name != "MUL" or operand != "itself" or dtype not in ("int32", "int64")
            ),
        },
        shapes=broadcast_shapes,
        other_shape=other_shape,
        build=build,
        limits=_LIMITS,
        usual=[survives_clamp if name != "SQUARED_DIFFERENCE" else _square_fits],
        saturating=is_flat,
        versions=versions,
    )


def _extremum(name: str, pick: Callable[[float, float], float]) -> Declaration:
    def build(site: Site) -> None:
        p, source = site.p, site.input
        quantization, limits = source.tensor.quantization, None
        if quantization and p.dtype in QUANTIZED and p.broadcast != "none":
            # A repeated value outside the first input's range would be the whole output, or none of it.
            quarter = (source.high - source.low) / 4
            ends = (source.low + quarter, source.high - quarter)
            first, last = (round(end / source.tensor.scale) + source.tensor.zero_point for end in ends)
            limits = (first, last)
        if getattr(p, "other_quantization", "same") == "own":
            quantization = site.quantization(source.reach * 1.5)
        other = second_input(site, quantization, limits)
        site.output(pick(source.low, other.low), pick(source.high, other.high))
        site.emit([flow.at for flow in in_order(site, other)], {})

    return Declaration(
        name=name,
        kind="elementwise",
        axes=binary_axes(
            _WITH_INTEGERS,
            data("random", "ramp", "small"),
            Axis("other_quantization", ("same",), rare=("own",), applies=IF_QUANTIZED),
            OMIT_OPTIONS,
        ),
        rules=BROADCAST_RULES,
        shapes=broadcast_shapes,
        other_shape=other_shape,
        build=build,
        keeps_quantization=True,
        limits=_LIMITS,
        saturating=lambda p: p.height == 0,
        versions={"int8": 2, "int16": 4},
    )


_WITH_INTEGERS = dtypes(unusual=("int32", "float32"), rare=("int64",))
_LIMITS: list[Values] = [*each(height=(0, 1)), *SHAPE_LIMITS]
_FUSED = (_OTHER_RANGE, ACTIVATION, *RESCALING, _OMIT_UNLESS_FUSED)
_CANCELS = ("itself", "cancelling")

OPERATORS = [
    _arithmetic(
        "ADD", _sum, binary_axes(_WITH_INTEGERS, *_FUSED, operands=_CANCELS), {"int8": 2, "int16": 3}
    ),
    _arithmetic(
        "SUB", _difference, binary_axes(_WITH_INTEGERS, *_FUSED, operands=_CANCELS), {"int8": 2, "int16": 5}
    ),
    _arithmetic("MUL", _product, binary_axes(_WITH_INTEGERS, *_FUSED), {"int8": 2, "int16": 4}),
    _arithmetic(
        "SQUARED_DIFFERENCE",
        _squared_difference,
        binary_axes(
            dtypes("int8", rare=("uint8", "int16")), _OTHER_RANGE, *RESCALING, OMIT_OPTIONS, operands=_CANCELS
        ),
        {"int8": 2},
    ),
    _extremum("MINIMUM", min),
    _extremum("MAXIMUM", max),
]
