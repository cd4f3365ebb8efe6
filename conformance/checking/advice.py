"""For a layer that was left on the CPU, the nearest changes that reach the NPU. Each one is compiled."""

from collections.abc import Sequence
from dataclasses import replace

from opconform.checking.remedies import large_remedies, other_operators, small_remedies
from opconform.editing.knobs import Knob, option_knobs, size_knobs, turned
from opconform.harness.bench import Bench
from opconform.harness.case import Case
from opconform.harness.interfaces import Artifact
from opconform.harness.judge import judge

Change = dict[Knob, int]

_MOST_SUGGESTIONS = 3


def advise(layer: Case, bench: Bench) -> list[str]:
    """Alternatives, nearest first. `layer` is one operator, cut out of its model."""
    graph = layer.graph
    sizes = list(size_knobs(graph))
    tiers = [
        [*option_knobs(graph), *small_remedies(graph), *(knob for knob in sizes if knob.name == "batch")],
        list(large_remedies(graph)),
        [knob for knob in sizes if knob.name != "batch"],
        list(other_operators(graph)),
    ]
    search = _Search(layer, bench)
    if search.reaches_npu({}):
        return ["other neighbours: alone, this layer reaches the NPU"]
    # No option or size brings floating point onto an integer NPU, and large layers compile slowly.
    is_float = any(tensor.dtype.startswith("float") for tensor in graph.input_tensors)
    for tier in [tiers[1], *tiers] if is_float else tiers:
        changes = [
            search.nearest(change) for knob in tier if search.reaches_npu(change := {knob: knob.lowest})
        ]
        if texts := [_describe(change) for change in changes if search.is_right(change)]:
            return [text for text in texts if not _is_narrower_form(text, texts)][:_MOST_SUGGESTIONS]
    for count in range(1, len(tiers) + 1):
        several = search.combination([knob for tier in tiers[:count] for knob in tier])
        if several and search.is_right(several):
            return [_describe(several)]
    return []


def _describe(change: Change) -> str:
    return " and ".join(knob.describe(value) for knob, value in change.items())


def _is_narrower_form(text: str, texts: list[str]) -> bool:
    """ "stride 4 -> 3" says nothing more where "stride width 4 -> 3" is enough."""
    return any(
        text == other.replace(axis, "", 1) != other for other in texts for axis in (" height", " width")
    )


class _Search:
    def __init__(self, layer: Case, bench: Bench) -> None:
        self._layer, self._bench = layer, bench
        self._reached: dict[frozenset[tuple[Knob, int]], bool] = {}

    def reaches_npu(self, change: Change) -> bool:
        key = frozenset(change.items())
        if key not in self._reached:
            case = turned(self._layer, change.items())
            compiled = case and judge([case], [replace(self._bench, target=None)])[0].compiled
            self._reached[key] = isinstance(compiled, Artifact) and not compiled.cpu_operators
        return self._reached[key]

    def is_right(self, change: Change) -> bool:
        """It is no advice to trade a slow layer for a wrong one."""
        case = turned(self._layer, change.items())
        return case is not None and not judge([case], [self._bench])[0].result.failed

    def nearest(self, change: Change) -> Change:
        """`change`, with each knob as near to where it was as still reaches the NPU."""
        change = dict(change)
        for knob in list(change):
            too_much = knob.present
            while too_much - change[knob] > 1:
                middle = (too_much + change[knob]) // 2
                if self.reaches_npu(change | {knob: middle}):
                    change[knob] = middle
                else:
                    too_much = middle
        return change

    def combination(self, knobs: Sequence[Knob]) -> Change | None:
        """Turn all knobs down that can be, then back up those that need not be."""
        change: Change = {}
        for knob in knobs:
            if turned(self._layer, (change | {knob: knob.lowest}).items()):
                change[knob] = knob.lowest
        if not self.reaches_npu(change):
            return None
        for knob in reversed(list(change)):
            fewer = {other: value for other, value in change.items() if other is not knob}
            if self.reaches_npu(fewer):
                change = fewer
        return self.nearest(change)
