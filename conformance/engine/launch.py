"""Starts pytest for `opconform run`, with none of the user's own pytest settings."""

import os
from argparse import Namespace
from contextlib import ExitStack
from itertools import chain

import pytest
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from opconform.engine.controller import Controller
from opconform.engine.driver import Driver
from opconform.harness.errors import UsageError

_UNUSED_PLUGINS = (
    "cacheprovider",
    "doctest",
    "faulthandler",
    "junitxml",
    "logging",
    "stepwise",
    "terminal",
    "warnings",
)
_PYTEST_OPTIONS = (
    # With "=", since xdist takes an argument that is an existing path for something to copy to workers.
    f"--config-file={os.devnull}",
    "--rootdir=.",
    "--noconftest",
    "--assert=plain",
    "--capture=no",
    "--disable-plugin-autoload",
    "-pxdist.plugin",
    "-popconform.pytest_plugin",
    *(f"-pno:{name}" for name in _UNUSED_PLUGINS),
    "--opconform=",
)
_CASES_WORTH_A_WORKER = 200


def run_sweep(arguments: Namespace) -> int:
    console = Console(highlight=False)
    with ExitStack() as stack:
        controller = Controller(arguments, stack, min(_cores(), arguments.jobs or _cores()))
        places = _worker_places(arguments, controller)
        controller.open_folder()
        columns = (TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
        with Progress(*columns, console=console, transient=True, refresh_per_second=2) as progress:
            task = progress.add_task("Sweeping", total=controller.expected, completed=controller.swept)

            def show_progress() -> None:
                description = f"Sweeping, {controller.new_failures} new failures"
                progress.update(task, completed=controller.swept, description=description)

            driver = Driver(controller, len(places), show_progress)
            if driver.order.chunks:
                for name in ("PYTEST_ADDOPTS", "PYTEST_PLUGINS"):
                    os.environ.pop(name, None)
                distribution = ["--dist=load", *(f"--tx={place}" for place in places)] if places else []
                pytest.main([*_PYTEST_OPTIONS, *distribution], plugins=[driver])
        status = controller.finish(console, driver.stopped)
    if driver.stopped:
        raise KeyboardInterrupt
    return status


def _worker_places(arguments: Namespace, controller: Controller) -> list[str]:
    """xdist's name for each worker. None is needed where one process would do all the work."""
    if not controller.shareable:
        if arguments.tx:
            raise UsageError("one process drives this target, so leave out --tx")
        return []
    if arguments.tx:
        return [*chain.from_iterable(arguments.tx), *["popen"] * (arguments.jobs or 0)]
    jobs = arguments.jobs or min(_cores(), -(-controller.expected // _CASES_WORTH_A_WORKER))
    return ["popen"] * jobs if jobs > 1 else []


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
