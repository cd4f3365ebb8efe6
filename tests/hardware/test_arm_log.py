"""Whatever happens to a log, reading it gives an answer, and only a whole good one is trusted."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from opconform.harness.interfaces import Cause
from opconform.targets.corstone.arm_log import inference_failure, model_line, model_notes, start_up_failure

END = "INFO - 1 output tensor/s worth 48 bytes copied to 0x93000000\nINFO - Inference completed."
GOOD = f"INFO - \tMACs/cc:    128\nINFO - Allocating tensors\nINFO - Final results:\n{END}"
COMPLAINTS = [
    "ERROR - Invoke failed.",
    "TFLM - Didn't find op for builtin opcode 'GELU'",
    "TFLM - Failed to resize buffer. Requested: 9",
    "E: E: TFLM - Node ethos-u (number 0) failed to invoke with status 1",
    "TFLM - Node ADD (number 0) failed to prepare with status 1",
    "Exception caught by function HardFault_Handler",
    model_line("PROGRAM_BROKE", "it reads\noutside").decode(),
]
places = st.integers(0, len(GOOD))
junk = st.lists(st.text() | st.sampled_from([*GOOD.split(" "), *COMPLAINTS, "9" * 5000, "{0}"])).map("".join)


def failure_of(log):
    return start_up_failure(log, 128) or inference_failure(log, 48)


def test_a_whole_good_log_is_trusted():
    assert failure_of(GOOD) is None


@given(places, places, junk)
def test_a_damaged_log_gives_one_line_or_still_holds_the_whole_ending(start, end, filling):
    log = GOOD[:start] + filling + GOOD[end:]
    if failure := failure_of(log):
        assert failure.reason
        assert "\n" not in failure.reason
    else:
        assert all(line[7:] in log for line in END.replace("1 output", "output").splitlines())
        assert "ERROR - " not in log
    assert all("\n" not in note for note in model_notes(log))


@given(st.integers(0, len(GOOD) - 1))
def test_a_log_that_is_cut_short_is_never_trusted(length):
    assert failure_of(GOOD[:length])


@given(places, st.sampled_from(COMPLAINTS))
def test_a_complaint_counts_anywhere_even_inside_a_line(place, complaint):
    assert failure_of(GOOD[:place] + complaint + GOOD[place:])


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        (GOOD.replace("48 bytes", "47 bytes"), Cause.PROGRAM_BROKE),
        (GOOD.replace("128", "256"), Cause.BENCH_BROKE),
        ("ERROR - Failed to initialise Ethos-U device\n", Cause.BENCH_BROKE),
        (GOOD + "ERROR - Model's schema version 0 is not equal to supported version 3.", Cause.BENCH_BROKE),
        ("Error: no licence", Cause.BENCH_BROKE),
    ],
)
def test_who_is_blamed(log, cause):
    assert failure_of(log).cause is cause
