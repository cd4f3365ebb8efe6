import os
import shutil

import pytest
from stand_ins.board import NPU, StandInBoard, build_firmware
from stand_ins.fvp import install
from support import tool


@pytest.fixture
def qemu():
    return tool("qemu-system-arm")


@pytest.fixture
def stand_in(qemu, tmp_path, monkeypatch):
    """Puts the stand-in on PATH under the FVPs' names, and gives the file that lists its mishaps."""
    folder = tmp_path / "Arm's FVPs"
    folder.mkdir()
    for family in ("U55", "U65"):
        install(folder, family)
    (folder / "mishaps").touch()
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("STAND_IN_MISHAPS", str(folder / "mishaps"))
    return folder / "mishaps"


@pytest.fixture(params=["stand-in", *(["real"] if shutil.which("FVP_Corstone_SSE-300_Ethos-U55") else [])])
def fvp(request):
    """The stand-in, and also a real FVP if there is one on PATH."""
    if request.param == "stand-in":
        request.getfixturevalue("stand_in")
    return request.param


@pytest.fixture(scope="session")
def firmware(tmp_path_factory):
    return build_firmware(tmp_path_factory.mktemp("firmware"))


@pytest.fixture
def plug_in(firmware, tmp_path_factory):
    """Makes a board, and gives it with its entry for the config."""
    boards, folder = [], tmp_path_factory.mktemp("lab")
    tool("gdb-multiarch")

    def make():
        boards.append(board := StandInBoard(folder / f"{len(boards)}.socket"))
        return board, {"npu": NPU, "firmware": str(firmware), "gdb": str(board.path), "start_seconds": 5}

    yield make
    for board in boards:
        board.close()
