"""An operator's limits, inferred from where the compiler put its single-operator cases."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from msgspec import Struct

from opconform.harness.patterns.causes import gist
from opconform.harness.patterns.rule import Rule, Term, listing, matches, phrase
from opconform.harness.patterns.search import Conditions, cover
from opconform.harness.patterns.table import Rows, Table
from opconform.harness.records import Record, by_size
from opconform.reports.sheet import is_placed, is_turned_down


class Limit(Struct):
    rule: Rule | None
    """Every tested case that meets it was turned down. None for cases in which no pattern was found."""
    within: str
    """What is accepted, such as `stride width 4 to 8 only with VALID padding`."""
    beyond: str
    """What was turned down instead, such as `SAME padding`."""
    reason: str
    cases: int
    example: str


def infer_limits(records: Sequence[Record]) -> list[Limit]:
    """For the cases of one operator on one set-up, in a fixed order."""
    records = [record for record in records if is_placed(record) or is_turned_down(record)]
    by_reason = defaultdict(list)
    for row, record in enumerate(records):
        if is_turned_down(record):
            by_reason[gist(reason_of(record))].append(row)
    if not by_reason:
        return []
    table = Table([record.nodes[0] for record in records])
    placed = np.flatnonzero([is_placed(record) for record in records])
    turned_down = np.setdiff1d(np.arange(len(records)), placed)

    found: list[tuple[Conditions | None, Rows]] = []
    for reason, listed in sorted(by_reason.items()):
        rows = np.array(listed)
        rules = _without_redundant(
            table, [c for c, _ in cover(table, rows, placed, exact=True, hint=reason)], rows
        )
        for conditions in rules:
            own = table.select(rows, *conditions)
            found.append((conditions, own))
            rows = np.setdiff1d(rows, own)
        if len(rows):
            found.append((None, rows))

    limits = []
    for conditions, rows in found:  # type: ignore[assignment]
        example = min((records[row] for row in rows), key=by_size)
        if conditions is None:
            rule, within, beyond = None, "", ""
        else:
            rule = table.terms(conditions)
            within, beyond = _wording(table, conditions, placed, table.select(turned_down, *conditions))
        limits.append(Limit(rule, within, beyond, reason_of(example), len(rows), example.name))
    return limits


def predict_placed(limits: Sequence[Limit], traits: Mapping[str, Any]) -> bool:
    return not any(limit.rule is not None and matches(limit.rule, traits) for limit in limits)


def reason_of(record: Record) -> str:
    """Why the compiler turned the case down."""
    return "; ".join(dict.fromkeys(reason for _, reason in record.cpu_operators)) or record.reason


def _without_redundant(table: Table, rules: list[Conditions], rows: Rows) -> list[Conditions]:
    """An early rule may cover nothing that later ones do not."""
    covered = {rule: set(table.select(rows, *rule).tolist()) for rule in rules}
    for rule in sorted(rules, key=lambda rule: len(covered[rule])):
        if covered[rule] <= set().union(*(rows for other, rows in covered.items() if other != rule)):
            del covered[rule]
    return list(covered)


def _wording(table: Table, conditions: Conditions, placed: Rows, beyond: Rows) -> tuple[str, str]:
    """Each range is one that was seen on that side of the limit."""
    terms = table.terms(conditions)
    if not terms:
        return "nothing that was tested", "every case"
    *context, pivot = sorted(terms, key=lambda term: (term.trait != "dtype", not term.ordered))
    setting = [c for c in conditions if table.traits[table.column[c]] != pivot.trait]
    accepted = _seen(table, pivot, table.select(placed, *setting))
    if context:
        accepted = f"{listing(_seen(table, term, beyond) for term in context)} only with {accepted}"
    return accepted, _seen(table, pivot, beyond)


def _seen(table: Table, term: Term, rows: Rows) -> str:
    values = table.tested(term.trait, rows)
    if not table.is_ordered(term.trait):
        return phrase(term.trait, values, False)
    numbers = [value for value in values if value is not None]
    edge = term.values[0] if term.ordered else None
    sides = [
        [v for v in numbers if edge is not None and v < edge],
        [v for v in numbers if edge is None or v >= edge],
    ]
    parts = [phrase(term.trait, side, True) for side in sides if side]
    return " or ".join(parts + [phrase(term.trait, [None], False)] * (None in values))
