from contextlib import ExitStack
from functools import cache
from types import SimpleNamespace

import pytest

from opconform.cli import main
from opconform.generators.build import build_case
from opconform.generators.spec import parse_case_id
from opconform.harness.bench import Setup
from opconform.harness.tflite import write_model
from opconform.setups.benches import open_benches
from opconform.setups.config import Config


@pytest.fixture(scope="package")
def bench():
    """Gives the bench of a compiler."""
    with ExitStack() as stack:
        yield cache(lambda name: stack.enter_context(open_benches([Setup(compiler=name)], Config()))[0])


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs a command in this process, whose children are warm, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return run


@pytest.fixture
def model(tmp_path):
    """Writes a generated case's graph as if it were a user's model."""

    def write(case_id, name="model.tflite", edit=lambda graph: None):
        graph = build_case(parse_case_id(case_id)).graph
        for number, tensor in enumerate(graph.tensors):
            tensor.name = f"secret/{number}"
        graph.metadata = {"secret": b"secret"}
        edit(graph)
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(write_model(graph))
        return path

    return write
