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
    return [layer_case(case, position, reply.value[0]) for position in range(len(graph.operators))]


def layer_case(case: Case, position: int, values: list[dict[int, bytes]]) -> Case:
    """One operator alone. `values` holds the whole's tensors by index, for each input set."""
    operator = case.graph.operators[position]
    single, fed = case.graph.cut([operator], operator.outputs), case.graph.fed_inputs([operator])
    return Case(
        id=f"{case.id}#{position}",
        model=write_model(single),
        graph=single,
        input_sets=[[known[index] for index in fed] for known in values],
        options=case.options,
    )
