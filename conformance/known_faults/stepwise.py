"""Runs a failing case one operator at a time, to learn whether its operators' own errors explain it."""

from opconform.harness.interfaces import Execution
from opconform.harness.judge import Trial, judge
from opconform.harness.layers import layer_case
from opconform.harness.result import Result


def explaining_failures(whole: Trial) -> list[Result]:
    """The operators that are wrong alone, if passing their outputs on gives just the whole's wrong output."""
    case, graph = whole.case, whole.case.graph
    if graph.partial or not isinstance(whole.executed, Execution):
        return []
    values = [dict(zip(graph.inputs, inputs, strict=True)) for inputs in case.input_sets]
    failures = []
    for position, operator in enumerate(graph.operators):
        (trial,) = judge([layer_case(case, position, values)], [whole.bench])
        if not isinstance(trial.executed, Execution):
            return []
        failures += [trial.result] if trial.result.failed else []
        for known, outputs in zip(values, trial.executed.output_sets, strict=True):
            known.update(zip(operator.outputs, outputs, strict=True))
    stepwise = [[known.get(index) for index in graph.outputs] for known in values]
    return failures if stepwise == whole.executed.output_sets else []
