"""A case as a value, and its id. The id is the whole case, in text that needs no quoting in a shell:

    CONV_2D:dtype=uint8,stride_w=2+RELU+ADD:other=0@17,optimise=Size

`+` joins nodes, each with the axes that are not at their defaults. After `@` come the seed and any compiler
options. A node reads the one before it, unless `from` names another (`0`; its second output, `0.1`; its
input, `0.in`) or says `new`. `other` names a second input, and `keep=true` makes the result a graph output.
"""

import re
from functools import cache, cached_property
from math import prod

from msgspec import Struct, field

from opconform.generators.axes import flag, value_text
from opconform.generators.catalog import find_operator
from opconform.generators.declaration import Declaration
from opconform.generators.nodes import ITS_INPUT, Link, Node, Resolved, resolve
from opconform.harness.errors import UsageError, choose

MAX_ID_LENGTH = 2**15
OPTION_TEXT = re.compile(r"[\w.-]+", re.ASCII)
"""What the name and the value of a case's compiler option are made of."""

_WIRING = ("from", "other", "keep")
_LARGE_TENSOR = 2**14
_LARGE_DIMENSION = 2**10
_LARGE_WORK = 2**21


class CaseSpec(Struct, frozen=True, dict=True):
    nodes: tuple[Node, ...]
    seed: int = 0
    options: dict[str, str] = field(default_factory=dict)

    @property
    def id(self) -> str:
        nodes = "+".join([_node_text(node, position) for position, node in enumerate(self.nodes)])
        return f"{nodes}@{self.seed}" + "".join(f",{k}={v}" for k, v in sorted(self.options.items()))

    @property
    def ops(self) -> list[str]:
        return [node.op for node in self.nodes]

    @property
    def tags(self) -> list[str]:
        return tags_of(self.resolved)

    @cached_property
    def resolved(self) -> list[Resolved]:
        """Raises `Declined` unless the nodes make a valid graph."""
        return resolve(self.nodes)


def tags_of(resolved: list[Resolved]) -> list[str]:
    first = resolved[0]
    applies = {
        "limit": len(resolved) == 1 and tuple(first.values.values()) in _limit_rows(first.declaration),
        "large": any(map(is_large, resolved)),
        "sequence": len(resolved) > 1,
        "saturating": any(map(_is_meant_to_saturate, resolved)),
    }
    return [tag for tag, holds in applies.items() if holds]


def _is_meant_to_saturate(step: Resolved) -> bool:
    values = step.values
    squeezed_twice = values.get("scaling") == "tight" and step.clamps
    return values.get("data") == "constant" or squeezed_twice or step.declaration.saturating(step.params)


def is_large(resolved: Resolved) -> bool:
    return resolved.declaration.work(resolved.params) > _LARGE_WORK or any(
        prod(form.shape) > _LARGE_TENSOR or max(form.shape, default=1) > _LARGE_DIMENSION
        for form in resolved.forms
    )


@cache
def _limit_rows(declaration: Declaration) -> set[tuple[object, ...]]:
    return {
        tuple(declaration.settle(values).values())
        for values in (*declaration.limits, *declaration.slow_limits)
    }


def _node_text(node: Node, position: int) -> str:
    values = node.values
    parts = [
        f"{name}={value_text(values[name])}"
        for name, default in find_operator(node.op).defaults.items()
        if name in values and values[name] != default
    ]
    if node.source != _previous(position):
        parts.append(f"from={_link_text(node.source)}")
    if node.other:
        parts.append(f"other={_link_text(node.other)}")
    if node.keep:
        parts.append("keep=true")
    return f"{node.op}:{','.join(parts)}" if parts else node.op


def _previous(position: int) -> Link | None:
    return Link(position - 1) if position else None


def _link_text(link: Link | None) -> str:
    if link is None:
        return "new"
    return f"{link.node}" + {0: "", ITS_INPUT: ".in"}.get(link.output, f".{link.output}")


def parse_link(text: str) -> Link | None:
    if text.lower() == "new":
        return None
    match = re.fullmatch(r"([0-9]{1,4})(?:\.([0-9]{1,4}|in))?", text.lower())
    if not match:
        raise UsageError(f"{text!r} names no tensor; write a node's position (0, 0.1, 0.in) or new")
    return Link(int(match[1]), ITS_INPUT if match[2] == "in" else int(match[2] or 0))


def parse_case_id(text: str) -> CaseSpec:
    """Raises `UsageError` unless `text` is the id of a valid case. Without `@` the seed is 0."""
    if len(text) > MAX_ID_LENGTH:
        raise UsageError(f"a case id has at most {MAX_ID_LENGTH:,} characters")
    graph, _, rest = text.strip().partition("@")
    seed, _, options = rest.partition(",")
    if not re.fullmatch("[0-9]{0,20}", seed):
        raise UsageError(f"the seed after @ must be a whole number, not {seed!r}")
    settings = _pairs(options)
    for word in (*settings, *settings.values()):
        if not OPTION_TEXT.fullmatch(word):
            raise UsageError(f"{word!r} cannot be part of a case's compiler option")
    resolved = resolve([_parse_node(part, position) for position, part in enumerate(graph.split("+"))])
    for step in resolved:
        for name, value in step.node.values.items():
            if step.values[name] != value:
                raise UsageError(f"{step.node.op}: {name}={value_text(value)} has no effect in this case")
    resolved = [step._replace(node=step.tidy()) for step in resolved]
    spec = CaseSpec(tuple([step.node for step in resolved]), int(seed or 0), settings)
    vars(spec)["resolved"] = resolved  # Fills the cache, since building usually comes next.
    return spec


def _pairs(text: str) -> dict[str, str]:
    pairs = {}
    for part in text.split(",") if text else ():
        name, equals, value = part.partition("=")
        if not equals:
            raise UsageError(f"expected name=value in a case id, not {part!r}")
        if name.lower() in pairs:
            raise UsageError(f"{name} is given twice in a case id")
        pairs[name.lower()] = value
    return pairs


def _parse_node(text: str, position: int) -> Node:
    op, _, rest = text.partition(":")
    declaration = find_operator(op)
    pairs = _pairs(rest)
    source = parse_link(pairs.pop("from")) if "from" in pairs else _previous(position)
    other = parse_link(pairs.pop("other")) if "other" in pairs else None
    keep = "keep" in pairs and flag("keep").parse(pairs.pop("keep"))
    values = {}
    for name, value in pairs.items():
        axis = declaration.axis.get(name)
        axis = (
            axis
            or declaration.axis[choose(f"axis of {declaration.name}", name, [*declaration.axis, *_WIRING])]
        )
        values[axis.name] = axis.parse(value)
    return Node(declaration.name, values, source, other, keep)
