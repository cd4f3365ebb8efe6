"""Judges chunks of cases, and packs their records and failure folders for the controller."""

import gc
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import structs

from opconform.claims import load_claims
from opconform.engine.messages import Delivery, Order
from opconform.generators.build import build_case
from opconform.generators.spec import parse_case_id
from opconform.harness.bench import Bench
from opconform.harness.case import Case
from opconform.harness.errors import BenchError, UsageError
from opconform.harness.failure_folder import folder_name
from opconform.harness.judge import Trial, judge
from opconform.harness.known_answer import prove_bench
from opconform.harness.result import Outcome
from opconform.harness.run_folder import encode_results
from opconform.known_faults import KnownFaults
from opconform.plans import load_operator_plugins
from opconform.setups.benches import open_benches
from opconform.subjects.evidence import evidence

_BATCH_BYTES = 8 * 2**20
_FOLDERS_OF_NEW_FAILURES = 500
_FOLDERS_OF_A_KNOWN_FAULT = 1
_COMPLAINTS = 5


class Worker:
    """`benches` are the controller's, where both share a process; otherwise the worker opens its own."""

    def __init__(self, order: Order, benches: list[Bench] | None = None, *, remote: bool = False) -> None:
        self.order = order
        self._benches, self._remote, self._ready = benches or [], remote, False
        self._stack = ExitStack()
        self._known = KnownFaults(order.known)
        self._folders: Counter[str | None] = Counter()
        self._deadline = None if order.seconds_left is None else time.monotonic() + order.seconds_left

    def close(self) -> None:
        self._stack.close()

    def work(self, number: int) -> Delivery:
        chunk, delivery = self.order.chunks[number], Delivery(chunk=number)
        try:
            self.get_ready()
            for cases in self._batches(chunk.ids):
                trials = judge(cases, [self._benches[index] for index in chunk.setups])
                for position, trial in enumerate(trials):
                    self.pack(trial, chunk.setups[position // len(cases)], delivery)
                delivery.lines += encode_results([trial.result for trial in trials])
        except (BenchError, UsageError, OSError) as error:
            delivery.bench_error = str(error)
        return delivery

    def get_ready(self) -> None:
        if self._ready:
            return
        load_operator_plugins()
        order, local = self.order, self._local_paths()
        self._claims = [load_claims(local.get(name, name)) for name in order.claims]
        self._given_paths = {copy: path for path, copy in local.items()}
        if not self._benches:
            setups = [
                structs.replace(setup, options={name: local.get(v, v) for name, v in setup.options.items()})
                for setup in order.setups
            ]
            opened = self._stack.enter_context(open_benches(setups, order.config, prove=False))
            # Evidence names the user's files, not this machine's copies.
            self._benches = [replace(b, setup=setup) for b, setup in zip(opened, order.setups, strict=True)]
        for name, build in {bench.setup.compiler: bench.compiler.build for bench in self._benches}.items():
            if build != order.builds[name]:
                raise BenchError(f"a worker has another build of {name}: {build}, not {order.builds[name]}")
        for bench in self._benches:
            prove_bench(bench)
        gc.freeze()  # What exists now lasts, and need not be searched again.
        self._ready = True

    def pack(self, trial: Trial, setup: int, delivery: Delivery) -> None:
        """Complete the trial's record, and add all but its line to `delivery`."""
        result = trial.result
        self._known.mark_trial(trial)
        for claims in self._claims:
            if verdict := claims.verdict(trial.case.graph, result.facts, result.npu):
                result.claims[claims.name] = verdict
        if self._given_paths:
            result.options = {name: self._given_paths.get(v, v) for name, v in result.options.items()}
        key = (setup, result.outcome.value, result.known)
        delivery.tally[key] = delivery.tally.get(key, 0) + 1
        if not result.failed and result.outcome is not Outcome.ERROR:
            return
        if not result.known and len(delivery.complaints) < _COMPLAINTS:
            delivery.complaints.append(f"{result.outcome}: {result.case}: {result.reason}")
        self._folders[result.known_fault] += 1
        most = _FOLDERS_OF_A_KNOWN_FAULT if result.known else _FOLDERS_OF_NEW_FAILURES
        if self._folders[result.known_fault] <= most:
            delivery.folders[folder_name(result)] = evidence(trial, self.order.versions)

    def _batches(self, ids: Sequence[str]) -> Iterator[list[Case]]:
        """The cases, few enough at a time that large ones do not pile up in memory."""
        cases: list[Case] = []
        size = 0
        for case_id in ids:
            if self._deadline is not None and time.monotonic() > self._deadline:
                break
            cases.append(case := build_case(parse_case_id(case_id)))
            size += len(self._benches) * sum(tensor.nbytes for tensor in case.graph.tensors)
            if size > _BATCH_BYTES:
                yield cases
                cases, size = [], 0
        if cases:
            yield cases

    def _local_paths(self) -> dict[str, str]:
        """On another machine, copies of the user's files, by the path they had."""
        copies = {}
        for path, content in self.order.files.items() if self._remote else ():
            copy = Path(self._stack.enter_context(TemporaryDirectory(prefix="opconform-")), Path(path).name)
            copy.write_bytes(content)
            copies[path] = str(copy)
        return copies
