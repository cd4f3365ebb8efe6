import subprocess
import sys
from importlib import metadata
from importlib.util import find_spec

import pytest
from support import tool

from opconform.generators.build import build_case
from opconform.generators.spec import parse_case_id
from opconform.harness.bench import Setup
from opconform.harness.errors import UsageError
from opconform.harness.judge import judge
from opconform.setups.benches import open_benches
from opconform.setups.compilers import open_compiler
from opconform.setups.config import Config

needs_tvm = pytest.mark.skipif(not find_spec("tvm"), reason="the tvm extra is not installed")
AVERAGE = "AVERAGE_POOL_2D:height=12,stride_h=3"


def tried(ids, place="host", **options):
    with open_benches(
        [Setup(compiler="tvm", target=place, options=options)], Config(), prove=False
    ) as benches:
        return judge([build_case(parse_case_id(text)) for text in ids], benches)


@needs_tvm
@pytest.mark.parametrize(
    ("case", "outcome", "reason"),
    [
        ("CONV_2D", "pass", ""),
        ("CONV_2D:dtype=float32", "pass", ""),
        ("MAX_POOL_2D+ADD", "pass", ""),
        (AVERAGE, "mismatch", "by up to 1, all towards zero"),
        ("SOFTMAX:beta=2", "mismatch", "elements differ"),
        ("CONV_2D:dtype=int16,bias=int64", "crash", "TypeError: Unsupported input datatype"),
        ("TRANSPOSE_CONV", "crash", "Error"),
        ("BATCH_MATMUL", "refused", "OpNotImplemented"),
    ],
)
def test_outcomes_on_the_host(case, outcome, reason):
    (trial,) = tried([case])
    assert trial.result.outcome == outcome
    assert reason in trial.result.reason


@needs_tvm
@pytest.mark.parametrize("options", [{}, {"target": "llvm", "pipeline": "ZERO"}])
def test_bare_metal_gives_what_the_host_gives(options):
    tool("qemu-system-arm"), tool("arm-none-eabi-gcc")
    ids = ["CONV_2D+ADD+MAX_POOL_2D", AVERAGE, "SOFTMAX"]
    on_host, on_qemu = tried(ids), tried(ids, "qemu", **options)
    assert [t.result.outcome for t in on_qemu] == ["pass", "mismatch", "pass"]
    assert [t.executed.output_sets for t in on_qemu] == [t.executed.output_sets for t in on_host]


@needs_tvm
def test_the_command_of_a_failure_fails_without_opconform(tmp_path):
    (trial,) = tried(["CONV_2D:dtype=int16,bias=int64"], pipeline="zero")
    (tmp_path / "model.tflite").write_bytes(trial.case.model)
    _, *arguments = trial.bench.compiler.command(trial.case)
    done = subprocess.run([sys.executable, *arguments], cwd=tmp_path, capture_output=True, text=True)
    assert trial.result.reason in done.stderr


@needs_tvm
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pipline": "zero"}, "did you mean pipeline"),
        ({"pipeline": "zeros"}, "did you mean zero"),
        ({"target": "cuda"}, "unknown TVM target 'cuda'"),
        ({"target": "{kind"}, "not valid JSON"),
        ({"target": '{"kind": "llvm", "colour": 1}'}, "TVM does not accept these options"),
    ],
)
def test_wrong_options(options, message):
    with pytest.raises(UsageError, match=message):
        open_compiler(Setup(compiler="tvm", target="host", options=options), Config())


def test_without_the_extra_one_line_says_how_to_get_it(monkeypatch):
    real = metadata.version
    monkeypatch.setattr(metadata, "version", lambda name: real(name.replace("apache-tvm", "not-installed")))
    with pytest.raises(UsageError, match=r"pip install '\.\[tvm\]'"):
        open_compiler(Setup(compiler="tvm", target="host"), Config())
