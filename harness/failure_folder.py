"""A failure folder: all that a compiler engineer needs to see a fault, with or without opconform."""

import codecs
import hashlib
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, field

from opconform.harness.bench import Setup
from opconform.harness.errors import UsageError
from opconform.harness.graph import ABSENT, Graph, Tensor, TensorSet
from opconform.harness.interfaces import TFLITE, Artifact, Build, Execution
from opconform.harness.judge import Trial
from opconform.harness.result import Result

FORMAT = 1
MODEL, RECORD, REPORT, PRIVATE_NOTICE = "model.tflite", "failure.json", "report.md", "PRIVATE.txt"
PRIVATE = "private"
"""The tag of a case that holds a user's weights or data."""
PRIVATE_TEXT = b"This folder holds weights or data of your own model. Do not publish it unless you mean to.\n"

_MOST_LAYERS_SHOWN = 12
_SIM_NOTE = " (a functional model of the NPU, not hardware)"


class FailureRecord(Struct, kw_only=True):
    format: int = FORMAT
    setup: Setup
    build: Build
    versions: dict[str, str] = field(default_factory=dict)
    option_files: dict[str, str] = field(default_factory=dict)
    """For each compiler option that names a file, the name of its copy in the folder."""
    result: Result


def folder_name(result: Result) -> str:
    """Short, safe on any file system, and the same for the same case and set-up on every machine."""
    identity = (result.case, result.layer, result.compiler, result.npu, result.target, result.reference)
    digest = hashlib.sha256(msgspec.json.encode((identity, result.options), order="sorted")).hexdigest()
    operators = re.sub(r"[^a-z0-9_]+", "-", "-".join(result.ops[:3]).lower())[:40].strip("-")
    return f"{operators or 'model'}-{digest[:12]}"


def tensor_file(role: str, position: int, sample: int = 0) -> str:
    """The name of an `input`, `expected` or `actual` tensor. The first sample is a failing one."""
    return f"{f'sample{sample}_' if sample else ''}{role}_{position}.bin"


def failure_files(
    trial: Trial, versions: Mapping[str, str], listing: str = "", remarks: Sequence[str] = ()
) -> dict[str, bytes]:
    """The folder's files by name. `listing` is that of the NPU operations; `remarks` end the report."""
    case, compiled = trial.case, trial.compiled
    files = {MODEL: case.model} | _tensor_files(trial)
    if isinstance(compiled, Artifact) and not case.graph.is_compiled:
        files["compiled.tflite" if compiled.kind == TFLITE else "compiled.bin"] = compiled.data
    texts = {
        "compiler.log": compiled.log,
        "target.log": trial.executed.log if trial.executed else "",
        "npu_operations.txt": listing,
    }

    record = FailureRecord(
        setup=trial.bench.setup,
        build=trial.bench.compiler.build,
        versions=dict(versions),
        result=trial.result,
    )
    # A record of a crash has only the set-up's options, and a replay needs the case's too.
    record.result = msgspec.structs.replace(trial.result, options=case.options | trial.result.options)
    command = [] if case.graph.is_compiled else trial.bench.compiler.command(case)
    for name, content in trial.bench.compiler.files(case).items():
        files[name] = content
        if (option := Path(name).stem) in record.result.options:
            record.option_files[option] = name
    if command:
        texts["command.sh"] = f"{shlex.join(command)}\n"
    texts[REPORT] = _report(trial, record, command, remarks)

    files |= {name: text.encode(errors="replace") for name, text in texts.items() if text}
    files[RECORD] = msgspec.json.format(msgspec.json.encode(record)) + b"\n"
    # First, so that the data is never on disk without it.
    return ({PRIVATE_NOTICE: PRIVATE_TEXT} if PRIVATE in case.tags else {}) | files


def read_record(folder: Path) -> FailureRecord | None:
    """None for a folder that has only a model and tensors."""
    path = folder / RECORD
    if not path.exists():
        return None
    try:
        content = path.read_bytes().removeprefix(codecs.BOM_UTF8)
        version = msgspec.json.decode(content, type=dict[str, Any]).get("format")
        if version != FORMAT:
            raise UsageError(f"{folder} has format {version}, and this opconform reads format {FORMAT}")
        return msgspec.json.decode(content, type=FailureRecord)
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    except msgspec.DecodeError as error:
        raise UsageError(f"{path} is damaged: {error}") from None


def describe_layers(graph: Graph) -> list[str]:
    """A line for each operator, with its tensors and options."""
    lines = []
    for operator in graph.operators:
        inputs, outputs = (
            ", ".join(describe_tensor(graph.tensors[index]) for index in indices if index != ABSENT)
            for indices in (operator.inputs, operator.outputs)
        )
        options = " ".join(f"{name}={value}" for name, value in (operator.options or {}).items())
        lines.append(f"{operator.name}({inputs}) -> {outputs} {options}".rstrip())
    return lines


def describe_tensor(tensor: Tensor) -> str:
    return f"{'const ' if tensor.data else ''}{tensor.dtype}[{','.join(map(str, tensor.shape))}]"


def _tensor_files(trial: Trial) -> dict[str, bytes]:
    sets: dict[str, list[TensorSet]] = {"input": trial.case.input_sets}
    if isinstance(trial.expected, Execution):
        sets["expected"] = trial.expected.output_sets
    if isinstance(trial.executed, Execution):
        sets["actual"] = trial.executed.output_sets
    pairs = zip(sets.get("expected", ()), sets.get("actual", ()), strict=False)
    first = next((sample for sample, (right, got) in enumerate(pairs) if right != got), 0)
    return {
        tensor_file(role, position, sample): data
        for role, samples in sets.items()
        for sample, tensors in enumerate([*samples[first:], *samples[:first]])
        for position, data in enumerate(tensors)
    }


def _report(trial: Trial, record: FailureRecord, command: list[str], remarks: Sequence[str]) -> str:
    result, build = trial.result, record.build
    layers = describe_layers(trial.case.graph)
    if len(layers) > _MOST_LAYERS_SHOWN:
        layers[_MOST_LAYERS_SHOWN:] = [f"... and {len(layers) - _MOST_LAYERS_SHOWN} more"]
    subject = " + ".join(result.ops) if len(result.ops) <= 4 else f"a model of {len(result.ops)} operators"
    compiler = "a compiled file" if trial.case.graph.is_compiled else f"{build.core} {build.version}"
    versions = ", ".join(f"{name} {version}" for name, version in (record.versions | build.details).items())
    lines = [f"# {subject}: {result.outcome} with {compiler} for {result.npu}", ""]
    lines += [f"    {result.reason}", ""] if result.reason else []
    lines += ["## Model", "", *(f"    {layer}" for layer in layers), "", "## To reproduce", ""]
    if command:
        lines += [f"    {shlex.join(command)}", ""]
    if trial.executed:
        lines += [
            "Run the compiled model on `input_N.bin`, and compare its outputs with `expected_N.bin`. "
            "They are raw little-endian tensors, in the model's order.",
            "",
        ]
    if result.differences:
        lines += ["| Output | Position | Expected | Actual |", "|---|---|---|---|"]
        lines += [f"| {' | '.join(map(str, row))} |" for row in result.differences] + [""]
    lines += ["With opconform, in this folder: `opconform replay .`", "", "## Set-up", ""]
    if trial.executed:
        lines.append(
            f"- Ran on: {result.board or result.target}{_SIM_NOTE if result.target == 'sim' else ''}"
        )
    lines += [f"- Expected outputs: {result.reference}", f"- Versions: {versions}"]
    if result.flaky:
        lines.append("- The output comes and goes between runs.")
    if result.known_fault:
        lines.append(f"- Known fault: {result.known_fault}")
    lines += [f"- {line}" for line in (*result.notes, *remarks)]
    return "\n".join(lines) + "\n"
