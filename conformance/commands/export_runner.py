"""`opconform export-runner`: the sources that a board's firmware needs."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from opconform.harness.errors import UsageError
from opconform.targets.runner import PORTABLE


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "folder",
        type=Path,
        nargs="?",
        default=Path("opconform-runner"),
        help="where to write them (default: opconform-runner)",
    )


def run(arguments: Namespace) -> int:
    folder: Path = arguments.folder
    files = {folder / source.name: source.read_bytes() for source in sorted(PORTABLE.iterdir())}
    try:
        for path, content in files.items():
            if path.exists() and path.read_bytes() != content:
                raise UsageError(f"{path} exists and differs; remove it, or name another folder")
        folder.mkdir(parents=True, exist_ok=True)
        for path, content in files.items():
            path.write_bytes(content)
            print(path)
    except OSError as error:
        raise UsageError(f"cannot write to {error.filename}: {error.strerror}") from None
    print("Add these to the board's firmware, define opconform_infer and call opconform_serve.")
    return 0
