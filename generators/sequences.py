"""Graphs of several nodes, drawn from the same declarations as single operators."""

from collections.abc import Callable, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from opconform.generators.axes import FORM_AXES, MAX_RANK, Values
from opconform.generators.declaration import Declaration, Declined
from opconform.generators.draw import Draw
from opconform.generators.nodes import Form, Link, Node, Resolved, form_at, given_by, own_values, resolve_next
from opconform.generators.solver import Domains, Ranking, solver_for
from opconform.generators.spec import is_large

ANY = -2
"""As a step's node or output: drawn from those that fit."""
ANYWHERE = Link(ANY, ANY)

_ATTEMPTS = 6
_ATTEMPTS_PER_NODE = 3
_HIGHEST_USUAL_RANK = 4
DEFAULT_SHARE = 0.3
"""Compilers fuse neighbours only when both are plain, so defaults come up more often than other values."""
_ONLY_ALONE: Values = {"zero_point": "max", "out_zero_point": "max", "input_range": 32.0, "data": "small"}
"""These often leave the next operator nothing to work on, as when a ReLU meets no positive value."""
_SHAPE_KEEPING: Values = {
    **{"padding": "SAME", "stride_h": 1, "stride_w": 1, "depth_multiplier": 1, "index_count": 0},
    **{"broadcast": "none", "keep_num_dims": True, "flatten": False},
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
    narrowed: Domains = MappingProxyType({})
    unusual: bool = False
    """One of its axes takes an unusual value."""

    def domain(self, name: str) -> Sequence[Any]:
        return self.narrowed.get(name) or self.declaration.axis[name].values


def draw_sequence(
    steps: Sequence[Step], draw: Draw, *, large: bool = False, default_share: float = DEFAULT_SHARE
) -> list[Resolved] | None:
    """The steps with values, or None if a few attempts find no valid graph."""
    if steps[0].unusual:  # Its rank may be the unusual value, which the others then have to take.
        steps = [steps[0], *(_narrow(step, "rank", range(MAX_RANK + 1)) for step in steps[1:])]
    types = steps[0].domain("dtype")
    types = [dtype for dtype in types if all(dtype in step.domain("dtype") for step in steps)] or types
    for _ in range(_ATTEMPTS):
        resolved: list[Resolved] = []
        dtype = draw.choice(types)
        for step in steps:
            unusual = _unusual_value(step, draw, alone=len(steps) == 1) if step.unusual else {}
            for name, value in unusual.items():
                step = _narrow(step, name, [value])
            ranking = _at_random(step, draw, default_share, _ONLY_ALONE if len(steps) > 1 else {})
            node = draw_node(resolved, wired(resolved, step, draw.choice), ranking, dtype)
            if node is None or (not large and is_large(node)) or not unusual.items() <= node.values.items():
                break
            resolved.append(node)
        else:
            return resolved
    return None


def _narrow(step: Step, name: str, values: Sequence[Any]) -> Step:
    return step._replace(narrowed={name: values, **step.narrowed})


def _unusual_value(step: Step, draw: Draw, *, alone: bool) -> Values:
    """In a chain the type stays ordinary, since unquantized integers would overflow."""
    settled = (*step.narrowed, *(FORM_AXES if step.source else () if alone else ("dtype",)))
    axes = [axis for axis in step.declaration.axes if axis.unusual and axis.name not in settled]
    if not axes:
        return {}
    axis = draw.choice(axes)
    return {axis.name: draw.choice(axis.unusual)}


def _at_random(step: Step, draw: Draw, default_share: float, shunned: Values) -> Ranking:
    axes, narrowed, fraction = step.declaration.axis, step.narrowed, draw.fraction

    def ranking(name: str, _: Values) -> Sequence[Any]:
        values = narrowed.get(name) or axes[name].values
        if len(values) == 1 or (share := fraction() - default_share) < 0:
            return values
        start = int(len(values) * share / (1 - default_share))
        turned = (*values[start:], *values[:start])
        if name in shunned and name not in narrowed:
            return [value for value in turned if value != shunned[name]]
        return turned

    return ranking


def wired(earlier: Sequence[Resolved], step: Step, choice: Callable[[list[Link]], Link]) -> Step:
    """With a tensor for each link that says `ANY`. A second input that nothing fits becomes a new one."""
    source, other = step.source, step.other
    if source and source.output == ANY:
        nodes = range(len(earlier)) if source.node == ANY else [source.node]
        source = choice(
            [Link(node, output) for node in nodes for output in range(len(earlier[node].forms) - 1)]
        )
    if other == ANYWHERE:
        first = form_at(earlier, source) if source else None
        fitting = [
            Link(node, output)
            for node, resolved in enumerate(earlier)
            for output in range(-1, len(resolved.forms) - 1)
            if first and _can_join(step.declaration, first, resolved.forms[output])
        ]
        other = choice(fitting) if fitting else None
    return step._replace(source=source, other=other)


def _can_join(declaration: Declaration, first: Form, second: Form) -> bool:
    alike = first.quantized_by == second.quantized_by or not declaration.keeps_quantization
    same_kind = (first.shape, first.dtype) == (second.shape, second.dtype)
    return declaration.other_shape is not None and first is not second and same_kind and alike


def draw_node(
    earlier: Sequence[Resolved], step: Step, ranking: Ranking, dtype: str | None
) -> Resolved | None:
    """A node that leaves later ones something to get wrong. A new input has `dtype` if it can."""
    declaration = step.declaration
    try:
        fixed = _fixed_values(earlier, step, dtype)
    except Declined:
        return None
    for _ in range(_ATTEMPTS_PER_NODE):
        row = solver_for(declaration, usual=True).complete(fixed, ranking, in_effect=False)
        if row is None and step.unusual:
            row = solver_for(declaration, usual=False).complete(fixed, ranking, in_effect=False)
        if row is None:
            return None
        values = own_values(declaration, row, step.source)
        try:
            resolved = resolve_next(
                earlier, Node(declaration.name, values, step.source, step.other, step.keep)
            )
        except Declined:
            continue
        shaped = not step.same_shape or resolved.forms[0].shape == resolved.forms[-1].shape
        if shaped and not declaration.saturating(resolved.params):
            return resolved
    return None


def _fixed_values(earlier: Sequence[Resolved], step: Step, dtype: str | None) -> Values:
    wishes: Values = {}
    given: Values = {"dtype": dtype} if dtype in step.domain("dtype") else {}
    if step.source:
        source = form_at(earlier, step.source)
        rank = len(source.shape)
        takes_rank = 0 < rank <= _HIGHEST_USUAL_RANK or rank in step.narrowed.get("rank", ())
        if source.dtype not in step.domain("dtype") or not takes_rank:
            raise Declined("an unusual input")
        maker = earlier[source.quantized_by.node].values
        one_sided = source.positive or "min" in (maker.get("zero_point"), maker.get("out_zero_point"))
        if step.declaration.needs_negative and one_sided:
            raise Declined("no negative values")
        given = given_by(source, step.declaration)
    if step.same_shape:
        depth = given.get("depth", step.domain("depth")[0])
        wishes |= _SHAPE_KEEPING | {"depth": depth, "out_depth": depth}
    if step.other:
        wishes |= _PLAIN_SECOND_INPUT
    return {name: value for name, value in wishes.items() if name in step.declaration.axis} | given
