"""The pytest side: a chunk is an item, and its results travel home in the item's report."""

from collections.abc import Generator

import msgspec
import pytest

from opconform.engine.messages import Delivery, Order
from opconform.engine.worker import Worker
from opconform.harness.isolation import collect_garbage_seldom, die_with_parent
from opconform.pytest_plugin import SUITE

ORDER = DELIVERY = "opconform"
"""The keys in an xdist worker's input, and in a report."""


class ChunkItem(pytest.Item):
    suite: "Suite"
    number: int
    delivery: Delivery | None = None

    def runtest(self) -> None:
        self.delivery = delivery = self.suite.worker.work(self.number)
        if problems := [*delivery.complaints, *filter(None, [delivery.bench_error])]:
            pytest.fail("\n".join(problems), pytrace=False)

    def reportinfo(self) -> tuple[str, None, str]:
        return "opconform", None, self.name


class Suite:
    """Where items are collected and run: in each xdist worker, or in the only process."""

    def __init__(self, worker: Worker) -> None:
        self.worker = worker

    def collect(self, session: pytest.Session) -> None:
        items: list[pytest.Item] = []
        for number in range(len(self.worker.order.chunks)):
            name = f"chunk[{number + 1}]"
            item = ChunkItem.from_parent(session, name=name, nodeid=f"opconform::{name}")
            item.suite, item.number = self, number
            session.ihook.pytest_itemcollected(item=item)
            items.append(item)
        session.items, session.testscollected = items, len(items)
        session.config.hook.pytest_collection_finish(session=session)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: ChunkItem
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if item.delivery:
            # Not a user property, which --junitxml would write out.
            setattr(report, DELIVERY, msgspec.msgpack.encode(item.delivery))
            item.delivery = None
        return report

    def pytest_unconfigure(self) -> None:
        self.worker.close()


def serve(config: pytest.Config) -> None:
    """Make this xdist worker judge what the controller ordered."""
    packed, remote, has_own_parent = config.workerinput[ORDER]  # type: ignore[attr-defined]
    collect_garbage_seldom()
    if has_own_parent:
        die_with_parent()
    worker = Worker(msgspec.msgpack.decode(packed, type=Order), remote=remote)
    config.pluginmanager.register(Suite(worker), SUITE)
