"""Applies the reference policy operator by operator, in this process.

An operator goes to the chosen reference. Where a known fault covers it, or the reference refuses it,
the fault's substitute or else the other reference answers, and a note says so.
"""

from collections.abc import Sequence
from contextlib import suppress

from msgspec import structs

from opconform.harness.facts import operand
from opconform.harness.graph import Graph, Operator, Quantization, Tensor, TensorSet
from opconform.harness.references.faults import covering_fault
from opconform.harness.references.fully_connected import fully_connected
from opconform.harness.references.kernels import NoAnswer, other_reference, run_kernels
from opconform.harness.references.negate import negate
from opconform.harness.tflite import read_model, write_model

_SUBSTITUTES = {"integer_fully_connected": fully_connected, "integer_negate": negate}

Answer = tuple[list[TensorSet], list[str]]
"""Outputs for each input set, and notes on who gave them."""


def answer(reference: str, model: bytes, input_sets: list[TensorSet]) -> Answer | str:
    """The worker's entry: the answer, or why there is none."""
    try:
        return run_graph(reference, model, read_model(model), input_sets)
    except NoAnswer as error:
        return str(error)


def run_graph(reference: str, model: bytes, graph: Graph, input_sets: list[TensorSet]) -> Answer:
    faults = [fault for op in graph.operators if (fault := covering_fault(reference, graph, op))]
    if graph.partial:
        whole = other_reference(reference) if faults else reference
        if faults and any(covering_fault(whole, graph, op) for op in graph.operators):
            raise NoAnswer(f"{reference} {faults[0].reason}, and the model cannot be cut into operators")
        return run_kernels(whole, model, graph, input_sets), [f"judged by {whole}"] if faults else []
    if not faults:
        with suppress(NoAnswer):
            return run_kernels(reference, model, graph, input_sets), []
    values, notes = trace_graph(reference, graph, input_sets)
    return [[known[index] for index in graph.outputs] for known in values], notes


def trace_graph(
    reference: str, graph: Graph, input_sets: list[TensorSet]
) -> tuple[list[dict[int, bytes]], list[str]]:
    """Every tensor's contents for each input set, by index, and the notes."""
    constants = {index: tensor.data for index, tensor in enumerate(graph.tensors) if tensor.data is not None}
    values = [constants | dict(zip(graph.inputs, inputs, strict=True)) for inputs in input_sets]
    notes: dict[str, None] = {}
    for operator in graph.operators:
        fed = graph.fed_inputs([operator])
        if not all(index in known for known in values for index in fed):
            raise NoAnswer(f"{operator.name} reads a tensor that nothing has written")
        output_sets, more = run_operator(reference, graph, operator, [[v[i] for i in fed] for v in values])
        notes |= dict.fromkeys(more)
        for known, outputs in zip(values, output_sets, strict=True):
            known.update(zip(operator.outputs, outputs, strict=True))
    if not all(index in known for known in values for index in graph.outputs):
        raise NoAnswer("the model has an output that nothing writes")
    return values, list(notes)


def run_operator(reference: str, graph: Graph, operator: Operator, input_sets: list[TensorSet]) -> Answer:
    """One operator of `graph`. Each input set follows `graph.fed_inputs([operator])`."""
    single = graph.cut([operator], operator.outputs)
    objections: list[str] = []
    for name in (reference, other_reference(reference)):
        notes = [f"{operator.name} was judged by {name}"] if objections else []
        fault = covering_fault(name, graph, operator)
        try:
            if fault is None:
                return run_kernels(name, write_model(_with_bias(single)), single, input_sets), notes
            if fault.substitute:
                return _SUBSTITUTES[fault.substitute](single, input_sets), notes
            objections.append(f"{name} {fault.reason}")
        except NoAnswer as error:
            if fault:
                raise
            objections.append(str(error))
    raise NoAnswer(f"no reference for {operator.name} ({'; '.join(objections)})")


def _with_bias(single: Graph) -> Graph:
    """LiteRT insists on a convolution's optional bias; zeros mean the same as none."""
    (operator,) = single.operators
    if operator.name == "DEPTHWISE_CONV_2D" and not operand(single, operator, 2):
        # This kernel runs without a bias, but dies on one that is listed as absent.
        return structs.replace(single, operators=[structs.replace(operator, inputs=operator.inputs[:2])])
    if operator.name != "CONV_2D" or len(operator.inputs) < 2 or operand(single, operator, 2):
        return single
    data, weights = (single.tensors[index] for index in operator.inputs[:2])
    dtype = {"int16": "int64", "float32": "float32"}.get(data.dtype, "int32")
    scales: Sequence[float] = weights.quantization.scales if weights.quantization else ()
    quantization = Quantization(tuple(data.scale * scale for scale in scales), (0,) * len(scales))
    bias = Tensor("zero bias", weights.shape[:1], dtype, quantization if scales else None)
    bias.data = bytes(bias.nbytes)
    biased = structs.replace(operator, inputs=[*operator.inputs[:2], len(single.tensors)])
    return structs.replace(single, tensors=[*single.tensors, bias], operators=[biased])
