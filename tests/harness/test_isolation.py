import os
import signal
import subprocess
import sys

import pytest
from support import is_running, wait_until

from opconform.harness.errors import BenchError
from opconform.harness.isolation import Child, Died, Raised, Returned

WORKER = """
import ctypes, os, pathlib, sys, time
from opconform.harness.isolation import announce

calls = []

def act(what):
    calls.append(what)
    if what == "segfault":
        announce("decoder")
        ctypes.string_at(0)
    if what == "swell":
        calls.append(b"x" * 2**27)
    if what == "exit":
        os._exit(0)
    if what == "hang":
        time.sleep(600)
    if what == "junk":
        os.write(1, bytes(range(256)) * 100)
        ctypes.CDLL(None).printf(b"from C")
    if what == "flood":
        while True:
            os.write(1, bytes(2**22))
            time.sleep(0.001)
    if what == "grow":
        calls.append(b"x" * 2**27)
        time.sleep(600)
    if what == "raise":
        raise KeyError("lost")
    if what == "poisoned" and len(calls) > 1:
        os.abort()
    return len(calls), os.getpid()
"""


@pytest.fixture
def worker(tmp_path):
    (tmp_path / "worker.py").write_text(WORKER)
    return str(tmp_path / "worker.py")


@pytest.fixture
def child(worker):
    child = Child(worker)
    yield child
    child.close()


def run(child, *actions, limit=20, **keywords):
    return child.map("act", [(action,) for action in actions], limit, **keywords)


@pytest.mark.parametrize("fresh", [False, True])
@pytest.mark.parametrize(
    ("action", "message", "stage"),
    [("segfault", "died with SIGSEGV", "decoder"), ("exit", "exited with status 0", "")],
)
def test_a_death_costs_one_call(child, action, message, stage, fresh):
    before, dead, after = run(child, "fine", action, "fine", fresh=fresh)
    assert (type(before), type(after)) == (Returned, Returned)
    assert (dead.message, dead.stage) == (message, stage)


def test_a_server_that_has_swollen_gives_way_to_a_new_one(child):
    first, swollen, after = (run(child, action)[0].value for action in ("fine", "swell", "fine"))
    assert first[1] == swollen[1] != after[1]
    assert after[0] == 1


def test_a_hang_costs_one_call(child):
    hung, after = run(child, "hang", "fine", limit=0.5)
    assert hung.message == "hung for more than 0.5 s"
    assert isinstance(after, Returned)


def test_endless_printing_costs_one_call(child):
    flooded, after = run(child, "flood", "fine")
    assert (flooded.message, type(after)) == ("printed without end", Returned)


@pytest.mark.parametrize("fresh", [False, True])
def test_too_much_memory_costs_one_call(child, monkeypatch, fresh):
    monkeypatch.setattr("opconform.harness.isolation.parent.MOST_MEMORY_BYTES", 2**27)
    grown, after = run(child, "grow", "fine", fresh=fresh)
    assert (grown.message, type(after)) == ("used more than 0.125 GiB of memory", Returned)


def test_printing_goes_to_the_log_of_its_own_call(child):
    junk, after = run(child, "junk", "fine")
    assert junk.log.endswith("from C")
    assert after.log == ""


def test_an_exception_keeps_the_child(child):
    raised, after = run(child, "raise", "fine")
    assert isinstance(raised, Raised)
    assert raised.message == "KeyError: 'lost'"
    assert after.value[0] == 2


def test_a_death_that_an_earlier_call_caused_is_not_blamed_on_this_one(child):
    assert not any(isinstance(reply, Died) for reply in run(child, "fine", "poisoned"))


def test_fresh_calls_share_no_state(child):
    assert [reply.value[0] for reply in run(child, "a", "b", fresh=True)] == [1, 1]


def test_a_child_killed_while_idle_costs_nothing(child):
    pid = run(child, "fine")[0].value[1]
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not is_running(pid))
    assert [type(reply) for reply in run(child, "a", "b")] == [Returned, Returned]


def test_a_worker_that_cannot_start_is_a_bench_error():
    with pytest.raises(BenchError, match="No module named 'no_such_worker'"):
        Child("no_such_worker").map("act", [()], 5)


def test_a_busy_child_dies_with_its_parent(worker):
    script = (
        f"from opconform.harness.isolation import Child; child = Child({worker!r});"
        "print(child.map('act', [('fine',)], 60)[0].value[1], flush=True); child.map('act', [('hang',)], 60)"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        pid = int(parent.stdout.readline())
        assert is_running(pid)
        parent.kill()
    wait_until(lambda: not is_running(pid))
