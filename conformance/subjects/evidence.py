"""A failure folder's files, with the part that only a target can give."""

from collections.abc import Mapping, Sequence

from opconform.harness.failure_folder import failure_files
from opconform.harness.judge import Trial


def evidence(trial: Trial, versions: Mapping[str, str], remarks: Sequence[str] = ()) -> dict[str, bytes]:
    return failure_files(trial, versions, "", remarks)
