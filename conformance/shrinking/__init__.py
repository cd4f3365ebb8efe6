"""Reduces a failing case while it fails in the same way."""

import time
from dataclasses import replace

from msgspec import structs

from opconform.harness.bench import Bench
from opconform.harness.case import Case
from opconform.harness.judge import judge
from opconform.known_faults import KnownFaults
from opconform.shrinking.models import shrink_model
from opconform.shrinking.search import Search, Shrunk
from opconform.shrinking.specs import shrink_spec, spec_of
from opconform.tracing.activations import why_uncuttable
from opconform.tracing.examination import examine
from opconform.tracing.ways import way_of_failing

__all__ = ["Shrunk", "shrink_case"]


def shrink_case(case: Case, bench: Bench, seconds: float, known: KnownFaults | None = None) -> Shrunk | None:
    """None if the case does not fail. A new failure is never traded for a smaller one that is `known`."""
    deadline = time.monotonic() + seconds
    if spec := spec_of(case):
        # A failure folder holds the options that the case asked for, and those of its set-up.
        (start,) = judge([structs.replace(case, options=spec.options)], [bench])
    elif why_uncuttable(case.graph):
        (start,) = judge([case], [bench])
    else:
        (found,) = examine(structs.replace(case, expected=None), [bench], seconds)
        start = replace(found.culprit.trial if found.culprit else found.whole, bench=bench)
    if not start.result.failed:
        return None

    search = Search(start, deadline, known or KnownFaults({}))
    if spec:
        shrink_spec(search)
        shrunk = Shrunk(search.best, [f"Shrunk from {case.id}"] if search.best.case.id != case.id else [])
    elif why := why_uncuttable(start.case.graph):
        shrunk = Shrunk(start, [f"Not shrunk: {why}."])
    else:
        shrunk = shrink_model(search)
    # Not the first case's message, which may hold the user's names.
    larger = search.before_loosening
    if larger and way_of_failing(larger.result) != way_of_failing(shrunk.trial.result):
        shrunk.remarks.append(f"A larger case is a {larger.result.outcome}: {larger.result.reason}")
    if search.is_late:
        shrunk.remarks.append("The time ran out, so a smaller case may exist.")
    return shrunk
