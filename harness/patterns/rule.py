"""A conjunction of conditions on traits, and its wording."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import log2
from typing import Any

from opconform.harness.patterns.traits import label, opposite

_BARE = ("dtype",)
_VALUE_FIRST = ("padding", "fused_activation_function")


@dataclass(frozen=True)
class Term:
    """A trait has one of `values`, which are all values that were tested."""

    trait: str
    values: tuple[Any, ...]
    others: tuple[Any, ...]
    """The tested values that it leaves out."""
    ordered: bool
    """If so, `values` is a range, which runs on without end where no tested value lies beyond it."""

    @cached_property
    def low(self) -> Any:
        below = any(other is not None and other < self.values[0] for other in self.others)
        return self.values[0] if below else None

    @cached_property
    def high(self) -> Any:
        above = any(other is not None and other > self.values[-1] for other in self.others)
        return self.values[-1] if above else None

    def holds(self, traits: Mapping[str, Any]) -> bool:
        value = traits.get(self.trait)
        if not self.ordered:
            return value in self.values
        if not isinstance(value, int | float):
            return False
        low, high = self.low, self.high
        return (low is None or value >= low) and (high is None or value <= high)

    def __str__(self) -> str:
        return phrase(self.trait, self.values, self.ordered)


Rule = tuple[Term, ...]


def matches(rule: Rule, traits: Mapping[str, Any]) -> bool:
    return all(term.holds(traits) for term in rule)


def phrase(trait: str, values: Sequence[Any], ordered: bool) -> str:
    """Such as `stride width 4 to 8`, `SAME padding`, `int8 or uint8`, `no broadcasting`."""
    name = label(trait)
    if len(values) == 1 and (isinstance(values[0], bool) or values[0] is None):
        return name if values[0] else opposite(trait)
    text = span(values) if ordered else listing(map(value_text, values), "or")
    return text if trait in _BARE else f"{text} {name}" if trait in _VALUE_FIRST else f"{name} {text}"


def span(values: Sequence[Any]) -> str:
    first, last = value_text(values[0]), value_text(values[-1])
    return first if len(values) == 1 else f"{first} {'or' if len(values) == 2 else 'to'} {last}"


def value_text(value: Any) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(value_text, value))}]"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int) and abs(value) >= 2**24 - 1:
        exponent = round(log2(abs(value)))
        if abs(offset := abs(value) - 2**exponent) <= 1:
            sign = "-" if value < 0 else ""
            return f"{sign}2^{exponent}" + (f"{-offset if sign else offset:+}" if offset else "")
    return "none" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)


def listing(words: Iterable[str], conjunction: str = "and", most: int | None = None) -> str:
    items = list(words)
    if most and len(items) > most + 1:
        items[most:] = [f"{len(items) - most} more"]
    return f"{', '.join(items[:-1])} {conjunction} {items[-1]}" if len(items) > 1 else "".join(items)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith(('s', 'h')) else 's'}"
