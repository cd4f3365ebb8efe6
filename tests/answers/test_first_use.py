"""What a new user is likely to try: untidy folders, odd names and inputs that prove nothing."""

import codecs
import os
from pathlib import Path

import pytest

from opconform.harness.failure_folder import MODEL
from opconform.subjects.load import load_subject

POOL = "AVERAGE_POOL_2D:height=2,width=8,depth=2,padding=VALID,kernel_h=2,stride_w=4"
LEGACY = ("--compiler", "vela-legacy")


@pytest.mark.parametrize("place", ["beside a training log", "behind a link"])
def test_no_model_of_a_folder_is_passed_over(cli, model, place):
    model("RELU", "models/right.tflite")
    Path("models/loop").symlink_to(".")
    if place == "behind a link":
        Path("models/pool").symlink_to(model(POOL, "elsewhere/wrong.tflite").parent)
    else:
        (model(POOL, "models/pool/wrong.tflite").parent / "run.json").write_text("{}")
    for out in ("models/first", "models/second"):  # The second must not check the first's failures.
        done = cli("check", "models", *LEGACY, "--out", out)
        assert (done.status, done.out.count("Verdict:")) == (1, 2)


@pytest.mark.parametrize("command", ["replay", "shrink"])
def test_a_constant_input_does_not_pass_a_wrong_model(cli, model, command):
    path = model(POOL)
    Path("zeros.bin").write_bytes(bytes(32))
    assert cli("replay", path, *LEGACY).status == 1
    done = cli(command, path, *LEGACY, "--input", "zeros.bin")
    assert (done.status, "proves nothing" in done.out, "does not fail" in done.out) == (3, True, False)


def test_samples_that_showed_a_failure_can_show_its_end(cli, model):
    path = model(POOL)
    assert cli("check", path, *LEGACY, "--out", "run").status == 1
    folder = next(Path("run/failures").iterdir())
    assert "needs-variety" not in load_subject(str(folder)).case.tags
    assert "needs-variety" in load_subject(str(folder / MODEL)).case.tags


def test_a_name_that_is_not_utf_8(cli, model):
    path = model(POOL, os.fsdecode("modèle.tflite".encode("latin-1")))
    for command in ("check", "replay"):
        done = cli(command, path, *LEGACY, "--out", command)
        assert (done.status, "mod\ufffdle.tflite" in done.out) == (1, True)


def test_a_record_saved_by_notepad(cli):
    cli("replay", POOL, *LEGACY, "--out", "run")
    (record,) = Path("run").glob("failures/*/failure.json")
    record.write_bytes(codecs.BOM_UTF8 + record.read_bytes().replace(b"\n", b"\r\n"))
    assert cli("replay", record.parent).status == 1


def test_replaying_a_compiled_model_asks_for_its_outputs(cli):
    cli("replay", "RELU", "--out", "run")
    done = cli("replay", *Path("run").glob("failures/*/compiled.tflite"))
    assert (done.status, "--expected" in done.err) == (2, True)


def test_fuzzing_with_no_target_says_that_no_output_was_checked(cli):
    done = cli("fuzz", "--op", "RELU", "--cases", 2, "--seed", 0, "-j", 1, "--finds", "f", "--target", "none")
    assert (done.status, "no output was checked" in done.out) == (0, True)
