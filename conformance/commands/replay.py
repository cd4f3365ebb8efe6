"""opconform replay: rerun a case or a failure folder."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from opconform.harness.judge import Trial, judge
from opconform.harness.result import Outcome
from opconform.harness.run_folder import RunWriter, encode_results
from opconform.known_faults import KnownFaults
from opconform.setups.benches import describe, open_benches
from opconform.subjects.evidence import save_evidence
from opconform.subjects.lines import say, say_folder, say_trial
from opconform.subjects.load import add_subject_arguments, read_subject, subject_setups


def add_arguments(parser: ArgumentParser) -> None:
    add_subject_arguments(parser)
    parser.add_argument("--out", type=Path, metavar="DIR", help="write the records and the evidence there")


def run(arguments: Namespace) -> int:
    subject = read_subject(arguments)
    with open_benches(*subject_setups(subject, arguments)) as benches:
        trials = judge([subject.case], benches)
        info = describe(benches, "replay")
        known = KnownFaults.load(info.builds)
        say(subject.case.id, "bold")
        if record := subject.record:
            build, result = record.build, record.result
            where = f"for {result.npu} on {result.target}"
            say(f"recorded: {result.outcome} with {build.core} {build.version} {where}", "dim")
        for trial in trials:
            known.mark_trial(trial)
            say_trial(trial)
        if arguments.out:
            info.cases, info.complete, info.known_faults = 1, True, known.notes()
            with RunWriter(arguments.out, info) as writer:
                for trial in trials:
                    trial.result.folder = save_evidence(writer, trial)
                    say_folder("Evidence", writer.folder / trial.result.folder, trial)
                writer.append(encode_results(trial.result for trial in trials))
    return max(map(exit_status, trials))


def exit_status(trial: Trial) -> int:
    """Someone who asks after one case wants to know whether it fails, even if that is no news."""
    outcome = trial.result.outcome
    unjudged = outcome is Outcome.UNCHECKED and trial.bench.target is not None
    return 3 if outcome is Outcome.ERROR or unjudged else int(trial.result.failed)
