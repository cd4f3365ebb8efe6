"""The cases that are one step simpler than a given one.

Each step removes a node, a link or an option, or lowers one axis in `Axis.complexity`, so no chain of steps
comes round again.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from opconform.generators.axes import CONTENT_AXES, FORM_AXES, Axis, shape_values
from opconform.generators.declaration import Declined
from opconform.generators.nodes import ITS_INPUT, Link, Node, Resolved, form_at, resolve
from opconform.generators.spec import CaseSpec


def simpler_specs(spec: CaseSpec) -> Iterator[CaseSpec]:
    """Valid and distinct, boldest first."""
    seen = {spec.id}
    for candidate in _candidates(spec, spec.resolved):
        try:
            tidy = replace(candidate, nodes=tuple(step.tidy() for step in resolve(candidate.nodes)))
        except Declined:
            continue
        if tidy.id not in seen:
            seen.add(tidy.id)
            yield tidy


def _candidates(spec: CaseSpec, resolved: list[Resolved]) -> Iterator[CaseSpec]:
    for nodes in _fewer_nodes(resolved):
        yield replace(spec, nodes=nodes)
    for name in spec.options:
        yield replace(spec, options={key: value for key, value in spec.options.items() if key != name})
    edits = [(position, edit) for position, step in enumerate(resolved) for edit in _simpler_nodes(step)]
    for position, (_, node) in sorted(edits, key=lambda edit: edit[1][0]):
        yield replace(spec, nodes=(*spec.nodes[:position], node, *spec.nodes[position + 1 :]))
    yield replace(spec, seed=0)


def _fewer_nodes(resolved: list[Resolved]) -> Iterator[tuple[Node, ...]]:
    count = len(resolved)
    for length in sorted({1, 2, count // 2} & set(range(1, count - 1))):
        for start in range(count - length + 1):
            yield _only(resolved, range(start, start + length), bypass=False)
    for dropped in reversed(range(count)):
        for bypass in (True, False):
            yield _only(
                resolved, [position for position in range(count) if position != dropped], bypass=bypass
            )


def _only(resolved: list[Resolved], kept: Sequence[int], *, bypass: bool) -> tuple[Node, ...]:
    """A reader of a dropped node gets a new input of the same form, or with `bypass` that node's input."""

    def moved(link: Link | None) -> Link | None:
        while link and link.node not in kept:
            link = resolved[link.node].node.source if bypass or link.output == ITS_INPUT else None
        return link and Link(kept.index(link.node), link.output)

    nodes = []
    for position in kept:
        node = resolved[position].node
        source, values = moved(node.source), node.values
        if node.source and source is None:
            maker = resolved[node.source.node]
            form = maker.forms[ITS_INPUT] if bypass else form_at(resolved, node.source)
            axes = resolved[position].declaration.axis
            given = {name: maker.values[name] for name in CONTENT_AXES} | {"dtype": form.dtype}
            given |= shape_values(form.shape) if len(form.shape) <= 5 else {}
            values = values | {name: value for name, value in given.items() if axes[name].accepts(value)}
        nodes.append(Node(node.op, values, source, moved(node.other), node.keep))
    return tuple(nodes)


def _simpler_nodes(step: Resolved) -> Iterator[tuple[int, Node]]:
    """Each with its boldness: 0 for the largest changes."""
    node, declaration = step.node, step.declaration
    given = (*FORM_AXES, *CONTENT_AXES) if node.source else ()
    lowered = {
        axis.name: values
        for axis in declaration.axes
        if axis.name not in given and (values := _simpler_values(axis, step.values[axis.name]))
    }
    plain = {name: declaration.defaults[name] for name in lowered if not declaration.axis[name].bounds}
    yield 0, replace(node, values=node.values | plain)
    yield 0, replace(node, keep=False)
    yield 0, replace(node, other=None)
    for name, values in lowered.items():
        for boldness, value in enumerate(values, 1):
            yield boldness, replace(node, values=node.values | {name: value})


def _simpler_values(axis: Axis, value: Any) -> list[Any]:
    if axis.bounds and isinstance(value, int):
        sign = -1 if value < 0 else 1
        nearby = {0, 1, 2, axis.default, -value, *(sign * (abs(value) * n // 4) for n in (2, 3))}
        # Counting down from a huge number would take for ever.
        nearby |= {value - sign, value - 2 * sign} if abs(value) <= 2**17 else set()
        options = [number for number in nearby if axis.accepts(number) and (number or 0 in axis.listed)]
    else:
        options = list(axis.values[:2])
    return sorted((o for o in options if axis.complexity(o) < axis.complexity(value)), key=axis.complexity)
