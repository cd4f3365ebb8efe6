"""What counts as good and as bad, and the search for the step between them."""

from collections.abc import Callable, Sequence

from opconform.bisecting.history import Step
from opconform.harness.result import Outcome, Result

Verdict = Callable[[Result], bool | None]
"""Whether a result is bad, or None if it cannot tell."""


def verdict_between(good: Result, bad: Result) -> Verdict | None:
    """What sets `bad` apart: a failure or, without one, a refusal or lost placement. None if nothing does."""

    def failed(result: Result) -> bool | None:
        # Having compiled is enough to rule out a crash, but not a wrong output.
        is_unjudged = result.outcome is Outcome.UNCHECKED and bad.outcome is not Outcome.CRASH
        is_untried = result.outcome is Outcome.UNCHECKED and result.placement is None
        return None if is_unjudged or is_untried or result.outcome is Outcome.ERROR else result.failed

    def placed_worse(result: Result) -> bool | None:
        if result.outcome is Outcome.REFUSED:
            return True
        return None if result.placement is None else len(result.cpu_operators) > len(good.cpu_operators)

    verdict = failed if bad.failed else placed_worse
    return verdict if not good.failed and verdict(good) is False and verdict(bad) else None


def first_change(steps: Sequence[Step], has_changed: Callable[[Step], bool | None]) -> Sequence[Step]:
    """The first step known to have changed, after any just before it that could not be told.

    The first of `steps` has not changed, and the last has.
    """
    before, after = 0, len(steps) - 1
    untold: set[int] = set()
    while open_steps := [at for at in range(before + 1, after) if at not in untold]:
        middle = min(open_steps, key=lambda at: (steps[at].is_slow, abs(2 * at - before - after)))
        match has_changed(steps[middle]):
            case None:
                untold.add(middle)
            case True:
                after = middle
            case False:
                before = middle
    return steps[before + 1 : after + 1]
