import pytest
from msgspec import structs

from opconform.generators.build import build_case
from opconform.generators.spec import parse_case_id
from opconform.harness.bench import Setup
from opconform.harness.errors import UsageError
from opconform.harness.interfaces import Build
from opconform.harness.judge import judge
from opconform.harness.known_faults import load_known_faults
from opconform.harness.result import Outcome, Result
from opconform.known_faults import KnownFaults
from opconform.setups.benches import open_benches
from opconform.setups.config import Config

RULE = """
[[fault]]
name = "rounds-once"
reason = "rounds once"
compiler = "acme"
versions = "<2"
outcome = "mismatch"
when = "op == 'MUL' and dtype == 'int16'"
max_diff = 1
"""
RECORD = Result(
    case="x", ops=["MUL"], params=[], compiler="mine", options={}, npu="ethos-u55-128", target="sim",
    reference="litert", placement="npu", outcome=Outcome.MISMATCH, reason="", max_diff=1, flaky=False,
    known=False, facts=[{"op": "MUL", "dtype": "int16"}],
)  # fmt: skip
ACME = Build("acme", "1.5")


def load(tmp_path, text=RULE, build=ACME):
    (tmp_path / "known.toml").write_text(text)
    return KnownFaults.load({"mine": build}, [tmp_path / "known.toml"])


def is_known(faults, **changes):
    record = structs.replace(RECORD, **changes)
    faults.mark(record)
    return record.known


def test_a_rule_excuses_only_what_it_describes(tmp_path):
    faults = load(tmp_path)
    assert is_known(faults)
    assert not is_known(faults, max_diff=2)
    assert not is_known(faults, max_diff=None)
    assert not is_known(faults, flaky=True)
    assert not is_known(faults, outcome=Outcome.CRASH)
    assert not is_known(faults, facts=[{"op": "MUL", "dtype": "int8"}, {"op": "ADD", "dtype": "int16"}])
    assert not is_known(load(tmp_path, build=Build("acme", "2.0")))
    assert not is_known(load(tmp_path, build=Build("other", "1.5")))


def test_a_file_saved_on_windows_means_the_same(tmp_path):
    assert is_known(load(tmp_path, "\ufeff" + RULE.replace("mismatch", "Mismatch").replace("\n", "\r\n")))


def test_a_rule_is_reached_by_a_passing_case_of_its_kind(tmp_path):
    passed = structs.replace(RECORD, outcome=Outcome.PASS)
    assert load(tmp_path).notes([passed])["rounds-once"].reached
    assert not load(tmp_path).notes([structs.replace(passed, facts=[])])["rounds-once"].reached


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("max_diff = 1", "", "would excuse anything"),
        ("max_diff", "max_dif", "unknown key 'max_dif'; did you mean max_diff"),
        ("dtype", "dtyp", "'rounds-once'.*dtyp.*did you mean dtype"),
        ('"mismatch"', '"error"', "unknown outcome"),
        ("<2", "two", "two"),
        ("[[fault]]", "format = 9\n[[fault]]", "format 9"),
    ],
)
def test_a_mistake_names_the_file_and_the_cause(tmp_path, old, new, message):
    with pytest.raises(UsageError, match=rf"known\.toml.*{message}"):
        load(tmp_path, RULE.replace(old, new))


def test_shipped_rules_cover_only_the_released_default_core():
    builds = {
        "default": Build("vela-regor", "5.2.0"),
        "legacy": Build("vela-legacy", "5.2.0"),
        "older": Build("vela-regor", "5.1.0"),
        "fork": Build("vela-regor", "5.2.0", {"source": "checkout"}),
    }
    assert [name for name, rules in KnownFaults.load(builds).entries.items() if rules] == ["default"]
    assert KnownFaults.load(builds, ["vela"]).entries["fork"]


@pytest.mark.parametrize(
    ("case", "known"),
    [
        ("LEAKY_RELU:alpha=-0.5,scaling=same+MUL:operand=itself,scaling=tight@0", True),
        # The same one-step error, and behind it a fault that the rule does not describe.
        ("LEAKY_RELU:alpha=-0.5,scaling=same+REDUCE_MAX@0", False),
    ],
)
def test_an_enlarged_error_is_known_only_if_it_explains_the_whole(tmp_path, case, known):
    rule = (
        RULE.replace("acme", "vela-regor")
        .replace("<2", "")
        .replace("'MUL' and dtype == 'int16'", "'LEAKY_RELU'")
    )
    (tmp_path / "known.toml").write_text(rule)
    faults = KnownFaults({"vela": [fault.entry for fault in load_known_faults(tmp_path / "known.toml")]})
    with open_benches([Setup()], Config()) as benches:
        (trial,) = judge([build_case(parse_case_id(case))], benches)
        faults.mark_trial(trial)
    assert trial.result.max_diff > 1
    assert trial.result.known is known
