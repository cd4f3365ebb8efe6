"""opconform bisect: the first release or commit of Vela in which a case changes, either way."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from contextlib import closing

from msgspec import structs

from opconform.bisecting.history import History, Step, history_between
from opconform.bisecting.search import first_change, verdict_between
from opconform.harness.bench import Setup
from opconform.harness.case import Case
from opconform.harness.compilers.vela.compiler import NAMES, Vela
from opconform.harness.errors import BenchError, UsageError, choose
from opconform.harness.judge import judge
from opconform.harness.result import Outcome, Result
from opconform.setups.benches import open_benches
from opconform.setups.config import Config
from opconform.subjects.load import add_subject_arguments, read_subject, subject_setups, trust_samples


def add_arguments(parser: ArgumentParser) -> None:
    for name, behaviour in (("--good", "is right"), ("--bad", "fails, or has lost its place on the NPU")):
        parser.add_argument(
            name,
            required=True,
            metavar="COMPILER",
            help=f"vela@VERSION, vela@CHECKOUT or vela@CHECKOUT@REVISION, with which the case {behaviour}",
        )
    add_subject_arguments(parser)


def run(arguments: Namespace) -> int:
    if arguments.compiler:
        raise UsageError("bisect takes its compilers from --good and --bad")
    ends = [_split(arguments.good), _split(arguments.bad)]
    subject = read_subject(arguments)
    if subject.case.graph.is_compiled:
        raise UsageError(f"{arguments.subject} is compiled already, so no release of Vela can change it")
    trust_samples(subject.case)
    history = history_between(*(build for _, build in ends))
    arguments.compiler = ["vela"]
    setups, config = subject_setups(subject, arguments)
    if len(setups) > 1:
        raise UsageError("bisect takes one --npu")
    setup = structs.replace(setups[0], compiler=_name_for_both(ends, setups[0]))
    _bisect(history, _Attempts(subject.case, setup, config))
    return 0


def _split(compiler: str) -> tuple[str, str]:
    core, _, build = compiler.partition("@")
    return choose("Vela", core, NAMES), build


def _name_for_both(ends: list[tuple[str, str]], setup: Setup) -> str:
    """One name that gives each end its core. With two, a change of core would be blamed on a release."""

    def core(name: str, build: str) -> str:
        with closing(Vela(f"{name}@{build}" if build else name, setup.npu, {}, setup.time_limit)) as vela:
            return vela.build.core

    if ends[0][0] == ends[1][0]:
        return ends[0][0]
    good, bad = (core(*end) for end in ends)
    if good == bad:
        return good
    if [good, bad] != [core("vela", build) for _, build in ends]:
        raise UsageError(
            f"--good is {good} and --bad is {bad}; name one core, or `vela` for each one's default"
        )
    return "vela"


class _Attempts:
    """The case on each step: run once, and shown as it is run."""

    def __init__(self, case: Case, setup: Setup, config: Config) -> None:
        self._case, self.setup, self._config = case, setup, config
        self._results: dict[Step, Result | None] = {}

    def required(self, step: Step, *, prove: bool = False) -> Result:
        setup = structs.replace(self.setup, compiler=f"{self.setup.compiler}@{step.build}")
        with open_benches([setup], self._config, prove=prove) as benches:
            result = judge([self._case], benches)[0].result
        if result.outcome is Outcome.ERROR:
            raise BenchError(result.reason)
        print(f"{step.title}: {_summary(result)}", flush=True)
        self._results[step] = result
        return result

    def optional(self, step: Step) -> Result | None:
        if step not in self._results:
            try:
                self.required(step)
            except (BenchError, UsageError) as error:
                print(f"{step.title}: skipped: {error}", flush=True)
                self._results[step] = None
        return self._results[step]


def _bisect(history: History, attempts: _Attempts) -> None:
    steps, unit = history.steps, history.unit
    good_step, bad_step = (steps[0], steps[-1]) if history.starts_good else (steps[-1], steps[0])
    print(f"{len(steps)} {unit}s of {attempts.setup}", flush=True)
    # Only the good end must give the known answer: the fault that is sought may spoil that case too.
    good, bad = attempts.required(good_step, prove=True), attempts.required(bad_step)
    is_bad = verdict_between(good, bad)
    if is_bad is None:
        advice = "; swap them" if verdict_between(bad, good) else ""
        raise UsageError(
            f"--good gives {good.outcome} and --bad gives {bad.outcome}, which is no worse{advice}"
        )
    skipped = []

    def has_changed(step: Step) -> bool | None:
        result = attempts.optional(step)
        verdict = is_bad(result) if result else None
        if verdict is None:
            skipped.append(step)
            return None
        return verdict == history.starts_good

    def fails_alike(step: Step) -> bool | None:
        result = attempts.optional(step)
        return None if not result or is_bad(result) is None else result.outcome is bad.outcome

    found = first_change(steps, has_changed)
    answers = [_answer(f"first {'bad' if history.starts_good else 'good'} {unit}", found)]
    first = attempts.optional(found[-1])
    if history.starts_good and bad.failed and first and first.outcome is not bad.outcome:
        later = first_change(steps[steps.index(found[-1]) :], fails_alike)
        answers.append(_answer(f"that is a {first.outcome}; the first {unit} with a {bad.outcome}", later))
    if skipped:
        answers.insert(0, f"skipped: {', '.join(step.title for step in sorted(skipped, key=steps.index))}")
    print("", *answers, sep="\n")


def _summary(result: Result) -> str:
    return f"{result.outcome} ({result.reason})" if result.reason else result.outcome


def _answer(what: str, candidates: Sequence[Step]) -> str:
    *untold, last = (step.title for step in candidates)
    return f"{what}: {last}" + (f", or before it one that was skipped: {', '.join(untold)}" if untold else "")
