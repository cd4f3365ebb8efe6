"""The traits of many nodes as a matrix, in which every candidate condition is counted at once."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import chain, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opconform.harness.patterns.rule import Term
from opconform.harness.patterns.traits import DEPTHS, LABELS, is_incidental, label, suspicion
from opconform.harness.records import Node

Rows = NDArray[np.intp]
Mask = NDArray[np.bool_]

_MOST_CATEGORIES = 40
_EMPTY_STEMS = {"and", "that", "does", "inpu", "outp", "smal", "larg", "long", "leas"}
_RANKS = {trait: rank for rank, trait in enumerate(LABELS)}
# What a condition must earn, in nats of evidence.
_COST = 3.5
_ISLAND_COST = 3.0
"""One value amid a range is often chance."""
_HINT_BONUSES = (0.0, 1.3, 2.0)
"""For a trait of whose words the compiler's message has none, one, or more."""
_SHARP_BONUS = 0.7
"""A bound that falls between two large neighbours, such as 256 and 257, is seldom chance."""
_EXTREME = 0.05
"""A condition that at most this share of the rows meets picks out an extreme."""


class Table:
    """Each value of each trait has a code. A condition is a run of codes, or all of a trait's but one."""

    def __init__(self, nodes: Sequence[Node], usable: Callable[[str], bool] = lambda trait: True) -> None:
        self.size = len(nodes)
        self.traits: list[str] = []
        self.values: list[Any] = []
        self._ordered: list[bool] = []
        self._starts = [0]
        columns, seen = [], set()
        for trait, column in sorted(trait_columns(nodes).items(), key=lambda item: _rank(item[0])):
            if len(distinct := set(column)) < 2 or not usable(trait):
                continue
            values, ordered = in_order(distinct)
            if not ordered and len(values) > _MOST_CATEGORIES:
                continue
            code_of = {value: code for code, value in enumerate(values)}
            codes = np.fromiter(map(code_of.__getitem__, column), np.int32, len(column))
            if codes.tobytes() not in seen:
                seen.add(codes.tobytes())
                columns.append(codes + self._starts[-1])
                self.traits.append(trait)
                self._ordered.append(ordered)
                self.values += values
                self._starts.append(len(self.values))
        self.codes = np.stack(columns, axis=1) if columns else np.zeros((self.size, 0), np.int32)
        self._list_conditions()

    def _list_conditions(self) -> None:
        parts = [np.zeros((5, 0))]
        for column, trait in enumerate(self.traits):
            start, end = self._starts[column : column + 2]
            cost = _COST + _rank(trait)[0] + column / 200
            codes = np.arange(start, end)
            runs: list[tuple[Any, Any, bool, Any]] = []
            if self._ordered[column]:
                codes = codes[self.values[start] is None :]
                pairs = pairwise(self.values[codes[0] : end])
                prices = cost - _SHARP_BONUS * np.array(
                    [high - low == 1 and abs(high) > 32 for low, high in pairs]
                )
                runs += [(codes[1:], end, False, prices), (codes[0], codes[1:], False, prices)]
                if len(codes) <= _MOST_CATEGORIES:
                    runs.append((codes[1:-1], codes[2:], False, cost + _ISLAND_COST))
            else:
                runs.append((codes, codes + 1, False, cost))
                if len(codes) > 2:
                    runs.append((codes, codes + 1, True, cost + 0.1))
            for first, stop, negated, price in runs:
                part = np.empty((5, max(np.size(first) * np.ndim(first), np.size(stop) * np.ndim(stop))))
                part[0], part[1], part[2], part[3], part[4] = column, first, stop, negated, price
                parts.append(part)
        conditions = np.concatenate(parts, axis=1)
        self.column, self._first, self._stop = conditions[:3].astype(np.intp)
        self._negated, self._costs = conditions[3].astype(bool), conditions[4]

    def costs(self, hint: str = "") -> NDArray[np.float64]:
        """The cost of each condition, which is less where `hint` names its trait."""
        stems = _stems(hint)
        bonuses = [_HINT_BONUSES[min(len(_stems(label(trait)) & stems), 2)] for trait in self.traits]
        costs: NDArray[np.float64] = self._costs - np.array(bonuses)[self.column]
        return costs

    def vague(self) -> Mask:
        """The conditions that ordinary cases meet by their size or data, or by not having one value."""
        incidental = np.array([is_incidental(trait) for trait in self.traits], bool)[self.column]
        for column in (self.traits.index(trait) for trait in DEPTHS if trait in self.traits):
            start, end = self._starts[column : column + 2]
            edge = start + sum(value is None or value <= 1 for value in self.values[start:end])
            incidental |= (self.column == column) & (self._first != edge) & (self._stop != edge)
        all_but_one = self._negated & (np.array(self.traits, object) != "dtype")[self.column]
        common = self.count(np.arange(self.size)) > max(1, _EXTREME * self.size)
        vague: Mask = (incidental | all_but_one) & common
        return vague

    def count(self, rows: Rows) -> NDArray[np.intp]:
        """How many of `rows` meet each condition."""
        totals = np.zeros(len(self.values) + 1, np.intp)
        np.cumsum(np.bincount(self.codes[rows].ravel(), minlength=len(self.values)), out=totals[1:])
        inside = totals[self._stop] - totals[self._first]
        counts: NDArray[np.intp] = np.where(self._negated, len(rows) - inside, inside)
        return counts

    def select(self, rows: Rows, *conditions: int) -> Rows:
        for condition in conditions:
            rows = rows[self._meets(self.codes[rows, self.column[condition]], condition)]
        return rows

    def terms(self, conditions: Sequence[int]) -> tuple[Term, ...]:
        """The conditions as one term for each trait."""
        terms = []
        for column in sorted({self.column[condition] for condition in conditions}):
            codes = np.arange(*self._starts[column : column + 2])
            own = [self._meets(codes, c) for c in conditions if self.column[c] == column]
            inside = np.logical_and.reduce(own)
            values, others = (tuple(self.values[code] for code in codes[side]) for side in (inside, ~inside))
            terms.append(
                Term(self.traits[column], values, others, self._ordered[column] and None not in values)
            )
        return tuple(terms)

    def tested(self, trait: str, rows: Rows) -> list[Any]:
        """The values that `trait` has in `rows`, in order."""
        return [self.values[code] for code in np.unique(self.codes[rows, self.traits.index(trait)])]

    def is_ordered(self, trait: str) -> bool:
        return self._ordered[self.traits.index(trait)]

    def _meets(self, codes: NDArray[Any], condition: int) -> Mask:
        inside: Mask = (codes >= self._first[condition]) & (codes < self._stop[condition])
        return ~inside if self._negated[condition] else inside


def in_order(values: set[Any]) -> tuple[list[Any], bool]:
    """The values with None first, and whether the rest are numbers."""
    present = values - {None}
    ordered = set(map(type, present)) <= {int, float}
    return [None] * (None in values) + sorted(present, key=None if ordered else _natural), ordered


def trait_columns(nodes: Sequence[Node]) -> dict[str, Sequence[Any]]:
    """Each trait's value in each node; None where a node lacks it."""
    by_layout: dict[int, list[int]] = defaultdict(list)
    for row, node in enumerate(nodes):
        by_layout[id(node.names)].append(row)
    names = sorted({name for rows in by_layout.values() for name in nodes[rows[0]].names})
    places = {name: place for place, name in enumerate(names)}
    matrix = np.empty((len(nodes), len(names)), object)
    for rows in by_layout.values():
        own = [places[name] for name in nodes[rows[0]].names]
        values = np.fromiter(
            chain.from_iterable([nodes[row].values for row in rows]), object, len(rows) * len(own)
        )
        matrix[np.ix_(rows, own)] = values.reshape(len(rows), len(own))
    return dict(zip(names, matrix.T.tolist(), strict=True))


@lru_cache(maxsize=4096)
def _rank(trait: str) -> tuple[float, int, str]:
    """A trait may be prefixed with the position of its operator in a sequence, as in `1:rank`."""
    plain = re.sub(r"^\d+:", "", trait)
    return suspicion(plain), _RANKS.get(plain, len(_RANKS)), trait


@lru_cache(maxsize=4096, typed=True)
def _natural(value: Any) -> tuple[list[int], str]:
    """A key that puts int8 and uint8 before int16."""
    return [int(digits) for digits in re.findall(r"\d+", str(value))], str(value)


@lru_cache(maxsize=1024)
def _stems(text: str) -> set[str]:
    return {word[:4] for word in re.findall(r"[a-z]{3,}", text.lower())} - _EMPTY_STEMS
