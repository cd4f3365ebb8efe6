"""Runs in Vela's process. It imports nothing of opconform, so it serves any release's environment."""

import tempfile
from pathlib import Path
from typing import Any

from ethosu.vela import vela

Compiled = tuple[bytes | None, dict[str, int]]
"""The compiled model, or None if Vela gave up cleanly, and Vela's figures."""

_regor_calls: dict[tuple[str, ...], tuple[tuple[Any, ...], dict[str, Any]]] = {}


def compile_with_main(arguments: tuple[str, ...], model: bytes) -> Compiled:
    """What the `vela` command does, without the start-up."""
    with tempfile.TemporaryDirectory(prefix="opconform-") as folder:
        source, output = Path(folder, "model.tflite"), Path(folder, "model_vela.tflite")
        source.write_bytes(model)
        try:
            status = vela.main([str(source), "--output-dir", folder, *arguments])
        except SystemExit as stop:
            status = stop.code
        return output.read_bytes() if not status and output.exists() else None, {}


def compile_with_regor(arguments: tuple[str, ...], model: bytes) -> Compiled:
    """Call the C++ core as `main` does, which saves nine tenths of the time."""
    from ethosu import regor

    if arguments not in _regor_calls:
        _record_regor_call(regor, arguments, model)
    if arguments not in _regor_calls:
        return None, {}
    (accelerator, *rest), keywords = _regor_calls[arguments]
    compiled = regor.compile(accelerator, model, *rest, **keywords)
    return bytes(compiled.model), {"cycles": int(compiled.perf_report.totalCycles)}


class _Recorded(Exception):
    pass


def _record_regor_call(regor: Any, arguments: tuple[str, ...], model: bytes) -> None:
    def record(accelerator: str, network: object, *rest: Any, **keywords: Any) -> None:
        _regor_calls[arguments] = (accelerator, *rest), keywords
        raise _Recorded

    original, regor.compile = regor.compile, record
    try:
        compile_with_main(arguments, model)
    except _Recorded:
        pass
    finally:
        regor.compile = original
