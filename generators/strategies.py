"""Hypothesis strategies for cases off the sweeps' grid, and the simpler neighbours of a case."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from hypothesis import reject
from hypothesis import strategies as st

from opconform.generators.axes import Axis, Values
from opconform.generators.catalog import find_operator, operators
from opconform.generators.declaration import Declaration, Declined
from opconform.generators.nodes import Link, Node, Resolved, resolve_next
from opconform.generators.sequences import ANY, ANYWHERE, Step, draw_node, wired
from opconform.generators.simpler import simpler_specs
from opconform.generators.solver import Ranking, solver_for
from opconform.generators.spec import CaseSpec, is_large

__all__ = ["case_specs", "simpler_specs"]

_MOSTLY_ON_THE_CPU = ("host", "logic", "variable")
_ORDINARY_PER_UNUSUAL = 24
_MOST_BETWEEN = 128
_ATTEMPTS = 3


def case_specs(ops: Sequence[str] = (), max_nodes: int = 4) -> st.SearchStrategy[CaseSpec]:
    """Valid, small cases of 1 to `max_nodes` nodes. With `ops`, each holds at least one of those."""
    everything = [d for d in operators().values() for _ in range(1 if d.kind in _MOSTLY_ON_THE_CPU else 5)]
    wanted = [find_operator(name) for name in ops] or everything
    neighbours = [declaration for declaration in everything if not declaration.stands_alone]
    return _specs(st.sampled_from(wanted), st.sampled_from(neighbours), max_nodes)


@st.composite
def _specs(
    draw: st.DrawFn,
    wanted: st.SearchStrategy[Declaration],
    neighbours: st.SearchStrategy[Declaration],
    most: int,
) -> CaseSpec:
    main = draw(wanted)
    length = 1 if main.stands_alone else draw(st.integers(1, most))
    place = draw(st.integers(0, length - 1))
    resolved: list[Resolved] = []
    for position in range(length if length > 1 else 0):
        node = _next_node(draw, resolved, main if position == place else draw(neighbours))
        if node is None and position == place:  # What came before does not suit it, so it starts the graph.
            resolved = []
            node = _next_node(draw, resolved, main)
        resolved += [node] if node else []
    if not any(node.declaration is main for node in resolved):
        resolved = [_single_node(draw, main)]
    return CaseSpec(tuple(node.node for node in resolved), draw(st.integers(0, 9999)))


def _next_node(draw: st.DrawFn, earlier: list[Resolved], declaration: Declaration) -> Resolved | None:
    step = Step(declaration, None)
    if earlier:
        # Mostly a chain; sometimes a fork, a join, or a result that is also an output.
        fork, join, keep = (draw(st.integers(0, odds)) == odds for odds in (3, 1, 5))
        source = ANYWHERE if fork else Link(len(earlier) - 1, ANY)
        step = Step(declaration, source, ANYWHERE if join else None, keep)
        step = wired(earlier, step, lambda links: draw(st.sampled_from(links)))
    node = draw_node(earlier, step, _drawn(draw, declaration), None)
    return None if node is None or is_large(node) else node


def _single_node(draw: st.DrawFn, declaration: Declaration) -> Resolved:
    for _ in range(_ATTEMPTS):
        row = solver_for(declaration, usual=False).complete({}, _drawn(draw, declaration))
        try:
            node = resolve_next(
                [], Node(declaration.name, declaration.essential(row or declaration.defaults))
            )
        except Declined:
            continue
        if not is_large(node):
            return node
    return reject()


def _drawn(draw: st.DrawFn, declaration: Declaration) -> Ranking:
    """One draw for each axis. Where a rule forbids the value, an ordinary one stands in."""
    drawn: Values = {}
    pools = _pools(declaration)

    def ranking(name: str, _: Values) -> Sequence[Any]:
        if name not in drawn:
            drawn[name] = draw(pools[name])
        return (drawn[name], *declaration.axis[name].values)

    return ranking


@cache
def _pools(declaration: Declaration) -> dict[str, st.SearchStrategy[Any]]:
    pools = {}
    for axis in declaration.axes:
        between = _between(axis)
        pool = list(axis.values) * max(1, len(between) // len(axis.values) // 2) + between
        pool *= -(-_ORDINARY_PER_UNUSUAL * len(axis.unusual) // len(pool)) or 1
        pools[axis.name] = st.sampled_from([*sorted(pool, key=axis.complexity), *axis.unusual])
    return pools


def _between(axis: Axis) -> list[Any]:
    """Numbers off the grid: between the ordinary ones, and for sizes somewhat past them."""
    if not axis.bounds:
        return []
    low, high = min(axis.values), max(axis.values)
    if isinstance(axis.default, float):
        numbers = [float(f"{low + (high - low) * (step / 40) * (step / 40):.3g}") for step in range(41)]
    else:
        high += high // 2 if high > 4 else 0
        numbers = list(range(low, high + 1, (high - low) // _MOST_BETWEEN | 1))
    return [number for number in numbers if axis.accepts(number) and number not in axis.listed]
