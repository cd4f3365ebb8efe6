"""When two failures count as the same."""

import re

from opconform.harness.patterns.causes import gist
from opconform.harness.result import Outcome, Result

Way = tuple[Outcome, str]


def way_of_failing(result: Result) -> Way:
    """A rounding error is another fault than a gross one, and a message counts without its numbers."""
    if result.outcome is Outcome.MISMATCH:
        return result.outcome, "rounding" if result.max_diff == 1 else "gross"
    # One word in brackets is no aside: Regor names the operation that it could not place in that way.
    return result.outcome, gist(re.sub(r"\((\w+)\)", r"\1", result.reason))


def kind_of_failing(result: Result) -> Way:
    """Coarser. A broken program stops `sim`, or merely computes nonsense, as its sizes happen to fall."""
    return (Outcome.MISMATCH, "gross") if result.outcome is Outcome.FAULT else way_of_failing(result)


def could_cause(part: Result, whole: Result) -> bool:
    """Later layers magnify or damp a wrong value, so any size of error in a part may explain the whole."""
    return part.outcome is whole.outcome is Outcome.MISMATCH or way_of_failing(part) == way_of_failing(whole)
