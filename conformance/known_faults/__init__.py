"""The known faults of a run: the shipped ones, and the user's files."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path

from opconform.harness.interfaces import Build
from opconform.harness.judge import Trial
from opconform.harness.known_faults import FaultEntry, KnownFault, load_known_faults
from opconform.harness.result import Outcome, Result
from opconform.harness.run_folder import KnownFaultNote
from opconform.known_faults.stepwise import explaining_failures

SHIPPED = "vela"
"""The folder of the shipped rules, and their name for --known."""


class KnownFaults:
    """Rules, by the name of the compiler that they are bound to."""

    def __init__(self, entries: Mapping[str, Sequence[FaultEntry]]) -> None:
        self.entries = {compiler: list(bound) for compiler, bound in entries.items()}
        self._faults = {
            compiler: [KnownFault(entry) for entry in bound] for compiler, bound in entries.items()
        }

    @classmethod
    def load(cls, builds: Mapping[str, Build], files: Iterable[str | Path] = ()) -> "KnownFaults":
        """`files` are paths, or the name of the shipped rules, with which a user's own build opts in."""
        shipped = shipped_faults()
        chosen = [
            fault
            for file in files
            for fault in (shipped if str(file).lower() == SHIPPED else load_known_faults(Path(file)))
        ]
        return cls(
            {
                compiler: [
                    fault.entry
                    for fault in chosen + ([] if "source" in build.details else shipped)
                    if fault.is_bound_to(build)
                ]
                for compiler, build in builds.items()
            }
        )

    def mark(self, result: Result) -> None:
        """Name the first rule that excuses the record, if one does."""
        if result.failed:
            fault = next((f for f in self._faults.get(result.compiler, ()) if f.excuses(result)), None)
            result.known, result.known_fault = fault is not None, fault.entry.name if fault else None

    def mark_trial(self, trial: Trial) -> None:
        """As `mark`, and also where later operators only enlarge a known error."""
        result = trial.result
        self.mark(result)
        if result.known or result.flaky or result.outcome is not Outcome.MISMATCH or len(result.ops) == 1:
            return
        if any(fault.covers(result) for fault in self._faults.get(result.compiler, ())):
            causes = explaining_failures(trial)
            for cause in causes:
                self.mark(cause)
            if causes and all(cause.known for cause in causes):
                result.known, result.known_fault = True, causes[0].known_fault

    def notes(self, results: Iterable[Result] = ()) -> dict[str, KnownFaultNote]:
        """What run.json says of each rule. `results` show which of the user's own were put to the test."""
        shipped = [fault.entry for fault in shipped_faults()]
        notes: dict[str, KnownFaultNote] = {}
        unreached = []
        for compiler, faults in self._faults.items():
            for fault in faults:
                notes.setdefault(fault.entry.name, KnownFaultNote(fault.entry.reason)).compilers.append(
                    compiler
                )
                if fault.entry not in shipped:
                    unreached.append((compiler, fault))
        for result in results if unreached else ():
            for compiler, fault in unreached:
                note = notes[fault.entry.name]
                note.reached = note.reached or (compiler == result.compiler and fault.covers(result))
        return notes


@cache
def shipped_faults() -> list[KnownFault]:
    files = sorted(Path(__file__).with_name(SHIPPED).glob("*.toml"))
    return [fault for file in files for fault in load_known_faults(file)]
