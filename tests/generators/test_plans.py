"""Plans that users write."""

import re

import pytest
from support import ROOT, opconform

from opconform.harness.errors import UsageError
from opconform.plans import load_plan, select_cases, shipped_plans

POOLS = '# Größe\n[[sweep]]\nops = ["pool"]\naxes = { dtype = "int16", padding = ["VALID"] }\nlimits = "none"'


def values_of(specs, name, position=0):
    return {spec.resolved[position].values[name] for spec in specs}


def test_axes_narrow_a_sweep_and_may_name_numbers_off_the_grid(cases_of):
    specs = cases_of('ops = "CONV_2D"\naxes = { dtype = "uint8", depth = [5, 100] }')
    assert values_of(specs, "dtype") == {"uint8"}
    assert values_of(specs, "depth") == {5, 100}
    assert values_of(specs, "stride_w") >= {1, 2, 3, 4}


def test_groups_kinds_and_exclusions_choose_operators(cases_of):
    specs = cases_of("""
        groups.mine = ["pool", "ADD"]
        sweep = [{ ops = "mine", without = "MAX_POOL_2D", ordinary = "defaults" }]
    """)
    assert {spec.ops[0] for spec in specs} == {"AVERAGE_POOL_2D", "ADD"}


def test_listed_cases_run_as_they_are(cases_of):
    assert [spec.id for spec in cases_of('cases = ["abs@3", "ADD+RELU@1"]')] == ["ABS@3", "ADD+RELU@1"]


def test_steps_are_wired_as_written(cases_of):
    specs = cases_of("""
        [[sequence]]
        steps = [
            { ops = "CONV_2D", keep = true }, { ops = "table", same_shape = true }, { ops = "ADD", other = 0 }
        ]
        options = { optimise = ["Size", "Performance"] }
        cases = 30
    """)
    assert len(specs) > 10
    assert all(re.fullmatch(r"CONV_2D:.*keep=true\+.*\+ADD:.*other=0@.*", spec.id) for spec in specs)
    assert {spec.options["optimise"] for spec in specs} == {"Size", "Performance"}


def test_an_unusual_step_has_one_unusual_value(cases_of):
    specs = cases_of('[[sequence]]\nsteps = [{ ops = "CONV_2D", unusual = true }, "RELU"]\ncases = 60')
    names = set()
    for step in (spec.resolved[0] for spec in specs):
        (name,) = [axis.name for axis in step.declaration.axes if step.values[axis.name] in axis.unusual]
        names.add(name)
    assert names >= {"batch", "stride_w", "groups", "constant_weights"}


def test_a_sequence_of_defaults_is_plain(cases_of):
    specs = cases_of('[[sequence]]\nsteps = ["ADD", "TANH"]\naxes.dtype = "int8"\ndefaults = 1\nrounds = 3')
    assert [spec.id.partition("@")[0] for spec in specs] == ["ADD+TANH"] * 3


@pytest.mark.parametrize(
    "saved",
    [
        POOLS.encode("utf-8-sig"),
        POOLS.replace("\n", "\r\n").encode(),
        POOLS.replace('"pool"', '"Pool"').replace("int16", "INT16").replace("VALID", "valid").encode(),
        POOLS.replace("dtype", "DType").replace('"none"', '"None"').encode(),
        POOLS.replace('["pool"]', "'pool'").replace(" = ", "\t=\t").rstrip().encode(),
    ],
    ids=["bom", "crlf", "case of values", "case of axes and words", "spacing"],
)
def test_plans_as_people_save_them(plan_file, saved):
    expected = select_cases(load_plan(plan_file(POOLS)))
    assert select_cases(load_plan(plan_file(saved, "mon plan été.TOML"))) == expected


def test_a_copy_of_a_shipped_plan_has_its_cases(plan_file, smoke):
    assert select_cases(load_plan(plan_file(shipped_plans()["smoke"].read_bytes()))) == smoke


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[[sweep]\n", "not valid TOML"),
        (POOLS.encode("utf-16"), "not UTF-8"),
        ("", "is empty"),
        ("format = 2", "format 2"),
        ("[[sweeps]]", "did you mean sweep"),
        ("[sweep]", "Expected `array`"),
        ('npus = ["ethos-u55-129"]', "did you mean ethos-u55-128"),
        ('ops = "CONV2D"', "did you mean CONV_2D"),
        ('groups.mine = ["poool"]', "did you mean pool"),
        ("axes.strid_w = 2", "did you mean stride_w"),
        ('axes.dtype = "int9"', "unknown value for dtype"),
        ("axes.stride_h = 0.5", "stride_h must be a whole number"),
        ("axes.depth = []", "length >= 1"),
        ('ops = "ADD"\naxes.beta = 1', "unknown axis 'beta'"),
        ('[[sweep]]\nordinary = "pair"', "did you mean pairs"),
        ('[[sweep]]\noptions.optimise = "a b"', "cannot be part of"),
        ('ops = "ADD"\nwithout = "ADD"', "has no case"),
        ('cases = ["ADD", "ADD:dept=3"]', "ADD:dept=3.*did you mean depth"),
        ('[[sequence]]\nsteps = ["ADD", { ops = "ADD", from = 1 }]', "only read the steps before it"),
        ('[[sequence]]\nsteps = ["ADD", { ops = "ADD", other = "x" }]', "names no tensor"),
        ('ops = "CONV_2D"\naxes = { padding = "VALID", kernel_h = 50 }', "has no case"),
        ("[[sweep]]\nrounds = 1001", "<= 1000"),
        ("[[sweep]]\nrounds = 1000", "the limit is 1,000,000"),
        (f"[[sequence]]\nsteps = {['layout'] * 64}", "the limit is 1,000,000"),
        (f"[[sequence]]\nsteps = {['ABS'] * 65}", "length <= 64"),
        (f"axes.depth = {list(range(1, 258))}", "length <= 256"),
        (
            f"axes = {{ depth = {list(range(1, 257))}, width = {list(range(1, 257))} }}",
            "the limit is 1,000,000",
        ),
        ("[[sweep]]\n" * 100_000, "length <= 1000"),
        ("#" * 5 * 2**20, "larger than the limit"),
    ],
    ids=lambda text: repr(text[:40]),
)
def test_a_bad_plan_is_one_line_that_names_it(plan_file, text, cause):
    with pytest.raises(UsageError, match=cause) as raised:
        select_cases(load_plan(plan_file(text, "mine.toml")))
    assert "mine" in str(raised.value)
    assert "\n" not in str(raised.value)
    assert len(str(raised.value)) < 400


@pytest.mark.parametrize(
    ("plan", "cause"), [("nigtly", "did you mean nightly"), ("gone.toml", "No such file")]
)
def test_a_missing_plan_exits_2(tmp_path, plan, cause):
    done = opconform("run", "--plan", plan, cwd=tmp_path)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert cause in done.stderr


def test_the_manuals_plans_and_ids_work(cases_of):
    manual = (ROOT / "docs/plans.md").read_text()
    plans = re.findall(r"```toml\n(.*?)```", manual, re.S)
    ids = re.findall(r"(?m)^(?:opconform replay |\| `)([A-Z][^\s`]*@[^\s`]+)", manual)
    assert plans and ids
    assert all(map(cases_of, plans))
    assert [spec.id for spec in cases_of(f"cases = {ids}")] == ids


def test_several_processes_select_the_same_cases(monkeypatch):
    monkeypatch.setattr("opconform.plans.selection._CASES_WORTH_PROCESSES", 0)
    plan = load_plan("smoke")
    assert select_cases(plan, processes=2) == select_cases(plan)
