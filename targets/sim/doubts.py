"""Behaviour that no public source settles, and whether it matters to one run."""

from collections.abc import Callable
from contextlib import suppress
from itertools import combinations
from random import Random
from typing import TypeVar

from opconform.targets.sim.errors import Fault, ReadsJunk, Unknown

T = TypeVar("T")

_JUNK = (b"\x80", b"\x7f", b"\x00", b"\xff", Random(0).randbytes(251), Random(1).randbytes(251))
"""Both ends of the signed and the unsigned range, which pass any maximum or clamp, and noise."""


class Doubts:
    """Collects what one run had to assume."""

    def __init__(self, flipped: tuple[str, ...] = (), junk: bytes = b"") -> None:
        self._flipped = flipped
        self.junk = junk
        """What bytes that were never written hold, repeated. Without it, a kernel may not read them."""
        self.operation: object = None
        self.questions: dict[str, object] = {}
        """Each open question, with the first operation that met it."""
        self.notes: dict[str, None] = {}

    def other_way(self, question: str) -> bool:
        """Whether this run takes the second of two readings of an open question."""
        self.questions.setdefault(question, self.operation)
        return question in self._flipped

    def fitted(self, arithmetic: str) -> None:
        self.notes[f"fitted: {arithmetic}"] = None


def run_every_way(run: Callable[[Doubts], T]) -> tuple[T, list[str]]:
    """The outputs and notes of `run`, if they are the same however its open questions are answered."""
    try:
        outputs = run(doubts := Doubts())
    except ReadsJunk as fault:
        outputs, doubts = _run_on_junk(run, fault)
    questions = doubts.questions
    for count in sorted({1, 2, len(questions)} - {0}):
        for flipped in combinations(questions, count):
            if run(Doubts(flipped, doubts.junk)) != outputs:
                unknown = Unknown(f"sim does not know {' or '.join(flipped)}, and the output depends on it")
                raise unknown.at(questions[flipped[0]])
    return outputs, [*doubts.notes, *(f"the same on either reading of {question}" for question in questions)]


def _run_on_junk(run: Callable[[Doubts], T], fault: ReadsJunk) -> tuple[T, Doubts]:
    """Compilers compute surplus channels and never use them. Otherwise, the fault stands."""
    first, *others = (Doubts(junk=junk) for junk in _JUNK)
    with suppress(Fault):
        outputs = run(first)
        if all(run(doubts) == outputs for doubts in others):
            first.notes["it reads bytes that were never written, and no output depends on them"] = None
            return outputs, first
    raise fault
