"""Habits of boards' GDB servers that QEMU's does not have."""

import socket

import pytest

from opconform.targets.debugger import Debugger, frame
from opconform.targets.processes import LinkError


@pytest.fixture
def answering():
    ours, theirs = socket.socketpair()

    def answer(data):
        theirs.sendall(data)
        return Debugger(ours, 0.05)

    with ours, theirs:
        yield answer


def test_runs_are_expanded_short_reads_continued_and_printing_skipped(answering):
    debugger = answering(b"+" + frame(b"O6869") + frame(b"120* ") + b"+" + frame(b"Ab"))
    assert debugger.read(0, 4) == b"\x12\0\0\xab"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (frame(b"E14"), "answered m0,1 with 'E14'"),
        (frame(b""), "with ''"),
        (b"$00#00", "damaged"),
        (b"", "no answer"),
    ],
)
def test_a_bad_answer_is_a_link_error(answering, data, message):
    with pytest.raises(LinkError, match=message):
        answering(data).read(0, 1)
