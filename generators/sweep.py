"""Rows of axis values that cover every valid value, or every valid pair of values, of one operator."""

from collections.abc import Iterator
from itertools import repeat
from typing import Any

from opconform.generators.axes import Values
from opconform.generators.declaration import Declaration
from opconform.generators.draw import Draw
from opconform.generators.solver import Domains, Solver, solver_for


class Sweep:
    """Ordinary rows hold nothing unusual, so that one value that a compiler rejects cannot hide the others.

    Each value has a number, and a set of values is a bit mask. `_wanted[n]` is the set that value `n` has yet
    to share a row with. A value that only has to appear is paired with itself.
    """

    def __init__(self, declaration: Declaration, narrowed: Domains, draw: Draw) -> None:
        """`narrowed` replaces the values of some axes. All that it lists count as ordinary."""
        self._draw = draw
        self._entries: list[tuple[str, Any]] = []
        self._numbers: dict[str, dict[Any, int]] = {}
        self._ordinary = 0
        for axis in declaration.axes:
            ordinary = narrowed.get(axis.name, axis.values)
            self._numbers[axis.name] = numbers = {}
            for value in ordinary if axis.name in narrowed else (*ordinary, *axis.unusual):
                numbers[value] = len(self._entries)
                self._ordinary |= (value in ordinary) << numbers[value]
                self._entries.append((axis.name, value))
        self._bits = {entry: 1 << number for number, entry in enumerate(self._entries)}
        self._conditions = {axis.name: axis.applies for axis in declaration.axes if axis.applies}
        self._usual = solver_for(declaration, usual=True)
        self._valid = solver_for(declaration, usual=False)
        self._wanted = [0] * len(self._entries)
        self._unmet = [0] * len(self._entries)
        """Pairs of ordinary values that no ordinary row can hold."""
        self._offered: dict[str, list[tuple[Any, int]]] = {}

    def default_row(self) -> list[Values]:
        """The first value of each axis, as far as the rules allow; nothing if they allow no row."""
        row = self._valid.complete({}, lambda name, _: self._numbers[name])
        return [row] if row else []

    def ordinary_rows(self, *, pairs: bool) -> Iterator[Values]:
        """Each call gives another cover."""
        for number in self._members(self._ordinary):
            self._wanted[number] = self._partners(number, pairs) & self._ordinary & ~self._unmet[number]
        self._offer(self._ordinary)
        for first, second in self._open_pairs(self._ordinary):
            if row := self._complete(self._usual, first, second):
                yield row
            else:
                self._unmet[first] |= 1 << second
                self._unmet[second] |= 1 << first

    def unusual_rows(self, *, pairs: bool) -> Iterator[Values]:
        """The rest, after `ordinary_rows`. First come rows with one unusual value each."""
        everything = (1 << len(self._entries)) - 1
        unusual = everything & ~self._ordinary
        for number in self._members(everything):
            partners = self._partners(number, pairs)
            self._wanted[number] = partners & (
                everything if unusual >> number & 1 else unusual | self._unmet[number]
            )
        for offered in (self._ordinary, everything):
            self._offer(offered)
            postponed = []  # A second unusual value may yet make them valid.
            for first, second in self._open_pairs(
                unusual if offered == self._ordinary else everything, offered
            ):
                row = self._complete(self._usual, first, second) or self._complete(self._valid, first, second)
                if row:
                    yield row
                else:
                    postponed.append((first, second))
            for first, second in postponed:
                self._wanted[first] |= 1 << second
                self._wanted[second] |= 1 << first

    def _members(self, mask: int) -> list[int]:
        return [number for number in range(len(self._entries)) if mask >> number & 1]

    def _partners(self, number: int, pairs: bool) -> int:
        if not pairs:
            return 1 << number
        siblings = sum(1 << sibling for sibling in self._numbers[self._entries[number][0]].values())
        return (1 << len(self._entries)) - 1 & ~siblings | 1 << number

    def _offer(self, mask: int) -> None:
        self._offered = {
            name: [(value, number) for value, number in numbers.items() if mask >> number & 1]
            for name, numbers in self._numbers.items()
        }

    def _open_pairs(self, firsts: int, seconds: int = -1) -> Iterator[tuple[int, int]]:
        """Each pair that is still wanted when its turn comes. It is then wanted no more."""
        wanted = self._wanted
        # Axes with many values set the number of rows, so they go first.
        order = self._draw.shuffled(self._members(firsts))
        for first in sorted(order, key=lambda number: -len(self._offered[self._entries[number][0]])):
            while open_ := wanted[first] & (seconds | 1 << first):
                second = open_.bit_length() - 1
                wanted[first] &= ~(1 << second)
                wanted[second] &= ~(1 << first)
                yield first, second

    def _complete(self, solver: Solver, first: int, second: int) -> Values | None:
        fixed = dict((self._entries[first], self._entries[second]))
        wanted, fraction, offered = self._wanted, self._draw.fraction, self._offered
        numbers, bit_of = self._numbers, self._bits.get

        def ranking(name: str, row: Values) -> list[Any]:
            """First the value that covers the most open pairs with the row so far."""
            options = offered[name]
            if len(options) == 1:
                return [options[0][0]]
            present = sum(map(bit_of, row.items(), repeat(0)))
            scores = {
                value: (wanted[n] & (present | 1 << n)).bit_count() + fraction() for value, n in options
            }
            return sorted(scores, key=scores.__getitem__, reverse=True)

        row = solver.complete(fixed, ranking)
        if row:
            conditions = self._conditions
            in_effect = [
                numbers[name][value]
                for name, value in row.items()
                if name not in conditions or conditions[name].holds(row)
            ]
            others = ~sum(1 << number for number in in_effect)
            for number in in_effect:
                wanted[number] &= others
        return row
