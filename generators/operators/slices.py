"""Operators that take a tensor apart."""

from collections.abc import Callable

from opconform.generators.axes import (
    CONSTANT_PARAMETERS,
    OMIT_OPTIONS,
    Axis,
    Shape,
    count,
    dimension,
    flag,
    ranks,
)
from opconform.generators.declaration import Params
from opconform.generators.operators.indices import (
    ANY_AXIS,
    AXIS_RULE,
    INDEX_DTYPE,
    NUMBERS,
    SOME_AXES,
    from_rank,
    layout,
    per_dimension,
    resized,
)
from opconform.generators.operators.limits import SHAPE_LIMITS, each
from opconform.generators.site import Site

MAX_PARTS = 64
_CUTS: dict[str, Callable[[int], tuple[int, int]]] = {
    "all": lambda size: (0, size),
    "tail": lambda size: (size // 2, size),
    "head": lambda size: (0, (size + 1) // 2),
    "inner": lambda size: (min(1, size - 1), max(size - 1, min(2, size))),
    "last": lambda size: (size - 1, size),
}
_CUT_AXES = (
    Axis("cut_batch", ("all",), ("tail", "head"), applies=from_rank(4)),
    Axis("cut_h", tuple(_CUTS), applies=from_rank(3)),
    Axis("cut_w", ("inner", "all", "tail", "head", "last"), applies=from_rank(2), idle_value="all"),
    Axis("cut_depth", tuple(_CUTS)),
)
_DEPTHS = dimension("depth", (8, 1, 3, 6, 16, 17, 32, 48))


def _windows(p: Params) -> list[tuple[int, int]]:
    cuts = per_dimension(p.rank, p.cut_batch, p.cut_h, p.cut_w, p.cut_depth, "all")
    return [_CUTS[cut](size) for cut, size in zip(cuts, p.shape, strict=True)]


def _build_slice(site: Site) -> None:
    p, windows = site.p, _windows(site.p)
    sizes = [
        -1 if p.infer and end == size else end - begin
        for (begin, end), size in zip(windows, p.shape, strict=True)
    ]
    begins = site.parameter("begin", [begin for begin, _ in windows], p.index_dtype)
    site.emit([site.input.at, begins, site.parameter("size", sizes, p.index_dtype)], {})


def _strides(p: Params) -> list[int]:
    return per_dimension(p.rank, 1, p.stride_h, p.stride_w, p.stride_depth, 1)


def _strided_sizes(p: Params) -> list[int]:
    return [len(range(*window, abs(stride))) for window, stride in zip(_windows(p), _strides(p), strict=True)]


def _shrunk_axes(p: Params) -> list[int]:
    if p.mask not in ("shrink", "shrink_and_new"):
        return []
    return [
        at
        for at, (size, stride) in enumerate(zip(_strided_sizes(p), _strides(p), strict=True))
        if size == stride == 1
    ][-2:]


def _strided_shape(p: Params) -> Shape:
    shrunk = _shrunk_axes(p)
    kept = [size for at, size in enumerate(_strided_sizes(p)) if at not in shrunk]
    return (1, *kept) if p.mask in ("new_axis", "shrink_and_new") else tuple(kept)


def _bounds(style: str, begin: int, end: int, stride: int, size: int) -> tuple[int, int, bool, bool]:
    """Begin and end as the model writes them, and whether each is masked."""
    if stride < 0:
        return end - 1, begin - 1 if begin else -size - 1, False, False
    if style == "masked":
        return begin, 0 if end == size else end, begin == 0, end == size
    if style == "negative":
        return begin - size, end if end == size else end - size, False, False
    return begin, end + 3 if style == "beyond" and end == size else end, False, False


def _build_strided_slice(site: Site) -> None:
    p, strides, shrunk = site.p, _strides(site.p), _shrunk_axes(site.p)
    entries = [
        _bounds("plain" if at in shrunk else p.bounds, *window, strides[at], p.shape[at])
        for at, window in enumerate(_windows(p))
    ]
    masks = {"ellipsis_mask": 0, "new_axis_mask": 0, "shrink_axis_mask": sum(1 << at for at in shrunk)}
    if p.mask in ("new_axis", "shrink_and_new"):
        entries, strides = [(0, 0, False, False), *entries], [1, *strides]
        masks |= {"new_axis_mask": 1, "shrink_axis_mask": masks["shrink_axis_mask"] << 1}
    elif p.mask == "ellipsis":
        entries, strides = [(0, 0, False, False), entries[-1]], [1, strides[-1]]
        masks["ellipsis_mask"] = 1
    begins, ends = [entry[0] for entry in entries], [entry[1] for entry in entries]
    if p.bounds == "offset":
        ends = [end - begin for begin, end in zip(begins, ends, strict=True)]
    masks["begin_mask"] = sum(entry[2] << at for at, entry in enumerate(entries))
    masks["end_mask"] = sum(entry[3] << at for at, entry in enumerate(entries))
    inputs = [site.parameter(*pair) for pair in (("begin", begins), ("end", ends), ("strides", strides))]
    version = 8 if p.bounds == "offset" else 6 if p.mask not in ("none", "shrink") else 4 if p.rank > 4 else 0
    site.emit([site.input.at, *inputs], masks | {"offset": p.bounds == "offset"}, version)


def _stride(name: str, least_rank: int, values: tuple[int, ...], unusual: tuple[int, ...]) -> Axis:
    return Axis(name, values, unusual, bounds=(-(2**16), 2**16), applies=from_rank(least_rank))


def _uneven_sizes(p: Params) -> list[int]:
    size, others = p.shape[p.axis], p.parts - 1
    if p.sizes == "with_empty":
        return [0] * others + [size]
    each_other = max(size // (p.parts + 1), 1)
    return [size - each_other * others] + [each_other] * others


def _build_split_v(site: Site) -> None:
    p, sizes = site.p, _uneven_sizes(site.p)
    if p.sizes == "inferred":
        sizes[-1] = -1
    inputs = [site.input.at, site.parameter("sizes", sizes, p.index_dtype), site.parameter("axis", p.axis)]
    site.emit(inputs, {"num_splits": p.parts})


_PARTS = count("parts", (2, 1, 3, 4), most=MAX_PARTS)
_WINDOW_VERSIONS = {"int8": 2, "int16": 4}
OPERATORS = [
    layout(
        "SLICE",
        SOME_AXES,
        _DEPTHS,
        *_CUT_AXES,
        flag("infer"),  # A size that reaches the end is written as -1.
        Axis("index_dtype", ("int32",), ("int64",)),
        CONSTANT_PARAMETERS,
        OMIT_OPTIONS,
        shapes=lambda p: [tuple([end - begin for begin, end in _windows(p)])],
        build=_build_slice,
        limits=SHAPE_LIMITS,
        versions=_WINDOW_VERSIONS,
    ),
    layout(
        "STRIDED_SLICE",
        SOME_AXES,
        _DEPTHS,
        *_CUT_AXES,
        _stride("stride_h", 3, (1, 2, 3), (-1,)),
        _stride("stride_w", 2, (1, 2, 3), (-1, -2)),
        _stride("stride_depth", 1, (1,), (2, -1)),
        Axis("bounds", ("plain", "masked", "negative", "beyond"), ("offset",)),
        Axis("mask", ("none", "shrink", "new_axis"), ("ellipsis", "shrink_and_new")),
        CONSTANT_PARAMETERS,
        rules={
            "a stride cannot be 0": lambda stride_h, stride_w, stride_depth: (
                stride_h and stride_w and stride_depth
            ),
            "a slice has at most five axes": lambda rank, mask: (
                rank < 5 or mask in ("none", "shrink", "ellipsis")
            ),
            "TFLite misreads offsets beside a mask": lambda bounds, mask: (
                bounds != "offset" or mask == "none"
            ),
            "TFLite misreads offsets that run backwards": lambda bounds, stride_h, stride_w, stride_depth: (
                bounds != "offset" or min(stride_h, stride_w, stride_depth) > 0
            ),
            "an ellipsis needs an axis to stand for": lambda rank, mask: mask != "ellipsis" or rank > 1,
            "an ellipsis takes whole axes": lambda mask, cut_batch, cut_h, cut_w, stride_h, stride_w: (
                mask != "ellipsis" or (cut_batch == cut_h == cut_w == "all" and stride_h == stride_w == 1)
            ),
        },
        shapes=lambda p: [_strided_shape(p)],
        build=_build_strided_slice,
        limits=[*SHAPE_LIMITS, *each(stride_w=(-1, 1)), *each(stride_depth=(1, 2))],
        versions={"int8": 2, "bool": 3},
    ),
    layout(
        "SPLIT",
        SOME_AXES,
        NUMBERS,
        dimension("height", (4, 1, 2, 6, 9)),
        _DEPTHS,
        ANY_AXIS,
        _PARTS,
        CONSTANT_PARAMETERS,
        rules=AXIS_RULE
        | {
            "the parts must be of equal size": lambda shape, axis, parts: (
                not -len(shape) <= axis < len(shape) or shape[axis] % parts == 0
            )
        },
        shapes=lambda p: [resized(p.shape, p.axis, p.shape[p.axis] // p.parts)] * p.parts,
        build=lambda site: site.emit(
            [site.parameter("axis", site.p.axis), site.input.at], {"num_splits": site.p.parts}
        ),
        limits=[*each(rank=(4, 5), batch=(1, 2)), *each({"height": 1, "width": 1}, depth=(2**16, 2**16 + 2))],
        versions={"int8": 2, "int32": 3, "int16": 4},
    ),
    layout(
        "SPLIT_V",
        SOME_AXES,
        NUMBERS,
        _DEPTHS,
        ANY_AXIS,
        _PARTS,
        Axis("sizes", ("uneven", "inferred"), ("with_empty",)),
        Axis("index_dtype", INDEX_DTYPE.values[:1], rare=INDEX_DTYPE.values[1:]),
        CONSTANT_PARAMETERS,
        rules=AXIS_RULE
        | {
            "the axis is too short for so many parts": lambda shape, axis, parts: (
                not -len(shape) <= axis < len(shape) or shape[axis] >= parts
            )
        },
        shapes=lambda p: [resized(p.shape, p.axis, size) for size in _uneven_sizes(p)],
        build=_build_split_v,
        limits=SHAPE_LIMITS,
        versions={"int8": 2},
    ),
    layout(
        "UNPACK",
        ranks(4, 2, 3, unusual=(1, 5)),
        dimension("height", (2, 1, 3, 5)),
        dimension("width", (3, 1, 2, 6)),
        dimension("depth", (3, 1, 2, 8, 17)),
        ANY_AXIS,
        rules=AXIS_RULE
        | {
            f"it would have more than {MAX_PARTS} outputs": lambda shape, axis: (
                not -len(shape) <= axis < len(shape) or shape[axis] <= MAX_PARTS
            )
        },
        shapes=lambda p: [resized(p.shape, p.axis)] * p.shape[p.axis],
        build=lambda site: site.emit(
            [site.input.at], {"num": site.p.shape[site.p.axis], "axis": site.p.axis}
        ),
        limits=[values | {"axis": 0} for values in SHAPE_LIMITS],
        versions={"int8": 2, "uint8": 2, "bool": 3, "int16": 4},
    ),
]
