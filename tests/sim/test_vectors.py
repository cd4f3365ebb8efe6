"""Compiled files and outputs that other people published."""

import tomllib

import pytest
from support import ROOT, shared

from opconform.harness.bench import Setup
from opconform.harness.interfaces import Artifact, Cause, Execution, Job
from opconform.harness.tflite import read_model
from opconform.targets.sim import Sim, compiled_npu, run_stream

VECTORS = sorted(path.parent.name for path in (ROOT.parent / "shared/data/vectors").glob("*/model.tflite"))


def tensors(folder, prefix):
    return [path.read_bytes() for path in sorted(folder.glob(f"{prefix}_*.bin"))]


def run(folder, npu):
    artifact = Artifact(data=(folder / "model.tflite").read_bytes(), placement="npu")
    return Sim(Setup(npu=npu)).run([Job(artifact, [tensors(folder, "input")], [], [])])[0]


@pytest.mark.parametrize("name", VECTORS)
def test_vector(name):
    folder = shared(f"data/vectors/{name}")
    npu = tomllib.loads((folder / "source.toml").read_text())["accelerator"]
    assert compiled_npu(read_model((folder / "model.tflite").read_bytes())) == npu
    answer = run(folder, npu)
    if "u85" in npu:
        assert (answer.cause, npu in answer.reason) == (Cause.CANNOT_TELL, True)
    else:
        assert isinstance(answer, Execution), answer
        assert answer.output_sets == [tensors(folder, "expected")]


def test_raw_command_stream():
    folder = shared("data/vectors/raw_conv_uint8_u55_256")
    scratch = (folder / "input_0.bin").read_bytes().ljust(1280, b"\xa5")
    regions = [bytearray(data) for data in ((folder / "weights.bin").read_bytes(), scratch, scratch)]
    assert run_stream("ethos-u55-256", (folder / "command_stream.bin").read_bytes(), regions) == []
    assert regions[1][1024:1152] == (folder / "expected_0.bin").read_bytes()


def test_another_size_is_the_benchs_error():
    answer = run(shared("data/vectors/hello_world_u55_128"), "ethos-u55-256")
    assert answer.cause is Cause.BENCH_BROKE
    assert "compiled for ethos-u55-128" in answer.reason
