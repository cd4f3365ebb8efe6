"""Runs one NPU job in an isolated child, as the weight decoder can end its process."""

from opconform.harness.interfaces import Failure
from opconform.targets.sim import run_stream
from opconform.targets.sim.errors import Stop


def run_job(
    npu: str, commands: bytes, regions: list[tuple[int, int]], memory: dict[int, bytes]
) -> tuple[list[str], dict[int, bytes]] | Failure:
    """The model's notes, and the pieces of `memory` that changed. A region is an address and a size."""
    pieces = {start: bytearray(data) for start, data in memory.items()}
    views = []
    for address, size in regions:
        start = max(start for start in pieces if start <= address)
        views.append(memoryview(pieces[start])[address - start :][:size])
    try:
        notes = run_stream(npu, commands, views)
    except Stop as stop:
        return Failure(stop.cause, str(stop))
    return notes, {start: bytes(data) for start, data in pieces.items() if data != memory[start]}
