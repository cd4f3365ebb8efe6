"""Ways to write the cases on each side of a limit."""

from collections.abc import Iterable
from itertools import product
from typing import Any

from opconform.generators.axes import Values

LONGEST = (2**16 - 1, 2**16, 2**16 + 1)
"""A dimension around the size of a 16-bit register, which holds either the size or one less."""
THIN: Values = {"height": 1, "width": 1, "depth": 1}


def each(base: Values | None = None, /, **axes: Iterable[Any]) -> list[Values]:
    """`base` with every combination of these values."""
    return [(base or {}) | dict(zip(axes, values, strict=True)) for values in product(*axes.values())]


def long_dimensions(base: Values | None = None, names: Iterable[str] = tuple(THIN)) -> list[Values]:
    """Each of these dimensions at its longest, with the others 1."""
    return [THIN | (base or {}) | {name: size} for name in names for size in LONGEST]


SHAPE_LIMITS = [*each(rank=(4, 5), batch=(1, 2)), *long_dimensions()]
"""The limits on any tensor: four axes, a batch of one, 16-bit sizes."""
