"""Random numbers that are the same on every machine and in every release of Python and NumPy."""

from collections.abc import Iterable, Sequence
from hashlib import shake_128
from math import prod
from random import Random
from typing import TypeVar

import numpy as np

from opconform.generators.axes import Shape
from opconform.generators.nodes import check_size
from opconform.harness.graph import Array

T = TypeVar("T")


class Draw:
    """Only `Random.random` and SHAKE promise a stable stream, so all else is derived from them here."""

    def __init__(self, *key: object) -> None:
        self._key = "/".join(map(str, key))
        self._arrays = 0
        self.fraction = Random(self._key).random

    def between(self, low: float, high: float) -> float:
        return low + (high - low) * self.fraction()

    def integer(self, low: int, high: int) -> int:
        """Both ends included, here and in `integers`."""
        return low + int((high - low + 1) * self.fraction())

    def choice(self, options: Sequence[T]) -> T:
        return options[int(len(options) * self.fraction())]

    def shuffled(self, items: Iterable[T]) -> list[T]:
        fraction = self.fraction
        return sorted(items, key=lambda _: fraction())

    def integers(self, low: int, high: int, shape: Shape) -> Array:
        """As int64, over a span of at most 2^31."""
        check_size(shape)
        self._arrays += 1
        span = high - low + 1
        size = 1 if span <= 256 and 256 % span == 0 else 2 if span <= 256 or span == 2**16 else 4
        raw = shake_128(f"{self._key}/{self._arrays}".encode()).digest(prod(shape) * size)
        values = np.frombuffer(raw, f"<u{size}").astype(np.int64)
        values *= span
        values >>= 8 * size
        values += low
        return values.reshape(shape)
