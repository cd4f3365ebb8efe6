"""One binary elementwise operation of the NPU itself, held in a graph as a custom operator.

Its inputs are two operands, of which the second may be a constant scalar, and any lookup table. A tensor
of rank 5 is in the NPU's NHCWB16 layout: batch, height, bricks of 16 channels, width, 16.
"""

import msgspec

from opconform.harness.graph import Graph

PREFIX = "NPU_"
OPERATIONS = ("ADD", "SUB", "MUL", "MIN", "MAX", "SHR", "SHL")
BRICK = 16
_NAMES = frozenset(PREFIX + operation for operation in OPERATIONS)


class Attributes(msgspec.Struct, frozen=True, kw_only=True):
    """The operator's custom options, as JSON."""

    depths: tuple[int, int]
    """The channels of each operand, which bricks do not show."""
    reversed: bool
    """The second operand comes first."""
    rounding: str
    """TFL, TRUNCATE or NATURAL."""
    rescale: tuple[int, int] | None
    """A multiplier and a right shift, which take the place of the tensors' scales."""
    clip: tuple[int, int] | None
    """The least and the greatest stored output."""
    table_slot: int
    largest_block: bool
    """Work in the largest blocks that fit, rather than the smallest. It must not change the result."""


def is_npu_operation(graph: Graph) -> bool:
    return len(graph.operators) == 1 and graph.operators[0].name in _NAMES


def read_attributes(graph: Graph) -> Attributes:
    return msgspec.json.decode(graph.operators[0].custom_options or b"", type=Attributes)
