from pathlib import Path

import numpy as np
import pytest


def assert_refused(done, *words):
    assert done.status == 2
    assert done.err.count("\n") == 1
    assert all(word in done.err for word in words), done.err
    assert not Path("opconform-runs").exists()


@pytest.mark.parametrize("command", ["check", "replay", "shrink"])
def test_files_that_are_no_models(cli, model, command):
    whole = model("CONV_2D").read_bytes()
    for content, cause in (
        (b"", "empty"),
        (whole[:-400], "truncated"),
        (b"\x08\x07onnx" * 9, "not a TensorFlow"),
    ):
        Path("bad.tflite").write_bytes(content)
        assert_refused(cli(command, "bad.tflite"), "bad.tflite", cause)
    with Path("huge.tflite").open("wb") as file:
        file.truncate(2**33)
    assert_refused(cli(command, "huge.tflite"), "limit")
    assert_refused(cli(command, "missing.tflite"), "No such file")
    Path("folder").mkdir()
    assert_refused(cli(command, "folder"), "folder")


def test_unsupported_models(cli, model):
    def take_text(graph):
        graph.input_tensors[0].dtype = "string"

    assert_refused(cli("check", model("ADD", edit=take_text)), "string")
    assert_refused(cli("check", model("ADD", edit=lambda graph: graph.operators.clear())), "no operators")


def test_an_invalid_model_is_not_held_against_the_compiler(cli, model):
    assert_refused(cli("check", model("ADD+RELU", edit=lambda g: g.operators.reverse())), "a later layer")
    path = model("CONV_2D", edit=lambda graph: graph.operators[0].options.update(stride_w=0))
    assert_refused(cli("check", path), "layer 0 (CONV_2D)", "stride")


def test_a_small_file_with_an_enormous_tensor(cli, model):
    def inflate(graph):
        graph.tensors[graph.operators[0].outputs[0]].shape = (1, 2**20, 2**20, 4)

    assert_refused(cli("check", model("RELU+RELU", edit=inflate)), "above the limit")


def test_inputs_that_do_not_fit(cli, model):
    path = model("MAX_POOL_2D:height=4,width=6")
    Path("floats.bin").write_bytes(bytes(4 * 192))
    assert_refused(cli("check", path, "--input", "floats.bin"), "768 bytes", "int8 [1, 4, 6, 8]")
    for values in (np.zeros((1, 4, 6, 8), np.float32), np.zeros((1, 8, 4, 6), np.int8)):
        np.save("input.npy", values)
        assert_refused(cli("check", path, "--input", "input.npy"), str(values.dtype), str(list(values.shape)))
    np.save("objects.npy", np.array([{}]))
    Path("cut.npy").write_bytes(Path("input.npy").read_bytes()[:-9])
    Path("empty.npy").touch()
    for name in ("objects.npy", "cut.npy", "empty.npy"):
        assert_refused(cli("check", path, "--input", name), name)
    assert_refused(cli("check", model("ADD"), "--input", "floats.bin"), "2 inputs")
    assert_refused(cli("check", path, "--expected", "floats.bin"), "--input")


def test_a_misspelt_case_id(cli):
    assert_refused(cli("replay", "CONV2D@1"), "did you mean CONV_2D")
    assert_refused(cli("replay", "+".join(["ADD"] * 500)), "nodes")
    assert_refused(cli("fuzz", "--op", "sofmax"), "did you mean SOFTMAX")


def test_nothing_is_overwritten(cli, model):
    path = model("ADD")
    assert cli("check", path, "--out", "out").status == 0
    before = Path("out/results.jsonl").read_bytes()
    assert_refused(cli("check", path, "--out", "out"), "already holds")
    assert_refused(cli("shrink", path, "--out", "out"), "not an empty folder")
    assert Path("out/results.jsonl").read_bytes() == before
