"""Takes the user's names, weights, inputs and scales out of a failing case, and knows what had to stay."""

from itertools import cycle, islice

import numpy as np
from msgspec import structs

from opconform.editing.draft import Draft
from opconform.editing.synthetic import data_tensors, make_up_scales, make_up_values
from opconform.harness.case import Case
from opconform.harness.graph import ITEM_SIZES
from opconform.shrinking.search import Search

_STYLES = ("random", "random", "extreme", "random", "zero", "random")
_ROUNDS_FOR_ALL = 3


def anonymous(case: Case) -> Case:
    """With no metadata and with numbered tensors. Equal or empty names stay so, as they can be the cause."""
    draft = Draft.of(case)
    draft.graph.metadata = {}
    names = {"": ""}
    for tensor in draft.graph.tensors:
        tensor.name = names.setdefault(tensor.name, f"t{len(names)}")
    return structs.replace(draft.case(), params=[])


class UserData:
    """What of the user's is in a search's best case. Its tensors must keep their indices from here on."""

    def __init__(self, search: Search) -> None:
        self._search = search
        graph = search.best.case.graph
        self._all = data_tensors(graph)
        self._values = set(self._all)
        self._scales = any(tensor.quantization for tensor in graph.tensors)
        self._rng = np.random.default_rng(0)

    def replace(self) -> None:
        """All at once if the failure allows, or else as much as it does."""
        self._try(self._values, self._scales, _ROUNDS_FOR_ALL)
        self._try(self._values, False, _ROUNDS_FOR_ALL)
        for index in sorted(self._values):
            self._try({index}, False, 1)
        self._try(set(), self._scales, 1)

    def remains(self) -> list[str]:
        draft = Draft.of(self._search.best.case)
        graph = draft.graph
        telling = [
            index
            for index in self._values
            if graph.tensors[index].dtype not in ITEM_SIZES
            or any((values != graph.tensors[index].zero_point).any() for values in draft.contents(index))
        ]
        kinds = {
            "weights": any(index not in graph.inputs for index in telling),
            "inputs or activations": any(index in graph.inputs for index in telling),
            "scales and zero points": self._scales,
            "a custom operator's options": any(operator.custom_options for operator in graph.operators),
        }
        return [kind for kind, stayed in kinds.items() if stayed]

    def _try(self, values: set[int], scales: bool, rounds: int) -> None:
        kept = self._values - values
        # Values that were made up earlier were fitted to the user's scales, and would give them away.
        renewed = [index for index in self._all if index in values or (scales and index not in kept)]
        for attempt, style in enumerate(
            islice(cycle(_STYLES), rounds * len(_STYLES) if values or scales else 0)
        ):
            if attempt and self._search.is_late:
                return
            draft = Draft.of(self._search.best.case)
            if scales:
                make_up_scales(draft, self._rng)
            make_up_values(draft, renewed, self._rng, style)
            if self._search.adopt(draft.case()):
                self._values, self._scales = kept, self._scales and not scales
                return
