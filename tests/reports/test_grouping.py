import random

from opconform.harness.grouping import group_failures
from opconform.harness.patterns.causes import gist
from opconform.harness.replay_command import replay_command


def described(results):
    return [(group.description, group.outcome) for group in group_failures(results)]


def test_two_faults_of_one_operator_are_two_groups(imaginary):
    def behave(node):
        wide = node["stride_w"] > 3 and node["depth"] > 1
        return imaginary.wrong() if wide or (node["dtype"], node["padding"]) == ("int16", "SAME") else None

    assert sorted(described(imaginary.sweep(behave))) == [
        ("CONV_2D with int16, SAME padding", "mismatch"),
        ("CONV_2D with stride width 4 to 8, input depth 2 to 17", "mismatch"),
    ]


def test_a_fault_that_depends_on_the_data_stays_one_group(imaginary):
    chance = random.Random(1)
    results = imaginary.sweep(lambda n: n["dtype"] == "uint8" and chance.random() < 0.4 and imaginary.wrong())
    (group,) = group_failures(results)
    assert group.description == "CONV_2D with uint8"
    assert group.fitting == sum(result.dtype == "uint8" for result in results) > len(group.cases)


def test_operators_and_sequences_with_the_same_fault_join(imaginary):
    ops = ("CONV_2D", "MAX_POOL_2D")
    results = imaginary.sweep(lambda node: node["stride_h"] == 4 and imaginary.wrong(), ops)
    chain = imaginary.result({"op": "ADD"}, {"op": "CONV_2D", "stride_h": 4}, **imaginary.wrong())
    (group,) = group_failures([chain, *results])
    assert group.description == "CONV_2D and MAX_POOL_2D with stride height 4"
    assert chain.case in group.cases
    assert group.smallest.size == min(result.size for result in results if result.failed)


def test_a_fault_of_two_operators_together_names_both(imaginary):
    ops = ("PAD", "CONV_2D", "ADD")
    results = [
        imaginary.result({"op": first}, node, **(imaginary.wrong() if (first, op) == ops[:2] else {}))
        for first in ops
        for op in ops
        for node in imaginary.nodes(op, 10)
    ]
    assert described(results) == [("PAD → CONV_2D, all cases", "mismatch")]


def test_crashes_are_told_apart_by_message_but_not_by_its_numbers(imaginary):
    def behave(node):
        if node["depth"] == 17:
            return imaginary.crash(f"index {node['stride_w']} is out of range in 't{node['stride_h']}'")
        return node["depth"] == 1 and imaginary.crash("died with SIGSEGV")

    found = sorted(described(imaginary.sweep(behave)))
    assert found == [("CONV_2D with input depth 1", "crash"), ("CONV_2D with input depth 17", "crash")]


def test_known_failures_come_last_and_apart(imaginary):
    known = {"known": True, "known_fault": "old"}
    results = imaginary.sweep(
        lambda n: n["depth"] < 17 and imaginary.wrong() | (known if n["depth"] > 1 else {})
    )
    assert [group.known_fault for group in group_failures(results)] == [None, "old"]


def test_gist_keeps_type_names():
    assert gist("Int32 at 0x1f, [1, 2, 3]") == "Int32 at #, [#]"


def test_replay_command_quotes_and_leaves_out_defaults(imaginary):
    assert replay_command(imaginary.result({"op": "ADD"}, case="ADD@1")) == "opconform replay ADD@1"
    other = {
        "compiler": "vela@/a b",
        "npu": "ethos-u65-256",
        "target": "fvp",
        "options": {"config": "$x.ini"},
    }
    assert replay_command(imaginary.result({"op": "ADD"}, case="ADD@1", **other)) == (
        "opconform replay ADD@1 --compiler 'vela@/a b' --npu ethos-u65-256 --target fvp "
        "--option 'config=$x.ini'"
    )


def scattered(share, seed, fields):
    chance = random.Random(seed)
    return lambda node: chance.random() < share and fields


def test_operators_that_merely_fail_alike_do_not_share_a_group(imaginary):
    ops = ("GELU", "PRELU")
    for behave in (
        scattered(0.05, 1, imaginary.wrong()),
        scattered(0.05, 1, imaginary.crash("Vela died with SIGSEGV")),
        lambda node: node["dtype"] == "int16" and imaginary.wrong(),
    ):
        groups = group_failures(imaginary.sweep(behave, ops))
        assert sorted({record.nodes[0].op for record in group.records} for group in groups) in (
            [{"GELU"}, {"PRELU"}],
            [{"PRELU"}, {"GELU"}],
        )


def test_rounding_and_a_gross_error_are_two_faults(imaginary):
    chance = random.Random(3)
    results = imaginary.sweep(
        lambda n: imaginary.wrong(90) if n["depth"] == 1 else chance.random() < 0.3 and imaginary.wrong(1)
    )
    found = {group.description: {r.max_diff for r in group.records} for group in group_failures(results)}
    assert found == {"CONV_2D with input depth 1": {90}, "CONV_2D, some cases": {1}}


def test_a_fault_that_larger_cases_show_more_often_is_not_blamed_on_size(imaginary):
    chance = random.Random(4)
    results = imaginary.sweep(
        lambda n: chance.random() < (0.9 if n["depth"] > 2 else 0.6) and imaginary.wrong(), ("NEG",)
    )
    chain = imaginary.result({"op": "NEG"}, {"op": "PADV2"}, **imaginary.wrong())
    (group,) = group_failures([*results, chain])
    assert group.description == "NEG, most cases"
    assert chain.case in group.cases


def test_the_neighbours_that_spoil_an_operator_are_one_group(imaginary):
    results = [
        imaginary.result({"op": first}, node, **(imaginary.wrong() if spoils and op == "CONV_2D" else {}))
        for first, spoils in {"SLICE": 1, "SPLIT": 1, "ADD": 0, "MUL": 0, "PAD": 0, "TANH": 0}.items()
        for op in ("CONV_2D", "MEAN", "SUM", "EXP")
        for node in imaginary.nodes(op, 10)
    ]
    assert described(results) == [("SLICE or SPLIT → CONV_2D", "mismatch")]


def test_a_crash_is_described_against_what_compiled_even_without_a_target(imaginary):
    crash = imaginary.crash("died with SIGSEGV")
    results = imaginary.sweep(lambda node: node["depth"] == 1 and crash, outcome="unchecked", target="none")
    assert described(results) == [("CONV_2D with input depth 1", "crash")]
