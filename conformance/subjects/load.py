"""From CASE, FOLDER or MODEL on the command line to a case, and the set-ups to try it on."""

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count, takewhile
from pathlib import Path

from packaging.version import InvalidVersion, Version

from opconform.harness.bench import Setup
from opconform.harness.case import Case
from opconform.harness.errors import UsageError
from opconform.harness.failure_folder import MODEL, PRIVATE, FailureRecord, read_record, tensor_file
from opconform.harness.graph import ITEM_SIZES, Graph, Tensor, TensorSet
from opconform.harness.judge import NEEDS_VARIETY
from opconform.harness.npus import DEFAULT_NPU
from opconform.harness.tflite import load_model
from opconform.setups.arguments import add_setup_arguments, read_setups
from opconform.setups.config import Config
from opconform.subjects.samples import generate_samples, read_samples

_STRIDED = ("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "AVERAGE_POOL_2D", "MAX_POOL_2D")


@dataclass
class Subject:
    case: Case
    record: FailureRecord | None = None
    """What a failure folder says of the failure and its set-up."""


def add_sample_arguments(parser: ArgumentParser) -> None:
    for option, text in (
        ("--input", "raw tensor bytes or .npy, in the model's order; repeat the order for more samples"),
        ("--expected", "the right outputs, in the same way (default: ask the reference)"),
    ):
        parser.add_argument(option, action="append", default=[], type=Path, metavar="FILE", help=text)


def add_subject_arguments(parser: ArgumentParser) -> None:
    """CASE|FOLDER|MODEL, its samples and the set-up, for `read_subject` and `subject_setups`."""
    parser.add_argument(
        "subject", metavar="CASE|FOLDER|MODEL", help="a case id, failure folder or .tflite file"
    )
    add_sample_arguments(parser)
    add_setup_arguments(parser)
    parser.set_defaults(reference=None)


def read_subject(arguments: Namespace) -> Subject:
    return load_subject(arguments.subject, arguments.input, arguments.expected)


def load_subject(text: str, inputs: Sequence[Path] = (), expected: Sequence[Path] = ()) -> Subject:
    # Unlike Path's, this test takes an id that is too long for a file name.
    if os.path.lexists(text) or text.lower().endswith(".tflite") or os.sep in text:
        return load_file_or_folder(Path(text), inputs, expected)
    if inputs or expected:
        raise UsageError("a case id brings its own data; --input and --expected are for models")
    from opconform.generators.build import build_case
    from opconform.generators.spec import parse_case_id
    from opconform.plans import load_operator_plugins

    load_operator_plugins()
    return Subject(build_case(parse_case_id(text)))


def load_file_or_folder(path: Path, inputs: Sequence[Path], expected: Sequence[Path]) -> Subject:
    if path.is_dir():
        return _load_folder(path, inputs, expected)
    return Subject(_load_model(path, name_of(path), inputs, expected))


def name_of(path: Path) -> str:
    """Records are UTF-8, which a file's name need not be."""
    return os.fsencode(path).decode(errors="replace")


def subject_setups(subject: Subject, arguments: Namespace) -> tuple[list[Setup], Config]:
    """The set-ups asked for. What was left out comes from the folder's record, if there is one."""
    arguments = Namespace(**vars(arguments))
    recorded = subject.record.setup if subject.record else None
    arguments.reference = arguments.reference or (recorded or Setup()).reference
    if recorded and not arguments.compiler:
        _refuse_local_build(recorded.compiler)
        arguments.compiler = [recorded.compiler]
        options = [
            f"{name}={subject.case.options.get(name, value)}" for name, value in recorded.options.items()
        ]
        arguments.option = options + arguments.option
        if not arguments.npu:
            arguments.target = arguments.target or recorded.target
    if subject.case.graph.is_compiled:
        if subject.case.expected is None:
            raise UsageError(
                f"{subject.case.id} is compiled already, so no reference can run it; "
                "give --input and --expected"
            )
        arguments.npu = [_npu_of(subject.case, arguments.npu or [])]
    return read_setups(arguments, [recorded.npu if recorded else DEFAULT_NPU])


def _npu_of(compiled: Case, asked: list[str]) -> str:
    from opconform.targets.sim import compiled_npu

    npu = compiled_npu(compiled.graph)
    if npu is None and len(asked) != 1:
        raise UsageError(f"{compiled.id} is compiled, but does not say for which NPU; give one --npu")
    if npu and (others := [name for name in asked if name.lower() != npu]):
        raise UsageError(f"{compiled.id} is compiled for {npu}, so --npu cannot be {others[0]}")
    return npu or asked[0]


def _refuse_local_build(compiler: str) -> None:
    """Building from a path runs its code, which a folder from someone else must not be able to ask for."""
    try:
        Version(compiler.partition("@")[2] or "0")
    except InvalidVersion:
        raise UsageError(f"the folder records the local build {compiler}; name it with --compiler") from None


def _load_model(path: Path, name: str, inputs: Sequence[Path], expected: Sequence[Path]) -> Case:
    model, graph = load_model(path)
    _require_usable(path, graph)
    if expected and not inputs and graph.inputs:
        raise UsageError("--expected needs the --input that it belongs to")
    input_sets = read_samples(inputs, graph.input_tensors, "input") if inputs else generate_samples(graph)
    right: list[TensorSet] | None = None
    if expected:
        right = read_samples(expected, graph.output_tensors, "output")
        if len(right) != len(input_sets):
            raise UsageError(f"there are {len(input_sets)} samples of input, but {len(right)} of output")
    tags = [PRIVATE] if right else [PRIVATE, NEEDS_VARIETY]
    return Case(id=name, model=model, graph=graph, input_sets=input_sets, expected=right, tags=tags)


def _require_usable(path: Path, graph: Graph) -> None:
    if not graph.operators or not graph.outputs:
        raise UsageError(f"{path}: the model has no {'outputs' if graph.operators else 'operators'}")
    ends: list[Tensor] = graph.input_tensors + graph.output_tensors
    if odd := next((tensor for tensor in ends if tensor.dtype not in ITEM_SIZES), None):
        raise UsageError(f"{path}: an input or output has the type {odd.dtype}, which is not supported")
    # TFLite Micro runs these without a word, so the compiler would get the blame.
    writers = {index: at for at, operator in enumerate(graph.operators) for index in operator.outputs}
    for at, operator in enumerate(graph.operators):
        if any(
            writers.get(index, -1) > at and not graph.tensors[index].variable for index in operator.inputs
        ):
            raise UsageError(f"{path}: layer {at} ({operator.name}) reads what only a later layer writes")
        options = operator.options or {}
        if operator.name in _STRIDED and min(options.get("stride_h", 0), options.get("stride_w", 0)) < 1:
            raise UsageError(f"{path}: layer {at} ({operator.name}) has no stride, or one below 1")


def _load_folder(folder: Path, inputs: Sequence[Path], expected: Sequence[Path]) -> Subject:
    if not (folder / MODEL).exists():
        raise UsageError(f"{folder} is not a failure folder: it has no {MODEL}")
    record = read_record(folder)
    own_samples = not inputs
    if own_samples:
        inputs = _tensor_files(folder, "input")
        # Outputs that came from a reference are asked for again, so that --reference has its say.
        if not expected and (record is None or record.result.reference == "given"):
            expected = _tensor_files(folder, "expected")
    case = _load_model(folder / MODEL, name_of(folder), inputs, expected)
    if record:
        result = record.result
        copies = {option: str(folder / Path(name).name) for option, name in record.option_files.items()}
        case.params, case.options = result.params, result.options | copies
        if own_samples:
            case.id, case.tags = result.case, result.tags
            if result.failed:
                trust_samples(case)
    return Subject(case, record)


def trust_samples(case: Case) -> None:
    """Samples on which a case has failed tell right from wrong, even if the right outputs are constant."""
    case.tags = [tag for tag in case.tags if tag != NEEDS_VARIETY]


def _tensor_files(folder: Path, role: str) -> list[Path]:
    def of_sample(sample: int) -> list[Path]:
        return list(takewhile(Path.exists, (folder / tensor_file(role, at, sample) for at in count())))

    return [path for paths in takewhile(bool, map(of_sample, count())) for path in paths]
