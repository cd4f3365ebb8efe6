"""Makes `pytest --pyargs opconform` the conformance suite. Every pytest loads this, so it stays light."""

import sys

import pytest

SUITE, DRIVER = "opconform-suite", "opconform-driver"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("opconform").addoption(
        "--opconform",
        metavar="OPTIONS",
        help="options of `opconform run` for the suite, as in --opconform='--plan nightly --op ADD'",
    )


def pytest_configure(config: pytest.Config) -> None:
    by_name = config.getoption("pyargs") and "opconform" in config.args
    if config.getoption("help", False) or not (by_name or config.getoption("opconform") is not None):
        return
    if by_name and len(config.args) > 1:
        raise pytest.UsageError("the opconform suite runs on its own, without other tests")
    # The suite has no assert statements, and rewriting all its modules would slow each worker's start.
    rewriter: object = config.pluginmanager.rewrite_hook
    sys.meta_path[:] = [hook for hook in sys.meta_path if hook is not rewriter]

    if hasattr(config, "workerinput"):
        from opconform.engine.suite import serve

        serve(config)
    elif not config.pluginmanager.has_plugin(DRIVER):
        from opconform.engine.under_pytest import drive

        drive(config)


def pytest_collection(session: pytest.Session) -> bool | None:
    """Collects without files, so that workers on other machines name the items alike."""
    if suite := session.config.pluginmanager.get_plugin(SUITE):
        suite.collect(session)
        return True
    return None
