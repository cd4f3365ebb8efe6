"""Facts about the slices, joins and reshapes around an operator."""

from opconform.generators.build import build_case
from opconform.generators.spec import parse_case_id
from opconform.harness.facts import graph_facts


def facts_of(case_id):
    return graph_facts(build_case(parse_case_id(case_id)).graph)


def test_an_input_knows_the_cut_that_makes_it():
    cut, add = facts_of("STRIDED_SLICE:height=9,stride_h=2+ADD@1")
    assert add["cut_from"] == [cut["shape"], None]
    assert add["cut_strides"] == [[1, 2, 1, 1], None]
    assert "cut_from" not in cut


def test_a_cut_is_seen_through_a_reshape_only_if_its_axes_stay():
    cut, _, kept = facts_of("SLICE+EXPAND_DIMS:axis=0+ABS@1")
    assert kept["cut_from"] == [cut["shape"]]
    assert "cut_from" not in facts_of("SLICE+RESHAPE:to=vector+ABS@1")[-1]
    assert "cut_from" not in facts_of("UNPACK:axis=3+ABS@1")[-1]
    assert "cut_from" in facts_of("UNPACK:axis=1+ABS@1")[-1]


def test_an_output_knows_the_reshapes_and_the_join_after_it():
    first, _, last_reshape, pad = facts_of("ABS+RESHAPE:to=vector+EXPAND_DIMS:axis=0+PAD@1")
    assert first["reshaped_to"] == last_reshape["out_shape"]
    assert first["joined_into"] == pad["out_shape"]
    assert not {"reshaped_to", "joined_into"} & set(pad)


def test_a_transpose_is_a_reshape_only_if_it_moves_no_data():
    first, transpose = facts_of("ABS:depth=1+TRANSPOSE:perm=0312@1")
    assert first["reshaped_to"] == transpose["out_shape"] != first["out_shape"]
    assert "reshaped_to" not in facts_of("ABS+TRANSPOSE:perm=0312@1")[0]


def test_a_reader_knows_that_another_reshapes_its_input():
    _, reader, reshape = facts_of("ABS+RELU+RESHAPE:to=vector,from=0@1")
    assert reader["input_reshaped_to"] == reshape["out_shape"]
    assert "input_reshaped_to" not in facts_of("ABS+RESHAPE:to=vector+RELU@1")[-1]


def test_operators_know_of_equal_weights():
    twins = "CONV_2D:weights={0}+CONV_2D:weights={0},from=0.in@1"
    assert [own.get("equal_weights") for own in facts_of(twins.format("repeated"))] == [True, True]
    assert [own.get("equal_weights") for own in facts_of(twins.format("random"))] == [None, None]
