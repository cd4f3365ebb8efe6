import pytest
from support import opconform

from opconform.cli import main
from opconform.harness.result import Outcome
from opconform.reports.diff import compare_runs
from opconform.reports.runs import load_runs


def changes(old, new, **keywords):
    diff = compare_runs(load_runs([old]), load_runs([new]), **keywords)
    return {s.title: ([finding.title for finding in s.findings], s.alarming) for s in diff.sections}


def test_the_four_changes_are_grouped(imaginary):
    def before(node):
        return {8: imaginary.wrong(), 17: imaginary.on_cpu("deep")}.get(node["depth"])

    def after(node):
        wide = node["stride_w"] > 3 and node["padding"] == "SAME"
        return {1: imaginary.wrong(), 2: wide and imaginary.on_cpu("wide")}.get(node["depth"])

    old = imaginary.run(imaginary.sweep(before, compiler="vela@1.0"))
    new = imaginary.run(imaginary.sweep(after), version="2.0")
    assert changes(old, new) == {
        "Newly wrong": (["CONV_2D with input depth 1"], True),
        "Moved to the CPU": (["CONV_2D with SAME padding, stride width 4 to 8, input depth 2"], True),
        "Fixed": (["CONV_2D with input depth 8"], False),
        "Moved to the NPU": (["CONV_2D with input depth 17"], False),
    }


@pytest.mark.parametrize("outcome", [outcome for outcome in Outcome if outcome != "pass"])
def test_a_pass_that_becomes_anything_else_is_a_regression(imaginary, outcome):
    fields = imaginary.on_cpu("no") if outcome == "fallback" else {"outcome": outcome, "known": True}
    old, new = (imaginary.run([imaginary.result({"op": "ADD"}, **own)]) for own in ({}, fields))
    assert main(["diff", str(old), str(new)]) == 1


@pytest.mark.parametrize("fields", [{}, {"outcome": Outcome.UNCHECKED, "target": "none"}])
def test_a_fork_that_sends_everything_to_the_cpu_fails(imaginary, fields, capsys):
    old = imaginary.run(imaginary.sweep(**fields))
    new = imaginary.run(imaginary.sweep(compiler="fork", **imaginary.on_cpu("no") | fields))
    assert main(["diff", str(old), str(new), "--markdown"]) == 1
    assert "### Moved to the CPU" in capsys.readouterr().out
    assert main(["diff", str(new), str(old)]) == 0


def test_an_error_that_grows_is_a_regression(imaginary):
    small, large = (imaginary.run([imaginary.result({"op": "ADD"}, **imaginary.wrong(by))]) for by in (1, 90))
    assert list(changes(small, large)) == ["Wrong by more than before"]
    assert changes(large, small) == {}


def test_a_known_failure_that_becomes_another_unknown_one_is_a_regression(imaginary):
    known = {"known": True, "known_fault": "rounding"}
    first = imaginary.result({"op": "ADD"}, **imaginary.wrong() | known)
    old = imaginary.run([first])
    crash = imaginary.crash("Vela died with SIGABRT")
    new, excused = (imaginary.run([imaginary.result({"op": "ADD"}, **crash | own)]) for own in ({}, known))
    rerun = imaginary.result({"op": "ADD"}, target="fvp", confirms="sim", outcome=Outcome.FAULT)
    statuses = [main(["diff", str(old), str(run)]) for run in (new, imaginary.run([first, rerun]), excused)]
    assert statuses == [1, 1, 0]


def test_a_vanished_pass_is_a_regression_unless_it_was_not_selected(imaginary):
    old = imaginary.run(imaginary.sweep(ops=("CONV_2D", "ADD")))
    adds = imaginary.sweep(ops=("ADD",))
    narrowed = imaginary.run(adds, ops=["ADD"])
    assert changes(old, narrowed) == {"Vanished": (["CONV_2D, all cases"], True)}
    assert changes(old, narrowed, selected_only=True) == {}
    assert list(changes(old, imaginary.run(adds[1:], ops=["ADD"]), selected_only=True)) == ["Vanished"]
    assert changes(old, imaginary.run(adds[1:], shard=(1, 2)), selected_only=True) == {}
    assert changes(old, imaginary.run(adds[1:]), selected_only=True, timed=True) == {}


def test_a_vanished_npu_is_a_regression(imaginary):
    old = imaginary.run(imaginary.sweep() + imaginary.sweep(npu="ethos-u65-256"))
    assert list(changes(old, imaginary.run(imaginary.sweep()))) == ["Vanished"]


def test_a_failure_on_the_confirming_target_counts(imaginary):
    first = imaginary.result({"op": "ADD"})
    rerun = imaginary.result({"op": "ADD"}, target="fvp", confirms="sim", **imaginary.wrong())
    assert list(changes(imaginary.run([first]), imaginary.run([first, rerun]))) == ["Newly wrong"]


def test_incomplete_and_unrelated_runs_are_never_green(imaginary, capsys):
    old = str(imaginary.run(imaginary.sweep()))
    assert main(["diff", old, str(imaginary.run(imaginary.sweep(), shard=(1, 2)))]) == 3
    assert capsys.readouterr().out.startswith("INCOMPLETE: New: Shard 2 of 2 is missing")
    assert main(["diff", old, str(imaginary.run(imaginary.sweep(ops=("ADD",))))]) == 2
    assert "no case and set-up in common" in capsys.readouterr().err


def test_what_changed_between_two_real_vela_releases(tmp_path):
    (tmp_path / "plan.toml").write_text(
        """
        [[sweep]]
        ops = ["CONV_2D", "AVERAGE_POOL_2D"]
        unusual = "none"
        limits = "none"
        [sweep.axes]
        dtype = "int8"
        width = 24
        depth = 8
        dilation_h = 1
        dilation_w = 1
        stride_w = [2, 4]
        """
    )
    for version in ("4.5.0", "5.2.0"):
        options = ["--plan", tmp_path / "plan.toml", "--jobs", 1, "--shrink-time", 0]
        done = opconform("run", *options, "--compiler", f"vela@{version}", "--out", tmp_path / version)
        assert done.returncode in (0, 1), done.stderr
    found = changes(tmp_path / "4.5.0", tmp_path / "5.2.0")
    assert any(
        t.startswith("CONV_2D") and "SAME padding" in t and "stride width 4" in t
        for t in found["Moved to the CPU"][0]
    )
    assert any(t.startswith("AVERAGE_POOL_2D") and "stride width 4" in t for t in found["Fixed"][0])
