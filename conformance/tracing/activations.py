"""What flows through a model according to the reference, so that any layers can be cut out and fed."""

import hashlib
from collections.abc import Sequence

from msgspec import structs

from opconform.harness.case import Case
from opconform.harness.graph import ITEM_SIZES, Graph
from opconform.harness.interfaces import Execution, Failure
from opconform.harness.references.reference import Reference
from opconform.harness.tflite import write_model
from opconform.subjects.samples import generate_samples


def why_uncuttable(graph: Graph) -> str | None:
    if graph.is_compiled:
        return "it is compiled already"
    if graph.partial:
        return "it has several subgraphs or sparse tensors"
    if any(tensor.data is None and tensor.dtype not in ITEM_SIZES for tensor in graph.tensors):
        return "its layers pass on resources or strings"
    return None


def fingerprint(case: Case) -> bytes:
    digest = hashlib.sha256(case.model)
    for inputs in case.input_sets:
        for data in inputs:
            digest.update(data)
    digest.update(repr((len(case.input_sets), case.options)).encode())
    return digest.digest()


class RememberingReference(Reference):
    """Tracing a layer and judging it, on each set-up, ask the same question, and the kernels are slow."""

    def __init__(self, reference: Reference) -> None:
        self.name = reference.name
        self._reference = reference
        self._answers: dict[bytes, Execution | Failure] = {}

    def run(self, cases: Sequence[Case]) -> list[Execution | Failure]:
        keys = [fingerprint(case) for case in cases]
        new = {key: case for key, case in zip(keys, cases, strict=True) if key not in self._answers}
        self._answers.update(zip(new, self._reference.run(list(new.values())), strict=True))
        return [self._answers[key] for key in keys]

    def second_opinion(self) -> Reference:
        return self._reference.second_opinion()


class Activations:
    def __init__(self, case: Case, reference: Reference | None) -> None:
        """With no reference, for layers that will only be compiled, the values are made up."""
        self.case, self.graph = case, case.graph
        self.made_up: set[int] = set()
        """Layers whose input is not the real one, as the reference cannot run a layer before them."""
        self._values = {
            index: [inputs[at] for inputs in case.input_sets] for at, index in enumerate(self.graph.inputs)
        }
        unreal: set[int] = set()
        for position, operator in enumerate(self.graph.operators if reference else ()):
            assert reference
            if unreal.intersection(operator.inputs):
                self.made_up.add(position)
            (answer,) = reference.run([self.cut([position], operator.outputs)])
            if isinstance(answer, Execution):
                for at, index in enumerate(operator.outputs):
                    self._values[index] = [outputs[at] for outputs in answer.output_sets]
            if position in self.made_up or isinstance(answer, Failure):
                unreal.update(operator.outputs)

    def cut(self, positions: Sequence[int], outputs: Sequence[int] | None = None) -> Case:
        """These layers alone. By default, their outputs are what the rest of the model takes from them."""
        operators = [self.graph.operators[position] for position in positions]
        part = self.graph.cut(operators, self.outputs_of(positions) if outputs is None else outputs)
        fed, count = self.graph.fed_inputs(operators), len(self.case.input_sets)
        if not all(index in self._values for index in fed):
            for index, *column in zip(fed, *generate_samples(part, count=count), strict=True):
                self._values.setdefault(index, column)
        return structs.replace(
            self.case,
            id=f"{self.case.id}, {name_layers(positions)}",
            model=write_model(part),
            graph=part,
            input_sets=[[self._values[index][sample] for index in fed] for sample in range(count)],
            expected=None,
            params=[],
        )

    def outputs_of(self, positions: Sequence[int]) -> list[int]:
        inside = set(positions)
        read_inside, read_outside = set[int](), set(self.graph.outputs)
        for position, operator in enumerate(self.graph.operators):
            (read_inside if position in inside else read_outside).update(operator.inputs)
        made = [index for position in positions for index in self.graph.operators[position].outputs]
        return [index for index in made if index in read_outside or index not in read_inside]

    def producers(self, position: int) -> list[int]:
        inputs = set(self.graph.operators[position].inputs)
        return [at for at in range(position) if inputs.intersection(self.graph.operators[at].outputs)]


def name_layers(positions: Sequence[int]) -> str:
    if len(positions) == 1:
        return f"layer {positions[0]}"
    if list(positions) == list(range(positions[0], positions[-1] + 1)):
        return f"layers {positions[0]}-{positions[-1]}"
    return f"layers {', '.join(map(str, positions))}"
