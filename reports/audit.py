"""A compiler's claims, held against the measurements."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from opconform.harness.grouping import Group, merge_alike
from opconform.harness.patterns.causes import Population, gist
from opconform.harness.patterns.rule import counted, listing
from opconform.harness.records import Record, by_size
from opconform.harness.result import Outcome
from opconform.reports.findings import Finding, Section, extent, symptoms, where_unless_everywhere
from opconform.reports.limits import reason_of
from opconform.reports.sheet import SEQUENCES, Sheet, is_placed, is_turned_down, row_of, title_of

WRONG, ON_CPU = "Claimed but wrong or crashing", "Claimed but left on the CPU"
UNCLAIMED, RIGHT = "Not claimed yet working", "Claimed and right"
UNJUDGED = "Not claimed yet placed, outputs not judged"


def audits(sheets: Sequence[Sheet], groups: Sequence[Group]) -> Iterator[tuple[str, list[Section]]]:
    """A title and sections for each claims file that the records of one compiler were held against."""
    records = [record for sheet in sheets for record in sheet.deciding.values() if record.claims]
    for name in sorted({claim[0] for claims in {record.claims for record in records} for claim in claims}):
        claimed: list[Record] = []
        by_rule: dict[tuple[str, str], list[tuple[int, Record]]] = defaultdict(list)
        for record in records:
            for claims, holds, broken in record.claims:
                if claims == name and holds:
                    claimed.append(record)
                elif claims == name and (title := verdict(record, False)):
                    for rule in broken or ("no rule was given",):
                        by_rule[title, rule].append((len(broken), record))
        unclaimed = defaultdict(list)
        for (title, rule), found in by_rule.items():
            unclaimed[title].append(_unclaimed(rule, found, sheets))
        sections = [
            _section(WRONG, _wrong(claimed, groups, sheets), alarming=True),
            _section(ON_CPU, _on_cpu(claimed, sheets)),
            _section(UNCLAIMED, unclaimed[UNCLAIMED]),
            *([_section(UNJUDGED, unclaimed[UNJUDGED])] if UNJUDGED in unclaimed else []),
            _section(RIGHT, _right(claimed)),
        ]
        yield f"The claims of {name}, against {title_of(sheets)}", sections


def verdict(record: Record, claimed: bool) -> str | None:
    """None where the record neither bears out nor contradicts the claims."""
    if record.outcome is Outcome.PASS:
        return RIGHT if claimed else UNCLAIMED
    if not claimed and record.outcome is Outcome.UNCHECKED and is_placed(record):
        return UNJUDGED
    if claimed and record.failed:
        return WRONG
    return ON_CPU if claimed and is_turned_down(record) else None


def _section(title: str, findings: Iterable[Finding], alarming: bool = False) -> Section:
    ordered = sorted(findings, key=lambda f: (-len(f.records), f.title, f.quote))
    cases = len({record.name for finding in ordered for record in finding.records})
    return Section(title, ordered, counted(cases, "case"), alarming and bool(cases))


def _cases(records: Iterable[Record]) -> str:
    return counted(len({record.name for record in records}), "case")


def _wrong(claimed: list[Record], groups: Sequence[Group], sheets: Sequence[Sheet]) -> Iterator[Finding]:
    failed = {id(record) for record in claimed if record.failed}
    for group in groups:
        if records := [record for record in group.records if id(record) in failed]:
            details = [_cases(records), *symptoms(records), *where_unless_everywhere(records, sheets)]
            yield Finding(label=group.outcomes, title=group.description, details=details, records=records)


def _on_cpu(claimed: list[Record], sheets: Sequence[Sheet]) -> Iterator[Finding]:
    by_reason = defaultdict(list)
    for record in claimed:
        if verdict(record, True) == ON_CPU:
            by_reason[gist(reason_of(record).partition("; ")[0])].append(record)
    if not by_reason:
        return
    population, placed = Population(claimed), {record.name for record in claimed if is_placed(record)}
    for reason, records in by_reason.items():
        for group in map(Group, merge_alike(population.explain(records, placed, reason))):
            details = [extent(group), *where_unless_everywhere(group.records, sheets)]
            quote = reason_of(group.smallest)
            yield Finding(title=group.description, details=details, quote=quote, records=group.records)


def _unclaimed(rule: str, found: list[tuple[int, Record]], sheets: Sequence[Sheet]) -> Finding:
    """The best example breaks this rule alone."""
    records = [record for _, record in sorted(found, key=lambda pair: (pair[0], by_size(pair[1])))]
    rows = sorted({row_of(record) for record in records} - {SEQUENCES}) or [SEQUENCES]
    details = [_cases(records), *where_unless_everywhere(records, sheets)]
    return Finding(title=listing(rows, most=5), details=details, quote=rule, records=records)


def _right(claimed: list[Record]) -> Iterator[Finding]:
    by_row = defaultdict(list)
    for record in claimed:
        if record.outcome is Outcome.PASS:
            by_row[row_of(record)].append(record)
    for row, records in by_row.items():
        yield Finding(
            title=row, details=[_cases(records), "within every rule"], records=sorted(records, key=by_size)
        )
