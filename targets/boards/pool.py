"""A board, or several identical ones, as one target."""

import sys
import time
from collections import deque
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from opconform.harness.bare_metal import BARE_METAL
from opconform.harness.errors import BenchError
from opconform.harness.graph import Graph
from opconform.harness.interfaces import Cause, Execution, Failure, Job, Target
from opconform.harness.tflite import read_model
from opconform.targets.boards.board import Board, Busy
from opconform.targets.jobs import ATTEMPTS, gave_up, npu_conflict
from opconform.targets.processes import LinkError
from opconform.targets.sim.arena import planned_offsets
from opconform.targets.sim.errors import Stop

_CASES_PER_BOARD = 8
_ASK_AGAIN_SECONDS = 2.0


@dataclass
class _Task:
    job: Job
    answer: Execution | Failure | None = None
    errors: list[LinkError] = field(default_factory=list)


class BoardPool(Target):
    shareable = False

    def __init__(self, boards: Sequence[Board], kinds: frozenset[str], options: Mapping[str, str]) -> None:
        self.boards, self.kinds, self.compiler_options = boards, kinds, options
        self.batch_size = _CASES_PER_BOARD * len(boards)
        self._entry = boards[0].entry
        self._dead: dict[Board, str] = {}
        self._busy: dict[Board, str] = {}

    def run(self, jobs: Sequence[Job]) -> list[Execution | Failure]:
        if not self._alive:
            raise BenchError(self._first_cause)
        tasks = [_Task(job, self._refusal(job)) for job in jobs]
        queue = deque(task for task in tasks if task.answer is None)
        waiting_since = None
        while queue and (alive := self._alive):
            self._share(queue, alive)
            if queue and (alive := self._alive) and all(board in self._busy for board in alive):
                waiting_since = self._wait(alive, waiting_since)
        if queue and len(queue) == len(tasks):
            raise BenchError(self._first_cause)
        return [task.answer or Failure(Cause.BENCH_BROKE, self._first_cause) for task in tasks]

    def versions(self) -> dict[str, str]:
        return {
            f"{board.name} {part}": text for board in self.boards for part, text in board.versions.items()
        }

    def close(self) -> None:
        for board in self.boards:
            board.close()

    @property
    def _alive(self) -> list[Board]:
        return [board for board in self.boards if board not in self._dead]

    @property
    def _first_cause(self) -> str:
        board, cause = next(iter(self._dead.items()))
        return f"no board is left; {board.name}: {cause}"

    def _refusal(self, job: Job) -> Failure | None:
        entry, sizes = self._entry, []
        if job.artifact.kind != BARE_METAL:
            graph = read_model(job.artifact.data)
            if conflict := npu_conflict(graph, entry.npu):
                return conflict
            sizes = [
                ("model", len(job.artifact.data), entry.max_model_bytes),
                ("arena", _least_arena(graph), entry.max_arena_bytes),
            ]
        for what, size, limit in sizes:
            if limit and size > limit:
                return Failure(Cause.CANNOT_TELL, f"too large for the board: {size} bytes of {what}")
        return None

    def _share(self, queue: deque[_Task], boards: list[Board]) -> None:
        with ThreadPoolExecutor(len(boards)) as threads:
            try:
                list(threads.map(lambda board: self._serve(board, queue), boards))
            except BaseException:
                for board in boards:
                    board.interrupt()
                raise

    def _serve(self, board: Board, queue: deque[_Task]) -> None:
        try:
            board.make_ready()
            self._busy.pop(board, None)
            while not board.interrupted.is_set():
                try:
                    task = queue.popleft()
                except IndexError:
                    break
                try:
                    self._attempt(board, task)
                finally:
                    if task.answer is None:
                        queue.appendleft(task)
        except Busy as busy:
            self._busy[board] = str(busy)
        except (LinkError, BenchError) as error:
            self._bury(board, str(error))

    def _attempt(self, board: Board, task: _Task) -> None:
        """A failure counts only if the board works afterwards: a dying board makes any case hang."""
        try:
            answer = board.run(task.job)
        except LinkError as error:
            board.disconnect()
            try:
                board.make_ready()
            except LinkError as later:
                raise LinkError(f"{error}; then {later}") from None
            task.errors.append(error)
            if len(task.errors) < ATTEMPTS:
                return
            answer = gave_up(task.errors)
        board.make_ready()
        if isinstance(answer, Execution) and task.errors:
            answer.notes.append(f"ran again after a transport fault: {task.errors[0]}")
        answer.board = board.name
        task.answer = answer

    def _bury(self, board: Board, cause: str) -> None:
        self._dead[board] = cause
        board.close()
        if self._alive and not board.interrupted.is_set():
            print(f"opconform: going on without the board {board.name}: {cause}", file=sys.stderr)

    def _wait(self, boards: list[Board], since: float | None) -> float:
        now, limit = time.monotonic(), self._entry.wait_seconds
        if now - (since or now) >= limit:
            self._dead |= {board: f"in use for {limit:g} s: {self._busy[board]}" for board in boards}
        else:
            if since is None:
                print(f"opconform: waiting for {boards[0].name}: {self._busy[boards[0]]}", file=sys.stderr)
            time.sleep(min(_ASK_AGAIN_SECONDS, limit))
        return since or now


def _least_arena(graph: Graph) -> int:
    """Vela's plan where there is one. The runtime needs a little more for its own records."""
    try:
        offsets = planned_offsets(graph)
    except Stop:
        offsets = {}  # The board will show what comes of a malformed plan.
    ends = (offsets.get(index, 0) + t.nbytes for index, t in enumerate(graph.tensors) if t.data is None)
    return max(ends, default=0)
