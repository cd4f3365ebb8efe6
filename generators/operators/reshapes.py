"""Operators that give the same values another shape or order."""

from collections.abc import Callable
from itertools import permutations
from math import prod

from opconform.generators.axes import (
    CONSTANT_PARAMETERS,
    MAYBE_EMPTY,
    OMIT_OPTIONS,
    Axis,
    Rule,
    Shape,
    count,
    flag,
    ranks,
)
from opconform.generators.declaration import Params
from opconform.generators.operators.indices import (
    ANY_AXIS,
    AXIS_RULE,
    INDEX_DTYPE,
    NEW_AXIS_RULE,
    NUMBERS,
    SOME_AXES,
    from_rank,
    inserted,
    layout,
    per_dimension,
)
from opconform.generators.operators.limits import SHAPE_LIMITS, THIN, each, long_dimensions
from opconform.generators.site import Site


def _regrouped(batch: int, height: int, width: int, depth: int) -> Shape:
    """Part of the depth moves into the width, which changes where each brick of 16 channels starts."""
    factor = next((factor for factor in (2, 3, 11) if depth % factor == 0), depth)
    return (batch, height, width * factor, depth // factor)


_TARGETS: dict[str, Callable[[int, int, int, int], Shape]] = {
    "flat": lambda n, h, w, c: (n, h * w * c),
    "image": lambda n, h, w, c: (n, h, w, c),
    "swapped": lambda n, h, w, c: (n, w, h, c),
    "column": lambda n, h, w, c: (n, h * w, 1, c),
    "line": lambda n, h, w, c: (n, 1, h * w, c),
    "deep": lambda n, h, w, c: (n, h, 1, w * c),
    "regrouped": _regrouped,
    "reversed": lambda n, h, w, c: (n, c, w, h),
    "rows": lambda n, h, w, c: (n * h * w, c),
    "sequence": lambda n, h, w, c: (n, h * w, c),
    "vector": lambda n, h, w, c: (n * h * w * c,),
    "batches": lambda n, h, w, c: (n * h, 1, w, c),
    "five_axes": lambda n, h, w, c: (n, h, 1, w, c),
}


def _reshaped(p: Params) -> Shape:
    return _TARGETS[p.to](p.batch * p.frames, p.height, p.width, p.depth)


def _build_reshape(site: Site) -> None:
    p = site.p
    shape = list(_reshaped(p))
    if p.infer and p.height:
        shape[len(shape) // 2] = -1
    sizes = [] if p.shape_in == "option" else [site.parameter("shape", shape)]
    site.emit([site.input.at, *sizes], None if p.shape_in == "input" else {"new_shape": shape})


def _squeezed_axes(p: Params) -> list[int]:
    ones = [at for at, size in enumerate(p.shape) if size == 1]
    return {"first": ones[:1], "last": ones[-1:]}.get(p.squeeze, ones)


def _build_squeeze(site: Site) -> None:
    p = site.p
    axes = [] if p.squeeze == "unnamed" else [at - p.rank * p.negative for at in _squeezed_axes(p)]
    site.emit([site.input.at], {"squeeze_dims": axes})


def _build_expand_dims(site: Site) -> None:
    p = site.p
    site.emit([site.input.at, site.parameter("axis", p.axis if p.scalar_axis else [p.axis])], {})


def _orders(rank: int) -> list[str]:
    return ["".join(order) for order in permutations("01234"[:rank])]


_PERMUTATION = Axis(
    "perm",
    ("swap_last", "identity", *_orders(3)[2:], *_orders(4)[2:6]),
    (*_orders(4)[6:], "reversed", "02134", "04123"),
)


def _permutation(p: Params) -> list[int]:
    order = list(range(p.rank))
    named = {"identity": order, "reversed": order[::-1], "swap_last": order[:-2] + order[-2:][::-1]}
    return named[p.perm] if p.perm in named else list(map(int, p.perm))


def _multiples(p: Params) -> list[int]:
    return per_dimension(p.rank, p.times_batch, p.times_h, p.times_w, p.times_depth, 1)


def _times(name: str, least_rank: int, values: tuple[int, ...], unusual: tuple[int, ...] = ()) -> Axis:
    return Axis(name, values, unusual, bounds=(1, 2**16), applies=from_rank(least_rank), idle_value=1)


def _build_reverse(site: Site) -> None:
    p = site.p
    axes = [p.axis, p.axis % p.rank - 1] if p.axis_count == 2 else [p.axis]
    site.emit([site.input.at, site.parameter("axes", axes)], {})


_INT32 = {"dtype": "int32", "height": 2, "width": 2, "depth": 2}
OPERATORS = [
    layout(
        "RESHAPE",
        MAYBE_EMPTY,
        Axis("to", tuple(_TARGETS)[:-2], tuple(_TARGETS)[-2:]),
        Axis("shape_in", ("input", "both", "option")),
        flag("infer"),  # One size is written as -1.
        Axis("constant_parameters", (True,), (False,), applies=Rule(lambda shape_in: shape_in != "option")),
        shapes=lambda p: [_reshaped(p)],
        build=_build_reshape,
        limits=[*SHAPE_LIMITS, {"height": 0}],
    ),
    layout(
        "SQUEEZE",
        SOME_AXES,
        Axis("squeeze", ("first", "last", "all", "unnamed")),
        flag("negative"),
        shapes=lambda p: [tuple([size for at, size in enumerate(p.shape) if at not in _squeezed_axes(p)])],
        build=_build_squeeze,
        limits=SHAPE_LIMITS,
    ),
    layout(
        "EXPAND_DIMS",
        ranks(3, 1, 2, unusual=(0, 4, 5)),
        ANY_AXIS,
        flag("scalar_axis"),
        CONSTANT_PARAMETERS,
        OMIT_OPTIONS,
        rules=NEW_AXIS_RULE,
        shapes=lambda p: [inserted(p.shape, p.axis, 1)],
        build=_build_expand_dims,
        limits=SHAPE_LIMITS,
    ),
    layout(
        "TRANSPOSE",
        Axis("rank", (4, 2, 3), (1, 5), bounds=(1, 9)),
        _PERMUTATION,
        CONSTANT_PARAMETERS,
        OMIT_OPTIONS,
        rules={
            "the permutation must have the input's rank": lambda rank, perm: (
                perm[0] > "9" or len(perm) == rank
            )
        },
        shapes=lambda p: [tuple([p.shape[at] for at in _permutation(p)])],
        build=lambda site: site.emit([site.input.at, site.parameter("perm", _permutation(site.p))], {}),
        limits=[
            *each(rank=(6, 8, 9)),
            *each(_INT32, perm=("identity", "0213", "swap_last", "0231")),
            *each(_INT32 | {"perm": "0213"}, depth=(2**14, 2**14 + 1)),
            *each(_INT32 | {"perm": "0213"}, batch=(2,)),
            *each(_INT32, rank=(4, 5)),
            *each(THIN | {"dtype": "int32", "perm": "identity"}, depth=(2**16, 2**16 + 1)),
            *long_dimensions({"dtype": "int32"}),
            *long_dimensions({"perm": "0213"}),
            *long_dimensions({"perm": "0312"}),
            *each({"perm": "1032", "batch": 2, "height": 2, "width": 256}, depth=(256, 257)),
        ],
        versions={"int8": 2, "bool": 3, "int16": 5},
    ),
    layout(
        "TILE",
        SOME_AXES,
        _times("times_batch", 4, (1,), (2,)),
        _times("times_h", 3, (1, 2, 3)),
        _times("times_w", 2, (2, 1, 3)),
        _times("times_depth", 1, (1, 2, 3)),
        INDEX_DTYPE,
        CONSTANT_PARAMETERS,
        OMIT_OPTIONS,
        shapes=lambda p: [tuple([prod(pair) for pair in zip(p.shape, _multiples(p), strict=True)])],
        build=lambda site: site.emit(
            [site.input.at, site.parameter("multiples", _multiples(site.p), site.p.index_dtype)], {}
        ),
        limits=SHAPE_LIMITS,
        versions={"int8": 3},
    ),
    layout(
        "REVERSE_V2",
        SOME_AXES,
        NUMBERS,
        ANY_AXIS,
        count("axis_count", (1,), unusual=(2,), most=2),  # The second is the axis before.
        CONSTANT_PARAMETERS,
        OMIT_OPTIONS,
        rules=AXIS_RULE
        | {"no axis comes before the first": lambda rank, axis, axis_count: axis_count == 1 or axis % rank},
        build=_build_reverse,
        limits=[*SHAPE_LIMITS, *each(axis=(0, 1, 2, 3))],
        versions={"int8": 3},
    ),
]
