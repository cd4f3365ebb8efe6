"""Compilers from opconform.toml, and what they may do wrong."""

import os
import re
import signal
import subprocess
import sys
import time
from argparse import ArgumentParser

import pytest
from support import ROOT

from opconform.harness.bench import Setup
from opconform.harness.errors import BenchError, UsageError
from opconform.harness.interfaces import Cause, Tolerance
from opconform.harness.judge import judge
from opconform.harness.known_answer import known_answer_case
from opconform.known_faults import KnownFaults
from opconform.setups.arguments import add_setup_arguments, read_setups
from opconform.setups.benches import open_benches
from opconform.setups.compilers import open_compiler
from opconform.setups.config import load_config

CASE = known_answer_case()
# The second case misbehaves; the others are copied, which leaves them on the CPU.
SECOND = 'if cmp -s "$1" "$3/second"; then {}; else cp "$1" "$2"; fi'
SCRIPT = '[compilers.mine]\ncommand = ["sh", "{here}/compile.sh", "{model}", "{output}", "{here}"]\n'


def configured(folder, text, script=""):
    (folder / "compile.sh").write_text(script)
    (folder / "opconform.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    return load_config(folder / "opconform.toml")


def setups_for(config, *words):
    parser = ArgumentParser()
    add_setup_arguments(parser)
    return read_setups(parser.parse_args(["--config", config.path, *words]))[0]


def opened(folder, text, script="", words=("--compiler", "mine")):
    config = configured(folder, text, script)
    return open_compiler(setups_for(config, *words)[0], config)


def is_gone(pid):
    for _ in range(100):
        state = subprocess.run(
            ["ps", "-o", "stat=", "-p", pid.strip()], capture_output=True, text=True
        ).stdout
        if not state or state.startswith("Z"):
            return True
        time.sleep(0.05)
    return False


def test_the_example_wrapper_gives_the_bytes_of_vela():
    config = load_config(ROOT / "examples/wrapper/opconform.toml")
    setups = [*setups_for(config, "--compiler", "acme"), Setup(options={"optimise": "Size"})]
    with open_benches(setups, config, prove=False) as benches:
        wrapped, direct = judge([CASE], benches)
    assert (wrapped.result.outcome, wrapped.result.placement) == ("pass", "npu")
    assert wrapped.result.options == {"optimise": "Size"}
    assert wrapped.compiled.data == direct.compiled.data
    builds = {bench.setup.compiler: bench.compiler.build for bench in benches}
    assert builds["acme"].details["fork"] == "acme 1.4"
    known = KnownFaults.load(builds).entries
    assert known["acme"] == known["vela"]


@pytest.mark.parametrize(
    ("misdeed", "cause", "reason"),
    [
        ("kill -s SEGV $$", Cause.COMPILER_BROKE, "mine died with SIGSEGV"),
        ("sleep 60", Cause.COMPILER_BROKE, "mine hung for more than 1 s"),
        ('echo junk > "$2"', Cause.COMPILER_BROKE, "the compiler's output cannot be read"),
        ('mkdir "$2"', Cause.COMPILER_BROKE, "mine wrote no compiled.tflite"),
        (r"printf 'a\377\033b\n\n'; exit 3", Cause.COMPILER_BROKE, "mine exited with status 3: a�b"),
        ("echo x; echo no can do: ADD; echo y; exit 1", Cause.UNSUPPORTED, "no can do: ADD"),
        ("echo no can do; exit 139", Cause.COMPILER_BROKE, "mine exited with status 139"),
    ],
)
def test_a_misdeed_costs_one_case(tmp_path, misdeed, cause, reason):
    second = known_answer_case()
    second.model += bytes(4)
    (tmp_path / "second").write_bytes(second.model)
    compiler = opened(
        tmp_path, SCRIPT + 'refusal = "can do"', SECOND.format(misdeed), ["--compiler=mine", "--timeout=1"]
    )
    before, failure, after = compiler.compile([CASE, second, CASE])
    assert (failure.cause, failure.reason[: len(reason)]) == (cause, reason)
    assert before.placement == after.placement == "cpu"


def test_no_child_outlives_its_case(tmp_path):
    compiler = opened(tmp_path, SCRIPT, 'sleep 60 & echo $! > "$3/pid"; cp "$1" "$2"')
    assert compiler.compile([CASE])[0].data == CASE.model
    assert is_gone((tmp_path / "pid").read_text())


def test_no_child_outlives_a_killed_run(tmp_path):
    os.mkfifo(tmp_path / "pid")
    configured(tmp_path, SCRIPT, 'sleep 60 & echo $! > "$3/pid"; wait')
    command = [sys.executable, "-m", "opconform", "run", "--op", "ADD", "--jobs", "1", "--compiler", "mine"]
    with subprocess.Popen(command, cwd=tmp_path, env=os.environ | {"TMPDIR": str(tmp_path)}) as run:
        try:
            pid = subprocess.check_output(["cat", tmp_path / "pid"], text=True, timeout=60)
        finally:
            run.send_signal(signal.SIGKILL)
    assert is_gone(pid)


def test_arguments_stay_text_and_paths_follow_the_config(tmp_path):
    folder = tmp_path / "mon dépôt"
    folder.mkdir()
    text = (
        '[compilers.Mine]\ncommand = ["./compile.sh", "--level={level}", "{npu}"]\noutput = "out/m.tflite"\n'
    )
    text += 'options = { Level = 2 }\ntolerance = { steps = 2, reason = "why" }'
    config = configured(folder, text, '#!/bin/sh\nprintf "%s|" "$@"; mkdir out; cp model.tflite out/m.tflite')
    (folder / "compile.sh").chmod(0o755)
    for options, level in (([], "2"), (["--option", "level=$(id); {npu} *"], "$(id); {npu} *")):
        compiler = open_compiler(setups_for(config, "--compiler=MINE", *options)[0], config)
        assert compiler.compile([CASE])[0].log == f"--level={level}|ethos-u55-128|"
    assert compiler.tolerance == Tolerance(2, "why")


def test_a_fork_has_no_known_faults_unless_it_asks_and_an_edit_makes_another_build(tmp_path):
    first, edited = (opened(tmp_path, SCRIPT, script).build for script in ("", "exit 1"))
    assert KnownFaults.load({"mine": first}).entries == {"mine": []}
    assert first != edited


def test_default_options_of_a_built_in_compiler(tmp_path):
    text = '[compilers.Vela]\noptions = { optimise = "size", arena-cache-size = 4096 }'
    compiler = opened(tmp_path, text, words=["--compiler=vela-regor", "--option=arena_cache_size=8192"])
    assert compiler.compile([CASE])[0].options == {"optimise": "Size", "arena_cache_size": "8192"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[compilers.mine]\ncommand = "vela {model}"', "command must be a list of arguments"),
        ('[compilers.mine]\ncomand = ["sh"]', "unknown key 'comand'; did you mean command"),
        ('[compilers.mine]\ncommand = ["sh", "{modle}"]', "unknown placeholder 'modle'; did you mean model"),
        ('[compilers.mine]\ncommand = ["sh", "-{vela_arguments}"]', "must be an argument of its own"),
        (SCRIPT + 'options = { optimise = "Size" }', "the command has no placeholder for optimise"),
        (SCRIPT + 'refusal = "("', "refusal is not a regular expression"),
        (SCRIPT + 'output = "/tmp/out.tflite"', "output must lie in the command's working folder"),
        (SCRIPT + 'output = "./model.tflite"', "output must not be the input"),
        (SCRIPT + "tolerance = { steps = 1 }", "missing required field `reason`"),
        (SCRIPT + 'known_faults_of = "vela"', "such as vela-regor@5.2.0"),
        ('[compilers.vela]\ncommand = ["vela"]', "vela exists already, so it takes only options"),
        ("[compilers.vella]\noptions = {}", "did you mean vela"),
    ],
)
def test_a_mistake_names_the_file_and_the_section(tmp_path, text, message):
    with pytest.raises(UsageError, match=rf"opconform.toml, \[compilers.\w+\].*{re.escape(message)}"):
        opened(tmp_path, text)


def test_a_missing_program_is_a_bench_error(tmp_path):
    with pytest.raises(BenchError, match=r"needs \./gone, which is no program here"):
        opened(tmp_path, '[compilers.mine]\ncommand = ["./gone"]')
