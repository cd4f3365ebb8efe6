"""Known-fault rules that excuse the failures of a run, and as little else as can be said in facts."""

import dataclasses
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import numpy as np
import tomli_w
from packaging.version import InvalidVersion, Version

from opconform.harness.grouping import failures_by_symptom
from opconform.harness.interfaces import Build
from opconform.harness.known_faults import FaultEntry, FaultsFile
from opconform.harness.patterns.causes import gist
from opconform.harness.patterns.rule import Rule, Term, counted
from opconform.harness.patterns.search import cover, enclose, shared
from opconform.harness.patterns.table import Table
from opconform.harness.patterns.traits import AXIS
from opconform.harness.records import Node, Record, by_size
from opconform.harness.result import RIGHT, Outcome

_HEADER = """\
# Known faults, written by `opconform known`. Use them with `opconform run --known FILE`.
# A rule changes only the exit status: reports still show its cases as wrong. Give each a name and a reason.
"""
_IN_A_SEQUENCE = "len(producers) + len(consumers) > 0"

Chain = tuple[str, ...]


def faults_toml(entries: Sequence[FaultEntry]) -> str:
    content = {"format": FaultsFile().format, "fault": msgspec.to_builtins(entries)}
    return _HEADER + tomli_w.dumps(content)


def propose_rules(
    records: Sequence[Record], build: Build, *, broad: bool = False, versions: str | None = None
) -> Iterator[FaultEntry]:
    """For one build. A narrow rule fits no case that was right; a broad one fits a likely cause."""
    right: dict[Chain, dict[str, Record]] = defaultdict(dict)
    for record in records:
        if record.outcome in RIGHT:
            right[_chain(record)][record.name] = record
    all_targets = {record.target for record in records if not record.confirms}

    steady = [msgspec.structs.replace(r, known_fault=None) for r in records if r.failed and not r.flaky]
    for (_, outcome, _), failures in sorted(failures_by_symptom(steady).items()):
        for when, words, own in _conditions(sorted(failures, key=by_size), right, broad):
            targets = {record.target for record in own}
            yield FaultEntry(
                name="-".join([*_chain(own[0])[:3], outcome]).lower().replace("_", "-"),
                reason=f"{words} ({counted(len({r.name for r in own}), 'case')}, such as {own[0].name})",
                outcome=outcome.value,
                when=when[0] if len(when) == 1 else when,
                npus=sorted({record.npu for record in own}),
                targets=None if targets >= all_targets else sorted(targets),
                compiler=build.core,
                versions=_exactly(build.version) if versions is None else versions,
                **_symptom(own),
            )


def with_distinct_names(entries: Sequence[FaultEntry]) -> list[FaultEntry]:
    seen: Counter[str] = Counter()
    named = []
    for entry in entries:
        seen[entry.name] += 1
        named.append(msgspec.structs.replace(entry, name=f"{entry.name}-{seen[entry.name]}"))
    return named


def _conditions(
    failures: list[Record], right: dict[Chain, dict[str, Record]], broad: bool
) -> Iterator[tuple[list[str], str, list[Record]]]:
    """Conditions, the same in words, and the records that they are for."""
    by_chain = defaultdict(list)
    for record in failures:
        by_chain[_chain(record)].append(record)
    alone: dict[str, list[tuple[Rule, list[Record]]]] = defaultdict(list)
    for chain in sorted(by_chain, key=lambda chain: (len(chain), chain)):
        left = [record for record in by_chain[chain] if len(chain) == 1 or not _adopt(record, alone)]
        for rule, own in _rules(left, right[chain], broad):
            terms = [[t for t in rule if t.trait.startswith(f"{at}:")] for at in range(len(chain))]
            parts = [tuple(_renamed(t, t.trait.partition(":")[2]) for t in own_terms) for own_terms in terms]
            yield (
                [_expression(op, part, broad) for op, part in zip(chain, parts, strict=True)],
                _words(chain, parts),
                own,
            )
            if len(chain) == 1:
                alone[chain[0]].append((parts[0], []))
    # A later operator can magnify an error, so these get a bound of their own.
    for op, rules in alone.items():
        for rule, own in rules:
            if own:
                yield (
                    [f"{_expression(op, rule, broad)} and {_IN_A_SEQUENCE}"],
                    f"{_words((op,), [rule])}, in a sequence",
                    own,
                )


def _adopt(record: Record, alone: dict[str, list[tuple[Rule, list[Record]]]]) -> bool:
    """Give a sequence to the rule of an operator in it that fails alone."""
    for node in record.nodes:
        traits = node.traits
        for rule, own in alone.get(node.op, ()):
            if all(_within(term, traits.get(term.trait)) for term in rule):
                own.append(record)
                return True
    return False


def _within(term: Term, value: Any) -> bool:
    return (
        term.values[0] <= value <= term.values[-1]
        if term.ordered and value is not None
        else value in term.values
    )


def _rules(
    failures: list[Record], right: dict[str, Record], broad: bool
) -> Iterator[tuple[Rule, list[Record]]]:
    cases = {record.name: record for record in failures}
    names = [*cases, *sorted(right.keys() - cases.keys())]
    table = Table(
        [_as_one_node(cases.get(name) or right[name]) for name in names], lambda trait: AXIS not in trait
    )
    left, others = np.arange(len(cases)), np.arange(len(cases), len(names))
    found = list(cover(table, left, others, exact=not broad))
    for _, rows in found:
        left = np.setdiff1d(left, rows)
    while len(left):
        conditions = shared(table, left, others) if broad else enclose(table, left, others)
        found.append((conditions, table.select(left, *conditions)))
        left = np.setdiff1d(left, found[-1][1])
    for conditions, rows in found:
        own = {names[row] for row in rows}
        yield table.terms(conditions), [record for record in failures if record.name in own]


def _as_one_node(record: Record) -> Node:
    """Each trait is prefixed with the position of its operator."""
    names = tuple(f"{at}:{name}" for at, node in enumerate(record.nodes) for name in node.names)
    return Node("", "", names, tuple(value for node in record.nodes for value in node.values))


def _renamed(term: Term, trait: str) -> Term:
    return dataclasses.replace(term, trait=trait)


def _chain(record: Record) -> Chain:
    return tuple(node.op for node in record.nodes)


def _words(chain: Chain, rules: Sequence[Rule]) -> str:
    pairs = zip(chain, rules, strict=True)
    return ", then ".join(f"{op} with {', '.join(map(str, rule))}" if rule else op for op, rule in pairs)


def _expression(op: str, rule: Rule, broad: bool) -> str:
    return " and ".join([f"op == {op!r}", *(_comparison(term, broad) for term in rule)])


def _comparison(term: Term, broad: bool) -> str:
    trait = f"({term.trait})" if re.search("[<>=]| in ", term.trait) else term.trait
    if not term.ordered or (len(term.values) == 1 and not broad):
        return (
            f"{trait} == {term.values[0]!r}" if len(term.values) == 1 else f"{trait} in {list(term.values)}"
        )
    low, high = (term.low, term.high) if broad else (term.values[0], term.values[-1])
    if high is None:
        return f"{trait} >= {term.values[0]}"
    return f"{trait} <= {high}" if low is None else f"{low} <= {trait} <= {high}"


def _symptom(records: Sequence[Record]) -> dict[str, Any]:
    sizes = [record.max_diff for record in records if record.max_diff is not None]
    if records[0].outcome is Outcome.MISMATCH and len(sizes) == len(records):
        return {"max_diff": max(sizes)}
    reasons = sorted({record.reason for record in records})
    forms = [_literal(reasons[0])] if len(reasons) == 1 else sorted({_general(reason) for reason in reasons})
    return {"message": f"^{forms[0]}$" if len(forms) == 1 else f"^(?:{'|'.join(forms)})$"}


def _general(reason: str) -> str:
    return ".+".join(map(_literal, gist(reason).split("#")))


def _literal(text: str) -> str:
    return re.escape(text).replace("\\ ", " ")


def _exactly(version: str) -> str:
    try:
        return f"=={Version(version)}"
    except InvalidVersion:
        return ""
