import re

from support import ROOT

from opconform.generators.build import build_case
from opconform.generators.spec import parse_case_id
from opconform.harness.judge import judge

ROW = re.compile(r"\| (mismatch|fault|crash) \| `(\S+)` \|$", re.MULTILINE)


def test_each_finding_shows_in_its_case(bench):
    listed = {case: outcome for outcome, case in ROW.findall((ROOT / "docs/findings-legacy.md").read_text())}
    trials = judge([build_case(parse_case_id(case)) for case in listed], [bench("vela-legacy")])
    assert len(listed) > 30
    assert {case: trial.result.outcome for case, trial in zip(listed, trials, strict=True)} == listed
