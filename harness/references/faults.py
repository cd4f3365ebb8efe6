"""The table of known reference faults."""

from functools import cache
from importlib import metadata
from pathlib import Path

from packaging.specifiers import SpecifierSet

from opconform.harness.facts import operator_facts
from opconform.harness.graph import Graph, Operator
from opconform.harness.references.kernels import LITERT, RUNTIME, RUNTIME_VERSION
from opconform.harness.rules import Condition
from opconform.harness.toml_file import Table, load_toml

_DISTRIBUTIONS = {LITERT: "ai-edge-litert"}


class ReferenceFault(Table):
    name: str
    references: list[str]
    ops: list[str]
    reason: str
    when: str = "True"
    versions: str = ""
    substitute: str | None = None


@cache
def all_faults() -> list[ReferenceFault]:
    return load_toml(Path(__file__).with_name("faults.toml"), dict[str, list[ReferenceFault]])["fault"]


def reference_version(reference: str) -> str:
    family, _, version = reference.partition("@")
    if family == RUNTIME:
        return RUNTIME_VERSION
    try:
        return version or metadata.version(_DISTRIBUTIONS.get(family, family))
    except metadata.PackageNotFoundError:
        return "0"


def covering_fault(reference: str, graph: Graph, operator: Operator) -> ReferenceFault | None:
    if candidates := _faults_by_operator(reference).get(operator.name):
        facts = operator_facts(graph, operator)
        return next((fault for fault, condition in candidates if condition.holds(facts)), None)
    return None


@cache
def _faults_by_operator(reference: str) -> dict[str, list[tuple[ReferenceFault, Condition]]]:
    family, version = reference.partition("@")[0], reference_version(reference)
    found: dict[str, list[tuple[ReferenceFault, Condition]]] = {}
    for fault in all_faults():
        in_range = family != LITERT or SpecifierSet(fault.versions).contains(version, prereleases=True)
        if family in fault.references and in_range:
            for name in fault.ops:
                found.setdefault(name, []).append((fault, Condition(fault.when)))
    return found
