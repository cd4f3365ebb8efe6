"""Writes the reports into a folder, and never over a file that is not one of them."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from opconform.harness.errors import UsageError
from opconform.harness.run_folder import INFO, write_whole
from opconform.reports import junit, page, supported_ops, tables
from opconform.reports.report import Report


class Document(NamedTuple):
    name: str
    render: Callable[[Report], bytes]
    signature: str
    """Text near the start, by which a file is known to be ours."""


DOCUMENTS = {
    "md": Document("SUPPORTED_OPS.md", supported_ops.supported_ops, supported_ops.SIGNATURE),
    "html": Document("index.html", page.page, page.SIGNATURE),
    "junit": Document("junit.xml", junit.junit, junit.SIGNATURE),
    "json": Document("matrix.json", tables.matrix_json, tables.JSON_SIGNATURE),
    "csv": Document("matrix.csv", tables.matrix_csv, tables.CSV_SIGNATURE),
}


def write_reports(report: Report, folder: Path, kinds: Iterable[str] = DOCUMENTS) -> None:
    documents = [DOCUMENTS[kind] for kind in kinds]
    if (folder / INFO).exists() and [run.resolve() for run in report.runs.folders] != [folder.resolve()]:
        raise UsageError(f"{folder} is a run with reports of its own; give another --out")
    for document in documents:
        _refuse_foreign(folder / document.name, document.signature)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"cannot write to {folder}: {error.strerror}") from None
    for document in documents:
        write_whole(folder / document.name, document.render(report))


def _refuse_foreign(path: Path, signature: str) -> None:
    if not os.path.lexists(path):
        return
    if path.is_file():
        with path.open("rb") as file:
            if signature.encode() in file.read(1024):
                return
    raise UsageError(f"{path} was not written by opconform; move it, or give another --out")
