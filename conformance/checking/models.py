"""The models that `check` was pointed at."""

from collections.abc import Sequence
from pathlib import Path

from opconform.harness.case import Case
from opconform.harness.errors import UsageError
from opconform.harness.failure_folder import MODEL, tensor_file
from opconform.harness.judge import NEEDS_VARIETY
from opconform.harness.run_folder import INFO, RESULTS
from opconform.subjects.load import load_file_or_folder, name_of


def find_models(paths: Sequence[Path]) -> list[Path]:
    """Files, and folders that hold a model with its samples. Any other folder is searched."""
    found: list[Path] = []
    for path in paths:
        if not (inside := _models_in(path, set())):
            raise UsageError(f"{path} holds no .tflite file")
        found += inside
    return list(dict.fromkeys(found))


def _models_in(path: Path, searched: set[Path]) -> list[Path]:
    if not path.is_dir() or all((path / name).exists() for name in (MODEL, tensor_file("input", 0))):
        return [path]
    if path.resolve() in searched:  # Links can form a loop.
        return []
    searched.add(path.resolve())
    return [
        model
        for entry in sorted(path.iterdir())
        if not entry.name.startswith(".") and (_is_plain_folder(entry) or entry.suffix.lower() == ".tflite")
        for model in _models_in(entry, searched)
    ]


def _is_plain_folder(path: Path) -> bool:
    """Not an earlier run, whose failure folders hold models too. Training tools also write a run.json."""
    return path.is_dir() and not all((path / name).exists() for name in (INFO, RESULTS))


def load_case(path: Path, inputs: Sequence[Path], expected: Sequence[Path]) -> Case:
    case = load_file_or_folder(path, inputs, expected).case
    case.id = name_of(path)
    if case.expected is None and NEEDS_VARIETY not in case.tags:
        case.tags = [*case.tags, NEEDS_VARIETY]
    return case
