"""The words in which triggers describe a model. They read the model itself, never a case's id."""

from collections.abc import Callable
from typing import Any

from opconform.harness.facts import operator_facts
from opconform.harness.graph import ABSENT, Graph, Operator


class Op:
    """An operator with its facts as attributes, as in docs/rules.md, and its neighbours."""

    def __init__(self, graph: Graph, operator: Operator) -> None:
        self.graph, self.operator, self.op = graph, operator, operator.name
        self._facts: dict[str, Any] | None = None

    def __getattr__(self, fact: str) -> Any:
        self._facts = self._facts or operator_facts(self.graph, self.operator)
        return self._facts.get(fact)

    @property
    def sources(self) -> list["Op"]:
        inputs = set(self.operator.inputs)
        return [Op(self.graph, other) for other in self.graph.operators if inputs & set(other.outputs)]

    @property
    def readers(self) -> list["Op"]:
        outputs = set(self.operator.outputs)
        return [Op(self.graph, other) for other in self.graph.operators if outputs & set(other.inputs)]

    @property
    def is_output(self) -> bool:
        return self.operator.outputs[0] in self.graph.outputs

    @property
    def reads_model_input(self) -> bool:
        return any(index in self.graph.inputs for index in self.operator.inputs)

    @property
    def rescales(self) -> bool:
        return self.scales[0] != self.out_scale

    def constant(self, position: int) -> set[int]:
        """The distinct values of a constant input, less its zero point."""
        index = self.operator.inputs[position]
        if index == ABSENT or (tensor := self.graph.tensors[index]).data is None:
            return set()
        return {value - tensor.zero_point for value in tensor.array().ravel().tolist()}


Trigger = Callable[[list[Op]], object]
"""Whether a model, as the list of its operators, holds what a fault needs."""


def operators_of(graph: Graph) -> list[Op]:
    return [Op(graph, operator) for operator in graph.operators]


def only(names: str, test: Callable[[Op], object] = lambda op: True) -> Trigger:
    """The model is one operator. `names` are alternatives, with spaces between."""
    return lambda ops: len(ops) == 1 and ops[0].op in names.split() and test(ops[0])


def pair(first: str, second: str, test: Callable[[Op, Op], object] = lambda a, b: True) -> Trigger:
    """The model is one operator and another that reads it."""
    return lambda ops: (
        len(ops) == 2
        and ops[0].op in first.split()
        and ops[1].op in second.split()
        and ops[1].sources
        and test(*ops)
    )


def somewhere(names: str, test: Callable[[Op], object]) -> Trigger:
    return lambda ops: any(op.op in names.split() and test(op) for op in ops)


def among(ops: list[Op], names: str) -> list[Op]:
    return [op for op in ops if op.op in names.split()]
