import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import opconform

from opconform.bisecting.history import Step, history_between
from opconform.bisecting.search import first_change
from opconform.harness.errors import UsageError

WIDE_STRIDE = "AVERAGE_POOL_2D:width=16,stride_w=4,padding=VALID"


@given(st.integers(1, 19), st.sets(st.integers(1, 18)))
def test_the_search_names_every_step_that_may_be_the_first(change, untold):
    steps = [Step(str(number), "") for number in range(20)]
    asked = []

    def has_changed(step):
        asked.append(number := int(step.build))
        return None if number in untold else number >= change

    *skipped, last = (int(step.build) for step in first_change(steps, has_changed))
    assert change in (*skipped, last)
    assert set(skipped) <= untold and last not in untold
    assert len(asked) == len(set(asked))
    assert untold or len(asked) <= 5


def test_a_release_that_is_slow_to_install_is_tried_only_if_it_must_be():
    steps = history_between("3.12.0", "4.0.1").steps
    assert first_change(steps, lambda step: True) == [steps[1]]
    steps, asked = history_between("3.11.0", "4.1.0").steps, []
    first_change(steps, lambda step: asked.append(step.build) or True)
    assert asked == ["3.12.0"]


def test_the_first_good_release():
    done = opconform("bisect", WIDE_STRIDE, "--bad", "vela@4.4.1", "--good", "vela")
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "first good release: 5.0.0")


def test_a_release_that_will_not_install_is_skipped_and_named(monkeypatch, tmp_path):
    (tmp_path / "uv.toml").write_text('constraint-dependencies = ["ethos-u-vela!=5.0.0"]')
    monkeypatch.setenv("UV_CONFIG_FILE", str(tmp_path / "uv.toml"))
    monkeypatch.setenv("OPCONFORM_CACHE", str(tmp_path))
    done = opconform("bisect", WIDE_STRIDE, "--bad", "vela@4.5.0", "--good", "vela@5.1.0")
    assert "5.0.0: skipped: ethos-u-vela 5.0.0 will not install" in done.stdout
    assert done.stdout.endswith("first good release: 5.1.0, or before it one that was skipped: 5.0.0\n")


def test_the_first_bad_commit(checkout):
    checkout.edit()
    good = checkout.commit("start")
    checkout.edit("this does not parse")
    broken = checkout.commit("break the start-up")
    checkout.edit()
    checkout.commit("mend it")
    checkout.edit('assert b"softmax" not in model')
    bad = checkout.commit("speed up softmax")
    checkout.commit("tidy")
    checkout.git("tag", "5.2.0", good)
    name = f"vela@{checkout.folder}"

    done = opconform("bisect", "SOFTMAX", "--good", "vela@5.2.0", "--bad", name)
    assert (done.returncode, done.stdout.splitlines()[-1]) == (
        0,
        f"first bad commit: {bad[:10]} speed up softmax",
    )

    checkout.edit()
    done = opconform("bisect", "SOFTMAX", "--bad", f"{name}@{bad}", "--good", name)
    assert done.stdout.endswith("first good commit: the uncommitted changes\n")

    checkout.git("checkout", "-q", "-f", "-b", "side", broken)
    checkout.edit('assert b"softmax" not in model')
    checkout.commit("mend it wrongly")
    done = opconform("bisect", "SOFTMAX", "--good", f"{name}@{good}", "--bad", name)
    assert done.stdout.endswith(f"one that was skipped: {broken[:10]} break the start-up\n")
    with pytest.raises(UsageError, match="descends from the other"):
        history_between(f"{checkout.folder}@{bad}", f"{checkout.folder}@side")


def test_history_goes_through_a_merge(checkout):
    checkout.commit("root")
    checkout.git("checkout", "-q", "-b", "upstream")
    old = checkout.commit("old")
    checkout.commit("upstream")
    checkout.git("checkout", "-q", "-")
    checkout.commit("ours")
    checkout.git("merge", "-q", "-m", "merge", "upstream")
    history = history_between(f"{checkout.folder}@HEAD", f"{checkout.folder}@{old}")
    assert [step.title.split()[1] for step in history.steps] == ["old", "upstream", "merge"]
    assert not history.starts_good


@pytest.mark.parametrize(
    ("good", "bad", "message"),
    [
        (
            "vela@4.5.0",
            "vela@5.0.0",
            "--good gives fault and --bad gives pass, which is no worse; swap them",
        ),
        ("vela", "vela-legacy", "name the same release"),
        ("vela-regor@4.5.0", "vela@4.4.1", "name one core"),
        ("tvm", "vela", "unknown Vela 'tvm'"),
    ],
)
def test_ends_that_cannot_be_bisected_are_wrong_use(good, bad, message):
    done = opconform("bisect", WIDE_STRIDE, "--good", good, "--bad", bad)
    assert done.returncode == 2
    assert message in done.stderr
    assert done.stderr.count("\n") == 1 + done.stderr.count("installing")
