"""junit.xml, in the subset that GitHub's actions, GitLab and Jenkins all read."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from opconform.harness.patterns.rule import counted
from opconform.harness.records import Record, by_size
from opconform.harness.result import RIGHT, Outcome
from opconform.reports.columns import target_meaning
from opconform.reports.findings import Section, command_for
from opconform.reports.report import Report
from opconform.reports.sheet import Sheet, row_of
from opconform.reports.text import one_line

SIGNATURE = '<testsuites name="opconform"'
MOST_TEST_CASES = 20_000
"""GitLab refuses a file of 30 MB. Past this many results, alike ones are folded into one test."""
_MOST_FAILURES_LISTED = 2_000


def junit(report: Report) -> bytes:
    root = Element("testsuites", name="opconform")
    if report.runs.gaps:
        suite = SubElement(root, "testsuite", name="INCOMPLETE")
        for gap in report.runs.gaps:
            _add_test(suite, "opconform", f"INCOMPLETE: {gap}", "error", gap)
    fold = sum(len(sheet.records) for sheet in report.sheets) > MOST_TEST_CASES
    causes = {id(record): finding.title for finding in report.failures for record in finding.records}
    share = _MOST_FAILURES_LISTED // max(len(report.failures), 1) + 1
    listed = {id(record) for finding in report.failures for record in finding.records[:share]}
    for sheet in report.sheets:
        suite = _suite(report, root, sheet)
        for (row, name), records in sorted(_tests(sheet, listed if fold else None).items()):
            _add_result(suite, f"{suite.get('name')}.{row}", name, records, causes)
    for title, sections in [*report.audits, ("Confirmation", report.confirmations)]:
        if sections:
            _add_sections(SubElement(root, "testsuite", name=one_line(title)), sections)
    for name in report.stale_faults:
        suite = SubElement(root, "testsuite", name=one_line(f"Known fault {name}"))
        _add_test(suite, "opconform", name, "skipped", "this known-fault rule no longer matches")

    for element in (*root, root):
        tags = Counter(inner.tag for inner in element.iter())
        counts = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
        element.attrib |= {attribute: str(tags[tag]) for attribute, tag in counts.items()} | {"time": "0"}
    indent(root)
    document: bytes = tostring(root, encoding="utf-8", xml_declaration=True)
    return document + b"\n"


def _suite(report: Report, root: Element, sheet: Sheet) -> Element:
    """Its name has no version, so that a test's history runs on; nor a dot, where Jenkins splits it."""
    column = sheet.column
    words = [column.compiler, column.npu * sheet.uses_npu, column.target, *map("=".join, column.options)]
    name = one_line(" ".join(filter(None, words)))
    if any(suite.get("name") == name.replace(".", "_") for suite in root):
        name += one_line(f" {column.version} {column.reference}")
    suite = SubElement(root, "testsuite", name=name.replace(".", "_"))
    properties = SubElement(suite, "properties")
    about = [("compiler", column.build), ("target", f"{column.target}: {target_meaning(column.target)}")]
    for key, value in (*about, ("reference", column.reference), *report.runs.versions):
        SubElement(properties, "property", name=one_line(key), value=one_line(value))
    return suite


def _tests(sheet: Sheet, listed: set[int] | None) -> dict[tuple[str, str], list[Record]]:
    tests = defaultdict(list)
    for record in sheet.records:
        name = record.name
        if listed is not None and id(record) not in listed:
            name = f"{record.nodes[0].dtype}: {'known ' * bool(record.known_fault)}{record.outcome}"
        tests[row_of(record), name + (f" on {record.target}" if record.confirms else "")].append(record)
    return tests


def _add_result(
    suite: Element, classname: str, name: str, records: list[Record], causes: dict[int, str]
) -> None:
    record = min(records, key=by_size) if len(records) > 1 else records[0]
    message = f"{record.outcome}: {record.reason}" if record.reason else ""
    lines = [f"{counted(len(records), 'case')}; the smallest is {record.name}"] if len(records) > 1 else []
    if record.outcome in RIGHT:
        inexact = sum(bool(other.differing) for other in records)
        lines += [f"{inexact:,} within the tolerance, not exact"] * bool(inexact)
        lines += record.notes if len(records) == 1 else ()
        # Work left on the CPU is right, but is not what a green test would suggest.
        _add_test(suite, classname, name, "skipped" if message else "", message, lines)
        return
    kind = "error" if record.outcome is Outcome.ERROR else "failure" if record.failed else "skipped"
    if record.known_fault:
        kind, message = "skipped", f"known fault {record.known_fault}: {message}"
    if record.failed:
        lines += [message, f"likely cause: {causes[id(record)]}", *_differences(record), command_for(record)]
    _add_test(suite, classname, name, kind, message, lines)


def _differences(record: Record) -> Iterator[str]:
    for output, position, expected, actual in record.differences:
        yield f"output {output} at {position}: expected {expected}, got {actual}"


def _add_sections(suite: Element, sections: Sequence[Section]) -> None:
    """These inform: what they hold fails in its own suite already."""
    for section in sections:
        lines = [
            line
            for finding in section.findings
            for line in (f"{finding.title}: {'; '.join(finding.details)}", finding.quote, finding.command)
            if line
        ]
        _add_test(suite, "opconform", section.title, "skipped", section.summary, lines)


def _add_test(
    suite: Element, classname: str, name: str, kind: str, message: str, lines: Sequence[str] = ()
) -> None:
    test = SubElement(suite, "testcase", classname=one_line(classname), name=one_line(name), time="0")
    text = "\n".join(map(one_line, lines))
    if kind:
        verdict = SubElement(test, kind, message=one_line(message))
    if kind in ("failure", "error"):
        verdict.text = text or one_line(message)
    elif text:
        SubElement(test, "system-out").text = text
