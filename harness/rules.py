"""The rule language: a Python expression over the facts of one operator, which cannot run code."""

import ast
from collections.abc import Mapping
from math import prod
from typing import Any

from simpleeval import EvalWithCompoundTypes

from opconform.harness.errors import UsageError, unknown
from opconform.harness.facts import fact_names

FUNCTIONS = {"abs": abs, "all": all, "any": any, "len": len, "max": max, "min": min, "prod": prod, "sum": sum}


class Condition:
    """Raises `UsageError` for bad syntax or an unknown name."""

    def __init__(self, text: str) -> None:
        self.text = text
        try:
            self._tree = ast.parse(" ".join(text.split()), mode="eval").body
        except (SyntaxError, ValueError) as error:
            raise UsageError(f"cannot read the condition {text!r}: {error.args[0]}") from None
        nodes = list(ast.walk(self._tree))
        if any(isinstance(node, ast.Attribute | ast.Lambda | ast.NamedExpr) for node in nodes):
            raise UsageError(f"the condition {text!r} may use only facts, operators and plain functions")
        names = [node for node in nodes if isinstance(node, ast.Name)]
        bound = {name.id for name in names if isinstance(name.ctx, ast.Store)}
        self.facts = sorted({name.id for name in names} - bound - FUNCTIONS.keys())
        for name in self.facts:
            if name not in fact_names():
                raise unknown("fact", name, fact_names())
        self._evaluator = EvalWithCompoundTypes(functions=FUNCTIONS)

    def holds(self, facts: Mapping[str, Any]) -> bool:
        """A fact that the operator lacks is None; a condition that computes with one does not hold."""
        self._evaluator.names = {name: facts.get(name) for name in self.facts}
        try:
            return bool(self._evaluator.eval(self.text, previously_parsed=self._tree))
        except (TypeError, IndexError, ZeroDivisionError, ValueError):
            return False
