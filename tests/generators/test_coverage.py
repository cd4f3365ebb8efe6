"""What the shipped plans hold."""

from collections import defaultdict
from itertools import combinations, product
from random import Random

import pytest
from ethosu import regor

from opconform.generators.axes import Axis, Rule
from opconform.generators.catalog import operators
from opconform.generators.declaration import Declaration
from opconform.generators.draw import Draw
from opconform.generators.sweep import Sweep
from opconform.plans import load_plan, select_cases

SWEPT_BY_VALUE = ("host", "logic", "variable")


def in_effect(declaration, row):
    return [(a.name, row[a.name]) for a in declaration.axes if not a.applies or a.applies.holds(row)]


def is_valid(declaration, row):
    return all(rule.holds(row) for rule in declaration.validity)


@pytest.mark.parametrize(("family", "count"), [("EthosU55", 55), ("EthosU65", 55), ("EthosU85", 74)])
def test_smoke_has_every_operator_that_vela_lists(smoke, family, count):
    listed = {name.replace("ARGMAX", "ARG_MAX") for name in regor.tflite_operator_constraints(family)}
    assert len(listed) == count
    assert listed <= {text.partition("@")[0].partition(":")[0] for text in smoke}


def test_nightly_has_20000_distinct_graphs_for_all_six_sizes(nightly):
    assert len(set(nightly)) == len(nightly)
    assert len({text.partition("@")[0] for text in nightly}) >= 20_000
    assert len(load_plan("nightly").npus) == 6


def test_nightly_has_every_pair_that_valid_random_rows_have(nightly_specs):
    covered = defaultdict(set)
    for spec in nightly_specs:
        if len(spec.nodes) == 1:
            (step,) = spec.resolved
            values = in_effect(step.declaration, step.values)
            covered[step.node.op].update(combinations(values, 2), combinations(values, 1))
    random = Random(0)
    for name, declaration in operators().items():
        size = 1 if declaration.kind in SWEPT_BY_VALUE else 2
        draws = [
            {a.name: random.choice([*a.values, *a.unusual]) for a in declaration.axes} for _ in range(200)
        ]
        rows = [row for row in map(declaration.settle, draws) if is_valid(declaration, row)]
        assert rows, name
        wanted = {pair for row in rows for pair in combinations(in_effect(declaration, row), size)}
        assert not wanted - covered[name], name


@pytest.mark.parametrize("seed", range(5))
def test_a_sweep_has_exactly_the_valid_pairs_in_few_rows(seed):
    declaration = Declaration(
        name="TOY",
        kind="toy",
        axes=[
            Axis("a", (1, 2, 3, 4), (9,)),
            Axis("b", (1, 2, 3), (8, 9)),
            Axis("c", (1, 2, 3), applies=Rule(lambda a: a != 2)),
            *(Axis(name, (1, 2, 3)) for name in "def"),
        ],
        rules={"": lambda a, b, d: a + b + d != 6, "only together": lambda a, b: b != 9 or a == 9},
        usual=[lambda e, f: e != f],
        build=print,
    )
    every = (dict(zip("abcdef", row, strict=True)) for row in product(*(a.listed for a in declaration.axes)))
    valid = [row for row in map(declaration.settle, every) if is_valid(declaration, row)]
    sweep = Sweep(declaration, {}, Draw(seed))
    ordinary = list(sweep.ordinary_rows(pairs=True))
    rows = ordinary + list(sweep.unusual_rows(pairs=True))

    def pairs(some):
        return {pair for row in some for pair in combinations(in_effect(declaration, row), 2)}

    assert pairs(rows) == pairs(valid)
    assert all(row in valid for row in rows)
    assert all(max(row.values()) < 8 and row["e"] != row["f"] for row in ordinary)
    assert len(rows) < len(valid) / 10


def test_nightly_has_each_layout_operator_before_and_after_each_kind_of_compute(nightly_specs):
    neighbours = set()
    for spec in nightly_specs:
        for step in spec.resolved:
            if step.node.source:
                before, after = spec.resolved[step.node.source.node].declaration, step.declaration
                neighbours |= {
                    (before.name, after.kind),
                    (before.kind, after.name),
                    (before.name, after.name),
                }
    layouts = [name for name, declaration in operators().items() if declaration.kind == "layout"]
    kinds = ("convolution", "matrix", "pool", "elementwise", "activation", "table", "softmax", "requantize")
    others = (*kinds, "reduction", "resize", *layouts)
    wanted = {*product(layouts, others), *product(others, layouts)}
    assert not wanted - neighbours


def test_another_seed_gives_fresh_cases(smoke):
    fresh = select_cases(load_plan("smoke"), seed=1)
    assert len(set(fresh) & set(smoke)) < len(smoke) / 100
    graphs, fresh_graphs = ({text.partition("@")[0] for text in ids} for ids in (smoke, fresh))
    assert len(fresh_graphs - graphs) > len(fresh_graphs) / 2


def test_an_operator_selects_the_plans_own_cases_that_hold_it(smoke):
    holding = {text for text in smoke if "TANH" in text}
    assert any("+" in text for text in holding)
    assert set(select_cases(load_plan("smoke"), ["tanh"])) == holding
