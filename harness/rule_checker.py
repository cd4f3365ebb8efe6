"""Reads a condition, and finds its mistakes before any operator meets it."""

import ast
import warnings
from collections.abc import Sequence
from itertools import pairwise

from opconform.harness.errors import UsageError, choose
from opconform.harness.fact_kinds import (
    ANYTHING,
    NUMBER,
    NUMBERS,
    TEXT,
    TRUTH,
    Kind,
    fact_kinds,
    list_of,
    spelt,
)

MOST_CHARACTERS = 2000
_MOST_LOOPS = 3
_MOST_DEPTH = 40
_WORDS = {"true": True, "false": False, "none": None}
_ORDERINGS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)
_LIST = list_of(ANYTHING)
_SIGNATURES: dict[str, tuple[list[Kind], Kind]] = {
    "abs": ([NUMBER], NUMBER),
    "all": ([list_of(TRUTH)], TRUTH),
    "any": ([list_of(TRUTH)], TRUTH),
    "broadcastable": ([NUMBERS, NUMBERS], TRUTH),
    "len": ([_LIST], NUMBER),
    "max": ([NUMBERS], NUMBER),
    "min": ([NUMBERS], NUMBER),
    "power_of_two": ([NUMBER], TRUTH),
    "prod": ([NUMBERS], NUMBER),
    "sorted": ([NUMBERS], NUMBERS),
    "sum": ([list_of(ANYTHING)], NUMBER),
}


def checked_tree(text: str) -> tuple[ast.expr, list[str]]:
    """The condition with names and values in their usual spelling, and the facts that it reads."""
    if len(text) > MOST_CHARACTERS:
        raise UsageError(f"a condition is longer than the limit of {MOST_CHARACTERS} characters")
    text = " ".join(text.split())
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        problem = error.args[0] if error.args else "it is nested too deeply"
        raise UsageError(f"cannot read the condition {text!r}: {problem}") from None
    if (
        _depth(tree) > _MOST_DEPTH
        or sum(isinstance(n, ast.comprehension) for n in ast.walk(tree)) > _MOST_LOOPS
    ):
        raise UsageError(f"the condition {text!r} is nested too deeply or has over {_MOST_LOOPS} loops")
    tree = _Plain().visit(tree)
    checker = _Checker()
    checker.expect_test(tree)
    return tree, sorted(checker.facts)


def _depth(tree: ast.AST) -> int:
    depth, level = 0, [tree]
    while level:
        depth, level = depth + 1, [child for node in level for child in ast.iter_child_nodes(node)]
    return depth


class _Plain(ast.NodeTransformer):
    """Facts hold lists, which equal no tuple or set; and TOML teaches people to write `true`."""

    def visit_Tuple(self, node: ast.Tuple | ast.Set) -> ast.AST:
        return ast.List([self.visit(item) for item in node.elts], ast.Load())

    visit_Set = visit_Tuple

    def visit_Name(self, node: ast.Name) -> ast.AST:
        return ast.Constant(_WORDS[node.id.lower()]) if node.id.lower() in _WORDS else node


class _Checker:
    """Works out the kind of each part. Whatever it does not know is refused, so a rule can only compute."""

    def __init__(self) -> None:
        self.facts: set[str] = set()
        self._variables: dict[str, Kind] = {}

    def expect_test(self, node: ast.expr) -> None:
        if (kind := self._kind(node)).name not in (TRUTH.name, ANYTHING.name, "list"):
            raise _wrong(node, kind, TRUTH)

    def _expect(self, node: ast.expr, wanted: Kind) -> Kind:
        if not _fits(kind := self._kind(node), wanted):
            raise _wrong(node, kind, wanted)
        return kind

    def _kind(self, node: ast.expr) -> Kind:
        match node:
            case ast.Constant(value=None | bool() | int() | float() | str() as value):
                return {bool: TRUTH, str: TEXT, int: NUMBER, float: NUMBER}.get(type(value), ANYTHING)
            case ast.Name():
                return self._variables.get(node.id) or self._fact(node)
            case ast.List(elts=items):
                return _listed(self._common(items), node)
            case ast.BoolOp(values=tests):
                for test in tests:
                    self.expect_test(test)
                return TRUTH
            case ast.UnaryOp(op=ast.Not()):
                self._kind(node.operand)
                return TRUTH
            case ast.UnaryOp():
                return self._expect(node.operand, NUMBER)
            case ast.BinOp() if not isinstance(node.op, ast.MatMult):
                return self._arithmetic(node)
            case ast.Compare():
                sides = [(side, self._kind(side)) for side in (node.left, *node.comparators)]
                for relation, (left_side, right_side) in zip(node.ops, pairwise(sides), strict=True):
                    _compare(relation, *left_side, *right_side)
                return TRUTH
            case ast.IfExp():
                self.expect_test(node.test)
                return self._common([node.body, node.orelse])
            case ast.Subscript():
                return self._part(node)
            case ast.ListComp() | ast.GeneratorExp():
                return self._loop(node)
            case ast.Call(func=ast.Name() as function, keywords=[]):
                return self._call(function, node.args)
        raise UsageError(
            f"`{ast.unparse(node)}` is not allowed: a rule has only facts, operators and functions"
        )

    def _fact(self, node: ast.Name) -> Kind:
        if node.id not in fact_kinds():
            node.id = choose("fact", node.id, fact_kinds())
        self.facts.add(node.id)
        return fact_kinds()[node.id]

    def _common(self, nodes: Sequence[ast.expr]) -> Kind:
        common = ANYTHING
        for node in nodes:
            kind = self._expect(node, common)
            common = kind if common == ANYTHING else common
        return common

    def _arithmetic(self, node: ast.BinOp) -> Kind:
        left, right = self._kind(node.left), self._kind(node.right)
        if isinstance(node.op, ast.Add) and (left.item or right.item) and _fits(left, right):
            return left if left.item else right
        for side, kind in ((node.left, left), (node.right, right)):
            if not _fits(kind, NUMBER) and kind != TRUTH:
                raise _wrong(side, kind, NUMBER)
        return NUMBER

    def _part(self, node: ast.Subscript) -> Kind:
        whole, index = self._expect(node.value, _LIST), node.slice
        for bound in (index.lower, index.upper, index.step) if isinstance(index, ast.Slice) else (index,):
            if bound:
                self._expect(bound, NUMBER)
        return whole if isinstance(index, ast.Slice) else whole.item or ANYTHING

    def _loop(self, node: ast.ListComp | ast.GeneratorExp) -> Kind:
        outer = dict(self._variables)
        for loop in node.generators:
            if not isinstance(loop.target, ast.Name):
                raise UsageError(f"a loop takes one plain name, not `{ast.unparse(loop.target)}`")
            self._variables[loop.target.id] = self._expect(loop.iter, _LIST).item or ANYTHING
            for test in loop.ifs:
                self.expect_test(test)
        kind = _listed(self._kind(node.elt), node)
        self._variables = outer
        return kind

    def _call(self, function: ast.Name, arguments: list[ast.expr]) -> Kind:
        function.id = choose("function", function.id, _SIGNATURES)
        wanted, result = _SIGNATURES[function.id]
        if function.id in ("max", "min") and len(arguments) > 1:
            wanted = [NUMBER] * len(arguments)
        if len(arguments) != len(wanted):
            raise UsageError(f"{function.id} takes {len(wanted)} argument(s), not {len(arguments)}")
        for argument, kind in zip(arguments, wanted, strict=True):
            self._expect(argument, kind)
        return result


def _compare(relation: ast.cmpop, left: ast.expr, left_kind: Kind, right: ast.expr, right_kind: Kind) -> None:
    if isinstance(relation, ast.Is | ast.IsNot) and not (
        isinstance(right, ast.Constant) and right.value is None
    ):
        raise UsageError(f"`is` goes only with None; compare `{ast.unparse(right)}` with ==")
    if isinstance(relation, _ORDERINGS):
        for side, kind in ((left, left_kind), (right, right_kind)):
            if not _fits(kind, NUMBER):
                raise _wrong(side, kind, NUMBER)
    wanted = list_of(left_kind) if isinstance(relation, ast.In | ast.NotIn) else left_kind
    if not _fits(right_kind, wanted):
        raise UsageError(
            f"cannot compare `{ast.unparse(left)}` ({left_kind}) with `{ast.unparse(right)}` ({right_kind})"
        )
    _respell(left, right_kind)
    _respell(right, left_kind)


def _respell(node: ast.expr, other: Kind) -> None:
    """Hold the text in `node` to the values that the other side of a comparison can have."""
    while other.item:
        other = other.item
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        node.value = spelt(other, node.value)
    for item in node.elts if isinstance(node, ast.List) else ():
        _respell(item, other)


def _fits(kind: Kind, wanted: Kind) -> bool:
    if kind.item and wanted.item:
        return _fits(kind.item, wanted.item)
    related = kind.choices == wanted.choices or not (kind.choices and wanted.choices)
    return ANYTHING in (kind, wanted) or (kind.name == wanted.name and related)


def _listed(item: Kind, node: ast.expr) -> Kind:
    if item.item and item.item.item:
        raise UsageError(f"`{ast.unparse(node)}` nests lists more than two deep")
    return list_of(item)


def _wrong(node: ast.expr, kind: Kind, wanted: Kind) -> UsageError:
    return UsageError(f"wrong type for `{ast.unparse(node)}`: {kind}, not {wanted}")
