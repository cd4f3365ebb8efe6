"""A graph as a list of nodes, and the types and shapes that follow from it. Nothing here makes data."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from msgspec import Struct, field, structs

from opconform.generators.axes import (
    CONTENT_AXES,
    FORM_AXES,
    MAX_ELEMENTS,
    MAX_RANK,
    Shape,
    Values,
    shape_of,
    shape_values,
)
from opconform.generators.catalog import find_operator
from opconform.generators.declaration import Declaration, Declined, Params

MAX_NODES = 64
ITS_INPUT = -1
_NOT_ITS_OWN = frozenset((*FORM_AXES, *CONTENT_AXES))


class Link(NamedTuple):
    """A tensor of an earlier node: one of its outputs, or `ITS_INPUT`."""

    node: int
    output: int = 0


class Node(Struct, frozen=True):
    op: str
    values: Values = field(default_factory=dict)
    """The axes that are not at their defaults."""
    source: Link | None = None
    """Its first input. None makes a new graph input."""
    other: Link | None = None
    """Its second input. None leaves that to the axes."""
    keep: bool = False
    """Its outputs are the graph's even where a later node reads them."""


class Form(NamedTuple):
    """What is known of a tensor before it is built."""

    shape: Shape
    dtype: str
    quantized_by: Link
    """Tensors that agree in this have the same scale and zero point."""
    positive: bool


class Resolved(NamedTuple):
    node: Node
    declaration: Declaration
    values: Values
    """Every axis."""
    params: Params
    forms: list[Form]
    """Of its outputs and last of its input, so that a link's `output` is the index."""

    @property
    def clamps(self) -> bool:
        return "RELU" in self.values.get("activation", "") or self.node.op.startswith("RELU")

    def tidy(self) -> Node:
        """The node without the values that have no effect."""
        return structs.replace(self.node, values=own_values(self.declaration, self.values, self.node.source))


def own_values(declaration: Declaration, settled: Values, source: Link | None) -> Values:
    values = declaration.essential(settled)
    return {name: value for name, value in values.items() if name not in _NOT_ITS_OWN} if source else values


def resolve(nodes: Sequence[Node]) -> list[Resolved]:
    """Raises `Declined` unless the nodes make a valid graph."""
    if not 0 < len(nodes) <= MAX_NODES:
        raise Declined(f"a case has 1 to {MAX_NODES} nodes, not {len(nodes)}")
    resolved: list[Resolved] = []
    for node in nodes:
        resolved.append(resolve_next(resolved, node))
    return resolved


def resolve_next(earlier: Sequence[Resolved], node: Node) -> Resolved:
    declaration = find_operator(node.op)
    for alone in (declaration, earlier[0].declaration) if earlier else ():
        if alone.stands_alone:
            raise Declined(f"{alone.name} cannot be part of a sequence")
    source = form_at(earlier, node.source) if node.source else None
    values = declaration.settle(node.values | given_by(source, declaration) if source else node.values)
    declaration.check(values)
    if not declaration.has_input_axes:
        return Resolved(node, declaration, values, Params(**values), [])

    p = Params(**values, shape=shape_of(values))
    here = len(earlier)
    source = source or Form(p.shape, p.dtype, Link(here, ITS_INPUT), declaration.needs_positive)
    if node.other:
        _check_other(declaration, p, source, form_at(earlier, node.other))
    dtype = declaration.out_dtype(p)
    kept = declaration.keeps_quantization or (values.get("scaling") == "same" and dtype == p.dtype)
    quantized_by = source.quantized_by if kept else Link(here)
    forms = [Form(shape, dtype, quantized_by, declaration.gives_positive) for shape in declaration.shapes(p)]
    forms.append(source)
    for form in forms:
        check_size(form.shape)
    return Resolved(node, declaration, values, p, forms)


def check_size(shape: Shape) -> None:
    if prod(shape) > MAX_ELEMENTS:
        raise Declined(f"a tensor of shape {list(shape)} is past the limit of {MAX_ELEMENTS:,} elements")


def form_at(earlier: Sequence[Resolved], link: Link) -> Form:
    if not 0 <= link.node < len(earlier):
        raise Declined(f"node {len(earlier)} reads node {link.node}, which does not come before it")
    forms = earlier[link.node].forms
    if link.output >= len(forms) - 1:
        raise Declined(f"node {link.node} has no output {link.output}")
    return forms[link.output]


def given_by(source: Form, declaration: Declaration) -> Values:
    """The axis values that a node has by reading `source`."""
    rank = len(source.shape)
    if not declaration.axis["dtype"].accepts(source.dtype):
        raise Declined(f"{declaration.name} takes no {source.dtype} input")
    if rank > MAX_RANK or not declaration.axis["rank"].accepts(rank):
        raise Declined(f"{declaration.name} takes no input of rank {rank}")
    if 0 in source.shape:
        raise Declined(f"{declaration.name} cannot follow an empty tensor")
    if declaration.needs_positive and not source.positive:
        raise Declined(f"{declaration.name} needs an input that is never negative")
    unused = {name: declaration.defaults[name] for name in CONTENT_AXES}
    return shape_values(source.shape) | unused | {"dtype": source.dtype}


def _check_other(declaration: Declaration, p: Params, source: Form, other: Form) -> None:
    shape = declaration.other_shape(p) if declaration.other_shape else None
    if shape is None:
        raise Declined(f"{declaration.name} has no second input")
    if (other.shape, other.dtype) != (shape, source.dtype):
        raise Declined(
            f"{declaration.name} needs a second input of type {source.dtype} and shape {list(shape)}"
        )
    if declaration.keeps_quantization and other.quantized_by != source.quantized_by:
        raise Declined(f"{declaration.name} needs inputs with the same scale and zero point")
