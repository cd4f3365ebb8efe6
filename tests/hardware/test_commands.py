"""doctor, export-runner, and the settings of qemu and fvp."""

import json
import shutil
import subprocess

import pytest
import tomli_w
from stand_ins.cases import bench_on, copying
from support import opconform, records, tool

from opconform.harness.errors import BenchError, UsageError
from opconform.harness.judge import judge
from opconform.targets.corstone import images


def doctor(folder, config, *arguments):
    (folder / "opconform.toml").write_text(tomli_w.dumps(config))
    return opconform("doctor", *arguments, cwd=folder)


def test_doctor_proves_an_fvp_and_its_batches(fvp, tmp_path):
    result = doctor(tmp_path, {"fvp": {"cases_per_boot": 4}}, "--target", "fvp", "--fetch")
    assert result.returncode == 0, result.stdout + result.stderr
    for words in ("runner-320-U85.axf", "so that is its type and size", "same outputs in a batch as alone"):
        assert words in result.stdout
    assert ("stand-in" in result.stdout) == (fvp == "stand-in")


def test_doctor_tries_each_twin(plug_in, tmp_path):
    (good, entry), (dead, _) = plug_in(), plug_in()
    dead.is_dead = True
    entry["twins"] = {"good": {"gdb": str(good.path)}, "dead": {"gdb": str(dead.path)}}
    result = doctor(tmp_path, {"boards": {"lab": entry}}, "--target", "lab")
    assert result.returncode == 3
    assert "ok     lab.good: known-answer-two-outputs: pass" in result.stdout
    assert "FAILED no board is left; lab.dead: " in result.stdout


def test_doctor_says_how_to_mend_a_lack(tmp_path):
    result = doctor(tmp_path, {"qemu": {"executable": "no-such-qemu"}}, "--target", "qemu")
    assert result.returncode == 3
    assert "no-such-qemu is not installed; on Debian or Ubuntu: apt install qemu-system-arm" in result.stdout


def test_a_failure_on_the_confirming_target_alone_is_a_disagreement_and_fails_the_run(stand_in, tmp_path):
    stand_in.write_text("\n\nwrong dump\n")  # The known-answer case boots before and after the sweep.
    (tmp_path / "plan.toml").write_text('cases = ["CONV_2D:height=16,width=16@1"]')
    done = opconform("run", "--plan", "plan.toml", "--confirm-on", "fvp", "--out", "out", cwd=tmp_path)
    assert done.returncode == 1, done.stderr
    found = [(r["target"], r["outcome"], r["flaky"]) for r in records(tmp_path / "out")]
    assert found == [("sim", "pass", False), ("fvp", "mismatch", True)]
    assert "pass on sim, mismatch on fvp" in done.stdout
    assert list(tmp_path.glob("out/failures/*/target.log"))


def test_the_stand_in_is_never_presented_as_an_fvp(stand_in):
    with bench_on("fvp", {"fvp": {"wrapper": ["env"], "environment": {"A": "b"}}}) as bench:
        (trial,) = judge([copying()], [bench])
        assert "stand-in" in bench.target.versions()["FVP_Corstone_SSE-300_Ethos-U55"]
    assert trial.result.outcome == "pass"
    assert "not one of Arm's FVPs" in trial.result.notes[0]
    command, version = trial.executed.log.splitlines()[:2]
    assert command.startswith("$ env FVP_Corstone_SSE-300_Ethos-U55 -a ")
    assert "stand-in" in version


@pytest.mark.parametrize(
    ("npu", "system", "words"),
    [
        (
            "ethos-u85-512",
            None,
            ["FVP_Corstone_SSE-320 ", "mps4_board.subsystem.ethosu.num_macs=512", "vis_hdlcd"],
        ),
        ("ethos-u55-256", 310, ["FVP_Corstone_SSE-310 ", " ethosu.num_macs=256", "LICENCE=mine"]),
    ],
)
def test_the_command_for_other_systems(npu, system, words):
    echo = ["sh", "-c", 'echo "$@" LICENCE=$LICENCE', "sh"]
    settings = {"wrapper": echo, "environment": {"LICENCE": "mine"}, "system": system}
    with bench_on("fvp", {"fvp": settings}, npu=npu) as bench:
        (trial,) = judge([copying()], [bench])
    assert trial.result.outcome == "error"
    assert all(word in trial.executed.log for word in words)


def test_tflm_gets_a_matrix_of_its_own_with_int8_softmax_over_its_ranges(qemu, tmp_path):
    (tmp_path / "opconform.toml").write_text("[qemu]\ncases_per_boot = 32\n")
    (tmp_path / "plan.toml").write_text(
        'cases = ["GELU@1"]\n[[sweep]]\nops = ["SOFTMAX"]\naxes = { dtype = "int8", widen = false }\n'
        'ordinary = "values"\nunusual = "values"\nlimits = "small"'
    )
    done = opconform("run", "--compiler", "tflm", "--plan", "plan.toml", "--out", "out", cwd=tmp_path)
    assert done.returncode == 0, done.stdout
    (gelu,), softmax = (
        [r for r in records(tmp_path / "out") if r["ops"] == [op]] for op in ("GELU", "SOFTMAX")
    )
    assert (gelu["outcome"], gelu["reason"]) == ("unchecked", "the firmware lacks GELU")
    assert {(r["outcome"], r["placement"], r["target"]) for r in softmax} == {("pass", "cpu", "qemu")}
    tried = {
        axis: {r["params"][0][axis] for r in softmax} for axis in ("rank", "depth", "beta", "input_range")
    }
    assert tried["rank"] == {1, 2, 3, 4, 5}
    assert tried["depth"] >= {3, 4, 5, 15, 16, 17}
    assert tried["beta"] > {1}
    assert tried["input_range"] >= {8, 16, 32, 2048, 4096, 8192}  # Around the cut-off and the cap.
    assert "qemu" in json.loads((tmp_path / "out/run.json").read_text())["versions"]
    assert "SOFTMAX" in (tmp_path / "out/SUPPORTED_OPS.md").read_text()


def test_tflm_is_not_judged_by_reference_kernels_in_its_place():
    with pytest.raises(UsageError, match="sim cannot run what tflm makes"), bench_on("sim", compiler="tflm"):
        pass


def test_a_users_own_image(qemu, tmp_path):
    image = shutil.copy(images.stock_image(300, "U65"), tmp_path / "my runner.axf")
    with bench_on("qemu", {"qemu": {"images": {"u65": str(image)}}}, npu="ethos-u65-256") as bench:
        assert judge([copying()], [bench])[0].result.outcome == "pass"
        assert "my runner.axf" in bench.target.versions()["Corstone-300 U65 firmware"]
    with bench_on("qemu", {"qemu": {"images": {"U55": str(image)}}}) as bench:
        assert "did not find the NPU" in judge([copying()], [bench])[0].result.reason
    image.write_bytes(image.read_bytes()[:5000])
    with bench_on("qemu", {"qemu": {"images": {"U55": str(image)}}}) as bench, pytest.raises(UsageError):
        judge([copying()], [bench])


def test_an_image_that_is_not_the_pinned_one_is_refused(monkeypatch):
    images.stock_image(300, "U55")
    monkeypatch.setitem(images.DIGESTS, (300, "U55"), "0" * 64)
    with pytest.raises(BenchError, match="damaged"):
        images.stock_image(300, "U55")


def test_the_exported_runner_builds_for_other_cores_and_overwrites_nothing(tmp_path):
    assert opconform("export-runner", cwd=tmp_path).returncode == 0
    source = tmp_path / "opconform-runner/opconform_runner.c"
    for core in ("cortex-m0plus", "cortex-m33", "cortex-m7"):
        strict = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", f"-mcpu={core}"]
        subprocess.run([tool("arm-none-eabi-gcc"), *strict, "-c", source, "-o", tmp_path / "a.o"], check=True)
    source.write_text("mine")
    assert opconform("export-runner", cwd=tmp_path).returncode == 2
    assert source.read_text() == "mine"
