"""The unit that every report prints: some cases, what they share, and how to see it for oneself."""

import re
import shlex
from collections.abc import Iterable, Sequence

from msgspec import Struct, field, structs

from opconform.harness.failure_folder import PRIVATE
from opconform.harness.grouping import Group
from opconform.harness.patterns.rule import counted, listing
from opconform.harness.records import Record
from opconform.harness.replay_command import replay_command, setup_arguments
from opconform.harness.result import RIGHT, Outcome
from opconform.reports.columns import place_name, without_paths
from opconform.reports.sheet import Sheet


class Finding(Struct, kw_only=True):
    label: str = ""
    title: str
    details: list[str] = field(default_factory=list)
    quote: str = ""
    """The words of the compiler, the target or a rule."""
    records: list[Record] = field(default_factory=list)
    """The smallest first."""
    operators: list[str] = field(default_factory=list)
    """Those that a failure is blamed on."""

    @property
    def command(self) -> str:
        return command_for(self.records[0]) if self.records else ""


class Section(Struct):
    title: str
    findings: list[Finding]
    summary: str = ""
    alarming: bool = False


def command_for(record: Record) -> str:
    """A layer of a user's model is no generated case: only its failure folder can replay it."""
    if PRIVATE not in record.tags:
        return replay_command(record)
    if record.folder:
        return shlex.join(["opconform", "replay", record.folder])
    return shlex.join(["opconform", "check", record.case, *setup_arguments(record)])


def portable_command(record: Record) -> str:
    """For documents that are committed or published, and must not depend on where things lie."""
    compiler = re.sub(r"@.*[/\\].*", "@PATH", record.compiler)
    return command_for(structs.replace(record, compiler=compiler, options=without_paths(record.options)))


def where(records: Sequence[Record], sheets: Sequence[Sheet]) -> str:
    """The compiler of `sheets`, and the NPUs and targets of `records`."""
    npus = {record.npu for record in records} if any(sheet.uses_npu for sheet in sheets) else set()
    return f"{sheets[0].column.build}, {place_name(npus, {record.target for record in records})}"


def where_unless_everywhere(records: Sequence[Record], sheets: Sequence[Sheet]) -> list[str]:
    """The title has said it, unless only some of the set-ups show it."""
    places = {(record.npu, record.target) for record in records}
    return [] if places == {(s.column.npu, s.column.target) for s in sheets} else [where(records, sheets)]


def extent(group: Group) -> str:
    cases = len(group.cases)
    return counted(cases, "case") if cases == group.fitting else f"{cases:,} of {group.fitting:,} such cases"


def failure_finding(
    group: Group, sheets: Sequence[Sheet], known_reasons: dict[str, str], *, sole_compiler: bool
) -> Finding:
    records = group.records
    place = where_unless_everywhere(records, sheets) if sole_compiler else [where(records, sheets)]
    details = [extent(group), *symptoms(records), *place, *_second_opinions(group, sheets)]
    label, quote = group.outcomes, "" if group.outcome is Outcome.MISMATCH else group.smallest.reason
    title = group.description
    if group.known_fault:
        label = f"known {label}"
        details.append(f"known as {group.known_fault}")
        # Someone has traced it, so their words say more than what the cases share.
        if reason := known_reasons.get(group.known_fault):
            title, details = reason.removesuffix("."), [title, *details]
    operators = sorted({op for pattern in group.patterns for op in pattern.blamed})
    return Finding(
        label=label,
        title=title,
        details=details,
        quote=quote,
        records=records,
        operators=operators,
    )


def symptoms(records: Sequence[Record]) -> Iterable[str]:
    wrong = [record for record in records if record.outcome is Outcome.MISMATCH]
    if sizes := [record.max_diff for record in wrong if record.max_diff]:
        bias = {r.reason.partition(";")[0].rpartition(", ")[2] if ", all " in r.reason else "" for r in wrong}
        yield f"off by up to {max(sizes):,.6g}" + (f", {min(bias)}" if len(bias) == 1 and min(bias) else "")
    elif wrong:
        yield wrong[0].reason
    if flaky := sum(record.flaky for record in records):
        yield f"{flaky:,} flaky"


def _second_opinions(group: Group, sheets: Sequence[Sheet]) -> Iterable[str]:
    if not any(sheet.reruns for sheet in sheets):
        return
    failing = {(record.name, record.npu) for record in group.records if not record.confirms}
    reruns = [r for sheet in sheets for r in sheet.reruns.values() if (r.name, r.npu) in failing]
    for verdict, records in (
        ("confirmed", [r for r in reruns if r.failed]),
        ("right", [r for r in reruns if r.outcome in RIGHT]),
    ):
        if records:
            yield f"{len(records):,} {verdict} on {listing(sorted({r.target for r in records}))}"
