"""The rule language: a Python expression over the facts of one operator, which cannot run code."""

import ast
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from math import frexp
from typing import Any

from simpleeval import DEFAULT_OPERATORS, EvalWithCompoundTypes, InvalidExpression

from opconform.harness.rule_checker import checked_tree

_MOST_BITS = 1024
_MOST_ITEMS = 10_000


def _bounded(operation: Callable[[Any, Any], Any], *, steep: bool = False) -> Callable[[Any, Any], Any]:
    """Small operands give a quick result, and only a small result is handed on."""

    def apply(left: Any, right: Any) -> Any:
        if isinstance(left, list | str) != isinstance(right, list | str) or (steep and right > _MOST_BITS):
            raise OverflowError
        value = operation(left, right)
        if isinstance(value, int) and value.bit_length() > _MOST_BITS:
            raise OverflowError
        if isinstance(value, list | str) and len(value) > _MOST_ITEMS:
            raise OverflowError
        return value

    return apply


def _broadcastable(first: Sequence[int], second: Sequence[int]) -> bool:
    return all(a == b or 1 in (a, b) for a, b in zip(first[::-1], second[::-1], strict=False))


_multiply = _bounded(operator.mul)
_OPERATORS = DEFAULT_OPERATORS | {
    ast.Add: _bounded(operator.add),
    ast.Mult: _multiply,
    ast.Pow: _bounded(operator.pow, steep=True),
    ast.LShift: _bounded(operator.lshift, steep=True),
}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{function.__name__: function for function in (abs, all, any, len, max, min, sorted, sum)},
    "broadcastable": _broadcastable,
    "power_of_two": lambda number: frexp(number)[0] == 0.5,
    "prod": lambda numbers: reduce(_multiply, numbers, 1),
}


class Condition:
    """Raises `UsageError` for bad syntax, an unknown name or value, or a wrong type."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._tree, self.facts = checked_tree(text)
        self._evaluator = EvalWithCompoundTypes(_OPERATORS, dict(FUNCTIONS))

    def holds(self, facts: Mapping[str, Any]) -> bool:
        """A fact that the operator lacks is None; a condition that computes with one does not hold."""
        self._evaluator.names = {name: facts.get(name) for name in self.facts}
        try:
            return bool(self._evaluator.eval(self.text, previously_parsed=self._tree))
        except (TypeError, IndexError, ValueError, ArithmeticError, InvalidExpression):
            return False
