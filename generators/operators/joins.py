"""Operators that put tensors together or surround one with padding."""

from typing import Any

from opconform.generators.axes import (
    CONSTANT_PARAMETERS,
    OMIT_OPTIONS,
    Axis,
    Rule,
    Shape,
    count,
    ranks,
)
from opconform.generators.declaration import Declaration, Params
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
    resized,
)
from opconform.generators.operators.limits import SHAPE_LIMITS, each, long_dimensions
from opconform.generators.site import Site

_SEVERAL = Rule(lambda parts: parts > 1)
_JOINING = (
    count("parts", (2, 1, 3, 5), most=64),
    Axis("operand", ("input", "constant", "itself"), applies=_SEVERAL),
    Axis("swap", (False, True), applies=_SEVERAL),  # The first input goes last.
)


def _other_part(p: Params) -> Shape:
    return resized(p.shape, p.axis, p.other_size) if p.other_size else p.shape


def _parts(site: Site, shape: Shape) -> list[int]:
    p, source = site.p, site.input
    flows = [source, site.other] if site.other else [source]
    while len(flows) < p.parts:
        own = getattr(p, "other_quantization", "same") == "own"
        quantization = site.quantization(source.reach * 0.7) if own else source.tensor.quantization
        constant = p.operand == "constant"
        fresh = p.operand != "itself"
        flows.append(
            site.operand("part", shape, p.dtype, quantization, constant=constant) if fresh else source
        )
    site.output(min(flow.low for flow in flows), max(flow.high for flow in flows))
    return [flow.at for flow in (flows[::-1] if p.swap else flows)]


def _build_concatenation(site: Site) -> None:
    p = site.p
    site.emit(_parts(site, _other_part(p)), {"axis": p.axis, "fused_activation_function": p.activation})


def _joined_shape(p: Params) -> Shape:
    return resized(p.shape, p.axis, p.shape[p.axis] + (p.parts - 1) * _other_part(p)[p.axis])


def _paddings(p: Params) -> list[tuple[int, int]]:
    sides = (
        (0, p.pad_batch),
        (p.pad_top, p.pad_bottom),
        (p.pad_left, p.pad_right),
        (p.pad_front, p.pad_back),
    )
    return per_dimension(p.rank, *sides, rest=(0, 0))


def _pad_axis(name: str, least_rank: int, values: tuple[int, ...], unusual: tuple[int, ...] = ()) -> Axis:
    return Axis(name, values, unusual, bounds=(0, 2**17), applies=from_rank(least_rank), idle_value=0)


def _pad(name: str, *axes: Axis, **fields: Any) -> Declaration:
    def build(site: Site) -> None:
        p, source = site.p, site.input
        inputs = [source.at, site.parameter("paddings", _paddings(p), p.index_dtype)]
        if name == "PADV2":
            quantization = source.tensor.quantization
            inputs.append(site.operand("value", (), p.dtype, quantization, constant=p.constant_value).at)
        site.output(min(source.low, 0.0), max(source.high, 0.0))
        site.emit(
            inputs,
            {"mode": p.mode} if name == "MIRROR_PAD" else {},
            4 if p.rank > 4 and name != "MIRROR_PAD" else 0,
        )

    return layout(
        name,
        SOME_AXES,
        NUMBERS,
        _pad_axis("pad_top", 3, (1, 0, 2, 3)),
        _pad_axis("pad_bottom", 3, (1, 0, 2, 3)),
        _pad_axis("pad_left", 2, (1, 0, 2, 3)),
        _pad_axis("pad_right", 2, (1, 0, 2, 3)),
        _pad_axis("pad_front", 1, (0, 1, 16)),
        _pad_axis("pad_back", 1, (0, 2, 9)),
        _pad_axis("pad_batch", 4, (0,), (1,)),
        INDEX_DTYPE,
        CONSTANT_PARAMETERS,
        *axes,
        shapes=lambda p: [
            tuple([size + sum(pair) for size, pair in zip(p.shape, _paddings(p), strict=True)])
        ],
        build=build,
        versions={"int8": 2, "int16": 3},
        **fields,
    )


def _mirrors(mode: str, size: int, *pads: int) -> bool:
    return max(pads) <= size - (mode == "REFLECT")


_PAD_LIMITS = [
    *SHAPE_LIMITS,
    *each(pad_batch=(0, 1)),
    *each({"depth": 1}, pad_top=(127, 128), pad_right=(128, 129)),
]
OPERATORS = [
    layout(
        "CONCATENATION",
        SOME_AXES,
        ANY_AXIS,
        *_JOINING,
        # Of the other parts along the axis. With 0, the first input's.
        Axis(
            "other_size",
            (0, 1, 3, 16),
            bounds=(0, 2**17),
            applies=Rule(lambda parts, operand: parts > 1 and operand != "itself"),
        ),
        Axis(
            "other_quantization",
            ("same", "own"),
            applies=Rule(lambda dtype, parts: dtype == "uint8" and parts > 1),
        ),
        Axis("activation", ("NONE",), rare=("RELU",)),
        rules=AXIS_RULE,
        shapes=lambda p: [_joined_shape(p)],
        other_shape=lambda p: _other_part(p) if p.parts > 1 else None,
        build=_build_concatenation,
        limits=[
            *SHAPE_LIMITS,
            *each({"height": 1, "width": 1, "other_size": 2**15}, depth=(2**15, 2**15 + 1)),
        ],
        versions={"int8": 2, "int16": 3},
    ),
    layout(
        "PACK",
        ranks(3, 1, 2, unusual=(0, 4, 5)),
        NUMBERS,
        ANY_AXIS,
        *_JOINING,
        rules=NEW_AXIS_RULE,
        shapes=lambda p: [inserted(p.shape, p.axis, p.parts)],
        other_shape=lambda p: p.shape if p.parts > 1 else None,
        build=lambda site: site.emit(
            _parts(site, site.p.shape), {"values_count": site.p.parts, "axis": site.p.axis}
        ),
        limits=[*each(rank=(4, 5), batch=(1, 2)), *long_dimensions(names=("width", "depth"))],
        slow_limits=long_dimensions(names=("height",)),
        versions={"int8": 2, "int16": 3},
    ),
    _pad("PAD", OMIT_OPTIONS, limits=_PAD_LIMITS),
    _pad("PADV2", Axis("constant_value", (True,), (False,)), OMIT_OPTIONS, limits=_PAD_LIMITS),
    _pad(
        "MIRROR_PAD",
        _pad_axis("pad_front", 1, (0,), (1,)),
        _pad_axis("pad_back", 1, (0,), (2,)),
        Axis("mode", ("SYMMETRIC", "REFLECT")),
        rules={
            "the height is too small to mirror": lambda mode, height, pad_top, pad_bottom: _mirrors(
                mode, height, pad_top, pad_bottom
            ),
            "the width is too small to mirror": lambda mode, width, pad_left, pad_right: _mirrors(
                mode, width, pad_left, pad_right
            ),
            "the depth is too small to mirror": lambda mode, depth, pad_front, pad_back: _mirrors(
                mode, depth, pad_front, pad_back
            ),
            "the batch is too small to mirror": lambda mode, batch, pad_batch: _mirrors(
                mode, batch, pad_batch
            ),
        },
        limits=[*SHAPE_LIMITS, *each(pad_top=(3, 4), mode=("SYMMETRIC",)), {"pad_top": 3, "mode": "REFLECT"}],
    ),
]
