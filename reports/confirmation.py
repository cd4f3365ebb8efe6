"""What a second target made of the same compiled bytes."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from opconform.harness.patterns.rule import counted, listing
from opconform.harness.records import Record, by_size
from opconform.harness.result import Outcome
from opconform.reports.columns import target_meaning
from opconform.reports.findings import Finding, Section
from opconform.reports.matrix import is_fitted
from opconform.reports.sheet import JUDGED, Sheet, agree, row_of, title_of

_UNJUDGED, _SETTLED, _DISAGREED = "not judged there", "judged only there", "disagreed"


def confirmations(sheets: Sequence[Sheet]) -> Iterator[Section]:
    """A section for each confirming target, whose findings are all the disagreements."""
    pairs: dict[str, list[tuple[Sheet, Record | None, Record]]] = defaultdict(list)
    for sheet in sheets:
        for (name, target), rerun in sheet.reruns.items():
            pairs[target].append((sheet, sheet.first.get(name), rerun))
    for target, found in sorted(pairs.items()):
        found.sort(key=lambda triple: (triple[0].column.order, by_size(triple[2])))
        verdicts = [_verdict(first, rerun) for _, first, rerun in found]
        tally = Counter(verdicts)
        total = sum(len(sheet.first) for sheet in {sheet for sheet, _, _ in found})
        parts = [f"{tally[verdict]:,} {verdict}" for verdict in sorted(tally.keys() - {_DISAGREED})]
        summary = (
            f"{len(found):,} of {counted(total, 'result')} ran again on {target} ({target_meaning(target)}): "
            f"{listing([*parts, counted(tally[_DISAGREED], 'disagreement')])}."
        )
        disagreements = [
            _disagreement(sheet, first, rerun)
            for (sheet, first, rerun), verdict in zip(found, verdicts, strict=True)
            if first and verdict == _DISAGREED
        ]
        yield Section(f"Confirmation on {target}", disagreements, summary, bool(disagreements))


def _verdict(first: Record | None, rerun: Record) -> str:
    if rerun.outcome not in JUDGED:
        return _UNJUDGED
    if first is None or first.outcome not in JUDGED:
        return _SETTLED
    if not agree(first, rerun):
        return _DISAGREED
    if first.failed:
        return "failing alike"
    return "right on both, where sim's arithmetic is fitted" if is_fitted(first) else "right on both"


def _disagreement(sheet: Sheet, first: Record, rerun: Record) -> Finding:
    second = rerun.board or rerun.target
    title = f"{row_of(first)}: {first.outcome} on {first.target}, {rerun.outcome} on {second}"
    quotes = [
        f"{r.target}: {r.reason}" for r in (first, rerun) if r.reason and r.outcome is not Outcome.FALLBACK
    ]
    return Finding(
        label="disagreement",
        title=title,
        details=[title_of([sheet])],
        quote="; ".join(quotes),
        records=[rerun, first],
    )
