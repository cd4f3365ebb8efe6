"""Shrinks a generated case within its declarations, so that the result has an id too."""

from collections.abc import Sequence
from typing import Any

from msgspec import structs

from opconform.generators.axes import CONTENT_AXES, FORM_AXES, Axis
from opconform.generators.build import build_case
from opconform.generators.declaration import Declined
from opconform.generators.nodes import resolve
from opconform.generators.spec import CaseSpec, parse_case_id
from opconform.generators.strategies import simpler_specs
from opconform.harness.case import Case
from opconform.harness.errors import UsageError
from opconform.shrinking.search import Dials, Search


def spec_of(case: Case) -> CaseSpec | None:
    """None unless the case's id gives this very model."""
    try:
        spec = parse_case_id(case.id)
        return spec if case.params and build_case(spec).model == case.model else None
    except UsageError:
        return None


def shrink_spec(search: Search) -> None:
    _until_settled(search)
    if search.loosen():
        _until_settled(search)


def _until_settled(search: Search) -> None:
    before = None
    while before != (before := search.best.case.id) and not search.is_late:
        while _step(search, only_nodes=True):
            pass
        _turn_axes(search)
        _step(search, only_nodes=False)


def simpler_values(axis: Axis, value: Any) -> Sequence[Any]:
    """From the simplest up to `value`."""
    if axis.bounds and isinstance(value, int):
        low, high = map(int, axis.bounds)
        return range(min(max(low, 0), value), value + 1) if value >= 0 else range(min(high, 0), value - 1, -1)
    return [*(other for other in axis.listed if axis.complexity(other) < axis.complexity(value)), value]


def _step(search: Search, only_nodes: bool) -> bool:
    """Take the boldest single step that keeps the failure."""
    spec = parse_case_id(search.best.case.id)
    return any(
        search.adopt(_build(simpler))
        for simpler in simpler_specs(spec)
        if not search.is_late and (len(simpler.nodes) < len(spec.nodes) or not only_nodes)
    )


def _turn_axes(search: Search) -> None:
    spec = parse_case_id(search.best.case.id)
    ladders = []
    for position, step in enumerate(resolve(spec.nodes)):
        for axis in step.declaration.axes:
            if step.node.source is None or axis.name not in (*FORM_AXES, *CONTENT_AXES):
                ladders.append((position, axis.name, simpler_values(axis, step.values[axis.name])))
    ladders = [ladder for ladder in ladders if len(ladder[2]) > 1]

    def build(dials: Dials) -> Case | None:
        values = [dict(node.values) for node in spec.nodes]
        for (position, name, ladder), dial in zip(ladders, dials, strict=True):
            values[position][name] = ladder[dial]
        nodes = tuple(structs.replace(node, values=own) for node, own in zip(spec.nodes, values, strict=True))
        return _build(structs.replace(spec, nodes=nodes))

    search.turn_down([len(ladder) - 1 for _, _, ladder in ladders], build)


def _build(spec: CaseSpec) -> Case | None:
    try:
        return build_case(structs.replace(spec, nodes=tuple(step.tidy() for step in resolve(spec.nodes))))
    except Declined:
        return None
