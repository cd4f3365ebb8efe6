"""The shortest run of layers that still fails when it is cut out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from opconform.harness.judge import Trial

_SHORT_RUN = 6
_MOST_PRUNED = 64


@dataclass
class Culprit:
    layers: list[int]
    trial: Trial


def locate(layers: Sequence[int], failure: Callable[[list[int]], Trial | None]) -> Culprit | None:
    """`failure` gives the trial of some layers if they fail. None if `layers` together do not."""
    run = list(layers)
    trial = failure(run)
    if trial is None:
        return None

    def keep_if_failing(shorter: list[int]) -> bool:
        nonlocal run, trial
        if found := failure(shorter):
            run, trial = shorter, found
        return found is not None

    def bisect(passing: int, part: Callable[[int], list[int]]) -> None:
        while len(run) - passing > 1:
            if not keep_if_failing(part(middle := (passing + len(run)) // 2)):
                passing = middle

    bisect(0, lambda length: run[:length])
    # A fault may need to be at the start of a model, so that a longer run hides what a shorter one shows.
    if not any(keep_if_failing(run[-length:]) for length in range(1, min(len(run), _SHORT_RUN + 1))):
        bisect(_SHORT_RUN, lambda length: run[-length:])
    # Layers of other branches lie between the ones that matter.
    for layer in run[::-1] if len(run) <= _MOST_PRUNED else ():
        if len(run) > 1:
            keep_if_failing([other for other in run if other != layer])
    return Culprit(run, trial)
