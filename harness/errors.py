"""The two errors that end a command, and the lookup of names that users type."""

from collections.abc import Iterable
from difflib import get_close_matches


class UsageError(Exception):
    """Wrong use or bad input: exit status 2. The message is one line that names the cause."""


class BenchError(Exception):
    """The bench cannot work, which says nothing about the compiler: exit status 3."""


def unknown(kind: str, name: str, known: Iterable[str]) -> UsageError:
    """The error for a name that is not among `known`, with the near matches."""
    by_lower = {candidate.lower(): candidate for candidate in known}
    near = [by_lower[match] for match in get_close_matches(name.lower(), by_lower, n=3)]
    if near:
        return UsageError(f"unknown {kind} {name!r}; did you mean {' or '.join(near)}?")
    choices = sorted(by_lower.values())
    listed = ", ".join(choices[:12]) + (", ..." if len(choices) > 12 else "")
    return UsageError(f"unknown {kind} {name!r}" + (f"; choose from {listed}" if choices else ""))


def choose(kind: str, name: str, known: Iterable[str]) -> str:
    """The spelling in `known` of a name typed in any letter case."""
    by_lower = {candidate.lower(): candidate for candidate in known}
    if name.lower() not in by_lower:
        raise unknown(kind, name, by_lower.values())
    return by_lower[name.lower()]
