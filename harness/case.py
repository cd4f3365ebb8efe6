"""One thing to compile, run and judge."""

from typing import Any

from msgspec import Struct, field

from opconform.harness.graph import Graph, TensorSet


class Case(Struct, kw_only=True):
    id: str
    model: bytes
    """The .tflite file of `graph`. One that Vela has compiled already skips the compiler."""
    graph: Graph
    input_sets: list[TensorSet]
    """Each set is one inference from a fresh state."""
    expected: list[TensorSet] | None = None
    """The right outputs for each set, where they are given rather than asked of the reference."""
    params: list[dict[str, Any]] = field(default_factory=list)
    """For a generated case, each node's `op` and axis values."""
    options: dict[str, str] = field(default_factory=dict)
    """Compiler options that the case asks for. The set-up's own outrank them."""
    tags: list[str] = field(default_factory=list)
    """What the case is for, such as `limit`, `large` or `saturating`."""
