import pytest
from support import opconform

PLAN = """
cases = ["FULLY_CONNECTED:dtype=int16,bias=int64,bias_peak=549755813888@1", "MUL:height=0@1"]

[[sweep]]
ops = ["CONV_2D", "MAX_POOL_2D"]
axes = { dtype = "int8" }
unusual = "none"
limits = "none"
"""


@pytest.fixture(scope="session")
def plan(tmp_path_factory):
    """Passes, a wrong output and a crash, the last two known; saved as on Windows, in an awkward place."""
    path = tmp_path_factory.mktemp("plans d'été") / "my plan.toml"
    path.write_text(PLAN, encoding="utf-8-sig", newline="\r\n")
    return path


@pytest.fixture(scope="session")
def whole(plan, tmp_path_factory):
    """The folder of an undisturbed run of the plan."""
    folder = tmp_path_factory.mktemp("whole")
    done = opconform("run", "--plan", plan, "--jobs", 1, "--out", folder)
    assert done.returncode == 0, done.stdout + done.stderr
    return folder


@pytest.fixture(scope="session")
def lines():
    return lambda *folders: sorted(
        line for folder in folders for line in (folder / "results.jsonl").read_text().splitlines()
    )
