"""Shrinks any graph: its operators, then its sizes and options, then its data."""

from math import prod

from msgspec import structs

from opconform.editing.draft import Draft
from opconform.editing.knobs import option_knobs, size_knobs, turned
from opconform.editing.synthetic import data_tensors
from opconform.harness.case import Case
from opconform.harness.failure_folder import PRIVATE
from opconform.harness.graph import ITEM_SIZES
from opconform.shrinking.privacy import UserData, anonymous
from opconform.shrinking.search import Dials, Search, Shrunk
from opconform.tracing.activations import Activations, fingerprint

_CUT, _BYPASS, _KEEP = range(3)
_FORM = "the layers' operators, types, options and reduced shapes"


def shrink_model(search: Search) -> Shrunk:
    private = PRIVATE in search.best.case.tags
    if not search.adopt(anonymous(search.best.case)):
        return Shrunk(search.best, ["Not shrunk: with other tensor names and no metadata, it does not fail."])
    _shrink_operators(search)
    user_data = UserData(search)
    if private:
        user_data.replace()  # First, as a rare fault is likelier to show again in large random tensors.
    _shrink_sizes(search)
    if search.loosen():
        _shrink_sizes(search)
    if private:
        user_data.replace()
        _shrink_sizes(search)
    _shrink_data(search)

    trial, remarks = search.best, []
    remains = user_data.remains() if private else []
    if remains:
        remarks.append(f"Data of the original model had to stay: {'; '.join(remains)}. Its names are gone.")
    elif private:
        remarks.append(f"Weights, inputs, scales and names are synthetic. Only {_FORM} are the original's.")
    name, tags = f"shrunk-{fingerprint(trial.case).hex()[:12]}", [PRIVATE] if remains else []
    trial.case = structs.replace(trial.case, id=name, tags=tags)
    trial.result.case, trial.result.tags = name, tags
    return Shrunk(trial, remarks)


def _shrink_operators(search: Search) -> None:
    case = search.best.case
    count = len(case.graph.operators)
    if count > 1:
        activations = Activations(case, search.best.bench.reference)

        def with_fewer_operators(dials: Dials) -> Case | None:
            present = [position for position, dial in enumerate(dials) if dial != _CUT]
            bypassed = [at for at, position in enumerate(present) if dials[position] == _BYPASS]
            return _bypass(activations.cut(present), bypassed) if _KEEP in dials else None

        search.turn_down([_KEEP] * count, with_fewer_operators)


def _bypass(case: Case, positions: list[int]) -> Case | None:
    """Whatever read the output of one of these operators reads its input instead."""
    draft = Draft.of(case)
    graph = draft.graph
    instead: dict[int, int] = {}
    for position in positions:
        operator = graph.operators[position]
        output = graph.tensors[operator.outputs[0]]
        alike = (
            index
            for index in graph.fed_inputs([operator])
            if (graph.tensors[index].shape, graph.tensors[index].dtype) == (output.shape, output.dtype)
        )
        if len(operator.outputs) > 1 or (source := next(alike, None)) is None:
            return None
        instead[operator.outputs[0]] = instead.get(source, source)
    operators = [operator for position, operator in enumerate(graph.operators) if position not in positions]
    for operator in operators:
        operator.inputs = [instead.get(index, index) for index in operator.inputs]
    outputs = dict.fromkeys(instead.get(index, index) for index in graph.outputs)
    part = graph.cut(operators, [index for index in outputs if index not in graph.inputs])
    columns = [draft.samples[index] for index in graph.fed_inputs(operators)]
    return Draft(part, dict(zip(part.inputs, columns, strict=True)), case).case()


def _shrink_sizes(search: Search) -> None:
    """Until nothing moves. A fault may lie in the last rows as well as in the first."""
    while _turn_knobs(search, from_end=False) or (
        search.best.result.max_diff and _turn_knobs(search, from_end=True)
    ):
        pass


def _turn_knobs(search: Search, from_end: bool) -> bool:
    case = search.best.case
    knobs = [*size_knobs(case.graph, from_end=from_end), *(() if from_end else option_knobs(case.graph))]
    ranges = tuple(knob.present - knob.lowest for knob in knobs)

    def build(dials: Dials) -> Case | None:
        return turned(case, [(knob, knob.lowest + dial) for knob, dial in zip(knobs, dials, strict=True)])

    search.turn_down(ranges, build)
    return search.best.case.model != case.model


def _shrink_data(search: Search) -> None:
    """One sample if that will do, and zeros at the end of each tensor."""
    case = search.best.case
    any(search.adopt(structs.replace(case, input_sets=[inputs])) for inputs in case.input_sets)
    case = search.best.case
    tensors = {index: case.graph.tensors[index] for index in data_tensors(case.graph)}
    tensors = {index: tensor for index, tensor in tensors.items() if tensor.dtype in ITEM_SIZES}

    def build(dials: Dials) -> Case:
        draft = Draft.of(case)
        for (index, tensor), kept in zip(tensors.items(), dials, strict=True):
            contents = [values.flatten() for values in draft.contents(index)]
            for values in contents:
                values[kept:] = tensor.zero_point
            draft.store(index, contents)
        return draft.case()

    search.turn_down([prod(tensor.shape) for tensor in tensors.values()], build)
