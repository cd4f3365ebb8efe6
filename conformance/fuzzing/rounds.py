"""One round of fuzzing: draw some cases, and judge them. It depends on the seed and its number alone."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from hypothesis import Phase, given, seed
from msgspec import structs

from opconform.generators.build import build_case
from opconform.generators.nodes import resolve
from opconform.generators.spec import CaseSpec
from opconform.generators.strategies import case_specs
from opconform.harness.bench import Bench
from opconform.harness.judge import judge
from opconform.harness.result import Outcome, Result
from opconform.harness.run_folder import encode_results
from opconform.known_faults import KnownFaults
from opconform.shrinking.hypothesis_setup import independent_draws, quiet_settings

ROUND_SIZE = 200
_WARM_UP = ROUND_SIZE // 10
"""Hypothesis starts with the simplest cases, which are much the same in each round."""


@dataclass
class Judged:
    """One case on every set-up."""

    id: str
    lines: bytes = b""
    outcomes: Counter[str] = field(default_factory=Counter)
    suspects: list[Result] = field(default_factory=list)
    """For each failure that is not known, the record of the shortest start of the case that fails."""


def draw(ops: Sequence[str], run_seed: int, number: int) -> list[CaseSpec]:
    specs: list[CaseSpec] = []

    @seed(f"{run_seed}/{number}")
    @quiet_settings(ROUND_SIZE, Phase.generate)
    @given(case_specs(tuple(ops)))
    def collect(spec: CaseSpec) -> None:
        specs.append(spec)

    with independent_draws():
        collect()
    return list({spec.id: spec for spec in specs[_WARM_UP:]}.values())


def try_specs(specs: Sequence[CaseSpec], benches: Sequence[Bench], known: KnownFaults) -> list[Judged]:
    judged = {spec.id: Judged(spec.id) for spec in specs}
    by_id = {spec.id: spec for spec in specs}
    for trial in judge([build_case(spec) for spec in by_id.values()], benches):
        result = trial.result
        known.mark_trial(trial)
        entry = judged[result.case]
        if result.failed and not result.known:
            entry.suspects.append(_root(result, by_id[result.case], trial.bench, known))
        entry.outcomes["known" if result.known else result.outcome] += 1
        entry.lines += encode_results([result])
    return list(judged.values())


def _root(result: Result, spec: CaseSpec, bench: Bench, known: KnownFaults) -> Result:
    """Later operators magnify a rounding error, which would make one fault look like many."""
    if result.outcome is not Outcome.MISMATCH:
        return result
    nodes = [step.tidy() for step in resolve(spec.nodes)]
    starts = [build_case(structs.replace(spec, nodes=tuple(nodes[:count]))) for count in range(1, len(nodes))]
    for trial in judge(starts, [bench]):
        known.mark_trial(trial)
        if trial.result.outcome is Outcome.MISMATCH and not trial.result.known:
            return trial.result
    return result
