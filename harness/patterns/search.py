"""The search for short conjunctions that set some rows of a table apart from others.

A conjunction scores the evidence that it separates the two (a log-likelihood ratio) less the cost of its
conditions, so a longer one must explain more than chance would.
"""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opconform.harness.patterns.table import Mask, Rows, Table

Conditions = tuple[int, ...]

_LONGEST, _BEAM, _MOST_RULES = 4, 5, 12
_JOINING_COST, _VAGUE_COST = 0.5, 3.0
_PLAIN_COST = 5.5
"""Less than a vague condition costs, or a single value amid a range."""
_FEW = 2
"""So few cases prove no rule that most others escape."""
_PLENTY = 15
"""A condition that keeps out so many others, and none of the wanted, is no accident."""
_WITHOUT_VAGUE, _WITHOUT_OTHER = 0.5, 0.88
"""A condition goes if the rule keeps this much purity without it. A vague one goes if most escape anyway."""


def cover(
    table: Table, wanted: Rows, others: Rows, *, exact: bool, hint: str = ""
) -> Iterator[tuple[Conditions, Rows]]:
    """Conjunctions, each with the wanted rows that no earlier one has. Some rows may be left over.

    With `exact`, none of `others` meets any of them.
    """
    costs = table.costs(hint) + _VAGUE_COST * table.vague()
    for _ in range(_MOST_RULES):
        if not len(wanted) or (found := _best(table, wanted, others, costs, exact)) is None:
            return
        covered = table.select(wanted, *found)
        plain = _plain_bounds(table, covered, others, costs) if exact and len(found) > 1 else []
        yield from plain or _sharpened(table, found, covered, table.select(others, *found), hint)
        wanted = np.setdiff1d(wanted, covered, assume_unique=True)


def _plain_bounds(
    table: Table, wanted: Rows, others: Rows, costs: NDArray[np.float64]
) -> list[tuple[Conditions, Rows]]:
    """Two limits that few cases break can pass for one conjunction. Empty unless two conditions do."""
    unmet = (table.count(others) == 0) & (costs < _PLAIN_COST)
    parts: list[tuple[Conditions, Rows]] = []
    while len(wanted) and len(parts) < 2:
        hits = np.where(unmet, table.count(wanted), 0)
        if not hits[condition := int((hits - costs / 100).argmax())]:
            break
        parts.append(((condition,), table.select(wanted, condition)))
        wanted = np.setdiff1d(wanted, parts[-1][1])
    return [] if len(wanted) else parts


def _sharpened(
    table: Table, conditions: Conditions, wanted: Rows, others: Rows, hint: str
) -> list[tuple[Conditions, Rows]]:
    """A rule that lets others through may be a few exact ones that overlap, as in `A and (B or C)`."""
    parts = list(islice(cover(table, wanted, others, exact=True, hint=hint), 3)) if len(others) else []
    if sum(len(rows) for _, rows in parts) < len(wanted):
        return [(conditions, wanted)]
    return [(conditions + more, rows) for more, rows in parts]


def likely_causes(
    table: Table, wanted: Rows, others: Rows, hint: str = ""
) -> Iterator[tuple[Conditions, Rows]]:
    """As `cover`, but wary of chance: better a short rule that is true than a long one that fits."""
    vague = table.vague()
    costs = table.costs(hint) + _VAGUE_COST * vague
    for _ in range(_MOST_RULES):
        if not len(wanted) or (found := _best(table, wanted, others, costs, exact=False)) is None:
            return
        found = _simplified(table, found, wanted, others, vague)
        covered, escaped = table.select(wanted, *found), table.select(others, *found)
        if len(covered) <= _FEW and len(escaped) > len(covered):
            return
        parts = _sharpened(table, found, covered, escaped, hint)
        added = [condition for conditions, _ in parts for condition in conditions[len(found) :]]
        yield from parts if len(parts) > 1 and not vague[added].any() else [(found, covered)]
        wanted = np.setdiff1d(wanted, covered, assume_unique=True)


def _simplified(table: Table, conditions: Conditions, wanted: Rows, others: Rows, vague: Mask) -> Conditions:
    """Without the conditions that only trim a few exceptions."""

    def counts(kept: Conditions) -> tuple[int, int]:
        return len(table.select(wanted, *kept)), len(table.select(others, *kept))

    hits, misses = counts(conditions)
    for condition in sorted(conditions, key=lambda condition: (not vague[condition], -condition)):
        rest = tuple(other for other in conditions if other != condition)
        more_hits, more_misses = counts(rest)
        clean_cut = not misses and more_hits == hits and more_misses >= _PLENTY
        kept = (more_hits / (more_hits + more_misses)) / (hits / (hits + misses))
        needed = _WITHOUT_OTHER if not vague[condition] else _WITHOUT_VAGUE if hits > misses else 0
        if not clean_cut and kept >= needed:
            conditions = rest
    return conditions


def shared(table: Table, wanted: Rows, others: Rows) -> Conditions:
    """The conditions that all of `wanted` meet, and that tell them from `others`."""
    return _best(table, wanted, others, table.costs(), exact=False, whole=True) or ()


def enclose(table: Table, wanted: Rows, others: Rows) -> Conditions:
    """A conjunction of any length that the first wanted row meets, and as few of `others` as can be."""
    possible = table.count(wanted[:1]) == 1
    conditions: list[int] = []
    while len(others):
        hits, misses = table.count(wanted), table.count(others)
        if not len(useful := np.flatnonzero(possible & (misses < len(others)))):
            break
        scores = _evidence(hits, misses, len(wanted), len(others)) - table.costs() / 10
        conditions.append(int(useful[scores[useful].argmax()]))
        wanted, others = table.select(wanted, conditions[-1]), table.select(others, conditions[-1])
    return tuple(conditions)


def _best(
    table: Table, wanted: Rows, others: Rows, costs: NDArray[np.float64], exact: bool, whole: bool = False
) -> Conditions | None:
    if not len(others):
        return ()
    all_wanted, all_others = len(wanted), len(others)
    best, best_score = None, 0.0
    beam: list[tuple[Conditions, float]] = [((), 0.0)]
    for _ in range(_LONGEST):
        candidates = []
        for conditions, spent in beam:
            inside = table.select(wanted, *conditions)
            if _evidence(len(inside), 0, all_wanted, all_others) - spent - costs.min(initial=9) <= best_score:
                continue
            outside = table.select(others, *conditions)
            hits, misses = table.count(inside), table.count(outside)
            useful = np.flatnonzero((hits >= (all_wanted if whole else 1)) & (misses < len(outside)))
            hits, misses = hits[useful], misses[useful]
            scores = _evidence(hits, misses, all_wanted, all_others) - spent - costs[useful]
            final = np.where(misses == 0, scores, -1.0) if exact else scores
            if len(final) and final.max() > best_score:
                best, best_score = (*conditions, int(useful[final.argmax()])), final.max()
            columns = set()
            for index in np.argsort(np.where(misses > 0, -scores, np.inf), kind="stable")[: 8 * _BEAM]:
                condition = int(useful[index])
                if misses[index] and table.column[condition] not in columns:
                    columns.add(table.column[condition])
                    longer = tuple(sorted((*conditions, condition)))
                    candidates.append((-scores[index], longer, spent + costs[condition] + _JOINING_COST))
        beam = list({longer: spent for _, longer, spent in sorted(candidates)}.items())[:_BEAM]
    return best


def _evidence(hits: Any, misses: Any, all_wanted: int, all_others: int) -> Any:
    """Negative where the wanted rows are rarer inside than outside."""
    split = _likelihood(hits, misses) + _likelihood(all_wanted - hits, all_others - misses)
    ratio = split - _likelihood(all_wanted, all_others)
    return np.where(hits * all_others >= misses * all_wanted, ratio, -ratio)


def _likelihood(yes: Any, no: Any) -> Any:
    total = yes + no + 1e-9
    return yes * np.log((yes + 1e-12) / total) + no * np.log((no + 1e-12) / total)


def evidence(hits: int, misses: int, all_wanted: int, all_others: int) -> float:
    return float(_evidence(hits, misses, all_wanted, all_others))
