"""Calls Vela's C++ core directly. Like `worker`, it runs in Vela's environment.

It has a process of its own, without NumPy and Vela's Python, because Regor dies on one case in a
hundred, and a small process restarts in half the time.
"""

from typing import Any

from ethosu import regor

RegorCall = tuple[str, tuple[Any, ...], dict[str, Any]]
"""The arguments of `regor.compile` before the model, after it, and by name."""


def compile_with_regor(call: RegorCall, model: bytes) -> tuple[bytes, int]:
    """As Vela's `main` did for another model, which saves nine tenths of the time."""
    accelerator, rest, keywords = call
    compiled = regor.compile(accelerator, model, *rest, **keywords)
    return bytes(compiled.model), int(compiled.perf_report.totalCycles)
