"""From selected cases to the chunks that are still to do."""

from collections import Counter
from collections.abc import Sequence
from hashlib import blake2b
from math import ceil
from pathlib import Path

from msgspec import Struct

from opconform.engine.messages import Chunk
from opconform.harness.bench import Setup
from opconform.harness.errors import UsageError
from opconform.harness.run_folder import RunInfo, read_results

Tally = Counter[tuple[int, str, bool]]

_CHUNKS_PER_WORKER = 8
_SAME_ON_RESUME = {
    "command": "command",
    "seed": "--seed",
    "ops": "--op",
    "shard": "--shard",
    "selection": "plan",
    "setups": "set-up",
    "builds": "compiler build",
    "versions": "version of a tool",
    "known_faults": "set of known faults",
    "claims": "--claims",
}


class _Key(Struct):
    case: str
    compiler: str
    npu: str
    outcome: str
    known: bool
    confirms: str | None = None


def digest(ids: Sequence[str]) -> str:
    return blake2b("\n".join(ids).encode(), digest_size=8).hexdigest()


def check_same_run(folder: Path, earlier: RunInfo, wanted: RunInfo) -> None:
    """Records of two different runs must never meet in one folder."""
    for note in earlier.known_faults.values():
        note.reached = False
    for field, what in _SAME_ON_RESUME.items():
        if getattr(earlier, field) != getattr(wanted, field):
            raise UsageError(f"cannot resume {folder}: it was started with another {what}")


def recorded(folder: Path, setups: Sequence[Setup]) -> tuple[dict[str, set[int]], Tally]:
    """For each case, the set-ups that have their record; and the tally of all records."""
    numbers = {(setup.compiler, setup.npu): number for number, setup in enumerate(setups)}
    done: dict[str, set[int]] = {}
    tally: Tally = Counter()
    for record in read_results(folder, _Key):
        number = numbers[record.compiler, record.npu]
        if not record.confirms:
            done.setdefault(record.case, set()).add(number)
        tally[number + len(setups) * bool(record.confirms), record.outcome, record.known] += 1
    return done, tally


def make_chunks(
    ids: Sequence[str], done: dict[str, set[int]], setups: int, batch: int, workers: int
) -> list[Chunk]:
    """Chunks in the order of `ids`, small enough that all workers end at about the same time."""
    pending: dict[tuple[int, ...], list[str]] = {}
    for case in ids:
        if missing := tuple(number for number in range(setups) if number not in done.get(case, ())):
            pending.setdefault(missing, []).append(case)
    size = max(1, min(batch, ceil(sum(map(len, pending.values())) / (workers * _CHUNKS_PER_WORKER))))
    return [
        Chunk.of(cases[start : start + size], missing)
        for missing, cases in pending.items()
        for start in range(0, len(cases), size)
    ]
