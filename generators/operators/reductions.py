"""Operators that reduce some axes to one value."""

from collections.abc import Callable
from math import prod, sqrt
from typing import Any

from opconform.generators.axes import (
    CONSTANT_PARAMETERS,
    RESCALING,
    Axis,
    Shape,
    Values,
    data,
    dimension,
    dtypes,
    flag,
    ranks,
    with_input,
)
from opconform.generators.declaration import Declaration, Params
from opconform.generators.operators.indices import AXIS_RULE, axis_choice
from opconform.generators.operators.limits import LONGEST, THIN, each
from opconform.generators.site import Flow, Site

_AXES = Axis(
    "axes",
    ("-1", "0", "1", "2", "3", "-2", "1_2", "2_1", "-3_-2", "0_1"),
    ("2_3", "1_3", "1_2_3", "0_1_2_3", "1_1", "4", "none"),
)
_REDUCED = {text: [] if text == "none" else list(map(int, text.split("_"))) for text in _AXES.listed}
_RANKS = ranks(4, 2, 3, unusual=(1, 5))
_EXTREMES = (dtypes(unusual=("int32", "float32")), data("random", "levels", "small"))


def _reduced(p: Params) -> set[int]:
    return {axis % p.rank for axis in _REDUCED[p.axes]}


def _shapes(p: Params) -> list[Shape]:
    gone = _reduced(p)
    return [
        tuple([1 if at in gone else size for at, size in enumerate(p.shape) if p.keep_dims or at not in gone])
    ]


def _count(p: Params) -> int:
    return prod(p.shape[axis] for axis in _reduced(p))


def _mean_range(source: Flow, count: int, steady: bool) -> tuple[float, float]:
    """`steady` data keeps to a level, so that its noise does not average out."""
    middle, half = (source.low + source.high) / 2, (source.high - source.low) / 2
    half *= 1.0 if steady else min(1.0, 2.5 / sqrt(count))
    return middle - half, middle + half


def _reduction(
    name: str, result: Callable[[Site], tuple[float, float]] | None, *axes: Axis, **fields: Any
) -> Declaration:
    def build(site: Site) -> None:
        p = site.p
        reduced = _REDUCED[p.axes]
        if result:
            site.output(*result(site))
        which = site.parameter("axes", reduced[0] if p.scalar_axis else reduced)
        site.emit([site.input.at, which], {"keep_dims": p.keep_dims})

    fields = {"kind": "reduction", "versions": {"int8": 2, "int16": 3}, **fields}
    return Declaration(
        name=name,
        axes=with_input(_RANKS, _AXES, flag("keep_dims"), flag("scalar_axis"), CONSTANT_PARAMETERS, *axes),
        rules={
            "the input lacks such an axis": lambda rank, axes: all(
                -rank <= at < rank for at in _REDUCED[axes]
            ),
            "a scalar names one axis": lambda axes, scalar_axis: not scalar_axis or len(_REDUCED[axes]) == 1,
        },
        shapes=_shapes,
        build=build,
        keeps_quantization=result is None,
        **fields,
    )


def _mean(site: Site) -> tuple[float, float]:
    p = site.p
    # Nothing says that an earlier node's values are independent of each other.
    steady = site.input.at not in site.graph.inputs or (p.data == "levels" and p.rank - 1 not in _reduced(p))
    return _mean_range(site.input, _count(p), steady)


def _sum(site: Site) -> tuple[float, float]:
    low, high = _mean(site)
    return low * _count(site.p), high * _count(site.p)


def _long_axes(*lengths: int) -> list[Values]:
    base = THIN | {"depth": 2, "data": "levels"}
    return [
        base | {"axes": axis, name: length}
        for axis, name in (("1", "height"), ("2", "width"), ("3", "depth"))
        for length in lengths
    ]


def _planes(dtype: str, height: int, width: int) -> list[Values]:
    """A reduction over this many values, and over one more row."""
    base = {"dtype": dtype, "axes": "1_2", "width": width, "depth": 1, "data": "levels"}
    return each(base, height=(height, height + 1))


def _build_arg_max(site: Site) -> None:
    p = site.p
    axis = site.parameter("axis", p.axis if p.scalar_axis else [p.axis])
    site.emit([site.input.at, axis], {"output_type": p.out_dtype})


_LARGEST_MEANS = (_planes("uint8", 4096, 2048), _planes("int8", 4096, 4096))
_BATCHES = each({"axes": "1_2"}, batch=(1, 2))
OPERATORS = [
    _reduction(
        "MEAN",
        _mean,
        dtypes(unusual=("int32", "float32")),
        data("random", "levels", "extreme", "small"),
        *RESCALING,
        limits=[
            *_BATCHES,
            *_long_axes(64, 65, 4095, 4096, 4097),
            *each({"axes": "3"}, width=(1, 2)),
            *each({"axes": "1_2", "data": "levels", "depth": 2, "width": 64}, height=(64, 65)),
            *_planes("int16", 256, 256),
            *(planes[1] for planes in _LARGEST_MEANS),
        ],
        slow_limits=[planes[0] for planes in _LARGEST_MEANS],
    ),
    _reduction(
        "SUM",
        _sum,
        dtypes(unusual=("int32", "float32")),
        data("random", "levels", "extreme", "small"),
        *RESCALING,
        limits=[*_BATCHES, *_long_axes(*LONGEST)],
        saturating=lambda p: p.scaling == "same" and _count(p) > 3,
        versions={"int8": 2, "int16": 2},
    ),
    *(
        _reduction(name, None, *_EXTREMES, limits=[*_BATCHES, *_long_axes(256, 257, *LONGEST)])
        for name in ("REDUCE_MAX", "REDUCE_MIN")
    ),
    *(
        _reduction(
            name,
            None,
            dtypes("bool", unusual=()),
            dimension("height", (2, 1, 3)),
            dimension("width", (3, 1, 8)),
            dimension("depth", (2, 1, 3, 17)),
            data("random"),
            kind="logic",
            saturating=lambda p: _count(p) > 3,
        )
        for name in ("REDUCE_ALL", "REDUCE_ANY")
    ),
    Declaration(
        name="ARG_MAX",
        kind="reduction",
        axes=with_input(
            dtypes("int8", "uint8", unusual=("int32", "float32"), rare=("int16",)),
            ranks(4, 1, 2, 3, unusual=(5,)),
            dimension("depth", (8, 2, 3, 7, 16, 17, 33, 100), unusual=(1,)),
            axis_choice(-1, 3, 2, 1, 0, unusual=(-2,)),
            Axis("out_dtype", ("int32", "int64")),
            flag("scalar_axis"),
            CONSTANT_PARAMETERS,
        ),
        rules=AXIS_RULE,
        usual=[lambda rank, axis: axis in (-1, rank - 1)],
        shapes=lambda p: [tuple([size for at, size in enumerate(p.shape) if at != p.axis % p.rank])],
        out_dtype=lambda p: p.out_dtype,
        build=_build_arg_max,
        limits=[*each(depth=(127, 128)), *each(axis=(2, 3)), *each(THIN | {"depth": 2}, width=LONGEST)],
        saturating=lambda p: p.shape[p.axis] == 1,
        versions={"int8": 2},
    ),
]
