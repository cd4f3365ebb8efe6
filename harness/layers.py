"""A case cut into its operators, each fed with what the reference gave it in the whole."""

from opconform.harness.bench import Setup
from opconform.harness.case import Case
from opconform.harness.isolation import Returned, shared_child
from opconform.harness.references.reference import EXECUTOR
from opconform.harness.tflite import write_model


def layer_cases(case: Case, setup: Setup) -> list[Case]:
    """One for each operator, in order; none if the graph cannot be cut or the reference cannot run it."""
    graph = case.graph
    if graph.partial:
        return []
    call = (setup.reference, graph, case.input_sets)
    (reply,) = shared_child(EXECUTOR).map("trace_graph", [call], setup.time_limit)
    if not isinstance(reply, Returned):
        return []
    layers = []
    for position, operator in enumerate(graph.operators):
        single, fed = graph.cut([operator], operator.outputs), graph.fed_inputs([operator])
        input_sets = [[values[index] for index in fed] for values in reply.value[0]]
        layers.append(
            Case(
                id=f"{case.id}#{position}",
                model=write_model(single),
                graph=single,
                input_sets=input_sets,
                options=case.options,
            )
        )
    return layers
