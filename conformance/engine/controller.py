"""One run, from its options to its exit status. It alone writes the run's folder."""

import os
import time
from argparse import Namespace
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from rich.console import Console

from opconform.claims import load_claims
from opconform.engine import selection
from opconform.engine.closing import has_regressed, show_reports, shrink_new_failures
from opconform.engine.confirm import check_same_builds, confirm, same_bytes_setups
from opconform.engine.messages import Delivery, Order
from opconform.engine.options import DEFAULT_BUDGET, check_together
from opconform.engine.worker import Worker
from opconform.harness.errors import BenchError, UsageError
from opconform.harness.interfaces import Target
from opconform.harness.isolation import collect_garbage_seldom
from opconform.harness.known_answer import prove_bench
from opconform.harness.npus import DEFAULT_NPU
from opconform.harness.result import FAILURES as FAILING
from opconform.harness.result import RIGHT, Outcome
from opconform.harness.run_folder import FAILURES, INFO, RunWriter, read_info, read_results
from opconform.known_faults import KnownFaults
from opconform.plans import load_plan, select_cases
from opconform.reports.report import load_report
from opconform.reports.terminal import plain
from opconform.setups.arguments import output_folder, read_setups
from opconform.setups.benches import describe, open_benches

_JUDGED = RIGHT | FAILING | {Outcome.DISPUTED}
_TIME_LIMIT = "the time limit was reached"
_CONFIRMING = "interrupted while confirming"


class Controller:
    """Checks all input before any folder is made. `stack` holds what must be closed; `cores` may be used."""

    def __init__(self, arguments: Namespace, stack: ExitStack, cores: int) -> None:
        collect_garbage_seldom()
        self._arguments, self._stack = arguments, stack
        check_together(arguments)
        plan = load_plan(arguments.plan)
        selected = select_cases(plan, arguments.op, arguments.seed, cores)
        shard, shards = arguments.shard
        self._ids = selected[shard - 1 :: shards]
        if not self._ids:
            raise UsageError(f"no case of the plan {plan.name} is selected")
        claims = [load_claims(name).name for name in arguments.claims]
        if arguments.baseline:
            read_info(arguments.baseline)

        setups, self._config = read_setups(arguments, plan.npus or [DEFAULT_NPU])
        self._slow_benches = []
        if arguments.confirm_on:
            slow_arguments = Namespace(**vars(arguments) | {"target": arguments.confirm_on})
            slow_setups, _ = read_setups(slow_arguments, plan.npus or [DEFAULT_NPU])
            self._slow_benches = stack.enter_context(open_benches(slow_setups, self._config))
            setups = same_bytes_setups(arguments, self._slow_benches)
        self.benches = stack.enter_context(open_benches(setups, self._config, prove=False))
        check_same_builds(self.benches, self._slow_benches)
        for bench in self.benches:
            # Workers prove their own benches. Real targets tell their versions only once they have run.
            if bench.target and not bench.target.deterministic:
                prove_bench(bench)

        self.info = info = describe(self.benches, "run")
        info.versions |= describe(self._slow_benches, "run").versions
        self._known = KnownFaults.load(info.builds, arguments.known)
        info.plan, info.seed, info.shard, info.cases = (
            plan.name,
            arguments.seed,
            arguments.shard,
            len(self._ids),
        )
        info.ops, info.selection = sorted({op.upper() for op in arguments.op}), selection.digest(selected)
        info.claims, info.known_faults = claims, self._known.notes()

        self._done: dict[str, set[int]] = {}
        self.tally: selection.Tally = Counter()
        self._delivered: set[int] = set()
        self.bench_error, self._unwritable = "", False
        self._deadline = time.monotonic() + arguments.time if arguments.time else None

    def open_folder(self) -> None:
        arguments, info = self._arguments, self.info
        self.folder = folder = output_folder(arguments.out, "run")
        resume = arguments.resume and (folder / INFO).exists()
        if resume:
            earlier = read_info(folder)
            selection.check_same_run(folder, earlier, info)
            info.started, info.versions = earlier.started, earlier.versions | info.versions
        self._writer = self._stack.enter_context(RunWriter(folder, info, resume=resume))
        if resume:
            selection.forget_errors(self._writer)
            self._done, self.tally = selection.recorded(folder, info.setups)

    @property
    def shareable(self) -> bool:
        return all(bench.target is None or bench.target.shareable for bench in self.benches)

    @property
    def expected(self) -> int:
        return len(self._ids) * len(self.benches)

    @property
    def swept(self) -> int:
        return sum(count for (setup, _, _), count in self.tally.items() if setup < len(self.benches))

    @property
    def new_failures(self) -> int:
        return sum(
            count for (_, outcome, known), count in self.tally.items() if outcome in FAILING and not known
        )

    @property
    def out_of_time(self) -> bool:
        return self._deadline is not None and time.monotonic() > self._deadline

    def order(self, workers: int) -> Order:
        setups = [bench.setup for bench in self.benches]
        batch = min(bench.target.batch_size if bench.target else Target.batch_size for bench in self.benches)
        named = [*self._arguments.claims, *(value for setup in setups for value in setup.options.values())]
        return Order(
            setups=setups,
            config=self._config,
            builds=self.info.builds,
            versions=self.info.versions,
            known=self._known.entries,
            claims=self._arguments.claims,
            files={name: Path(name).read_bytes() for name in named if os.path.isfile(name)},  # noqa: PTH113
            seconds_left=self._arguments.time,
            chunks=selection.make_chunks(
                self._ids, self._done, len(setups), batch, workers, timed=self._deadline is not None
            ),
        )

    def accept(self, delivery: Delivery) -> None:
        """Store a chunk's results, once, however often a restarted worker sends them."""
        if delivery.chunk not in self._delivered:
            self._delivered.add(delivery.chunk)
            self._store(delivery)

    def finish(self, console: Console, stopped: str = "") -> int:
        """Do what depends on the results, write and show the reports, and give the exit status."""
        info, arguments = self.info, self._arguments
        swept_all = self.swept == self.expected
        if not swept_all and not (stopped or self.bench_error):
            if self.out_of_time:
                stopped = _TIME_LIMIT
            else:
                self.bench_error = f"{self.expected - self.swept} of {self.expected} records are missing"
        carry_on = stopped in ("", _TIME_LIMIT) and not self.bench_error
        if carry_on and self._slow_benches:
            try:
                self._confirm(console)
            except KeyboardInterrupt:  # The sweep's reports are still due.
                stopped, carry_on = _CONFIRMING, False

        info.complete = swept_all and not self.bench_error and stopped != _CONFIRMING
        info.stopped = "" if info.complete else self.bench_error or stopped
        if info.stopped == _TIME_LIMIT:
            done, _ = selection.recorded(self.folder, info.setups)
            info.stopped += f", having covered {selection.coverage(self._ids, done, len(self.benches))}"
        info.known_faults = self._known.notes(read_results(self.folder))
        try:
            self._writer.save_info()
            report = load_report([self.folder])
            if self.tally:
                show_reports(report, self.folder, console)
            if carry_on and self.new_failures and arguments.shrink_time:
                shrink_new_failures(
                    report, self._writer, self.benches, self._known, arguments.shrink_time, console
                )
        except OSError as error:
            raise BenchError(self.bench_error or self._cannot_write(error)) from None
        failed = self.new_failures > 0
        if carry_on and arguments.baseline:
            failed = has_regressed(report, arguments.baseline, console, timed=stopped == _TIME_LIMIT)
        if self.tally:
            console.print(plain(f"Report: {self.folder / 'SUPPORTED_OPS.md'} and index.html"), soft_wrap=True)
        if stopped == _CONFIRMING:
            raise KeyboardInterrupt
        if problem := self.bench_error or self._bench_problem(carry_on):
            raise BenchError(problem)
        return int(failed)

    def _confirm(self, console: Console) -> None:
        packer = Worker(self.order(1), self._slow_benches)
        budget = self._arguments.confirm_budget or DEFAULT_BUDGET
        try:
            for delivery in confirm(self.folder, self.benches, self._slow_benches, packer, budget, console):
                self._store(delivery)
        except BenchError as error:
            self.bench_error = str(error)
        if not self.bench_error and self.tally.total() == self.swept:
            console.print(plain(f"Nothing was confirmed on {self._arguments.confirm_on}: no case suits it."))

    def _store(self, delivery: Delivery) -> None:
        if self._unwritable:
            return
        try:
            for name, files in delivery.folders.items():
                self._writer.add_files(f"{FAILURES}/{name}", files)
            self._writer.append(delivery.lines)
            self.tally.update(delivery.tally)
        except OSError as error:
            self._unwritable = True  # More lines after half of one would damage the file.
            delivery.bench_error = self._cannot_write(error)
        self.bench_error = self.bench_error or delivery.bench_error

    def _cannot_write(self, error: OSError) -> str:
        return f"cannot write to {self.folder}: {error.strerror}; --resume finishes the run"

    def _bench_problem(self, ran_its_course: bool) -> str | None:
        if errors := sum(count for (_, outcome, _), count in self.tally.items() if outcome == Outcome.ERROR):
            return f"the bench failed on {errors} cases, which says nothing about the compiler"
        judged = {setup for setup, outcome, _ in self.tally if outcome in _JUDGED}
        for number, bench in enumerate(self.benches):
            confirmed = number + len(self.benches) in judged
            if ran_its_course and bench.target and number not in judged and not confirmed:
                return f"{bench.setup} judged no case" + (
                    " within --time" if self.swept < self.expected else ""
                )
        tried = {setup for setup, _, _ in self.tally}
        for number, bench in enumerate(self._slow_benches, len(self.benches)):
            if ran_its_course and number in tried - judged:
                return f"{bench.setup} judged none of the cases that it was to confirm"
        return None
