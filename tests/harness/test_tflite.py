import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from hypothesis import given, settings
from hypothesis import strategies as st
from support import shared

from opconform.harness.facts import graph_facts
from opconform.harness.graph import Graph, Operator, Tensor
from opconform.harness.known_answer import known_answer_case
from opconform.harness.tflite import ModelError, load_model, read_model, write_model
from opconform.harness.tflite.reader import MAX_MODEL_BYTES

MODEL = known_answer_case().model


def test_the_generated_classes_read_what_we_write():
    model = schema.ModelT.InitFromPackedBuf(MODEL, 0)
    (graph,) = model.subgraphs
    assert [tensor.name for tensor in graph.tensors] == [b"input", b"weights", b"bias", b"output"]
    assert graph.operators[0].builtinOptions.padding == schema.Padding.VALID
    assert model.operatorCodes[0].builtinCode == schema.BuiltinOperator.CONV_2D
    assert model.buffers[graph.tensors[2].buffer].data.view(np.int32).tolist() == list(range(-4, 4))


def test_constants_are_aligned_to_16_bytes():
    assert [MODEL.index(t.data) % 16 for t in known_answer_case().graph.tensors if t.data] == [0, 0]


def test_real_models_read_as_the_generated_classes_read_them_and_survive_rewriting():
    paths = sorted(shared("data/models").glob("*.tflite"))
    assert paths
    for path in paths:
        content, graph = load_model(path)
        theirs = schema.ModelT.InitFromPackedBuf(content, 0).subgraphs[0]
        assert [t.name for t in graph.tensors] == [(t.name or b"").decode() for t in theirs.tensors]
        assert [list(op.inputs) for op in graph.operators] == [op.inputs.tolist() for op in theirs.operators]
        again = read_model(write_model(graph))
        assert again.operators == graph.operators
        assert [(t.shape, t.data, t.scale) for t in again.tensors] == [
            (t.shape, t.data, t.scale) for t in graph.tensors
        ]


def test_custom_operators_and_metadata_survive():
    graph = Graph(
        [Tensor("é", (), "bool")], [Operator("ethos-u", (0,), (0,), None, b"\1")], [0], [0], {"m": b"x"}
    )
    assert read_model(write_model(graph)) == graph


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"", "empty"), (b"<html>not found</html>", "not a TensorFlow Lite model"), (MODEL[:300], "truncated")],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, content, cause):
    (tmp_path / "bad.tflite").write_bytes(content)
    with pytest.raises(ModelError, match=rf"bad\.tflite: .*{cause}"):
        load_model(tmp_path / "bad.tflite")


def test_sizes_past_the_limits_are_refused(tmp_path):
    with (tmp_path / "huge.tflite").open("wb") as file:
        file.truncate(MAX_MODEL_BYTES + 1)
    with pytest.raises(ModelError, match="limit of 256 MiB"):
        load_model(tmp_path / "huge.tflite")
    with pytest.raises(ModelError, match="'vast' is above the limit"):
        read_model(write_model(Graph([Tensor("vast", (2**20, 2**20), "int8")])))


@settings(max_examples=1500)
@given(
    st.lists(st.tuples(st.integers(0, len(MODEL) - 1), st.integers(0, 255)), max_size=12), st.integers(0, 99)
)
def test_a_damaged_model_is_read_or_refused_in_one_line(changes, cut):
    damaged = bytearray(MODEL)
    for position, value in changes:
        damaged[position] = value
    try:
        graph = read_model(bytes(damaged[: len(damaged) - cut]))
    except ModelError as error:
        assert "\n" not in str(error)
    else:
        assert len(graph_facts(graph)) == len(graph.operators)


def test_each_reading_has_options_of_its_own():
    read_model(MODEL).operators[0].options["stride_w"] = 9
    assert read_model(MODEL).operators[0].options["stride_w"] == 1
