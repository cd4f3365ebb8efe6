"""The summary matrix: for each set-up, a cell for each operator and type."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum

from opconform.harness.grouping import Group
from opconform.harness.records import Record
from opconform.harness.result import FAILURES, Outcome
from opconform.reports.sheet import JUDGED, SEQUENCES, Sheet, agree, is_placed, row_of

FITTED = "fitted: "
_TYPES = ("int8", "uint8", "int16", "int32", "int64", "float16", "float32", "bool")


class Status(StrEnum):
    SUPPORTED = "supported"
    PARTIAL = "partial"
    CPU = "cpu"
    REFUSED = "refused"
    WRONG = "wrong"
    UNVERIFIED = "unverified"


MEANINGS = {
    Status.SUPPORTED: "all cases pass",
    Status.PARTIAL: "some cases pass, within limits; none is wrong",
    Status.CPU: "left on the CPU",
    Status.REFUSED: "refused by the compiler",
    Status.WRONG: "some cases crash the compiler, or give a wrong output or a fault, known or not",
    Status.UNVERIFIED: "not judged; only the placement is known",
}
_MARKS = {
    "≈": "some passes are within the compiler's tolerance, not exact",
    "†": "two targets disagree; an FVP or a board decides",
}


@dataclass
class Cell:
    outcomes: Counter[Outcome] = field(default_factory=Counter)
    placed: int = 0
    """Cases that went wholly where the compiler aims, whatever their outputs."""
    inexact: int = 0
    """Passes that are within the compiler's tolerance, and not exact."""
    fitted: int = 0
    """Passes that rest on arithmetic of `sim` that was fitted to the reference."""
    known: int = 0
    in_sequences: int = 0
    """Failing sequences that are blamed on this operator."""
    confirmed: int = 0
    """Cases that a second target judged as the first did."""
    disagreements: int = 0

    def add(self, record: Record) -> None:
        self.outcomes[record.outcome] += 1
        self.placed += is_placed(record)
        self.known += record.known_fault is not None
        if record.outcome is Outcome.PASS and (record.differing or record.notes):
            self.inexact += record.differing > 0
            self.fitted += is_fitted(record)

    @property
    def cases(self) -> int:
        return self.outcomes.total()

    @property
    def passed(self) -> int:
        return self.outcomes[Outcome.PASS]

    @property
    def failed(self) -> int:
        return sum(self.outcomes[outcome] for outcome in FAILURES)

    @property
    def status(self) -> Status:
        if self.failed or self.in_sequences:
            return Status.WRONG
        if self.passed:
            return Status.SUPPORTED if self.passed == self.cases else Status.PARTIAL
        if self.outcomes[Outcome.REFUSED] == self.cases:
            return Status.REFUSED
        unknown = self.placed or self.outcomes[Outcome.ERROR]
        return Status.UNVERIFIED if unknown else Status.CPU

    @property
    def text(self) -> str:
        """What the cell says beside the symbol of its status."""
        marks = " ≈" * bool(self.inexact) + " †" * bool(self.disagreements)
        match self.status:
            case Status.WRONG:
                how = "crash" if self.failed == self.outcomes[Outcome.CRASH] else "wrong"
                return f"{self.failed} of {self.cases} {how}" if self.failed else "in sequences"
            case Status.SUPPORTED:
                return f"{self.cases}{marks}"
            case Status.PARTIAL:
                return f"{self.passed}/{self.cases}{marks}"
            case Status.UNVERIFIED:
                return f"{self.placed}/{self.cases} placed"
        return "CPU" if self.status is Status.CPU else "refused"


Matrix = dict[tuple[str, str], Cell]
"""By operator and type."""


def build_matrix(sheet: Sheet, groups: Iterable[Group]) -> Matrix:
    cells: Matrix = defaultdict(Cell)
    for record in sheet.deciding.values():
        cells[row_of(record), record.nodes[0].dtype].add(record)
    for (name, _), rerun in sheet.reruns.items():
        if (first := sheet.first.get(name)) and {first.outcome, rerun.outcome} <= JUDGED:
            cell = cells[row_of(first), first.nodes[0].dtype]
            cell.confirmed += agree(first, rerun)
            cell.disagreements += not agree(first, rerun)
    for pattern in (pattern for group in groups for pattern in group.patterns if pattern.blamed):
        for record in pattern.records:
            if len(record.nodes) > 1 and sheet.deciding.get(record.name) is record:
                for key in {(node.op, node.dtype) for node in pattern.nodes_in(record)} & cells.keys():
                    cells[key].in_sequences += 1
    return dict(sorted(cells.items(), key=lambda item: (row_order(item[0][0]), type_order(item[0][1]))))


def row_cells(matrix: Matrix) -> dict[str, Cell]:
    """The outcomes of each operator over all its types."""
    rows: dict[str, Cell] = defaultdict(Cell)
    for (row, _), cell in matrix.items():
        total = rows[row]
        total.outcomes += cell.outcomes
        for name in ("placed", "inexact", "known", "in_sequences"):
            setattr(total, name, getattr(total, name) + getattr(cell, name))
    return dict(rows)


def row_statuses(matrix: Matrix) -> dict[str, Status]:
    return {row: cell.status for row, cell in row_cells(matrix).items()}


def marks_used(matrices: Iterable[Matrix]) -> dict[str, str]:
    """The marks that some cell carries, and what they mean."""
    texts = "".join(cell.text for matrix in matrices for cell in matrix.values())
    return {mark: meaning for mark, meaning in _MARKS.items() if mark in texts}


def is_fitted(record: Record) -> bool:
    return any(note.startswith(FITTED) for note in record.notes)


def row_meaning(row: str) -> str:
    """For the rows that are no TFLite operator."""
    if row.startswith("NPU_"):
        return "Not a TFLite operator: one operation of the NPU, built through the compiler's own interface."
    return "Models of several operators, by the type of the first." if row == SEQUENCES else ""


def row_order(row: str) -> tuple[bool, bool, str]:
    return row == SEQUENCES, bool(row_meaning(row)), row


def type_order(dtype: str) -> tuple[int, str]:
    return _TYPES.index(dtype) if dtype in _TYPES else len(_TYPES), dtype
