"""When two failures count as the same."""

from opconform.harness.patterns.causes import gist
from opconform.harness.result import Outcome, Result

Way = tuple[Outcome, str]


def way_of_failing(result: Result) -> Way:
    """A rounding error is another fault than a gross one, and a message counts without its numbers."""
    if result.outcome is Outcome.MISMATCH:
        return result.outcome, "rounding" if result.max_diff == 1 else "gross"
    return result.outcome, gist(result.reason)


def could_cause(part: Result, whole: Result) -> bool:
    """Later layers magnify or damp a wrong value, so any size of error in a part may explain the whole."""
    return part.outcome is whole.outcome is Outcome.MISMATCH or way_of_failing(part) == way_of_failing(whole)
