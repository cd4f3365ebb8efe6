"""Completes some axis values to a row in which every rule holds."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import Any

from opconform.generators.axes import Rule, Values
from opconform.generators.declaration import Declaration

Domains = Mapping[str, Sequence[Any]]
"""The values that each axis may take."""
Ranking = Callable[[str, Values], Iterable[Any]]
"""An axis's values in the order to try them, given the row so far."""

_NOTHING: frozenset[str] = frozenset()


class Solver:
    """Axes are set in the order of their declaration, in which an axis follows those that it depends on."""

    def __init__(self, declaration: Declaration, rules: Sequence[Rule]) -> None:
        self._steps = [
            (axis.name, axis.applies, (axis.idle,), [rule for rule in rules if axis.name in rule.scope])
            for axis in declaration.axes
        ]

    def complete(self, fixed: Values, ranking: Ranking, *, in_effect: bool = True) -> Values | None:
        """A row with the `fixed` values, or None if there is none. `in_effect` demands that they apply."""
        row = dict(fixed)
        return row if self._fill(0, row, fixed, ranking, in_effect) is None else None

    def _fill(
        self, position: int, row: Values, fixed: Values, ranking: Ranking, in_effect: bool
    ) -> frozenset[str] | None:
        """None on success, or else the axes to blame: other values of the rest would not help."""
        if position == len(self._steps):
            return None
        name, applies, idle, rules = self._steps[position]
        blamed = applies.scope if applies else _NOTHING
        candidates: Iterable[Any]
        if applies and not applies.holds(row):
            if in_effect and name in fixed:
                return blamed
            candidates = idle
        else:
            candidates = (fixed[name],) if name in fixed else ranking(name, row)
        for value in candidates:
            row[name] = value
            conflict: frozenset[str] | None
            for rule in rules:
                if row.keys() >= rule.scope and not rule.holds(row):
                    conflict = rule.scope
                    break
            else:
                conflict = self._fill(position + 1, row, fixed, ranking, in_effect)
                if conflict is None:
                    return None
                if name not in conflict:
                    blamed = conflict
                    break
            blamed |= conflict
        if name in fixed:
            row[name] = fixed[name]
        else:
            row.pop(name, None)
        return blamed - {name}


@cache
def solver_for(declaration: Declaration, *, usual: bool) -> Solver:
    """For valid rows; with `usual`, only for those without an unusual combination of ordinary values."""
    return Solver(declaration, declaration.validity + (declaration.usualness if usual else []))
