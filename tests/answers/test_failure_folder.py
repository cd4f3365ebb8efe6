import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import records, shared

WIDE_POOL = "AVERAGE_POOL_2D:width=16,depth=2,padding=VALID,stride_w=4@3,optimise=Size"
INI = """[System_Config.Mine]
axi0_port=Sram
axi1_port=OffChipFlash
Sram_clock_scale=1.0
OffChipFlash_clock_scale=0.125
[Memory_Mode.Shared]
const_mem_area=Axi1
arena_mem_area=Axi0
cache_mem_area=Axi0
"""


@pytest.fixture
def folder(cli):
    Path("mine.ini").write_text(INI)
    options = [f"--option={text}" for text in ("config=mine.ini", "system_config=Mine", "memory_mode=Shared")]
    done = cli("replay", WIDE_POOL, "--compiler=vela-legacy", "--npu=ethos-u55-32", *options, "--out", "out")
    assert done.status == 1
    Path("mine.ini").unlink()
    return Path(shutil.move(Path("out", records("out")[0]["folder"]), "moved elsewhere"))


def test_it_serves_without_opconform(folder):
    command = (folder / "command.sh").read_text()
    subprocess.run(
        f"{Path(sys.executable).parent}/{command}", shell=True, cwd=folder, check=True, capture_output=True
    )
    assert (folder / "output/model_vela.tflite").read_bytes() == (folder / "compiled.tflite").read_bytes()
    expected, actual = ((folder / f"{role}_0.bin").read_bytes() for role in ("expected", "actual"))
    assert len(expected) == len(actual)
    assert expected != actual
    assert "CONV" in (folder / "npu_operations.txt").read_text().upper()
    report = (folder / "report.md").read_text()
    assert all(
        text in report for text in (command.strip(), "vela-legacy 5.2.0", "stride_w=4", "not hardware")
    )
    assert not (folder / "PRIVATE.txt").exists()


def test_it_replays_on_its_own_set_up_or_any_other(cli, folder):
    assert cli("replay", folder, "--out", "again").status == 1
    (first,), (again,) = records("out"), records("again")
    assert all(first[key] == again[key] for key in ("case", "compiler", "npu", "compiled", "reason"))
    done = cli("replay", folder, "--compiler", "vela")
    assert done.status == 0
    assert "vela for ethos-u55-32 on sim: pass" in done.out


def test_it_cannot_ask_for_a_local_build_or_come_from_the_future(cli, folder):
    record = json.loads((folder / "failure.json").read_text())
    record["setup"]["compiler"] = "vela@./checkout"
    (folder / "failure.json").write_text(json.dumps(record))
    assert "name it with --compiler" in cli("replay", folder).err
    (folder / "failure.json").write_text(json.dumps(record | {"format": 2}))
    assert "has format 2" in cli("replay", folder).err


def test_a_model_with_its_tensors_is_a_folder_too(cli):
    folder = shared("faults/tanh-then-relu")
    assert cli("replay", folder).status == 0
    assert cli("replay", folder, "--compiler", "vela-legacy").status == 1
