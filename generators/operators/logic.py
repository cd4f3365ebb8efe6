"""Comparisons, boolean operators, selection and integer division."""

from opconform.generators.axes import IF_QUANTIZED, OMIT_OPTIONS, Axis, data, dtypes, ranks, with_input
from opconform.generators.declaration import Declaration, Params
from opconform.generators.operators.binary import (
    BROADCAST_RULES,
    binary_axes,
    broadcast_shapes,
    in_order,
    other_shape,
    second_input,
)
from opconform.generators.site import Site

_BOOLEANS = (dtypes("bool", unusual=()), data("random"))


def _binary(name: str, *axes: Axis, out_dtype: str | None = "bool", **fields: object) -> Declaration:
    def build(site: Site) -> None:
        own = getattr(site.p, "other_quantization", "same") == "own"
        quantization = site.quantization(site.input.reach) if own else site.input.tensor.quantization
        other = second_input(site, quantization, (1, 999) if name == "DIV" else None, site.p.data)
        site.emit([flow.at for flow in in_order(site, other)], {})

    return Declaration(
        name=name,
        kind="logic",
        axes=binary_axes(*axes, OMIT_OPTIONS, operands=()),
        rules=BROADCAST_RULES,
        shapes=broadcast_shapes,
        out_dtype=lambda p: out_dtype or p.dtype,
        build=build,
        **fields,  # type: ignore[arg-type]
    )


def _comparison(name: str) -> Declaration:
    return _binary(
        name,
        dtypes("int8", "uint8", "int32", rare=("int16", "int64")),
        data("extreme", "small"),  # Few values, so that some are equal.
        Axis("other_quantization", ("same", "own"), applies=IF_QUANTIZED),
        other_shape=other_shape,
        versions={"int8": 2},
    )


def _condition_shape(p: Params) -> tuple[int, ...]:
    shapes: dict[str, tuple[int, ...]] = {
        "whole": p.shape,
        "scalar": (),
        "rows": p.shape[:1],
        "vector": p.shape[-1:],
    }
    return shapes[p.condition]


def _select(name: str, *conditions: str) -> Declaration:
    def build(site: Site) -> None:
        p, source = site.p, site.input
        condition = site.operand("condition", _condition_shape(p), "bool", None)
        other = site.other or site.operand("other", p.shape, p.dtype, source.tensor.quantization)
        site.emit([condition.at, source.at, other.at], {})

    return Declaration(
        name=name,
        kind="logic",
        axes=with_input(
            dtypes(unusual=("int32", "float32", "bool")),
            ranks(4, 1, 2, 3, unusual=(5,)),
            data("random"),
            Axis("condition", ("whole", "scalar", *conditions)),
            OMIT_OPTIONS,
        ),
        other_shape=lambda p: p.shape,
        build=build,
        keeps_quantization=True,
        versions={"int8": 2} if name == "SELECT" else {},
    )


OPERATORS = [
    *map(_comparison, ("EQUAL", "NOT_EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL")),
    *(_binary(name, *_BOOLEANS, other_shape=other_shape) for name in ("LOGICAL_AND", "LOGICAL_OR")),
    # The divisor is always the generated operand, which is never 0.
    _binary("DIV", dtypes("int32"), data("random"), Axis("swap", (False,)), out_dtype=None),
    Declaration(
        name="LOGICAL_NOT",
        kind="logic",
        axes=with_input(*_BOOLEANS, OMIT_OPTIONS),
        build=lambda site: site.emit([site.input.at], {}),
    ),
    _select("SELECT", "rows"),
    _select("SELECT_V2", "vector"),
]
