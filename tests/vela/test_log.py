import pytest
from hypothesis import given
from hypothesis import strategies as st

from opconform.harness.compilers.vela.log import cpu_reasons, failure_of
from opconform.harness.interfaces import Cause

REGOR_5 = """
Warning (supported operators) operator: ADD, ofm: 'a/b;c'
Reason: Operation has tensor my input with missing quantization parameters
Constraints:
  quantized.
CPU performance estimation for "Passthrough" not implemented
"""
REGOR_4 = """
Warning (supported operators) operator:L2_NORMALIZATION ofm:out
Reason: OpType is not supported

"""
LEGACY = """Warning: Unsupported TensorFlow Lite semantics for ADD 'sum'. Placing on CPU instead
 - Tensors must be quantized
   Op has tensors with missing quantization parameters: my input, out_reshape
Info: SUM 'total' is a CPU only op
Warning: CONV_2D 'conv' is not supported on the NPU. Placing on CPU instead
 - IFM Tensor batch size must be 1
   Tensor 'my input' has batch size: 2
"""
TRACEBACK = """Traceback (most recent call last):
  File "/env/ethosu/vela/vela.py", line 9, in main
    process()
  File "/env/ethosu/vela/tensor.py", line 5, in size
    return int(x)
           ^^^^^^
  File "/env/numpy/core.py", line 1, in convert
    raise
"""


def test_reasons_of_each_core_hold_no_names():
    assert cpu_reasons(REGOR_5 + REGOR_4 + LEGACY, ["my input", "out", "a/b;c"]) == {
        "a/b;c": "Operation has tensor with missing quantization parameters. Constraints: quantized",
        "out": "OpType is not supported",
        "sum": "Tensors must be quantized. Op has tensors with missing quantization parameters",
        "total": "The operator is a CPU only op",
        "conv": "IFM Tensor batch size must be 1. Tensor has batch size: 2",
    }


@pytest.mark.parametrize(
    ("log", "cause", "reason"),
    [
        (
            TRACEBACK + "AssertionError\n",
            Cause.COMPILER_BROKE,
            "AssertionError in tensor.py, size: return int(x)",
        ),
        (
            TRACEBACK + "IndexError: invalid index\n",
            Cause.COMPILER_BROKE,
            "IndexError in tensor.py, size: invalid index",
        ),
        (
            "Error: Allocation failed: too large\n",
            Cause.COMPILER_BROKE,
            "Error: Allocation failed: too large",
        ),
        ('Error: Invalid tflite file. Got "x"\n', Cause.CALLED_INVALID, "Error: Invalid tflite file"),
        (
            "Error: Reading input file 'model.tflite': Code '150' which is currently not supported",
            Cause.UNSUPPORTED,
            "Error: Reading input file: Code which",
        ),
        ("", Cause.COMPILER_BROKE, "Vela wrote no output"),
    ],
)
def test_a_failure_has_its_cause(log, cause, reason):
    assert failure_of(log)[0] is cause
    assert failure_of(log)[1].startswith(reason)


LINES = (REGOR_5 + REGOR_4 + LEGACY + TRACEBACK).splitlines(keepends=True)


@given(st.lists(st.sampled_from(LINES) | st.text(max_size=9)), st.lists(st.text(max_size=3), max_size=3))
def test_a_damaged_log_still_gives_single_lines(pieces, names):
    log = "".join(pieces)
    for reason in (failure_of(log, names)[1], *cpu_reasons(log, names).values()):
        assert "\n" not in reason
        assert len(reason) < 1000


def test_a_flood_of_junk_is_read_without_a_hang():
    for junk in (
        "Warning: " + "'CPU " * 200_000,
        "Warning: 'x' " + "CPU" * 300_000 + "'",
        '  File "' * 100_000,
    ):
        assert all(len(reason) <= 500 for reason in cpu_reasons(junk).values())
        assert failure_of("Traceback (most recent call last):\n" + junk)[0] is Cause.COMPILER_BROKE
