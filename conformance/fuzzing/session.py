"""Takes judged cases in order, records them, and turns their failures into distinct, shrunk finds."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from opconform.fuzzing.finds import Find, keep, needs_of
from opconform.fuzzing.rounds import Judged
from opconform.generators.build import build_case
from opconform.generators.spec import parse_case_id
from opconform.harness.bench import Bench
from opconform.harness.judge import judge
from opconform.harness.replay_command import replay_command
from opconform.harness.result import Result
from opconform.harness.run_folder import RunWriter, encode_results
from opconform.known_faults import KnownFaults
from opconform.shrinking import Shrunk, shrink_case
from opconform.subjects.evidence import save_evidence
from opconform.subjects.lines import say

_SHRINK_SECONDS = 30


class Session:
    def __init__(self, benches: Sequence[Bench], known: KnownFaults, writer: RunWriter, kept: Path) -> None:
        self.finds: list[Find] = []
        self.outcomes: Counter[str] = Counter()
        self.runs_cases = any(bench.target for bench in benches)
        self._benches, self._known, self._writer, self._kept = benches, known, writer, kept
        self._seen: set[bytes] = set()

    def take(self, judged: Judged, *, may_shrink: bool) -> None:
        if self._record(judged.id, judged.lines):
            self.outcomes += judged.outcomes
            for suspect in judged.suspects:
                self._place(suspect, _SHRINK_SECONDS * may_shrink)

    def _record(self, case: str, lines: bytes) -> bool:
        digest = hashlib.blake2b(case.encode(), digest_size=10).digest()
        if digest in self._seen:
            return False
        self._seen.add(digest)
        self._writer.append(lines)
        self._writer.info.cases += 1
        return True

    def _place(self, suspect: Result, seconds: float) -> None:
        if find := next((find for find in self.finds if find.explains(suspect)), None):
            find.cases += 1
            return
        bench = next(
            b for b in self._benches if (b.setup.compiler, b.setup.npu) == (suspect.compiler, suspect.npu)
        )
        case = build_case(parse_case_id(suspect.case))
        shrunk = shrink_case(case, bench, seconds, self._known)
        if shrunk is None:
            (trial,) = judge([case], [bench])
            trial.result = suspect
            shrunk = Shrunk(trial, ["It did not fail again, and the files here are those of the second try."])
        result = shrunk.trial.result
        if find := next((find for find in self.finds if find.is_same_as(result)), None):
            find.cases += 1
            find.forms.append(needs_of(result))
        else:
            self._announce(shrunk)

    def _announce(self, shrunk: Shrunk) -> None:
        trial, result = shrunk.trial, shrunk.trial.result
        folder = self._writer.folder / save_evidence(self._writer, trial, shrunk.remarks)
        self.finds.append(find := Find(result, folder, [needs_of(result)]))
        keep(self._kept, result.case)
        others = judge([trial.case], [bench for bench in self._benches if bench is not trial.bench])
        for other in others:
            self._known.mark_trial(other)
        results = [result, *(other.result for other in others)]
        if self._record(result.case, encode_results(results)):
            self.outcomes.update("known" if each.known else each.outcome for each in results)
        print_find(len(self.finds), find)


def print_find(number: int, find: Find) -> None:
    result = find.result
    say(
        f"{number}. {' + '.join(result.ops)} with {result.compiler}: {result.outcome}: {result.reason}",
        "bold red",
    )
    say(f"   {replay_command(result)}", "cyan")
    say(f"   {find.folder}")
