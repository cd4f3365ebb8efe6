"""The way of a case: compile, run, compare. Only this module assigns outcomes."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from zlib import crc32

from opconform.harness.bench import Bench
from opconform.harness.case import Case
from opconform.harness.compare import Comparison, compare, is_uninformative
from opconform.harness.compilers.tflm import TFLITE_MICRO, Tflm
from opconform.harness.errors import BenchError
from opconform.harness.facts import Facts, graph_facts
from opconform.harness.interfaces import Artifact, Cause, Execution, Failure, Job, Tolerance
from opconform.harness.layers import layer_cases
from opconform.harness.placement import tflite_artifact
from opconform.harness.references.reference import Reference
from opconform.harness.result import Outcome, Result

NEEDS_VARIETY = "needs-variety"
"""Tags a case whose data was not designed, so that equal outputs may prove nothing."""

_RERUNS = 2
_OUTCOMES = {
    Cause.UNSUPPORTED: Outcome.REFUSED,
    Cause.CALLED_INVALID: Outcome.CRASH,
    Cause.COMPILER_BROKE: Outcome.CRASH,
    Cause.PROGRAM_BROKE: Outcome.FAULT,
    Cause.KERNEL_REFUSED: Outcome.UNCHECKED,
    Cause.CANNOT_TELL: Outcome.UNCHECKED,
    Cause.BENCH_BROKE: Outcome.ERROR,
}


@dataclass(slots=True)
class Trial:
    """One case on one bench: the record, and the evidence behind it."""

    case: Case
    bench: Bench
    result: Result
    compiled: Artifact | Failure
    executed: Execution | Failure | None = None
    expected: Execution | Failure | None = None


def judge(
    cases: Sequence[Case], benches: Sequence[Bench], artifacts: Sequence[Artifact] | None = None
) -> list[Trial]:
    """A trial for each case on each bench, bench by bench. `artifacts` reruns bytes compiled earlier."""
    facts = [graph_facts(case.graph) for case in cases]
    answers: dict[tuple[str, int], Execution | Failure] = {}
    trials = []
    for bench in benches:
        compiled = _compile(cases, bench) if artifacts is None else artifacts
        batch = [
            Trial(case, bench, _blank_result(case, bench, case_facts), artifact)
            for case, case_facts, artifact in zip(cases, facts, compiled, strict=True)
        ]
        runnable = [trial for trial in batch if isinstance(trial.compiled, Artifact)]
        for trial, execution in zip(runnable, _execute(runnable, bench), strict=True):
            trial.executed = execution
        _ask(bench.reference, [trial for trial in batch if _needs_answer(trial)], answers)
        for trial in batch:
            _assign_outcome(trial)
            if isinstance(trial.executed, Failure) and trial.executed.cause is Cause.KERNEL_REFUSED:
                _review_refusal(trial)
        _review_mismatches([trial for trial in batch if trial.result.outcome is Outcome.MISMATCH], bench)
        if bench.target and TFLITE_MICRO in bench.target.kinds:
            for trial in batch:
                if trial.result.failed and trial.result.cpu_operators and not trial.result.flaky:
                    _review_firmware(trial)
        trials += batch
    return trials


def _blank_result(case: Case, bench: Bench, facts: list[Facts]) -> Result:
    setup = bench.setup
    return Result(
        case=case.id,
        ops=[operator.name for operator in case.graph.operators],
        params=case.params,
        compiler=setup.compiler,
        options=setup.options,
        npu=setup.npu,
        target=setup.target,
        reference=setup.reference if case.expected is None else "given",
        placement=None,
        outcome=Outcome.ERROR,
        reason="",
        max_diff=None,
        flaky=False,
        known=False,
        dtype=facts[0].get("dtype", "") if facts else "",
        size=len(case.model) + sum(tensor.nbytes for tensor in case.graph.input_tensors),
        facts=facts,
        tags=case.tags,
    )


def _compile(cases: Sequence[Case], bench: Bench) -> list[Artifact | Failure]:
    fresh = iter(bench.compiler.compile([case for case in cases if not case.graph.is_compiled]))
    return [tflite_artifact(c.graph, c.model) if c.graph.is_compiled else next(fresh) for c in cases]


def _execute(trials: list[Trial], bench: Bench) -> Sequence[Execution | Failure]:
    if bench.target is None:
        return [Failure(Cause.CANNOT_TELL, "compiled only")] * len(trials)
    jobs = [
        Job(t.compiled, t.case.input_sets, t.case.graph.input_tensors, t.case.graph.output_tensors)
        for t in trials
        if isinstance(t.compiled, Artifact)
    ]
    return bench.target.run(jobs) if jobs else []


def _needs_answer(trial: Trial) -> bool:
    """Outputs need judging; a failure needs the right outputs for whoever will mend it."""
    last = trial.executed or trial.compiled
    blameless = (Cause.UNSUPPORTED, Cause.CANNOT_TELL, Cause.BENCH_BROKE)
    return not (isinstance(last, Failure) and last.cause in blameless)


def _ask(
    reference: Reference, trials: list[Trial], answers: dict[tuple[str, int], Execution | Failure]
) -> None:
    """Fill in the expected outputs. `answers` keeps them for the other benches."""
    cases = [trial.case for trial in trials if trial.case.expected is None]
    new = [case for case in cases if (reference.name, id(case)) not in answers]
    answers.update(zip([(reference.name, id(case)) for case in new], reference.run(new), strict=True))
    for trial in trials:
        given = trial.case.expected
        trial.expected = answers[reference.name, id(trial.case)] if given is None else Execution(given)


def _assign_outcome(trial: Trial) -> None:
    result, compiled, executed, expected = trial.result, trial.compiled, trial.executed, trial.expected
    if isinstance(compiled, Failure):
        rightly_called_invalid = compiled.cause is Cause.CALLED_INVALID and isinstance(expected, Failure)
        result.outcome = Outcome.REFUSED if rightly_called_invalid else _OUTCOMES[compiled.cause]
        result.reason = compiled.reason
        return

    result.placement, result.cpu_operators = compiled.placement, compiled.cpu_operators
    result.compiled = f"{crc32(compiled.data):08x}"
    result.options = compiled.options or result.options
    result.board = executed.board if executed else None
    if not isinstance(executed, Execution) or not isinstance(expected, Execution):
        failure = executed if isinstance(executed, Failure) else expected
        assert isinstance(failure, Failure)
        result.outcome, result.reason = _OUTCOMES[failure.cause], failure.reason
        return

    tolerance = trial.bench.compiler.tolerance
    found = _compare(trial, expected, tolerance)
    result.max_diff, result.differing, result.differences = found.max_diff, found.differing, found.differences
    result.notes = list(dict.fromkeys(executed.notes + expected.notes))
    if found.objection:
        result.outcome, result.reason = Outcome.MISMATCH, found.objection
        return
    if NEEDS_VARIETY in result.tags and is_uninformative(
        trial.case.graph.output_tensors, expected.output_sets
    ):
        result.outcome = Outcome.UNCHECKED
        result.reason = "the right outputs are constant or saturated, which proves nothing; give real --input"
        return
    if found.differing:
        result.notes.append(f"within the tolerance of {tolerance.steps}: {tolerance.reason}")
    result.outcome = Outcome.FALLBACK if compiled.cpu_operators else Outcome.PASS
    result.reason = "; ".join(dict.fromkeys(f"{cpu.op}: {cpu.reason}" for cpu in compiled.cpu_operators))


def _compare(trial: Trial, expected: Execution, tolerance: Tolerance) -> Comparison:
    assert isinstance(trial.executed, Execution)
    outputs = trial.case.graph.output_tensors
    return compare(outputs, expected.output_sets, trial.executed.output_sets, tolerance)


def _review_mismatches(trials: list[Trial], bench: Bench) -> None:
    """Before the compiler is blamed: does the output come and go, and does the other reference agree?"""
    if bench.target and not bench.target.deterministic:
        with suppress(BenchError):  # A target that has just died must not cost the results that it gave.
            for _ in range(_RERUNS):
                for trial, again in zip(trials, _execute(trials, bench), strict=True):
                    if isinstance(again, Execution) and isinstance(trial.executed, Execution):
                        trial.result.flaky |= again.output_sets != trial.executed.output_sets

    second = bench.reference.second_opinion()
    open_trials = [trial for trial in trials if trial.case.expected is None and not trial.result.flaky]
    for trial, opinion in zip(open_trials, second.run([trial.case for trial in open_trials]), strict=True):
        if isinstance(opinion, Execution) and not _compare(trial, opinion, Tolerance()).objection:
            trial.result.outcome = Outcome.DISPUTED
            trial.result.reason = (
                f"equals {second.name}; against {bench.reference.name}, {trial.result.reason}"
            )
        elif bench.compiler.tolerance != Tolerance() and len(trial.case.graph.operators) > 1:
            _review_by_operator(trial)


def _review_by_operator(trial: Trial) -> None:
    """A tolerance is a contract for each operator, and later operators can enlarge what it allows."""
    result = trial.result
    alone = [t.result for t in judge(layer_cases(trial.case, trial.bench.setup), [trial.bench])]
    if failed := next((layer for layer in alone if layer.failed), None):
        result.reason += f"; {failed.ops[0]} alone fails too"
    elif broken := next((layer for layer in alone if layer.outcome is Outcome.ERROR), None):
        result.outcome, result.reason = Outcome.ERROR, broken.reason
    elif result.max_diff is not None and any(
        layer.differing and facts["consumers"] for layer, facts in zip(alone, result.facts, strict=False)
    ):
        result.outcome = Outcome.UNCHECKED
        result.reason = "no operator alone exceeds the tolerance, and their roundings add up"


def _review_refusal(trial: Trial) -> None:
    """The compiler spoilt a CPU operator if the same target runs them all as they are in the source."""
    case, result, bench = trial.case, trial.result, trial.bench
    has_new_operator = any(cpu.index is None for cpu in result.cpu_operators)
    if case.graph.is_compiled or has_new_operator or not isinstance(trial.expected, Execution):
        return
    source = replace(trial, compiled=tflite_artifact(case.graph, case.model))
    if isinstance(_execute([source], bench)[0], Execution):
        result.outcome = Outcome.FAULT
        result.reason = (
            f"a CPU operator runs in the source model but not in the compiled one: {result.reason}"
        )


def _review_firmware(trial: Trial) -> None:
    """What a compiler leaves to the CPU runs on the firmware's kernels, which have faults of their own.

    The compiler is excused only if such a kernel fails in the same way alone, and its own layers do not.
    """
    if trial.case.graph.is_compiled:
        return
    bench, result = trial.bench, trial.result
    layers, left = layer_cases(trial.case, bench.setup), {cpu.index for cpu in result.cpu_operators}
    on_cpu = [case for index, case in enumerate(layers) if index in left]
    others = [case for index, case in enumerate(layers) if index not in left]
    try:
        alone = [layer.result for layer in judge(on_cpu, [replace(bench, compiler=Tflm(bench.setup))])]
        culprit = next((layer for layer in alone if _fails_alike(layer, result)), None)
        if culprit is None or any(layer.result.failed for layer in judge(others, [bench])):
            return
    except BenchError as error:
        result.outcome, result.reason = Outcome.ERROR, str(error)
        return
    result.outcome = Outcome.UNCHECKED
    result.reason = f"the firmware's {culprit.ops[0]} kernel fails without the compiler too: {culprit.reason}"


def _fails_alike(layer: Result, whole: Result) -> bool:
    """Wrong values cannot be compared, since a kernel that skips outputs leaves what the arena held."""
    if layer.flaky or layer.outcome is not whole.outcome:
        return False
    return whole.outcome is Outcome.MISMATCH or layer.reason == whole.reason
