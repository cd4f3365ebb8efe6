"""The command that reruns a record's case on any machine."""

import shlex
from collections.abc import Collection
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
    in_the_id = record.case.partition("@")[2].split(",")[1:]
    return shlex.join(["opconform", "replay", record.case, *setup_arguments(record, in_the_id)])


def setup_arguments(record: Replayable, implied_options: Collection[str] = ()) -> list[str]:
    """The options that give the record's set-up, without those that are the default."""
    default, words = Setup(), []
    for name in ("compiler", "npu", "target", "reference"):
        value = getattr(record, name)
        # Only Vela's default target is sim, and "given" outputs travel with the case.
        implied = value == getattr(default, name) and (name != "target" or record.compiler.startswith("vela"))
        if not implied and (name, value) != ("reference", "given"):
            words += [f"--{name}", value]
    for name, value in sorted(record.options.items()):
        if (option := f"{name}={value}") not in implied_options:
            words += ["--option", option]
    return words
