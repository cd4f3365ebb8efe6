"""NPU sizes seldom differ, so the short documents show them as one, by the worst result of each case."""

from collections.abc import Iterable, Sequence

from opconform.harness.grouping import Group
from opconform.harness.patterns.rule import counted
from opconform.reports.matrix import Matrix, build_matrix
from opconform.reports.sheet import Sheet

_MOST_DIFFERING = 0.02


class Pool:
    """Set-ups that differ only in their NPU, and in few results."""

    def __init__(self, sheets: list[Sheet], groups: Iterable[Group], matrices: dict[Sheet, Matrix]) -> None:
        self.sheets = sheets
        first, *rest = sheets
        self.worst, self.matrix = first, matrices[first]
        self.differing = len({name for sheet in rest for name in _differences(first, sheet)})
        if not rest:
            return
        self.worst = Sheet(first.column, first.build, first.tolerance)
        for sheet in sheets:
            self.worst.keep_worst(sheet.deciding.values())
        self.matrix = build_matrix(self.worst, groups)
        for key, cell in self.matrix.items():
            own = [matrices[sheet][key] for sheet in sheets]
            cell.disagreements = sum(part.disagreements for part in own)
            cell.in_sequences = max(part.in_sequences for part in own)

    @property
    def note(self) -> str:
        """Empty where the NPUs agree."""
        if not self.differing:
            return ""
        cases = counted(self.differing, "case")
        return f"These NPUs differ in {cases}, where the worst result counts."


def alike(sheets: Sequence[Sheet]) -> list[list[Sheet]]:
    pools: list[list[Sheet]] = []
    for sheet in sheets:
        if pool := next((pool for pool in pools if _fits(pool[0], sheet)), None):
            pool.append(sheet)
        else:
            pools.append([sheet])
    return pools


def _fits(first: Sheet, other: Sheet) -> bool:
    places = {(s.column.build, s.column.target, s.column.reference) for s in (first, other)}
    if len(places) > 1 or first.deciding.keys() != other.deciding.keys():
        return False
    return len(_differences(first, other)) <= _MOST_DIFFERING * len(first.deciding)


def _differences(first: Sheet, other: Sheet) -> list[str]:
    pairs = zip(first.deciding.items(), other.deciding.values(), strict=True)
    return [name for (name, a), b in pairs if a.outcome is not b.outcome or a.placement != b.placement]
