import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support import descendants, is_running, opconform, records, wait_until

from opconform.fuzzing.rounds import draw
from opconform.generators.catalog import find_operator
from opconform.generators.spec import parse_case_id

POOLS = ("--compiler", "vela-legacy", "--op", "average_pool_2d", "--jobs", "1", "--finds", "finds")
KNOWN = """[[fault]]
name = "wide"
reason = "one input channel"
compiler = "vela-legacy"
versions = "==5.2.0"
outcome = "mismatch"
when = "op == 'AVERAGE_POOL_2D' and stride_w > 3"
max_diff = 65535
"""


def shrunk_finds(folder):
    return [
        json.loads(path.read_text())["result"]
        for path in sorted(Path(folder).glob("failures/*/failure.json"))
    ]


def is_wide_pool(result):
    return any(node["op"] == "AVERAGE_POOL_2D" and node["stride_w"] > 3 for node in result["params"])


def test_draws_are_varied_and_leave_the_grid():
    specs = draw(["AVERAGE_POOL_2D"], 1, 0)
    assert len({spec.id.partition("@")[0] for spec in specs}) > 170
    pools = [node.values for spec in specs for node in spec.nodes if node.op == "AVERAGE_POOL_2D"]
    assert {pool.get("depth", 8) for pool in pools} - set(
        find_operator("AVERAGE_POOL_2D").axis["depth"].listed
    )
    assert {len(spec.nodes) for spec in specs} >= {1, 2, 3}


def test_a_fault_is_reported_once_kept_and_passed_over_when_known(cli, monkeypatch):
    wide = "AVERAGE_POOL_2D:width=16,padding=VALID,stride_w="
    ids = [
        f"{wide}4,depth=3",
        "ADD",
        f"{wide}8,dtype=uint8",
        f"{wide}4,depth=2+MUL",
        "TANH+RELU:scaling=same",
    ]
    monkeypatch.setattr("opconform.fuzzing.workers.draw", lambda *_: list(map(parse_case_id, ids)))
    done = cli("fuzz", *POOLS, "--cases", len(ids), "--out", "first")
    assert (done.status, "2 new faults, behind 4 failures" in done.out) == (1, True)
    (find,) = filter(is_wide_pool, shrunk_finds("first"))
    assert (find["ops"], find["params"][0]["depth"]) == (["AVERAGE_POOL_2D"], 2)

    ids[:] = ["ADD"]
    assert cli("fuzz", *POOLS, "--cases", "1", "--out", "later").status == 1
    assert find["case"] in [result["case"] for result in shrunk_finds("later")]

    Path("known.toml").write_text(KNOWN)
    cli("fuzz", *POOLS, "--cases", "1", "--known", "known.toml", "--out", "known")
    assert not any(map(is_wide_pool, shrunk_finds("known")))
    assert next(r for r in records("known") if r["case"] == find["case"])["known"]


def test_a_seed_gives_the_same_records_with_any_jobs(tmp_path):
    for jobs in (1, 2):
        words = (
            "--op=ADD",
            "--seed",
            7,
            "--cases",
            200,
            "--jobs",
            jobs,
            "--finds",
            f"finds{jobs}",
            "--out",
            jobs,
        )
        done = opconform("fuzz", *words, cwd=tmp_path, env=os.environ | {"PYTHONHASHSEED": str(jobs)})
        assert done.returncode in (0, 1), done.stderr
    assert len(records(tmp_path / "1")) > 180
    assert records(tmp_path / "1") == records(tmp_path / "2")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["1", "2", "finds1", "finds2"]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_is_readable_and_leaves_no_process(tmp_path, stop):
    command = [
        sys.executable,
        "-m",
        "opconform",
        "fuzz",
        "--op=ADD",
        "--jobs=2",
        "--seed=7",
        "--target=none",
        "--finds=finds",
        "--out=out",
    ]
    results = tmp_path / "out" / "results.jsonl"
    with subprocess.Popen(
        command, cwd=tmp_path, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as process:
        try:
            wait_until(lambda: results.exists() and results.stat().st_size)
            family = descendants(process.pid)
            process.send_signal(stop)
            assert b"Traceback" not in process.communicate(timeout=90)[1]
        finally:
            process.kill()
    assert len(family) > 4
    wait_until(lambda: not any(map(is_running, family)))
    assert not json.loads((tmp_path / "out" / "run.json").read_text())["complete"]
    assert json.loads(results.read_text().partition("\n")[0])["case"]
