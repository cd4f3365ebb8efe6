"""opconform check: compile, run and judge the user's own models, layer by layer."""

import re
import shlex
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from opconform.checking import records, table
from opconform.checking.models import find_models, load_case
from opconform.checking.no_compiler import claims_bench
from opconform.checking.verdict import BUDGETS, Verdict, conclude
from opconform.claims import Claims, load_claims
from opconform.harness.bench import Bench, Setup
from opconform.harness.case import Case
from opconform.harness.errors import UsageError
from opconform.harness.run_folder import RunWriter
from opconform.known_faults import KnownFaults
from opconform.reports.report import load_report
from opconform.reports.terminal import plain
from opconform.reports.write import write_reports
from opconform.setups.arguments import add_setup_arguments, output_folder
from opconform.setups.benches import describe, open_benches
from opconform.setups.config import Config, load_config
from opconform.subjects.evidence import mark_private
from opconform.subjects.lines import console, say, say_folder
from opconform.subjects.load import Subject, add_sample_arguments, subject_setups
from opconform.tracing.examination import examine

_STATUS_STYLES = {0: "bold green", 1: "bold red", 3: "bold magenta"}


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "models",
        nargs="+",
        type=Path,
        metavar="MODEL",
        help="a .tflite file, plain or compiled, or a folder of them",
    )
    add_sample_arguments(parser)
    add(
        "--claims",
        action="append",
        default=[],
        metavar="NAME|FILE",
        help="say where these claims would put each layer; with no --compiler or --target, compile nothing",
    )
    for key, name in BUDGETS.items():
        add(
            f"--max-{name}",
            dest=key,
            type=_size,
            metavar="SIZE",
            help=f"fail if the {name} needs more, such as 256k",
        )
    add("--out", type=Path, metavar="DIR", help="default: a new folder under opconform-runs/")
    add_setup_arguments(parser)


def run(arguments: Namespace) -> int:
    claims = [load_claims(name) for name in arguments.claims]
    budgets = {key: budget for key in BUDGETS if (budget := getattr(arguments, key))}
    claims_only = bool(claims) and not (arguments.compiler or arguments.target or budgets)
    # Every file is read once beforehand, so that a bad one is refused before any work is done.
    setups_by_model = {
        path: _setups(_load(path, arguments), arguments) for path in find_models(arguments.models)
    }
    setups = list({str(setup): setup for some in setups_by_model.values() for setup in some}.values())

    with ExitStack() as stack:
        benches = _benches(setups, load_config(arguments.config), claims_only, stack)
        info = describe(list(benches.values()), "check")
        known = KnownFaults.load(info.builds)
        info.cases, info.claims, info.known_faults = (
            len(setups_by_model),
            [c.name for c in claims],
            known.notes(),
        )
        writer = stack.enter_context(RunWriter(output_folder(arguments.out, "check"), info))
        mark_private(writer.folder)
        verdicts: list[tuple[str, Verdict]] = []
        for path, own in setups_by_model.items():
            case = _load(path, arguments)
            for npu in dict.fromkeys(setup.npu for setup in own):
                chosen = [benches[str(setup)] for setup in own if setup.npu == npu]
                verdict = _check(case, chosen, claims, budgets, known, writer)
                verdicts.append((f"{case.id} for {npu}", verdict))
        info.complete = True
        writer.save_info()
        write_reports(load_report([writer.folder]), writer.folder)

    for title, verdict in verdicts if len(verdicts) > 1 else ():
        for line in verdict.text.splitlines():
            say(f"{title}: {line}", _STATUS_STYLES[verdict.status])
    say(f"Records: {shlex.quote(str(writer.folder))}  (holds data of your models: do not publish it)")
    return max(verdict.status for _, verdict in verdicts)


def _size(text: str) -> int:
    match = re.fullmatch(r"([0-9]{1,12}(?:\.[0-9]+)?) ?(?:([km])i?)?b?", text.strip().lower())
    if not match or not (size := int(float(match[1]) * {"k": 2**10, "m": 2**20}.get(match[2], 1))):
        raise ArgumentTypeError(f"{text!r} is not a size such as 65536, 256k or 2m")
    return size


def _load(path: Path, arguments: Namespace) -> Case:
    return load_case(path, arguments.input, arguments.expected)


def _setups(case: Case, arguments: Namespace) -> list[Setup]:
    if case.graph.is_compiled and arguments.claims:
        raise UsageError(f"{case.id} is compiled already; claims need the model from before")
    setups, _ = subject_setups(Subject(case), arguments)
    return setups[:1] if case.graph.is_compiled else setups


def _benches(setups: list[Setup], config: Config, claims_only: bool, stack: ExitStack) -> dict[str, Bench]:
    benches = map(claims_bench, setups) if claims_only else stack.enter_context(open_benches(setups, config))
    return dict(zip(map(str, setups), benches, strict=True))


def _check(
    case: Case,
    benches: list[Bench],
    claims: Sequence[Claims],
    budgets: dict[str, int],
    known: KnownFaults,
    writer: RunWriter,
) -> Verdict:
    with console().status(plain(f"Checking {case.id}")):
        examinations = examine(case, benches)
        for found in examinations:
            records.add_advice(found)
            records.add_claims(found, claims)
            records.name_known_faults(found, known)
    table.print_heading(examinations)
    table.print_layers(examinations, [each.name for each in claims])
    for found in examinations:
        table.print_reasons(found, f"{found.whole.result.compiler}, " if len(examinations) > 1 else "")
        names = dict.fromkeys(result.known_fault for result in found.results if result.known_fault)
        table.print_known_faults({name: writer.info.known_faults[name].reason for name in names})
        folders = [(writer.folder / name, trial) for name, trial in records.save(found, writer)]
        for folder, trial in folders:
            say_folder(trial.case.id.removeprefix(case.id).lstrip(", ") or "whole model", folder, trial)
        if found.culprit:
            say(
                f"For a small case with synthetic weights: opconform shrink {shlex.quote(str(folders[0][0]))}"
            )
    verdict = conclude(examinations, budgets)
    for line in verdict.text.splitlines():
        say(f"Verdict: {line}", _STATUS_STYLES[verdict.status])
    say()
    return verdict
