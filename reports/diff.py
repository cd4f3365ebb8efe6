"""What changed between two runs, grouped by what the changed cases share."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum

from opconform.harness.errors import UsageError
from opconform.harness.grouping import Group, by_likely_cause, is_specific, merge_alike
from opconform.harness.patterns.causes import Population, gist
from opconform.harness.patterns.rule import counted, listing
from opconform.harness.records import Record
from opconform.harness.result import RIGHT, Outcome
from opconform.reports.columns import Column
from opconform.reports.findings import Finding, Section, extent, symptoms, where
from opconform.reports.limits import reason_of
from opconform.reports.runs import Runs
from opconform.reports.sheet import Sheet, is_placed, is_turned_down, title_of


class Change(Enum):
    """A title, and whether it is a regression."""

    NEWLY_WRONG = "Newly wrong", True
    WORSE = "Wrong by more than before", True
    OTHERWISE_WRONG = "Wrong in another way", True
    TO_CPU = "Moved to the CPU", True
    REFUSED = "Newly refused", True
    UNJUDGED = "No longer judged", True
    VANISHED = "Vanished", True
    FIXED = "Fixed", False
    AVOIDED = "Was wrong, now left on the CPU or refused", False
    TO_NPU = "Moved to the NPU", False
    INEXACT = "Was exact, now within the tolerance", False
    OTHER = "Other changes", False


@dataclass
class Diff:
    old: str
    new: str
    gaps: list[str]
    notes: list[str]
    compared: int
    sections: list[Section]
    """The alarming ones are regressions."""

    @property
    def regressions(self) -> int:
        return sum(len(f.records) for section in self.sections if section.alarming for f in section.findings)

    @property
    def verdict(self) -> str:
        found = counted(self.regressions, "regression") if self.regressions else "No regression"
        return f"{found}; {counted(self.compared, 'result')} compared."


_ON_THE_NPU = (Change.NEWLY_WRONG, Change.WORSE, Change.TO_CPU, Change.FIXED, Change.AVOIDED, Change.INEXACT)
_TOLD_BY_THE_OLD = (Change.FIXED, Change.AVOIDED, Change.TO_NPU, Change.VANISHED)

Pair = tuple[Record | None, Record | None]

# A set-up is compared with the most similar one, so that the compiler, the NPU or the target may differ.
_LIKENESS: tuple[Callable[[Column], object], ...] = (
    lambda c: c,
    lambda c: (c.compiler, c.npu, c.target, c.options, c.reference),
    lambda c: (c.compiler, c.npu, c.target),
    lambda c: (c.npu, c.target),
    lambda c: (c.compiler, c.npu),
    lambda c: c.npu,
)


def compare_runs(old: Runs, new: Runs, *, selected_only: bool = False, timed: bool = False) -> Diff:
    """With `selected_only`, what the new run's --op, --shard, --time and set-up left out has not vanished."""
    matched, dropped, added = _match(old.sheets, new.sheets)
    ops = {op for info in new.infos for op in info.ops}
    sampled = timed or any(info.shard[1] > 1 for info in new.infos)

    def is_due(record: Record) -> bool:
        return not selected_only or (not sampled and (not ops or any(n.op in ops for n in record.nodes)))

    by_build: dict[str, list[tuple[Sheet, Pair]]] = defaultdict(list)
    for before, after in matched:
        olds, news = _worst_records(before), _worst_records(after)
        pairs: list[Pair] = [(olds.get(name), record) for name, record in news.items()]
        pairs += [(record, None) for name, record in olds.items() if name not in news and is_due(record)]
        by_build[after.column.build] += [(after, pair) for pair in pairs]
    for sheet in () if selected_only else dropped:
        by_build[sheet.column.build] += [(sheet, (record, None)) for record in sheet.deciding.values()]
    for sheet in added:
        by_build[sheet.column.build] += [(sheet, (None, record)) for record in _worst_records(sheet).values()]

    compared = sum(all(pair) for pairs in by_build.values() for _, pair in pairs)
    if not compared and not new.gaps:
        raise UsageError(
            f"the runs have no case and set-up in common: {old.scope} on {title_of(old.sheets)}, "
            f"against {new.scope} on {title_of(new.sheets)}"
        )
    findings: dict[Change, list[Finding]] = defaultdict(list)
    for pairs_of_build in by_build.values():
        for change, finding in _findings(pairs_of_build, say_where=max(len(old.sheets), len(new.sheets)) > 1):
            findings[change].append(finding)

    notes = [f"The old run is of {old.scope}, and the new one of {new.scope}."] * (old.scope != new.scope)
    notes += [f"Only the old run has {title_of(dropped)}."] * bool(dropped)
    if fresh := sum(pair[0] is None for pairs in by_build.values() for _, pair in pairs):
        notes.append(f"Only the new run has {counted(fresh, 'result')}.")
    gaps = [f"Old: {gap}" for gap in old.gaps] + [f"New: {gap}" for gap in new.gaps]
    sections = [_section(change, findings[change]) for change in Change if findings[change]]
    return Diff(title_of(old.sheets), title_of(new.sheets), gaps, notes, compared, sections)


def classify(old: Record | None, new: Record | None) -> Change | None:
    if old is None:
        return Change.NEWLY_WRONG if new and new.failed and not new.known_fault else None
    worked = old.outcome in RIGHT or (is_placed(old) and not old.failed)
    if new is None:
        return Change.VANISHED if worked else None
    if new.failed:
        if not old.failed:
            return Change.NEWLY_WRONG
        if old.outcome != new.outcome:
            return Change.OTHER if new.known_fault else Change.OTHERWISE_WRONG
        return Change.WORSE if (new.max_diff or 0) > (old.max_diff or 0) and not new.known_fault else None
    if old.failed:
        if new.outcome in RIGHT and len(new.cpu_operators) <= len(old.cpu_operators):
            return Change.FIXED
        return Change.AVOIDED if is_turned_down(new) else Change.OTHER
    if new.outcome is Outcome.REFUSED and old.placement:
        return Change.REFUSED
    if old.placement and len(new.cpu_operators) > len(old.cpu_operators):
        return Change.TO_CPU
    if (old.outcome in RIGHT and new.outcome not in RIGHT) or (worked and not new.placement):
        return Change.UNJUDGED
    if new.placement not in (None, "cpu") and len(new.cpu_operators) < len(old.cpu_operators):
        return Change.TO_NPU
    if old.outcome != new.outcome:
        return Change.OTHER
    return Change.INEXACT if new.outcome is Outcome.PASS and new.differing and not old.differing else None


def _worst_records(sheet: Sheet) -> dict[str, Record]:
    """Each run confirms its own sample, so only a graver rerun stands in for the first record."""

    def gravity(record: Record) -> tuple[bool, bool]:
        return record.failed, record.failed and not record.known_fault

    failed = {name: rerun for (name, _), rerun in sorted(sheet.reruns.items()) if rerun.failed}
    return sheet.first | {
        name: r for name, r in failed.items() if gravity(r) > gravity(sheet.first.get(name, r))
    }


def _match(
    old: Sequence[Sheet], new: Sequence[Sheet]
) -> tuple[list[tuple[Sheet, Sheet]], list[Sheet], list[Sheet]]:
    """The pairs, and the old and the new set-ups that have no partner."""
    old, new, matched = list(old), list(new), []
    for key in _LIKENESS:
        for after in list(new):
            if before := next((sheet for sheet in old if key(sheet.column) == key(after.column)), None):
                matched.append((before, after))
                old.remove(before)
                new.remove(after)
    if not matched and len(old) == len(new) == 1:
        return [(old[0], new[0])], [], []
    return matched, old, new


def _findings(pairs: list[tuple[Sheet, Pair]], *, say_where: bool) -> Iterator[tuple[Change, Finding]]:
    sheets = list(dict.fromkeys(sheet for sheet, _ in pairs))
    changed: dict[tuple[Change, str], list[Record]] = defaultdict(list)
    pair_of: dict[int, Pair] = {}
    unchanged: dict[bool, set[str]] = {True: set(), False: set()}
    for _, pair in pairs:
        record = pair[1] or pair[0]
        assert record
        if change := classify(*pair):
            pair_of[id(record)] = pair
            changed[change, _cause(change, _witness(change, pair))].append(record)
        elif pair[0]:
            unchanged[is_placed(record)].add(record.name)
    if not changed:
        return
    population = Population(record for _, (old, new) in pairs if (record := new or old))
    for (change, cause), records in sorted(changed.items(), key=lambda item: item[0][1]):
        # What stays on the CPU cannot show where a change on the NPU ends.
        contrast = unchanged[True] if change in _ON_THE_NPU else unchanged[True] | unchanged[False]
        if change is Change.TO_CPU:
            contrast = {new.name for _, (_, new) in pairs if new and is_placed(new)}
        patterns = population.explain(records, contrast, cause)
        if change is Change.NEWLY_WRONG and records[0].known_fault:
            parts = [patterns]
        else:
            parts = merge_alike(patterns) if is_specific(cause) else by_likely_cause(patterns)
        for group in map(Group, parts):
            finding = _finding(change, group, [pair_of[id(record)] for record in group.records])
            finding.details += [where(group.records, sheets)] * say_where
            yield change, finding


def _finding(change: Change, group: Group, pairs: list[Pair]) -> Finding:
    witnesses = [_witness(change, pair) for pair in pairs]
    was = "was " if change in _TOLD_BY_THE_OLD else ""
    details = [extent(group), *(was + symptom for symptom in symptoms(witnesses))]
    if known := sorted({record.known_fault for record in witnesses if record.known_fault}):
        details.append(f"known as {listing(known)}")
    old, new = (
        "/".join(sorted({r.outcome if r else "absent" for r in side})) for side in zip(*pairs, strict=True)
    )
    label = "" if change in (Change.TO_CPU, Change.TO_NPU, Change.INEXACT) else f"{old} → {new}"
    quote = "" if change is Change.VANISHED else _message(witnesses[0])
    return Finding(
        label=label,
        title=group.description,
        details=details,
        quote=quote and was.replace(" ", ": ") + quote,
        records=group.records,
    )


def _witness(change: Change, pair: Pair) -> Record:
    """The record whose message explains the change."""
    record = pair[0] if change in _TOLD_BY_THE_OLD else pair[1]
    assert record
    return record


def _cause(change: Change, witness: Record) -> str:
    """One mended fault may have shown in several ways, so those are not told apart."""
    if change in (Change.FIXED, Change.AVOIDED, Change.VANISHED):
        return ""
    if change is Change.NEWLY_WRONG and witness.known_fault:
        return witness.known_fault
    return gist(_message(witness).partition("; ")[0])


def _message(record: Record) -> str:
    if record.outcome is Outcome.MISMATCH:
        return ""
    return record.reason if record.failed or not is_turned_down(record) else reason_of(record)


def _section(change: Change, findings: Iterable[Finding]) -> Section:
    ordered = sorted(findings, key=lambda finding: (-len(finding.records), finding.title, finding.label))
    results = counted(sum(len(finding.records) for finding in ordered), "result")
    title, is_regression = change.value
    return Section(title, ordered, f"{results} in {counted(len(ordered), 'group')}", is_regression)
