"""Runs a failing case one operator at a time, to learn whether its operators' own errors explain it."""

from opconform.harness.case import Case
from opconform.harness.interfaces import Execution
from opconform.harness.judge import Trial, judge
from opconform.harness.result import Result
from opconform.harness.tflite import write_model


def explaining_failures(whole: Trial) -> list[Result]:
    """The operators that are wrong alone, if passing their outputs on gives just the whole's wrong output."""
    case, graph = whole.case, whole.case.graph
    if graph.partial or not isinstance(whole.executed, Execution):
        return []
    values = [dict(zip(graph.inputs, inputs, strict=True)) for inputs in case.input_sets]
    failures = []
    for operator in graph.operators:
        single, fed = graph.cut([operator], operator.outputs), graph.fed_inputs([operator])
        input_sets = [[known[index] for index in fed] for known in values]
        step = Case(
            id=case.id, model=write_model(single), graph=single, input_sets=input_sets, options=case.options
        )
        (trial,) = judge([step], [whole.bench])
        if not isinstance(trial.executed, Execution):
            return []
        failures += [trial.result] if trial.result.failed else []
        for known, outputs in zip(values, trial.executed.output_sets, strict=True):
            known.update(zip(operator.outputs, outputs, strict=True))
    stepwise = [[known.get(index) for index in graph.outputs] for known in values]
    return failures if stepwise == whole.executed.output_sets else []
