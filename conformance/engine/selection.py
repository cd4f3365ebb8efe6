"""From selected cases to the chunks that are still to do."""

import shutil
from collections import Counter
from collections.abc import Sequence
from hashlib import blake2b
from math import ceil
from pathlib import Path

from msgspec import Struct

from opconform.engine.messages import Chunk
from opconform.generators.spec import parse_case_id
from opconform.harness.bench import Setup
from opconform.harness.errors import UsageError
from opconform.harness.failure_folder import folder_name
from opconform.harness.result import Outcome
from opconform.harness.run_folder import FAILURES, RunInfo, RunWriter, read_results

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
    for tool, version in wanted.versions.items():  # A twin that was dead at either time tells none.
        if earlier.versions.get(tool, version) != version:
            raise UsageError(f"cannot resume {folder}: it was started with another version of {tool}")


def forget_errors(writer: RunWriter) -> None:
    """A bench's error says nothing about its case, which is therefore still to do."""
    folder = writer.folder
    if errors := [result for result in read_results(folder) if result.outcome is Outcome.ERROR]:
        for result in errors:
            shutil.rmtree(folder / FAILURES / folder_name(result), ignore_errors=True)
        writer.rewrite(result for result in read_results(folder) if result.outcome is not Outcome.ERROR)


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


def coverage(ids: Sequence[str], done: dict[str, set[int]], setups: int) -> str:
    """What a run that ran out of time has covered, on all of its set-ups."""
    operators: dict[str, bool] = {}
    limits: list[bool] = []
    for case in ids:
        if "+" not in case:  # Sequences come last, and their operators have cases of their own.
            spec, covered = parse_case_id(case), len(done.get(case, ())) == setups
            operators[spec.ops[0]] = operators.get(spec.ops[0], False) or covered
            limits += [covered] if "limit" in spec.tags else []
    return (
        f"{sum(operators.values())} of {len(operators)} operators "
        f"and {sum(limits):,} of {len(limits):,} cases at limits"
    )


def make_chunks(
    ids: Sequence[str], done: dict[str, set[int]], setups: int, batch: int, workers: int, *, timed: bool
) -> list[Chunk]:
    """Chunks in the order of `ids`, small enough that all workers end at about the same time."""
    pending: dict[tuple[int, ...], list[str]] = {}
    for case in ids:
        if missing := tuple(number for number in range(setups) if number not in done.get(case, ())):
            pending.setdefault(missing, []).append(case)
    size = max(1, min(batch, ceil(sum(map(len, pending.values())) / (workers * _CHUNKS_PER_WORKER))))
    # Sorted, cases of one operator run together on warm CPU caches. But a time limit can cut a chunk short.
    arrange = list if timed else sorted
    return [
        Chunk.of(arrange(cases[start : start + size]), missing)
        for missing, cases in pending.items()
        for start in range(0, len(cases), size)
    ]
