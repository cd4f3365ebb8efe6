"""Behaviour that no public source settles, and whether it matters to one run."""

from collections.abc import Callable
from itertools import combinations
from typing import TypeVar

from opconform.targets.sim.errors import Unknown

T = TypeVar("T")


class Doubts:
    """Collects what one run had to assume."""

    def __init__(self, flipped: tuple[str, ...] = ()) -> None:
        self._flipped = flipped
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
    doubts = Doubts()
    outputs = run(doubts)
    questions = doubts.questions
    for count in sorted({1, 2, len(questions)} - {0}):
        for flipped in combinations(questions, count):
            if run(Doubts(flipped)) != outputs:
                unknown = Unknown(f"sim does not know {' or '.join(flipped)}, and the output depends on it")
                raise unknown.at(questions[flipped[0]])
    return outputs, [*doubts.notes, *(f"the same on either reading of {question}" for question in questions)]
