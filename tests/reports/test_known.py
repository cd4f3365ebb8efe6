import random

import msgspec
import pytest

from opconform.cli import main
from opconform.harness.interfaces import Build
from opconform.harness.known_faults import load_known_faults


@pytest.fixture
def results(imaginary):
    chance = random.Random(3)

    def behave(node):
        if node["depth"] == 17 and node["padding"] == "SAME":
            return imaginary.crash(f"IndexError: t[{node['stride_w']}] (in a.py)")
        return node["dtype"] == "uint8" and chance.random() < 0.4 and imaginary.wrong(2)

    chains = [
        imaginary.result({"op": "PAD"}, node, **imaginary.wrong(50) if node["stride_h"] > 2 else {})
        for node in imaginary.nodes("ADD", 30)
    ]
    return imaginary.sweep(behave) + chains


def rules_for(folder, *options, status=0):
    path = folder / f"known{len(options)}.toml"
    assert main(["known", str(folder), "--out", str(path), *options]) == status
    return load_known_faults(path)


def test_the_rules_excuse_every_failure_and_fit_no_pass(imaginary, results):
    rules = rules_for(imaginary.run(results))
    for result in results:
        assert any(rule.excuses(result) for rule in rules) == result.failed
        assert result.failed or not any(rule.covers(result) for rule in rules)
    assert len({rule.entry.name for rule in rules}) == len(rules)


def test_a_rule_excuses_nothing_worse_nothing_else_and_no_other_version(imaginary, results):
    rules = rules_for(imaginary.run(results))
    wrong = next(result for result in results if result.outcome == "mismatch")
    crash = next(result for result in results if result.outcome == "crash")
    for result, change in (
        (wrong, {"max_diff": 3}),
        (wrong, imaginary.crash("died")),
        (wrong, {"npu": "ethos-u65-256"}),
        (crash, {"reason": "KeyError: t[1] (in a.py)"}),
    ):
        assert not any(rule.excuses(msgspec.structs.replace(result, **change)) for rule in rules)
    assert [rules[0].is_bound_to(Build("imaginary", version)) for version in ("1.0", "1.1")] == [True, False]


def test_broad_rules_are_few(imaginary, results):
    rules = rules_for(imaginary.run(results), "--broad", "--versions", ">=1")
    assert [rule.entry.when for rule in rules] == [
        "op == 'CONV_2D' and padding == 'SAME' and shape[-1] >= 17",
        "op == 'CONV_2D' and dtype == 'uint8'",
        ["op == 'PAD'", "op == 'ADD' and stride_h >= 3"],
    ]
    assert rules[0].is_bound_to(Build("imaginary", "7.0"))


def test_a_flaky_failure_gets_no_rule(imaginary):
    folder = imaginary.run([imaginary.result({"op": "ADD"}, **imaginary.wrong(), flaky=True)])
    assert rules_for(folder, status=1) == []


def test_an_existing_file_is_kept(imaginary, results, tmp_path):
    (tmp_path / "mine.toml").write_text("# mine")
    assert main(["known", str(imaginary.run(results)), "--out", str(tmp_path / "mine.toml")]) == 2
    assert (tmp_path / "mine.toml").read_text() == "# mine"
