"""Graphs of several nodes, drawn from the same declarations as single operators."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from opconform.generators.axes import FORM_AXES, Values
from opconform.generators.declaration import Declaration, Declined
from opconform.generators.draw import Draw
from opconform.generators.nodes import Link, Node, Resolved, form_at, given_by, own_values, resolve_next
from opconform.generators.solver import Domains, Solver
from opconform.generators.spec import is_large

_ATTEMPTS = 6
_ATTEMPTS_PER_NODE = 3
_HIGHEST_USUAL_RANK = 4
_SHAPE_KEEPING: Values = {
    **{"padding": "SAME", "stride_h": 1, "stride_w": 1, "depth_multiplier": 1},
    **{"broadcast": "none", "keep_num_dims": True},
}
_PLAIN_SECOND_INPUT: Values = {"broadcast": "none", "operand": "input", "other_range": 1.0, "other_size": 0}


class Step(NamedTuple):
    """A node whose axis values are yet to be drawn."""

    declaration: Declaration
    source: Link | None
    other: Link | None = None
    keep: bool = False
    same_shape: bool = False
    """Its output has its input's shape, so that a later node can join the two."""
    narrowed: Domains = {}


def draw_sequence(steps: Sequence[Step], draw: Draw, *, large: bool = False) -> list[Resolved] | None:
    """The steps with ordinary values, or None if a few attempts find no valid graph."""
    types = [
        dtype
        for dtype in _domain(steps[0], "dtype")
        if all(dtype in _domain(step, "dtype") for step in steps)
    ] or _domain(steps[0], "dtype")
    for _ in range(_ATTEMPTS):
        resolved: list[Resolved] = []
        dtype = draw.choice(types)
        for step in steps:
            if not (node := draw_node(resolved, step, draw, dtype, large=large)):
                break
            resolved.append(node)
        else:
            return resolved
    return None


def draw_node(
    earlier: Sequence[Resolved], step: Step, draw: Draw, dtype: str, *, large: bool = False
) -> Resolved | None:
    declaration, narrowed = step.declaration, step.narrowed
    try:
        fixed = _fixed_values(earlier, step, dtype)
    except Declined:
        return None

    def ranking(name: str, _: Values) -> Sequence[Any]:
        values = narrowed.get(name) or declaration.axis[name].values
        start = int(len(values) * draw.fraction())
        return (*values[start:], *values[:start])

    for _ in range(_ATTEMPTS_PER_NODE):
        row = _solver(declaration).complete(fixed, ranking, in_effect=False)
        if row is None:
            return None
        node = Node(
            declaration.name, own_values(declaration, row, step.source), step.source, step.other, step.keep
        )
        try:
            resolved = resolve_next(earlier, node)
        except Declined:
            continue
        kept_shape = resolved.forms[0].shape == resolved.forms[-1].shape
        # A constant result would leave the nodes after it nothing to get wrong.
        if (kept_shape or not step.same_shape) and (large or not is_large(resolved)):
            if not declaration.saturating(resolved.params):
                return resolved
    return None


def _domain(step: Step, name: str) -> Sequence[Any]:
    return step.narrowed.get(name) or step.declaration.axis[name].values


def _fixed_values(earlier: Sequence[Resolved], step: Step, dtype: str) -> Values:
    wishes: Values = {}
    given: Values = {"dtype": dtype} if dtype in _domain(step, "dtype") else {}
    if step.source:
        source = form_at(earlier, step.source)
        given = given_by(source, step.declaration)
        if source.dtype not in _domain(step, "dtype") or len(source.shape) > _HIGHEST_USUAL_RANK:
            raise Declined("an unusual input")
    if step.same_shape:
        wishes |= _SHAPE_KEEPING | (
            {"out_depth": given["depth"]} if step.source else {"depth": 8, "out_depth": 8}
        )
    if step.other:
        wishes |= _PLAIN_SECOND_INPUT
    axes = step.declaration.axis
    free = {name for name in wishes if name in axes and (name not in step.narrowed or name in FORM_AXES)}
    return {name: value for name, value in wishes.items() if name in free} | given


@cache
def _solver(declaration: Declaration) -> Solver:
    return Solver(declaration, declaration.validity + declaration.usualness)
