"""The search for a smaller case that fails in the same way. Hypothesis chooses what to try."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from random import Random

from hypothesis import Phase, find
from hypothesis import strategies as st
from hypothesis.errors import NoSuchExample

from opconform.harness.case import Case
from opconform.harness.facts import operand
from opconform.harness.graph import Graph
from opconform.harness.interfaces import Execution
from opconform.harness.judge import Trial, judge
from opconform.harness.result import Outcome
from opconform.known_faults import KnownFaults
from opconform.shrinking.hypothesis_setup import quiet_settings
from opconform.tracing.activations import fingerprint
from opconform.tracing.ways import kind_of_failing, way_of_failing

Dials = tuple[int, ...]


@dataclass
class Shrunk:
    trial: Trial
    remarks: list[str]
    """What a reader should know of how it came about."""


class Search:
    def __init__(self, start: Trial, deadline: float, known: KnownFaults) -> None:
        self.best = start
        self.before_loosening: Trial | None = None
        self._start, self._deadline, self._known = start, deadline, known
        known.mark_trial(start)
        self._tried: dict[bytes, Trial | None] = {}
        self._way = way_of_failing

    @property
    def is_late(self) -> bool:
        return time.monotonic() > self._deadline

    def loosen(self) -> bool:
        """From now on, let a fault turn into another or into a gross error. False if that changes nothing.

        This is for a case that has only what its fault needs, so that no unrelated one is left to slip to.
        """
        if self._start.result.outcome is not Outcome.FAULT:
            return False
        self._way, self.before_loosening = kind_of_failing, self.best
        self._tried.clear()
        return True

    def adopt(self, case: Case | None) -> bool:
        """Make `case` the best so far, if it fails in the same way."""
        if trial := self._failure(case):
            self.best = trial
        return trial is not None

    def turn_down(self, ranges: Sequence[int], build: Callable[[Dials], Case | None]) -> Dials:
        """The lowest dials found at which `build` still fails, which become the best case.

        Each dial goes from 0 up to its range, and with all at the top `build` would give the best so far.
        """
        top = tuple(ranges)

        @cache
        def failure(dials: Dials) -> Trial | None:
            return self.best if dials == top else None if self.is_late else self._failure(build(dials))

        # Hypothesis shrinks only what it has drawn itself. Draws beyond a dial's range count as its top,
        # so it soon draws the case in hand.
        headroom = 4 * len(top)
        drawn = st.tuples(*(st.integers(0, headroom * size) for size in top))
        dials = top
        with suppress(NoSuchExample):
            dials = find(
                drawn.map(lambda values: tuple(map(min, values, top))),
                lambda dials: failure(dials) is not None,
                settings=quiet_settings(500, Phase.generate, Phase.shrink),
                random=Random(0),
            )
        self.best = failure(dials) or self.best
        return dials

    def _failure(self, case: Case | None) -> Trial | None:
        if case is None or (_oversteps(case.graph) and not _oversteps(self._start.case.graph)):
            return None
        if (key := fingerprint(case) + case.id.encode()) not in self._tried:
            (trial,) = judge([case], [self._start.bench])
            self._tried[key] = trial if self._is_alike(trial) else None
        return self._tried[key]

    def _is_alike(self, trial: Trial) -> bool:
        # A compiler may well crash on a model that has become invalid, so a reference must still run it.
        still_valid = isinstance(trial.expected, Execution) or not isinstance(self._start.expected, Execution)
        same = self._way(trial.result) == self._way(self._start.result)
        if not (same and still_valid):
            return False
        self._known.mark_trial(trial)
        return self._start.result.known or not trial.result.known


def _oversteps(graph: Graph) -> bool:
    """Whether a stride is longer than its input. No real model has that, and compilers treat it apart."""
    for operator in graph.operators:
        options, data = operator.options or {}, operand(graph, operator, 0)
        sizes = zip(("stride_h", "stride_w"), data.shape[1:3] if data else (), strict=False)
        if any(options.get(stride, 0) > size for stride, size in sizes):
            return True
    return False
