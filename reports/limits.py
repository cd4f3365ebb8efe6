"""An operator's limits, inferred from where the compiler put its single-operator cases."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from msgspec import Struct

from opconform.harness.patterns.causes import gist
from opconform.harness.patterns.rule import Rule, Term, counted, matches, phrase, value_text
from opconform.harness.patterns.search import Conditions, cover
from opconform.harness.patterns.table import Rows, Table, in_order
from opconform.harness.patterns.traits import DRAWN, label
from opconform.harness.placement import NO_REASON
from opconform.harness.records import Record, by_size
from opconform.reports.sheet import is_placed, is_turned_down

NOTHING = "nothing that was tested"


class Limit(Struct):
    rule: Rule | None
    """Every tested case that meets it was turned down. None for cases in which no pattern was found."""
    within: str
    """What is accepted, such as `stride width 4 to 8 only with VALID padding`."""
    beyond: str
    """What was turned down instead, such as `SAME padding`."""
    reasons: list[str]
    cases: int
    example: str

    @property
    def brief(self) -> str:
        return self.within or f"all but {counted(self.cases, 'case')} in which no pattern was found"


def infer_limits(records: Sequence[Record]) -> list[Limit]:
    """For the cases of one operator on one set-up, in a fixed order."""
    records = [record for record in records if is_placed(record) or is_turned_down(record)]
    types = {record.nodes[0].dtype for record in records if is_placed(record)}
    limits = []
    if of_other_types := [record for record in records if record.nodes[0].dtype not in types]:
        accepted, others = (
            tuple(in_order(own)[0]) for own in (types, {r.nodes[0].dtype for r in of_other_types})
        )
        term = Term("dtype", others, accepted, ordered=False)
        within = phrase("dtype", accepted, ordered=False) or NOTHING
        limits.append(_limit((term,), within, str(term), of_other_types))
        records = [record for record in records if record.nodes[0].dtype in types]
    if all(map(is_placed, records)):
        return limits

    table = Table([record.nodes[0] for record in records])
    placed = np.flatnonzero([is_placed(record) for record in records])
    left = turned_down = np.setdiff1d(np.arange(len(records)), placed)
    for conditions in _rules(table, records, placed, turned_down):
        own = table.select(left, *conditions)
        left = np.setdiff1d(left, own)
        wording = _wording(table, conditions, placed, table.select(turned_down, *conditions))
        limits.append(_limit(table.terms(conditions), *wording, [records[row] for row in own]))
    if len(left):
        limits.append(_limit(None, "", "no pattern found", [records[row] for row in left]))
    return limits


def predict_placed(limits: Sequence[Limit], traits: Mapping[str, Any]) -> bool:
    return not any(limit.rule is not None and matches(limit.rule, traits) for limit in limits)


def reason_of(record: Record) -> str:
    """Why the compiler turned the case down."""
    return "; ".join(dict.fromkeys(reason for _, reason in record.cpu_operators)) or record.reason


def _limit(rule: Rule | None, within: str, beyond: str, records: list[Record]) -> Limit:
    records = sorted(records, key=by_size)
    reasons = {gist(reason): reason for reason in map(reason_of, reversed(records))}
    given = sorted(reason for reason in reasons.values() if reason != NO_REASON)
    return Limit(rule, within, beyond, given or [NO_REASON], len(records), records[0].name)


def _rules(table: Table, records: Sequence[Record], placed: Rows, turned_down: Rows) -> list[Conditions]:
    """The compiler's reasons sort the cases, and hint at traits. One reason's rule may serve others too."""
    by_reason = defaultdict(list)
    for row in turned_down:
        by_reason[gist(reason_of(records[row]))].append(row)
    covered: dict[Conditions, set[int]] = {}
    for reason in sorted(by_reason, key=lambda reason: (reason == NO_REASON, reason)):
        rows = np.array(by_reason[reason])
        if reason == NO_REASON:
            rows = np.setdiff1d(rows, list(set().union(*covered.values())))
        for conditions, _ in cover(table, rows, placed, exact=True, hint=reason):
            covered[conditions] = set(table.select(turned_down, *conditions).tolist())
    if len(by_reason) > 1 and len(covered) > 1:
        for conditions, _ in cover(table, turned_down, placed, exact=True, hint=" ".join(by_reason)):
            covered[conditions] = set(table.select(turned_down, *conditions).tolist())
    for rule in sorted(covered, key=lambda rule: (len(covered[rule]) / len(rule) ** 2, -sum(rule), rule)):
        if covered[rule] <= set().union(*(rows for other, rows in covered.items() if other != rule)):
            del covered[rule]
    return sorted(covered, key=lambda rule: (len(table.terms(rule)), sorted(table.column[list(rule)])))


def _wording(table: Table, conditions: Conditions, placed: Rows, beyond: Rows) -> tuple[str, str]:
    """Each range is one that was seen on that side of the limit."""
    terms = table.terms(conditions)
    *context, pivot = sorted(terms, key=lambda term: (term.trait != "dtype", not term.ordered))
    setting = [c for c in conditions if table.traits[table.column[c]] != pivot.trait]
    accepted = _seen(table, pivot, table.select(placed, *setting))
    if context:
        accepted = f"{' and '.join(_seen(table, term, beyond) for term in context)} only with {accepted}"
        accepted = accepted.replace("only with no ", "only without ")
    return accepted, _seen(table, pivot, beyond)


def _seen(table: Table, term: Term, rows: Rows) -> str:
    values = table.tested(term.trait, rows)
    present = [value for value in values if value is not None] or values
    if not term.ordered or present == [None]:
        return phrase(term.trait, present, table.is_ordered(term.trait) and present != [None])
    below, rest = ([v for v in present if (v < term.values[0]) == side] for side in (True, False))
    if below and term.trait in DRAWN and "zero" not in term.trait:
        return f"{label(term.trait)} up to {value_text(below[-1])}"
    if len(below) <= 2 and len(rest) <= 2:
        return phrase(term.trait, present, ordered=False)
    return " or ".join(phrase(term.trait, side, ordered=True) for side in (below, rest) if side)
