"""The targets `qemu` and `fvp`: the same firmware and the same checks, on two machines."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from pathlib import Path
from typing import TypeVar

from opconform.harness.bare_metal import BARE_METAL
from opconform.harness.bench import Setup
from opconform.harness.compilers.tflm import TFLITE_MICRO
from opconform.harness.errors import BenchError
from opconform.harness.graph import TensorSet
from opconform.harness.interfaces import TFLITE, Cause, Execution, Failure, Job, Target
from opconform.targets.corstone.arm_runner import NPU_CACHE_BYTES, ArmRunner, Row
from opconform.targets.corstone.images import WHEEL, stock_image
from opconform.targets.corstone.machine import Boot, Machine
from opconform.targets.firmware import load_firmware
from opconform.targets.jobs import joined, retried
from opconform.targets.processes import LinkError
from opconform.targets.runner.protocol import Parcel, pack
from opconform.targets.runner.toolchain import CORSTONE_BUFFER, corstone_firmware, gcc_version

T = TypeVar("T")
U = TypeVar("U")

_SHARED_SRAM = {"memory_mode": "Shared_Sram"}
_DEDICATED_SRAM = {"memory_mode": "Dedicated_Sram", "arena_cache_size": str(NPU_CACHE_BYTES)}


def family(npu: str) -> str:
    """U55, U65 or U85."""
    return npu.split("-")[1].upper()


class Corstone(Target):
    def __init__(
        self, setup: Setup, machine: Machine, system: int, image: Path | None, cases_per_boot: int
    ) -> None:
        self._setup, self._machine, self._system, self._image = setup, machine, system, image
        self.cases_per_boot = cases_per_boot
        self.kinds = frozenset({TFLITE, TFLITE_MICRO} | ({BARE_METAL} if system == 300 else set()))
        self.compiler_options = _SHARED_SRAM if family(setup.npu) == "U55" else _DEDICATED_SRAM
        self._firmware_versions: dict[str, str] = {}

    def run(self, jobs: Sequence[Job]) -> list[Execution | Failure]:
        notes = self._machine.notes()
        native = [job for job in jobs if job.artifact.kind == BARE_METAL]
        models = [job for job in jobs if job.artifact.kind != BARE_METAL]
        found = dict(zip(map(id, models), self._run_models(models), strict=True))
        found.update(zip(map(id, native), self._each(self._run_native, native), strict=True))
        for answer in found.values():
            if isinstance(answer, Execution):
                answer.notes += notes
        return [found[id(job)] for job in jobs]

    def versions(self) -> dict[str, str]:
        try:
            return self._machine.versions() | self._firmware_versions
        except LinkError as error:
            raise BenchError(str(error)) from None

    def close(self) -> None:
        self._machine.close()

    @property
    def batched_inferences(self) -> int:
        return self._runner.batched_inferences

    @cached_property
    def _runner(self) -> ArmRunner:
        npu_family = family(self._setup.npu)
        firmware = load_firmware(self._image or stock_image(self._system, npu_family))
        origin = self._image.name if self._image else WHEEL
        title = f"Corstone-{self._system} {npu_family} firmware"
        self._firmware_versions[title] = f"{origin}, SHA-256 {firmware.digest[:16]}"
        return ArmRunner(self._machine, firmware, self._setup.npu, self._setup.time_limit)

    def _run_models(self, jobs: list[Job]) -> list[Execution | Failure]:
        plans = [self._runner.rows(job) for job in jobs]
        runnable = [rows for rows in plans if isinstance(rows, list)]
        size = self.cases_per_boot
        boots = [runnable[start : start + size] for start in range(0, len(runnable), size)]
        answers = (answer for boot in self._each(self._run_together, boots) for answer in boot)
        return [next(answers) if isinstance(plan, list) else plan for plan in plans]

    def _run_together(self, cases: list[list[Row]]) -> list[Execution | Failure]:
        if self.cases_per_boot == 1:
            return [joined(self._runner.run([row])[0] for row in rows) for rows in cases]
        answers = iter(self._runner.run([row for rows in cases for row in rows]))
        return [joined([next(answers) for _ in rows]) for rows in cases]

    def _run_native(self, job: Job) -> Execution | Failure:
        self._firmware_versions["arm-none-eabi-gcc"] = gcc_version()
        parcel = pack(job, CORSTONE_BUFFER, self._setup.time_limit)
        if isinstance(parcel, Failure):
            return parcel
        return joined(retried(partial(self._boot_native, parcel, inputs)) for inputs in job.input_sets)

    def _boot_native(self, parcel: Parcel, inputs: TensorSet) -> Execution | Failure:
        limit, reply = self._setup.time_limit, (parcel.reply_address, parcel.reply_size)
        data = {CORSTONE_BUFFER.start: parcel.head(inputs, 1) + parcel.model}
        booted = self._machine.boot(Boot(corstone_firmware(), data, *reply, limit, stale=(reply,)))
        if (dump := booted.dump) is None:
            reason = f"hung for more than {limit:g} s" if booted.hung else "the core locked up"
            return Failure(Cause.PROGRAM_BROKE, reason, booted.preface + booted.uart)
        answer = parcel.answer(lambda address, size: dump[address - reply[0] :][:size], 1)
        answer.log = booted.preface + answer.log
        return answer

    def _each(self, work: Callable[[T], U], items: Sequence[T]) -> list[U]:
        if self._machine.at_once == 1 or len(items) <= 1:
            return [work(item) for item in items]
        with ThreadPoolExecutor(self._machine.at_once) as threads:
            try:
                return list(threads.map(work, items))
            except BaseException:
                self._machine.close()  # Or leaving would wait for every simulator to finish.
                raise
