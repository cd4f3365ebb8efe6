import signal
import subprocess
import sys
import time

import pytest
import tomli_w
from stand_ins.cases import COPY, bench_on, copying, judge_native, missing_operator, outcomes
from support import ROOT, descendants, is_running, opconform, records, wait_until

from opconform.harness.bench import Setup
from opconform.harness.errors import BenchError, UsageError
from opconform.harness.judge import judge
from opconform.setups.config import load_config
from opconform.setups.targets import fixed_npu, open_target

CASES = 40


def lab(entry, **keys):
    return bench_on("lab", {"boards": {"lab": entry | keys}}, compiler="tflm")


def twins(entry, *boards):
    return entry | {"twins": {f"n{index}": {"gdb": str(board.path)} for index, board in enumerate(boards)}}


def appends(path, word):
    return ["sh", "-c", 'echo "$1" >> "$0"', str(path), word]


@pytest.mark.parametrize(
    ("mishap", "cause"),
    [("cut", "GDB server"), ("bad write", "on its way to the runner"), ("bad read", "from the runner")],
)
def test_a_transport_fault_is_retried_after_a_reset(plug_in, mishap, cause):
    board, entry = plug_in()
    board.mishaps = [mishap]
    with lab(entry) as bench:
        first, second = judge([copying(), copying()], [bench])
    assert outcomes([first, second]) == ["pass", "pass"]
    assert cause in first.result.notes[0]
    assert (second.result.notes, board.loads) == ([], 1)


def test_a_case_whose_link_is_always_cut_is_an_error_and_the_next_is_unaffected(plug_in):
    board, entry = plug_in()
    board.mishaps = ["cut"] * 3
    with lab(entry) as bench:
        trials = judge([copying(), copying(), missing_operator()], [bench])
    assert outcomes(trials) == ["error", "pass", "unchecked"]
    assert "attempt 3" in trials[0].executed.log
    assert trials[2].result.reason.endswith("TFLite Micro refused the model")


def test_an_output_that_comes_and_goes_is_a_flaky_mismatch(plug_in):
    wrong_once = "if (!(*(volatile int *)0x6F000000)++) job->outputs[0].data[0] ^= 1;"
    with lab(plug_in()[1]) as bench:
        (trial,) = judge_native(bench, COPY + wrong_once)
    assert (trial.result.outcome, trial.result.flaky) == ("mismatch", True)


def test_twins_share_the_cases_and_take_over_those_of_a_dead_one(plug_in, capsys):
    (first, entry), (second, _) = plug_in(), plug_in()
    with lab(twins(entry, first, second)) as bench:
        judge([copying()], [bench])
        shared = judge([copying()] * 12, [bench])
        first.mishaps = ["dies"]
        taken_over = judge([copying()] * 6, [bench])
    assert set(outcomes(shared + taken_over)) == {"pass"}
    assert {trial.result.board for trial in shared} == {"lab.n0", "lab.n1"}
    assert {trial.result.board for trial in taken_over} == {"lab.n1"}
    assert "going on without the board lab.n0" in capsys.readouterr().err


def test_a_board_is_reserved_power_cycled_when_dead_and_released(plug_in, tmp_path):
    board, entry = plug_in()
    board.mishaps, diary, hostile = ["dies"], tmp_path / "diary", "$(exit 1); 'released'"
    commands = {"reserve": appends(diary, "reserved"), "release": appends(diary, hostile)}
    with lab(entry, power_cycle=["touch", str(board.revived_by)], **commands) as bench:
        assert outcomes(judge([copying()], [bench])) == ["pass"]
        assert diary.read_text() == "reserved\n"
    assert diary.read_text() == f"reserved\n{hostile}\n"
    assert board.loads == 2


def test_a_board_serves_one_run_at_a_time(plug_in):
    entry = plug_in()[1] | {"wait_seconds": 0.1}
    with lab(entry) as first:
        judge([copying()], [first])
        with lab(entry) as second, pytest.raises(BenchError, match="another run holds"):
            judge([copying()], [second])
    with lab(entry, load=[]) as third:  # It uses what is flashed.
        assert outcomes(judge([copying()], [third])) == ["pass"]


def test_a_board_with_another_npu_than_its_entry_is_not_used(plug_in):
    entry = plug_in()[1] | {"npu": "ethos-u55-256"}
    with (
        bench_on("lab", {"boards": {"lab": entry}}, npu=entry["npu"]) as bench,
        pytest.raises(BenchError, match="it has an ethos-u55-128, and the config says ethos-u55-256"),
    ):
        judge([copying()], [bench])


@pytest.mark.parametrize("limit", ["max_model_bytes", "max_arena_bytes"])
def test_size_limits(plug_in, limit):
    case = copying(4096)
    sizes = {"max_model_bytes": len(case.model), "max_arena_bytes": 4096}
    with lab(plug_in()[1], **{limit: sizes[limit] - 1}) as bench:
        (trial,) = judge([case], [bench])
    assert trial.result.outcome == "unchecked"
    assert f"too large for the board: {sizes[limit]} bytes" in trial.result.reason


def test_qemus_own_gdb_server_serves_as_a_boards(qemu, tmp_path):
    """With no stand-in between: the config starts the server, and gdb loads the firmware."""
    from opconform.targets.runner.toolchain import FLAGS, GCC, PORTABLE, SOURCES

    source = (SOURCES / "corstone300.c").read_text()
    source = source.replace(
        "run_one((void *)BUFFER_ADDRESS, BUFFER_SIZE", 'serve((void *)0x60000000, 65536, ""'
    )
    (tmp_path / "main.c").write_text(source)
    files = [SOURCES / "corstone300.ld", tmp_path / "main.c", PORTABLE / "opconform_runner.c"]
    flags = [*FLAGS, "-mgeneral-regs-only", "-nostartfiles"]
    subprocess.run([GCC, *flags, "-T", *files, "-o", tmp_path / "runner.elf"], check=True)
    machine = ["-M", "mps3-an547", "-S", "-display", "none", "-nic", "none"]
    entry = {
        "npu": "ethos-u55-128",
        "firmware": str(tmp_path / "runner.elf"),
        "gdb": f"{tmp_path}/gdb",
        "server": [qemu, *machine, "-gdb", f"unix:{tmp_path}/gdb,server,nowait"],
        "load": ["load", "monitor system_reset"],
        "reset": ["load", "monitor system_reset"],
    }
    with lab(entry) as bench:
        assert outcomes(judge_native(bench, COPY, "__builtin_trap();", COPY)) == ["pass", "fault", "pass"]


def start_run(tmp_path, config, target, *more):
    (tmp_path / "opconform.toml").write_text(tomli_w.dumps(config))
    (tmp_path / "plan.toml").write_text(
        f"cases = {[f'MUL:height=16,width=16@{seed}' for seed in range(CASES)]}"
    )
    words = f"run --plan plan.toml --target {target} --compiler tflm --out out".split()
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "process_group": 0}
    return subprocess.Popen([sys.executable, "-m", "opconform", *words, *more], cwd=tmp_path, **options)


def test_losing_the_last_board_ends_the_run_with_its_first_cause_and_the_results_so_far(plug_in, tmp_path):
    board, entry = plug_in()
    run = start_run(tmp_path, {"boards": {"lab": entry}}, "lab")
    wait_until(lambda: board.cases > 12 or run.poll() is not None)
    board.mishaps = ["dies"]
    printed = run.communicate()[0]
    assert run.returncode == 3, printed
    assert "no board is left; lab: " in printed
    assert "GDB server" in printed
    assert {record["outcome"] for record in records(tmp_path / "out")} - {"error"} == {"pass"}

    board.is_dead = False
    resumed = start_run(tmp_path, {"boards": {"lab": entry}}, "lab", "--resume")
    assert (resumed.communicate()[0].count("INCOMPLETE"), resumed.returncode) == (0, 0)
    results = records(tmp_path / "out")
    assert [record["outcome"] for record in results] == ["pass"] * len({r["case"] for r in results})
    assert (len(results), list(tmp_path.glob("out/failures/*"))) == (CASES, [])


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.parametrize("target", ["qemu", "fvp", "lab"])
def test_nothing_is_left_running(plug_in, stand_in, tmp_path, target, stop):
    stand_in.write_text("frozen\n")
    released = tmp_path / "released"
    board, entry = plug_in() if target == "lab" else (None, None)
    server = {"server": ["sh", "-c", "sleep 600; true"], "release": ["touch", str(released)]}
    run = start_run(tmp_path, {"boards": {"lab": entry | server}} if board else {}, target)

    def is_under_way():
        if target == "qemu":
            listed = ["ps", "-o", "args=", *map(str, [run.pid, *descendants(run.pid)])]
            return b"mps3-an547" in subprocess.run(listed, capture_output=True, check=False).stdout
        return board.cases > 5 if board else not stand_in.read_text()

    wait_until(is_under_way)
    started, began = descendants(run.pid), time.monotonic()
    run.send_signal(stop)
    printed = run.communicate()[0]
    wait_until(lambda: not any(map(is_running, started)), 20)
    assert time.monotonic() - began < 20
    assert "Traceback" not in printed
    assert released.exists() == (target == "lab")


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({}, "needs either gdb"),
        ({"gdb": "localhost:1"}, "needs firmware"),
        ({"gdb": "3333", "firmware": "a.elf"}, "HOST:PORT"),
        ({"gdb": "| rm /a", "firmware": "a.elf"}, "HOST:PORT"),
        ({"ssh": "-oProxyCommand=x"}, "starts with a dash"),
        ({"ssh": "a", "twins": {"b": {}, "c": {}}}, "of their own"),
        ({"ssh": "a", "power_cycel": ["x"]}, "did you mean power_cycle"),
        ({"ssh": "a", "reserve": "one string"}, "reserve: Expected `array"),
    ],
)
def test_a_bad_entry_is_wrong_use(entry, message):
    with pytest.raises(UsageError, match=message), lab({"npu": "Ethos-U55-128"} | entry):
        pass


def test_an_npu_that_conflicts_with_the_entry_is_wrong_use():
    config = ROOT / "examples/boards/opconform.toml"
    result = opconform("doctor", "--config", config, "--target", "ALIF-HP", "--npu", "ethos-u55-128")
    assert (result.returncode, result.stdout) == (2, "")
    assert "alif-hp has an ethos-u55-256" in result.stderr


def test_the_example_entries_are_valid():
    config = load_config(ROOT / "examples/boards/opconform.toml")
    npus = {name: fixed_npu(name, config) for name in config.content["boards"]}
    assert npus == {"alif-hp": "ethos-u55-256", "alif-he": "ethos-u55-128", "imx93": "ethos-u65-256"}
    for name, npu in npus.items():
        assert open_target(Setup(target=name, npu=npu), config).compiler_options["memory_mode"]
