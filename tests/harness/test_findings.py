"""docs/findings.md names each shipped known fault, with a case that shows it."""

import re

import pytest
from support import ROOT

from opconform.generators.build import build_case
from opconform.generators.spec import parse_case_id
from opconform.harness.bench import Setup
from opconform.harness.judge import judge
from opconform.known_faults import KnownFaults, shipped_faults
from opconform.setups.benches import describe, open_benches
from opconform.setups.config import Config

ROW = re.compile(r"^\| `([a-z0-9-]+)` \|.*\| `(\S+)`(?: on (ethos-\S+))? \|$", re.MULTILINE)
FINDINGS = ROW.findall((ROOT / "docs/findings.md").read_text())


def test_each_shipped_rule_is_a_finding():
    assert {fault.entry.name for fault in shipped_faults()} == {name for name, _, _ in FINDINGS}


@pytest.mark.parametrize("npu", sorted({npu for _, _, npu in FINDINGS}))
def test_each_finding_shows_in_its_case(npu):
    setup = Setup(npu=npu or Setup().npu, target="none" if "u85" in npu else "sim")
    listed = {case: name for name, case, its_npu in FINDINGS if its_npu == npu}
    with open_benches([setup], Config()) as benches:
        known = KnownFaults.load(describe(benches, "run").builds)
        trials = judge([build_case(parse_case_id(case)) for case in listed], benches)
    for trial in trials:
        known.mark(trial.result)
    assert dict(zip(listed, (trial.result.known_fault for trial in trials), strict=True)) == listed
