"""What other packages add through entry points."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from opconform.harness.errors import BenchError

COMPILERS, TARGETS, OPERATORS = (f"opconform.{kind}" for kind in ("compilers", "targets", "operators"))


@cache
def plugins(group: str) -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in sorted(entry_points(group=group), key=lambda entry: entry.name)}


def load_plugin(group: str, name: str) -> Any:
    entry = plugins(group)[name]
    try:
        return entry.load()
    except Exception as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        raise BenchError(f"the plug-in {name} ({entry.value}) did not load: {cause}") from None
