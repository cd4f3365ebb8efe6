"""A run that the user started with pytest, not with `opconform run`."""

import io
import shlex
import sys
from contextlib import ExitStack
from typing import Any

import pytest
from rich.console import Console

from opconform.cli import INTERRUPTED, Parser
from opconform.engine.controller import Controller
from opconform.engine.driver import Driver
from opconform.engine.options import add_run_arguments
from opconform.harness.errors import BenchError, UsageError


def drive(config: pytest.Config) -> None:
    stack = ExitStack()
    config.add_cleanup(stack.close)
    listing_only = config.getoption("collectonly")
    distributed = config.getoption("dist", "no") != "no" and not listing_only
    workers = len(config.getoption("tx", [])) if distributed else 0
    try:
        parser = Parser()
        add_run_arguments(parser)
        arguments = parser.read(shlex.split(config.getoption("opconform") or ""))
        controller = Controller(arguments, stack, max(workers, 1))
        if workers and not controller.shareable:
            raise UsageError("one process drives this target, so leave out -n")
        if not listing_only:
            controller.open_folder()
    except (UsageError, BenchError, ValueError) as error:
        pytest.exit(f"opconform: {error}", 3 if isinstance(error, BenchError) else 2)
    config.pluginmanager.register(driver := Driver(controller, workers))
    if not listing_only:
        config.pluginmanager.register(_Closing(driver))


class _Closing:
    def __init__(self, driver: Driver) -> None:
        self._driver, self._text = driver, io.StringIO()

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        stopped = self._driver.stopped or str(session.shouldfail or "")
        try:
            status = self._driver.controller.finish(Console(file=self._text), stopped)
        except (UsageError, BenchError) as error:
            self._text.write(f"opconform: {error}\n")
            status = 3 if isinstance(error, BenchError) else 2
        except KeyboardInterrupt:
            status = INTERRUPTED
        session.exitstatus = INTERRUPTED if self._driver.stopped else status

    def pytest_unconfigure(self) -> None:
        if not self._text.getvalue() and (problem := self._driver.controller.bench_error):
            print(f"opconform: {problem}", file=sys.stderr)  # No session began, so it has no summary.

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.section("opconform")
        terminalreporter.write(self._text.getvalue())
