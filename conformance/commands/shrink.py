"""opconform shrink: reduce a failing case or model to a small one."""

from argparse import ArgumentParser, Namespace
from math import prod
from pathlib import Path

from opconform.commands.replay import exit_status
from opconform.harness.case import Case
from opconform.harness.errors import UsageError
from opconform.harness.failure_folder import describe_layers
from opconform.harness.judge import judge
from opconform.harness.patterns.rule import counted
from opconform.harness.replay_command import replay_command
from opconform.harness.result import Outcome, Result
from opconform.known_faults import KnownFaults
from opconform.setups.arguments import duration, output_folder
from opconform.setups.benches import describe, open_benches
from opconform.shrinking import shrink_case
from opconform.shrinking.specs import spec_of
from opconform.subjects.evidence import evidence
from opconform.subjects.lines import console, say, say_folder, say_trial
from opconform.subjects.load import add_subject_arguments, read_subject, subject_setups
from opconform.tracing.activations import why_uncuttable


def add_arguments(parser: ArgumentParser) -> None:
    add_subject_arguments(parser)
    parser.add_argument("--time", type=duration, default=300.0, help="stop reducing after this (default: 5m)")
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="the failure folder to write (default: a new one in opconform-runs/)",
    )


def run(arguments: Namespace) -> int:
    subject = read_subject(arguments)
    case = subject.case
    if not spec_of(case) and (why := why_uncuttable(case.graph)):
        raise UsageError(f"{case.id} cannot be shrunk, as {why}")
    setups, config = subject_setups(subject, arguments)
    if len(setups) > 1:
        raise UsageError("shrink takes one --compiler and one --npu")
    if (
        arguments.out
        and arguments.out.exists()
        and (not arguments.out.is_dir() or any(arguments.out.iterdir()))
    ):
        raise UsageError(f"{arguments.out} is not an empty folder; give another --out")

    with open_benches(setups, config) as (bench,):
        info = describe([bench], "shrink")
        with console().status("Shrinking"):
            shrunk = shrink_case(case, bench, arguments.time, KnownFaults.load(info.builds))
        if shrunk is None:
            (trial,) = judge([case], [bench])
            say_trial(trial)
            say(f"Nothing to shrink: {_why_not(trial.result)}.")
            return exit_status(trial)
        trial = shrunk.trial
        files = evidence(trial, info.versions, shrunk.remarks)

    folder = output_folder(arguments.out, "shrink")
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        with (folder / name).open("xb") as file:
            file.write(content)
    say(f"From {_size(case)} to {_size(trial.case)}:", "bold")
    for layer in describe_layers(trial.case.graph):
        say(f"  {layer}")
    say_trial(trial)
    for remark in shrunk.remarks:
        say(remark)
    if trial.case.params:
        say(replay_command(trial.result), "cyan")
    say_folder("Failure folder", folder, trial)
    return 1


def _why_not(result: Result) -> str:
    if result.failed:
        return "it differs only from the given outputs, and not from the reference's"
    unjudged = result.outcome in (Outcome.UNCHECKED, Outcome.ERROR)
    return "its outputs were not judged" if unjudged else "it does not fail"


def _size(case: Case) -> str:
    elements = sum(prod(tensor.shape) for tensor in case.graph.input_tensors)
    return f"{counted(len(case.graph.operators), 'operator')} and {counted(elements, 'input element')}"
