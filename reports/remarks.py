"""The plain sentences about an operator that go with its limits."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from opconform.harness.patterns.causes import gist
from opconform.harness.patterns.rule import counted, listing
from opconform.harness.records import Record
from opconform.harness.result import Outcome
from opconform.reports.matrix import FITTED, Cell
from opconform.reports.sheet import Sheet

_MOST_REASONS = 8


def tally(sheet: Sheet, records: Sequence[Record]) -> str:
    cell = Cell()
    for record in records:
        cell.add(record)
    place = " on the NPU" if sheet.uses_npu else ""
    counts = {
        f"exact{place}": cell.passed - cell.inexact,
        f"within the tolerance{place}": cell.inexact,
        "right but left on the CPU": cell.outcomes[Outcome.FALLBACK],
        "refused": cell.outcomes[Outcome.REFUSED],
        "WRONG": cell.failed - cell.outcomes[Outcome.CRASH],
        "CRASHING the compiler": cell.outcomes[Outcome.CRASH],
        "disputed": cell.outcomes[Outcome.DISPUTED],
        "not judged": cell.outcomes[Outcome.UNCHECKED],
        "lost to a bench error": cell.outcomes[Outcome.ERROR],
    }
    parts = [
        f"{n:,} {what}" if n < cell.cases else f"{'all ' * (n > 1)}{what}" for what, n in counts.items() if n
    ]
    return f"{counted(cell.cases, 'case')}: {listing(parts)}."


def remarks(records: Sequence[Record]) -> list[str]:
    """Why cases were not judged, what passes rest on, and why sequences fell back."""
    examples: dict[tuple[str, str], str] = {}
    counts: dict[str, Counter[str]] = defaultdict(Counter)

    def note(kind: str, message: str) -> None:
        examples.setdefault((kind, gist(message)), message)
        counts[kind][gist(message)] += 1

    for record in records:
        if record.outcome is Outcome.UNCHECKED:
            note("Not judged", record.reason)
        elif record.outcome is Outcome.DISPUTED:
            note("The references disagree", record.reason.partition(";")[0])
        elif record.outcome is Outcome.PASS:
            for text in record.notes:
                if text.startswith(FITTED):
                    note("Passes on arithmetic fitted to the reference", text.removeprefix(FITTED))
        if len(record.nodes) > 1:
            for reason in dict.fromkeys(reason for _, reason in record.cpu_operators):
                note("Left on the CPU", reason)
            if record.outcome is Outcome.REFUSED:
                note("Refused", record.reason)
    lines = []
    for kind, found in sorted(counts.items()):
        ranked = sorted(found.items(), key=lambda item: (-item[1], item[0]))
        lines += [
            f"{kind} ({counted(n, 'case')}): {examples[kind, key]}" for key, n in ranked[:_MOST_REASONS]
        ]
        if rest := ranked[_MOST_REASONS:]:
            lines.append(f"{kind}: {counted(len(rest), 'rarer reason')}, which index.html has")
    return lines
