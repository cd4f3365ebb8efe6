"""--confirm-on: reruns on a slow target the compiled bytes whose results matter most."""

import time
from argparse import Namespace
from collections.abc import Iterator, Sequence
from itertools import groupby, zip_longest
from pathlib import Path
from zlib import crc32

from msgspec import Struct, structs
from rich.console import Console

from opconform.engine.messages import Delivery
from opconform.engine.options import Budget
from opconform.engine.worker import Worker
from opconform.generators.build import build_case
from opconform.generators.spec import parse_case_id
from opconform.harness.bench import Bench, Setup
from opconform.harness.errors import UsageError
from opconform.harness.grouping import group_failures
from opconform.harness.judge import judge
from opconform.harness.records import Condenser
from opconform.harness.result import Outcome, Result
from opconform.harness.run_folder import encode_results, read_results
from opconform.setups.arguments import read_setups

_OF_EACH_GROUP = 3


class _Candidate(Struct, frozen=True):
    setup: int
    case: str
    compiled: str


def same_bytes_setups(arguments: Namespace, slow_benches: Sequence[Bench]) -> list[Setup]:
    """The sweep's set-ups: the slow target's NPUs, and the compiler options that it needs."""
    npus = list(dict.fromkeys(bench.setup.npu for bench in slow_benches))
    setups, _ = read_setups(Namespace(**vars(arguments) | {"npu": npus}))
    matched = []
    for setup, slow in zip(setups, slow_benches, strict=True):
        if slow.target is None or slow.setup.target == setup.target:
            raise UsageError(f"--confirm-on needs a target that runs cases, other than {setup.target}")
        matched.append(structs.replace(setup, options=setup.options | dict(slow.target.compiler_options)))
    return matched


def check_same_builds(benches: Sequence[Bench], slow_benches: Sequence[Bench]) -> None:
    """TVM, for one, makes other code for a Cortex-M than for the host."""
    for bench, slow in zip(benches, slow_benches, strict=False):
        if bench.compiler.build != slow.compiler.build:
            first, target = bench.setup, slow.setup.target
            raise UsageError(
                f"{first.compiler} makes other programs for {target} than for {first.target}, so there is "
                f"nothing to confirm; use --target {target}, perhaps with --time"
            )


def confirm(
    folder: Path,
    benches: Sequence[Bench],
    slow_benches: Sequence[Bench],
    packer: Worker,
    budget: Budget,
    console: Console,
) -> Iterator[Delivery]:
    """The records of the reruns, a batch at a time."""
    target = slow_benches[0].setup.target
    candidates, confirmed = _by_importance(folder, [bench.setup for bench in benches], target)
    pending = [each for each in candidates[: budget.cases] if (each.setup, each.case) not in confirmed]
    deadline = time.monotonic() + (budget.seconds or float("inf"))
    size = min(bench.target.batch_size for bench in slow_benches if bench.target)
    packer.get_ready()
    with console.status(f"Confirming on {target}"):
        for start in range(0, len(pending), size):
            batch = sorted(pending[start : start + size], key=lambda candidate: candidate.setup)
            for number, group in groupby(batch, lambda candidate: candidate.setup):
                yield _rerun(
                    list(group), benches[number], slow_benches[number], packer, len(benches) + number
                )
                if time.monotonic() > deadline:
                    return


def _rerun(candidates: list[_Candidate], first: Bench, slow: Bench, packer: Worker, setup: int) -> Delivery:
    delivery = Delivery(chunk=-1)
    trials = judge([build_case(parse_case_id(candidate.case)) for candidate in candidates], [slow])
    for candidate, trial in zip(candidates, trials, strict=True):
        result = trial.result
        result.confirms = first.setup.target
        if result.compiled != candidate.compiled:
            result.notes.append("the compiler gave other bytes than in the sweep, and those are what ran")
        packer.pack(trial, setup, delivery)
    delivery.lines = encode_results([trial.result for trial in trials])
    return delivery


def _by_importance(
    folder: Path, setups: Sequence[Setup], target: str
) -> tuple[list[_Candidate], set[tuple[int, str]]]:
    """Failures first; then limits, fitted or unknown arithmetic, and other passes in turn. And those done."""
    numbers = {(setup.compiler, setup.npu): number for number, setup in enumerate(setups)}
    confirmed, candidates, records, condense = set(), {}, [], Condenser()
    kinds: dict[str, dict[tuple[str, str], list[_Candidate]]] = {"limit": {}, "unsure": {}, "pass": {}}
    for result in read_results(folder):
        key = (numbers[result.compiler, result.npu], result.case)
        if result.confirms and result.target == target:
            confirmed.add(key)
        elif result.compiled and not result.confirms:
            records.append(condense(result))
            candidates[key] = _Candidate(*key, result.compiled)
            if kind := _kind(result):
                kinds[kind].setdefault((result.ops[0], result.dtype), []).append(candidates[key])

    failing = [
        [
            candidates[numbers[record.compiler, record.npu], record.case]
            for record in group.records[:_OF_EACH_GROUP]
        ]
        for group in group_failures(records)
    ]
    spread = [
        _in_turn([sorted(rows[row], key=_shuffled) for row in sorted(rows, key=_shuffled)])
        for rows in kinds.values()
    ]
    return _in_turn(failing) + _in_turn(spread), confirmed


def _kind(result: Result) -> str | None:
    # A case wholly on the CPU would test only the firmware's own kernels.
    if result.failed or (result.placement == "cpu" and result.cpu_operators):
        return None
    if result.outcome is Outcome.UNCHECKED or any(note.startswith("fitted") for note in result.notes):
        return "unsure"
    return "limit" if "limit" in result.tags else "pass"


def _shuffled(item: object) -> int:
    return crc32(repr(item).encode())


def _in_turn(lists: Sequence[Sequence[_Candidate]]) -> list[_Candidate]:
    return [item for row in zip_longest(*lists) for item in row if item is not None]
