import random

from opconform.generators.build import build_case
from opconform.generators.spec import parse_case_id
from opconform.harness.facts import graph_facts
from opconform.harness.patterns.traits import traits_of
from opconform.harness.rules import Condition
from opconform.plans import load_plan, select_cases
from opconform.reports.limits import predict_placed
from opconform.reports.report import load_report
from opconform.reports.sheet import is_placed


def limits_of(folder):
    report = load_report([folder])
    return report.limits(report.sheets[0], "CONV_2D")


def strict(imaginary):
    def behave(node):
        if node["dtype"] == "int16":
            return imaginary.on_cpu("Unsupported type")
        if node["stride_h"] > 3:
            return imaginary.on_cpu(f"Stride height {node['stride_h']} is too large")
        return (
            node["stride_w"] > 3 and node["padding"] == "SAME" and imaginary.on_cpu("Wide strides need VALID")
        )

    return behave


def test_limits_and_interactions_in_plain_words(imaginary):
    limits = limits_of(imaginary.run(imaginary.sweep(strict(imaginary))))
    assert [(limit.within, limit.beyond, limit.reasons) for limit in limits] == [
        ("int8 or uint8", "int16", ["Unsupported type"]),
        ("stride height 1 to 3", "stride height 4", ["Stride height 4 is too large"]),
        ("stride width 4 to 8 only with VALID padding", "SAME padding", ["Wide strides need VALID"]),
    ]


def test_limits_predict_another_seed_without_the_compilers_reasons(imaginary):
    def silent(node):
        return strict(imaginary)(node) and imaginary.on_cpu("the compiler gave no reason")

    limits = limits_of(imaginary.run(imaginary.sweep(silent)))
    (other,) = load_report([imaginary.run(imaginary.sweep(silent, seed=1))]).sheets
    assert len(limits) == 3
    assert all(predict_placed(limits, r.nodes[0].traits) == is_placed(r) for r in other.first.values())


def test_chance_is_not_dressed_up_as_a_limit(imaginary):
    chance = random.Random(2)
    results = imaginary.sweep(lambda node: chance.random() < 0.1 and imaginary.on_cpu("moody"))
    (limit,) = limits_of(imaginary.run(results))
    assert limit.rule is None
    assert limit.brief == f"all but {limit.cases} cases in which no pattern was found"


def test_an_operator_that_is_never_placed(imaginary):
    (limit,) = limits_of(imaginary.run(imaginary.sweep(lambda node: imaginary.on_cpu("Unknown operator"))))
    assert (limit.within, limit.beyond) == ("nothing that was tested", "int8, uint8 or int16")


def test_each_trait_is_its_own_expression_in_the_rule_language():
    """`opconform known` writes traits into rules as they are."""
    conditions = {}
    for case in select_cases(load_plan("smoke"), [], 0)[:400]:
        for facts in graph_facts(build_case(parse_case_id(case)).graph):
            for trait, value in traits_of(facts, {}).items():
                if value is not None:
                    text = f"({trait}) == {value!r}"
                    condition = conditions.get(text) or conditions.setdefault(text, Condition(text))
                    assert condition.holds(facts), (case, text)
