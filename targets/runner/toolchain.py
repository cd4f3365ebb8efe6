"""Builds for the Cortex-M55 with Arm's GCC."""

import hashlib
import io
import shutil
import tempfile
import zipfile
from functools import cache
from pathlib import Path

from opconform.harness.environments import cached_folder
from opconform.harness.errors import BenchError
from opconform.harness.interfaces import Cause, Failure
from opconform.targets.firmware import Firmware, load_firmware
from opconform.targets.processes import LinkError, Program, first_line
from opconform.targets.runner import PORTABLE

GCC = "arm-none-eabi-gcc"
SOURCES = Path(__file__).parent
# Fused multiply-adds round once, so they would change results that the host computes in two steps.
FLAGS = ("-O2", "-mcpu=cortex-m55", "-mfloat-abi=hard", "-ffp-contract=off", f"-I{PORTABLE}")

CORSTONE_BUFFER = range(0x6000_0000, 0x7000_0000)
_TIME_LIMIT = 120.0


@cache
def gcc_version() -> str:
    if not shutil.which(GCC):
        raise BenchError(f"native code needs {GCC}; install gcc-arm-none-eabi and libnewlib-arm-none-eabi")
    with Program([GCC, "--version"]) as program:
        return first_line(program.finish(_TIME_LIMIT))


@cache
def corstone_firmware() -> Firmware:
    """The portable runner for QEMU and the Corstone-300 FVP."""
    buffer = (f"-DBUFFER_ADDRESS={CORSTONE_BUFFER.start:#x}", f"-DBUFFER_SIZE={len(CORSTONE_BUFFER):#x}")
    files = (SOURCES / "corstone300.ld", SOURCES / "corstone300.c", PORTABLE / "opconform_runner.c")
    # Only general registers, as the FPU is off until a case's own code turns it on.
    return load_firmware(_built("runner.elf", "-mgeneral-regs-only", "-nostartfiles", *buffer, "-T", *files))


def link_native(archive: bytes, memory: range, time_limit: float) -> Firmware | Failure:
    """A bare-metal artifact as a program that runs in `memory`."""
    start = _built("start.o", "-mgeneral-regs-only", "-c", SOURCES / "native_start.c")
    with tempfile.TemporaryDirectory(prefix="opconform-") as folder:
        with zipfile.ZipFile(io.BytesIO(archive)) as files:
            files.extractall(folder)
            names = [f"./{name}" for name in files.namelist() if name.endswith((".c", ".o"))]
        command = [
            *(GCC, *FLAGS, "-nostartfiles", "--specs=nosys.specs", "-Wl,--gc-sections,--nmagic"),
            f"-Wl,--defsym=memory_start={memory.start:#x},--defsym=memory_end={memory.stop:#x}",
            *("-T", str(SOURCES / "native.ld"), str(start), *names, "-lm", "-o", "program.elf"),
        ]
        with Program(command, cwd=folder) as program:
            try:
                program.finish(time_limit)
            except LinkError as error:
                causes = [line for line in error.log.splitlines() if "error" in line or "undefined" in line]
                cause = causes[0].strip()[:300] if causes else "gcc did not finish"
                log = f"$ {program.command}\n{program.printed()}"
                return Failure(Cause.COMPILER_BROKE, f"the compiler's output does not build: {cause}", log)
        linked = load_firmware(Path(folder, "program.elf"))
    if linked.address("bss_end") > memory.stop:
        return Failure(Cause.CANNOT_TELL, "too large for the runner's buffer")
    return linked


@cache
def _built(name: str, *arguments: str | Path) -> Path:
    """A file that is made from our own sources, once for each release of them and of GCC."""
    recipe = hashlib.sha256(repr((gcc_version(), FLAGS, arguments)).encode())
    for source in sorted(path for path in SOURCES.rglob("*") if path.suffix in (".c", ".h", ".ld")):
        recipe.update(source.read_bytes())

    def build(folder: Path) -> None:
        with Program([GCC, *FLAGS, *map(str, arguments), "-o", name], cwd=folder) as program:
            try:
                program.finish(_TIME_LIMIT)
            except LinkError as error:
                raise BenchError(f"{GCC} cannot build for the Cortex-M55: {program.last_words()}") from error

    return cached_folder(f"firmware/runner-{recipe.hexdigest()[:16]}", build, needs=name) / name
