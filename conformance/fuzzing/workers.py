"""Rounds in order, from as many processes as there are jobs."""

import multiprocessing
import os
import signal
from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from itertools import count, islice

from opconform.fuzzing.rounds import Judged, draw, try_specs
from opconform.harness.bench import Bench, Setup
from opconform.harness.errors import BenchError
from opconform.harness.isolation import die_with_parent
from opconform.known_faults import KnownFaults
from opconform.plans import load_operator_plugins
from opconform.setups.benches import describe, open_benches
from opconform.setups.config import Config

_BATCH = 30
_ROUNDS_AHEAD = 4
"""For each worker, so that it has work while a find is being shrunk."""


@dataclass
class Task:
    setups: list[Setup]
    config: Config
    known_files: list[str]
    ops: list[str]
    seed: int


def rounds_here(
    task: Task, benches: Sequence[Bench], known: KnownFaults
) -> Generator[list[Judged], None, None]:
    """In small batches, so that a slow compiler or target does not overrun the time by a whole round."""
    size = min(_BATCH, *(bench.target.batch_size if bench.target else _BATCH for bench in benches))
    for number in count():
        specs = draw(task.ops, task.seed, number)
        for start in range(0, len(specs), size):
            yield try_specs(specs[start : start + size], benches, known)


def rounds_in_workers(task: Task, jobs: int) -> Generator[list[Judged], None, None]:
    """With an empty one each second of waiting, so that the caller can look at the clock."""
    pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), _start_worker, (task,))
    try:
        futures = (pool.submit(_round, number) for number in count())
        pending = deque(islice(futures, jobs * _ROUNDS_AHEAD))
        while True:
            while not wait([pending[0]], timeout=1).done:
                yield []
            yield pending.popleft().result()
            pending.append(next(futures))
    except BrokenProcessPool:
        raise BenchError("a worker of the fuzzer died") from None
    finally:
        for worker in multiprocessing.active_children():
            worker.terminate()
        pool.shutdown(cancel_futures=True)


class _Worker:
    def __init__(self, task: Task) -> None:
        self.task = task
        self._stack = ExitStack()
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # The terminal sends it to all; the parent decides.
        signal.signal(signal.SIGTERM, self._stop)

    @cached_property
    def benches(self) -> list[Bench]:
        return self._stack.enter_context(open_benches(self.task.setups, self.task.config))

    @cached_property
    def known(self) -> KnownFaults:
        return KnownFaults.load(describe(self.benches, "fuzz").builds, self.task.known_files)

    def _stop(self, *_: object) -> None:
        try:
            self._stack.close()
        finally:
            os._exit(0)


_worker: _Worker


def _start_worker(task: Task) -> None:
    global _worker
    die_with_parent()
    load_operator_plugins()
    _worker = _Worker(task)


def _round(number: int) -> list[Judged]:
    return try_specs(draw(_worker.task.ops, _worker.task.seed, number), _worker.benches, _worker.known)
