"""From a spec to the model and its inputs."""

from math import prod

from opconform.generators.axes import CONTENT_AXES, Values
from opconform.generators.draw import Draw
from opconform.generators.nodes import Link, Resolved
from opconform.generators.site import Feed, Flow, Site
from opconform.generators.spec import CaseSpec, is_large, tags_of
from opconform.harness.case import Case
from opconform.harness.graph import Array, Graph, TensorSet
from opconform.harness.tflite import write_model

_ENOUGH_OUTPUTS = 12
_MOST_INPUT_SETS = 4


def build_case(spec: CaseSpec) -> Case:
    """Raises `Declined`, a `UsageError`, if the spec makes no valid model."""
    resolved = spec.resolved
    graph, feeds = _build_graph(resolved, spec.seed)
    input_sets = [_input_set(graph, feeds) for _ in range(_input_set_count(graph, resolved))]
    expected = resolved[0].declaration.expected
    return Case(
        id=spec.id,
        model=write_model(graph),
        graph=graph,
        input_sets=input_sets,
        expected=[expected(graph, inputs) for inputs in input_sets] if expected else None,
        params=[_params(step) for step in resolved],
        options=dict(spec.options),
        tags=tags_of(resolved),
    )


def _build_graph(resolved: list[Resolved], seed: int) -> tuple[Graph, list[Feed]]:
    graph = Graph()
    feeds: list[Feed] = []
    sites: list[Site] = []

    def flow_at(link: Link) -> Flow:
        return [*sites[link.node].outputs, sites[link.node].input][link.output]

    for position, step in enumerate(resolved):
        node = step.node
        # Not keyed by position or values, so that shrinking keeps as much of the data as it can.
        repeat = sum(earlier.node.op == node.op for earlier in resolved[:position])
        site = Site(graph, feeds, step, position, Draw(seed, node.op, repeat))
        if step.declaration.has_input_axes:
            site.input = flow_at(node.source) if node.source else site.new_input()
        site.other = flow_at(node.other) if node.other else None
        step.declaration.build(site)
        sites.append(site)

    read = {index for operator in graph.operators for index in operator.inputs}
    for step, site in zip(resolved, sites, strict=True):
        graph.outputs += [flow.at for flow in site.outputs if step.node.keep or flow.at not in read]
    return graph, feeds


def _input_set_count(graph: Graph, resolved: list[Resolved]) -> int:
    """One inference shows little of a model that has few outputs, or that may clamp most of them."""
    outputs = sum(prod(tensor.shape) for tensor in graph.output_tensors)
    if not outputs or not graph.inputs:
        return 1
    if outputs >= _ENOUGH_OUTPUTS:
        return 2 if any(step.clamps for step in resolved) and not any(map(is_large, resolved)) else 1
    return 2 if any(map(is_large, resolved)) else min(-(-_ENOUGH_OUTPUTS // outputs), _MOST_INPUT_SETS)


def _input_set(graph: Graph, feeds: list[Feed]) -> TensorSet:
    arrays: dict[int, Array] = {}
    for index, feed in zip(graph.inputs, feeds, strict=True):
        arrays[index] = feed(arrays).astype(graph.tensors[index].dtype)
    return [array.tobytes() for array in arrays.values()]


def _params(step: Resolved) -> Values:
    unused = dict.fromkeys(CONTENT_AXES) if step.node.source else {}
    return {"op": step.node.op, **step.values, **unused}
