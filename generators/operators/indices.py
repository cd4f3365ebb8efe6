"""What the operators that name axes or move values share."""

from collections.abc import Sequence
from typing import Any

from opconform.generators.axes import (
    IF_QUANTIZED,
    MAX_RANK,
    Axis,
    Rule,
    Shape,
    data,
    dtypes,
    ranks,
    with_input,
)
from opconform.generators.declaration import Declaration

ANY_TYPE = dtypes(unusual=("int32", "float32", "bool"), rare=("int64",))
NUMBERS = dtypes(unusual=("int32", "float32"), rare=("int64",))
SOME_AXES = ranks(4, 1, 2, 3, unusual=(5,))
INDEX_DTYPE = Axis("index_dtype", ("int32", "int64"))
AXIS_RULE: dict[str, Any] = {"the input lacks such an axis": lambda rank, axis: -rank <= axis < rank}
NEW_AXIS_RULE: dict[str, Any] = {
    "the output lacks such an axis": lambda rank, axis: -rank - 1 <= axis <= rank
}


def axis_choice(*ordinary: int, unusual: Sequence[int] = ()) -> Axis:
    return Axis("axis", ordinary, unusual, bounds=(-MAX_RANK - 1, MAX_RANK))


ANY_AXIS = axis_choice(-1, 0, 1, 2, 3, -2, -3, unusual=(4, -4))


def from_rank(least: int) -> Rule:
    return Rule(lambda rank: rank >= least)


def resized(shape: Shape, axis: int, *sizes: int) -> Shape:
    """With `sizes` in place of one axis."""
    axis %= len(shape)
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def inserted(shape: Shape, axis: int, size: int) -> Shape:
    axis %= len(shape) + 1
    return (*shape[:axis], size, *shape[axis:])


def per_dimension(rank: int, batch: Any, height: Any, width: Any, depth: Any, rest: Any) -> list[Any]:
    """One entry for each axis of a tensor, following the names of the input's dimensions."""
    return [batch, rest, height, width, depth] if rank == 5 else [batch, height, width, depth][4 - rank :]


def layout(name: str, *axes: Axis, **fields: Any) -> Declaration:
    """An operator that only moves values, so that few kinds of data and ranges are worth sweeping."""
    shared = (ANY_TYPE, Axis("input_range", (4.0, 1.0), bounds=(2**-20, 2**20), applies=IF_QUANTIZED))
    fields = {"kind": "layout", "keeps_quantization": True, **fields}
    return Declaration(name=name, axes=with_input(*shared, data("random", "ramp"), *axes), **fields)
