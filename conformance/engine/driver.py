"""The controller's pytest plugin: hands out the order, takes in deliveries, and stops the session."""

from collections.abc import Callable
from typing import Any

import msgspec
import pytest

from opconform.engine.controller import Controller
from opconform.engine.messages import Delivery
from opconform.engine.suite import DELIVERY, ORDER, Suite
from opconform.engine.worker import Worker
from opconform.harness.errors import BenchError
from opconform.pytest_plugin import DRIVER, SUITE

_RESTARTS_PER_WORKER = 4
_ASK_VERSION = """
from importlib import metadata
channel.send(next((found.version for found in metadata.distributions(name="opconform")), None))
"""


def _is_remote(spec: Any) -> bool:
    return bool(not spec.popen or spec.chdir or spec.via)


class Driver:
    __name__ = DRIVER  # The name under which pytest registers it.

    def __init__(
        self, controller: Controller, workers: int, on_progress: Callable[[], None] = lambda: None
    ) -> None:
        """With no `workers`, this process judges the cases itself."""
        self.controller, self._workers, self._on_progress = controller, workers, on_progress
        self.order = controller.order(max(workers, 1))
        self.stopped = ""
        self._retried: set[str] = set()

    def pytest_configure(self, config: pytest.Config) -> None:
        self._config = config
        config.option.maxschedchunk = 1  # Keep to the plan's order, which --time relies on.
        if (
            self._workers and config.option.maxworkerrestart is None
        ):  # With --tx, xdist would restart them for ever.
            config.option.maxworkerrestart = _RESTARTS_PER_WORKER * self._workers
        if not self._workers:
            config.pluginmanager.register(Suite(Worker(self.order, self.controller.benches)), SUITE)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._session = session

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_newgateway(self, gateway: Any) -> None:
        """xdist can hang on a worker that lacks pytest, and another opconform would build other cases."""
        if not _is_remote(gateway.spec):
            return
        ours, theirs = self.order.versions["opconform"], gateway.remote_exec(_ASK_VERSION).receive()
        if theirs != ours:
            gateway.exit()
            lack = f"has opconform {theirs}" if theirs else "has no opconform"
            remedy = f"install {ours} there, and name its Python with //python="
            problem = f"the worker {gateway.spec.ssh or gateway.id} {lack}; {remedy}"
            self.controller.bench_error = self.controller.bench_error or problem
            raise BenchError(problem)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        spec = node.gateway.spec
        node.workerinput[ORDER] = (msgspec.msgpack.encode(self.order), _is_remote(spec), not spec.socket)

    @pytest.hookimpl(optionalhook=True)
    def pytest_handlecrashitem(self, crashitem: str, report: Any, sched: Any) -> None:
        """A worker was killed. Its chunk is tried once more."""
        if crashitem not in self._retried:
            self._retried.add(crashitem)
            sched.mark_test_pending(crashitem)
            report.outcome = "rerun"

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if packed := vars(report).pop(DELIVERY, None):
            self.controller.accept(msgspec.msgpack.decode(packed, type=Delivery))
            self._on_progress()
        elif report.failed:
            self._fail(f"a worker failed: {report.longreprtext}")
        if self.controller.bench_error:
            self._stop(self.controller.bench_error)

    def pytest_internalerror(self, excrepr: object) -> bool:
        what = "could not run" if self._session.testscollected else "did not start (check ssh and //python=)"
        self._fail(f"the workers {what}: {excrepr}")
        return True

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        if excinfo.type is KeyboardInterrupt:  # pytest and xdist stop with subclasses of it.
            self.stopped = "interrupted"

    def _fail(self, text: str) -> None:
        lines = text.strip().splitlines()
        cause = next(
            (line[1:].strip() for line in reversed(lines) if line.startswith("E ")), lines[-1].strip()
        )
        summary = cause if len(lines) == 1 else f"{lines[0].partition(':')[0]}: {cause}"
        self.controller.bench_error = self.controller.bench_error or summary

    def _stop(self, why: str) -> None:
        (self._config.pluginmanager.get_plugin("dsession") or self._session).shouldstop = why
