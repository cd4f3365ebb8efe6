"""Failure folders, with the part that only a target can give."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from opconform.harness.failure_folder import PRIVATE, PRIVATE_NOTICE, PRIVATE_TEXT, failure_files, folder_name
from opconform.harness.interfaces import TFLITE, Artifact
from opconform.harness.judge import Trial
from opconform.harness.run_folder import FAILURES, RunWriter
from opconform.targets.sim import list_operations


def evidence(trial: Trial, versions: Mapping[str, str], remarks: Sequence[str] = ()) -> dict[str, bytes]:
    compiled = trial.compiled
    uses_npu = isinstance(compiled, Artifact) and compiled.kind == TFLITE and compiled.placement != "cpu"
    listing = list_operations(compiled.data) if isinstance(compiled, Artifact) and uses_npu else ""
    return failure_files(trial, versions, listing, remarks)


def save_evidence(writer: RunWriter, trial: Trial, remarks: Sequence[str] = ()) -> str:
    """Write the failure folder into a run's, and give its path from there."""
    if PRIVATE in trial.case.tags:
        mark_private(writer.folder)
    subfolder = f"{FAILURES}/{folder_name(trial.result)}"
    writer.add_files(subfolder, evidence(trial, writer.info.versions, remarks))
    return subfolder


def mark_private(folder: Path) -> None:
    if not (notice := folder / PRIVATE_NOTICE).exists():
        notice.write_bytes(PRIVATE_TEXT)
