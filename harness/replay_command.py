"""The command that reruns a record's case on any machine."""

import shlex
from typing import Protocol

from opconform.harness.bench import Setup


class Replayable(Protocol):
    """A `Result`, or the slimmer `Record`."""

    case: str
    compiler: str
    npu: str
    target: str
    reference: str
    options: dict[str, str]


def replay_command(record: Replayable) -> str:
    return shlex.join(["opconform", "replay", record.case, *setup_arguments(record)])


def setup_arguments(record: Replayable) -> list[str]:
    """The options that give the record's set-up, without those that are the default."""
    default, words = Setup(), []
    for name in ("compiler", "npu", "target", "reference"):
        value = getattr(record, name)
        # Only Vela's default target is sim, and "given" outputs travel with the case.
        implied = value == getattr(default, name) and (name != "target" or record.compiler.startswith("vela"))
        if not implied and (name, value) != ("reference", "given"):
            words += [f"--{name}", value]
    for name, value in sorted(record.options.items()):
        words += ["--option", f"{name}={value}"]
    return words
