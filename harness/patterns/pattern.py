"""Some cases with what they share, and the words for it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from opconform.harness.patterns.rule import Rule, Term, listing, matches, phrase, value_text
from opconform.harness.patterns.table import in_order
from opconform.harness.patterns.traits import label
from opconform.harness.records import Node, Record

_COMMONPLACE = ("dtype", "out_dtype", "rank", "len(out_shape)", "min(len(s) for s in input_shapes)")


@dataclass
class Pattern:
    ops: tuple[str, ...]
    """One operator, or some that follow each other. Empty for sequences with nothing in common."""
    rule: Rule
    """What the last of `ops` is like."""
    records: list[Record]
    others: int
    """How many cases that were not chosen fit it too."""
    in_sequence: bool = False
    """Whether only sequences show it."""
    leftover: bool = False
    """Whether these are the cases that fit no other pattern."""
    hub: str = ""
    """Of a pair, the operator that other pairs with the same likely cause have too."""

    @property
    def purity(self) -> float:
        """The share of the cases that fit it which were chosen."""
        cases = len({record.name for record in self.records})
        return cases / (cases + self.others)

    @property
    def blamed(self) -> tuple[str, ...]:
        """A long sequence that fails like no other points to none of its operators."""
        return self.ops if len(self.ops) <= 2 else ()

    def nodes_in(self, record: Record) -> tuple[Node, ...]:
        """The nodes of `record` that fit the pattern, if any do."""
        return next((run for run in runs_of(record, self.ops) if matches(self.rule, run[-1].traits)), ())


def runs_of(record: Record, ops: tuple[str, ...]) -> Iterator[tuple[Node, ...]]:
    """Each stretch of nodes that `ops` names."""
    for at in range(len(record.nodes) - len(ops) + 1 if ops else 0):
        run = record.nodes[at : at + len(ops)]
        if run[0].op == ops[0] and all(node.op == op for node, op in zip(run, ops, strict=True)):
            yield run


def telling_terms(pattern: Pattern) -> frozenset[object]:
    """What two operators that fail for one cause would both have. A type or a rank says too little."""
    terms = {_meaning(term) for term in pattern.rule if term.trait not in _COMMONPLACE}
    return frozenset({*terms, pattern.hub} - {""})


def wording_key(pattern: Pattern) -> tuple[object, ...]:
    """Equal for patterns that differ only in their operators."""
    terms = list(map(_meaning, pattern.rule)) or [_how_many(pattern)]
    return (len(pattern.ops), pattern.in_sequence, pattern.hub, *terms)


def _meaning(term: Term) -> object:
    return term.trait, (term.low, term.high) if term.ordered else term.values


def describe(patterns: Sequence[Pattern]) -> str:
    """Patterns that have the same `wording_key`, as one phrase."""
    first = patterns[0]
    if not first.ops:
        return "sequences with nothing found in common"
    if first.hub:
        sides = (dict.fromkeys(side) for side in zip(*(pattern.ops for pattern in patterns), strict=True))
        return " → ".join(listing(side, "or") for side in sides)
    subjects = listing(dict.fromkeys(" → ".join(pattern.ops) for pattern in patterns), most=5)
    if first.in_sequence and len(first.ops) == 1:
        subjects += " in a sequence"
    if first.rule:
        nodes = [run[-1] for p in patterns for record in p.records if (run := p.nodes_in(record))]
        terms = [_as_seen(term, nodes) for term in first.rule]
        if len(terms) == 1 and terms[0].startswith("no "):
            return f"{subjects} without {terms[0].removeprefix('no ')}"
        return f"{subjects} with {', '.join(terms)}"
    alone = len({record.name for pattern in patterns for record in pattern.records}) == 1
    return f"{subjects}, {'one case' if alone else _how_many(first)}"


def _how_many(pattern: Pattern) -> str:
    if pattern.hub:
        return ""
    if pattern.leftover and not pattern.in_sequence:
        return "other cases"
    return "all cases" if not pattern.others else "most cases" if pattern.purity > 0.5 else "some cases"


def _as_seen(term: Term, nodes: Sequence[Node]) -> str:
    """The term with only the values that these nodes have."""
    if not term.ordered and len(term.values) > 4 and len(term.others) == 1:
        return f"{label(term.trait)} other than {value_text(term.others[0])}"
    values = {
        node.values[node.names.index(term.trait)] if term.trait in node.names else None for node in nodes
    }
    return phrase(term.trait, in_order(values)[0], term.ordered)
