"""Kinds of tensor data. Each gives whole numbers from `low` to `high`, where `zero` stands for a real 0."""

from collections.abc import Callable
from math import prod

import numpy as np

from opconform.generators.axes import Shape
from opconform.generators.draw import Draw
from opconform.harness.graph import Array

_MOST_DRAWN = 2**20
_MANY_CHANNELS = 4


def _random(draw: Draw, shape: Shape, low: int, high: int, zero: int) -> Array:
    """The full range, with both of its ends and zero planted."""
    values = draw.integers(low, high, shape)
    if values.size >= 16:
        flat = values.reshape(-1)
        for planted in (zero, low, high):
            flat[draw.integer(0, values.size - 1)] = planted
    return values


def _ramp(draw: Draw, shape: Shape, low: int, high: int, zero: int) -> Array:
    """Every value once before any comes again, in large steps so that a short run is spread out too."""
    span = high - low + 1
    step = span * 382 // 1000 | 1
    return ((np.arange(prod(shape), dtype=np.int64) * step + draw.integer(0, span)) % span + low).reshape(
        shape
    )


def _extreme(draw: Draw, shape: Shape, low: int, high: int, zero: int) -> Array:
    edges = [low, high, low, high, low + 1, high - 1, zero, zero + 1 if zero < high else zero - 1]
    return np.array(edges, np.int64).take(draw.integers(0, 7, shape))


def _levels(draw: Draw, shape: Shape, low: int, high: int, zero: int) -> Array:
    """Each channel keeps near a level of its own, which a mean or a maximum over many values preserves."""
    noise = (high - low) // 8
    return draw.integers(low + noise, high - noise, shape[-1:]) + draw.integers(-noise, noise, shape)


def _drift(draw: Draw, shape: Shape, low: int, high: int, zero: int) -> Array:
    """From one end of the range to the other, so that windows differ even where channels are few."""
    noise, size = (high - low) // 8, prod(shape)
    line = (
        low + noise + (2 * np.arange(size, dtype=np.int64) + 1) * (high - low - 2 * noise) // (2 * size or 1)
    )
    values: Array = line.reshape(shape) + draw.integers(-noise, noise, shape)
    return values


def _peaked(draw: Draw, shape: Shape, low: int, high: int, zero: int) -> Array:
    """Low values, and two high ones in each row or in each channel, whichever are fewer."""
    quarter = (high - low) // 4
    values = draw.integers(low, low + quarter, shape)
    if shape and values.size:
        rows = values.reshape(-1, shape[-1])
        lines = rows if len(rows) <= shape[-1] else rows.T
        each = np.arange(len(lines))
        for _ in range(2):
            places = draw.integers(0, lines.shape[1] - 1, each.shape)
            lines[each, places] = draw.integers(high - quarter, high, each.shape)
    return values


def _constant(draw: Draw, shape: Shape, low: int, high: int, zero: int) -> Array:
    return np.full(shape, draw.integer(low, high), np.int64)


_KINDS: dict[str, Callable[[Draw, Shape, int, int, int], Array]] = {
    "random": _random,
    "small": _random,
    "ramp": _ramp,
    "extreme": _extreme,
    "levels": _levels,
    "drift": _drift,
    "peaked": _peaked,
    "constant": _constant,
}


def generate(kind: str, draw: Draw, shape: Shape, low: int, high: int, zero: int) -> Array:
    if prod(shape) <= _MOST_DRAWN or shape[-1] > _MOST_DRAWN:
        return np.asarray(_KINDS[kind](draw, shape, low, high, zero))
    # A huge tensor repeats an odd number of rows, in the narrowest type, to save time and memory.
    block = _KINDS[kind](draw, (_MOST_DRAWN // shape[-1] | 1, shape[-1]), low, high, zero)
    return np.resize(block.astype(np.min_scalar_type(-max(-low, high + 1))), shape)


def data_limits(kind: str, low: int, high: int, zero: int) -> tuple[int, int]:
    """The part of a type's range that a kind of data uses: `small` stays near zero."""
    if kind != "small":
        return low, high
    reach = max((high - low) // 16, 1)
    return max(low, zero - reach), min(high, zero + reach)


def varied(kind: str, draw: Draw, shape: Shape, low: int, high: int, inference: int) -> tuple[str, int, int]:
    """The kind and range for one inference. With one kind, a maximum over many values never changes."""
    if inference == 0 or kind in ("constant", "peaked"):
        return kind, low, high
    if inference == 1:
        return "drift" if prod(shape[:-1]) > prod(shape[-1:]) < _MANY_CHANNELS else "levels", low, high
    margin = int((high - low) * draw.between(0.0, 0.25))
    return kind, low + margin, high - margin
