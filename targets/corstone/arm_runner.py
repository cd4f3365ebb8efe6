"""Runs .tflite files on Arm's inference runner, one to a boot or many."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from opconform.harness.graph import NPU_OPERATOR, TensorSet
from opconform.harness.interfaces import Cause, Execution, Failure, Job
from opconform.harness.tflite import read_model
from opconform.targets.corstone.arm_log import inference_failure, model_notes, start_up_failure
from opconform.targets.corstone.machine import END_OF_ROW, END_OF_TRANSMISSION, Boot, Booted, Machine
from opconform.targets.firmware import Firmware
from opconform.targets.jobs import SPOILED, aligned, npu_conflict, retried

MODEL_ADDRESS, INPUT_ADDRESS, OUTPUT_ADDRESS = 0x9000_0000, 0x9200_0000, 0x9300_0000
MOST_MODEL_BYTES, MOST_TENSOR_BYTES = 32 * 2**20, 16 * 2**20
NPU_CACHE_ADDRESS, NPU_CACHE_BYTES = 0x3100_0000, 384 * 2**10

_ARENA = "_ZN3arm3appL13activationBufE"
_SCRIPT_ADDRESS, _STORE_ADDRESS, _RESULTS_ADDRESS = 0x9410_0000, 0x9500_0000, 0x9A00_0000
_MOST_BATCH_BYTES = 64 * 2**20
_SCRIPT_PLAYER = (
    0x4C01,  #       ldr   r4, script
    0xCC0F,  # next: ldmia r4!, {r0, r1, r2, r3}
    0x4798,  #       blx   r3
    0xE7FC,  #       b     next
)
"""Takes the place of `main` in a batch. The script is a list of calls: three arguments and a function."""
_NOP = 0xBF00


@dataclass(frozen=True, eq=False)
class Row:
    """One inference."""

    job: Job
    inputs: bytes
    stale: tuple[tuple[int, int], ...]
    """Where an earlier inference may have left the right answer."""

    @property
    def output_size(self) -> int:
        return sum(tensor.nbytes for tensor in self.job.outputs)

    @property
    def size(self) -> int:
        return aligned(len(self.job.artifact.data)) + aligned(len(self.inputs)) + aligned(self.output_size)


class ArmRunner:
    def __init__(self, machine: Machine, firmware: Firmware, npu: str, time_limit: float) -> None:
        self._machine, self._npu, self._time_limit = machine, npu, time_limit
        self.firmware = firmware
        self._macs = int(npu.rpartition("-")[2])
        self.batched_inferences = 0
        """How many outputs have come from a batch."""

    def rows(self, job: Job) -> list[Row] | Failure:
        """The job's inferences, unless the firmware cannot take it."""
        graph = read_model(job.artifact.data)
        if conflict := npu_conflict(graph, self._npu):
            return conflict
        npu_operators = [operator for operator in graph.operators if operator.name == NPU_OPERATOR]
        if any((graph.tensors[op.inputs[0]].data or b"")[:4] == b"COP2" for op in npu_operators):
            return Failure(Cause.BENCH_BROKE, "the firmware's NPU driver is too old for the COP2 format")
        has_cache = "u55" not in self._npu
        cache = max((graph.tensors[op.inputs[3]].nbytes for op in npu_operators if has_cache), default=0)
        output_size = sum(tensor.nbytes for tensor in job.outputs)
        for what, size, limit in (
            ("model", len(job.artifact.data), MOST_MODEL_BYTES),
            ("input", sum(tensor.nbytes for tensor in job.inputs), MOST_TENSOR_BYTES),
            ("output", output_size, MOST_TENSOR_BYTES),
            ("NPU cache", cache, NPU_CACHE_BYTES),
        ):
            if size > limit:
                return Failure(Cause.CANNOT_TELL, f"too large for the firmware: {size} bytes of {what}")
        arena, arena_size = self.firmware.address(_ARENA), self.firmware.symbols[_ARENA][1]
        planned = sum(aligned(tensor.nbytes) for tensor in graph.tensors if tensor.data is None)
        stale = ((OUTPUT_ADDRESS, output_size), (arena, min(planned, arena_size)), (NPU_CACHE_ADDRESS, cache))
        return [Row(job, b"".join(inputs), stale) for inputs in job.input_sets]

    def run(self, rows: Sequence[Row]) -> list[Execution | Failure]:
        """All in one boot if that goes well. A failure is always the word of a boot of its own."""
        if len(rows) <= 1:
            return [self._run_alone(row) for row in rows]
        if sum(row.size for row in rows) > _MOST_BATCH_BYTES:
            return self.run(rows[: len(rows) // 2]) + self.run(rows[len(rows) // 2 :])
        booted = retried(lambda: self._machine.boot(self._batch(rows)))
        if isinstance(booted, Failure):
            return [self._run_alone(row) for row in rows]
        start_up, *logs = booted.uart.split(END_OF_ROW)
        if failure := start_up_failure(start_up, self._macs):
            return [Failure(failure.cause, failure.reason, booted.preface + booted.uart)] * len(rows)
        finished = max(len(logs) - 1, 0)
        if finished < len(rows) or booted.dump is None:
            # An FVP that has to be killed writes no dump, so the rows before the culprit run again too.
            culprit = min(finished, len(rows) - 1)
            return [*self.run(rows[:culprit]), self._run_alone(rows[culprit]), *self.run(rows[culprit + 1 :])]
        answers, offset = [], 0
        for row, log in zip(rows, logs, strict=False):
            answer = self._read(row, Booted(start_up + log, booted.dump[offset:], False, booted.preface))
            self.batched_inferences += isinstance(answer, Execution)
            answers.append(answer if isinstance(answer, Execution) else self._run_alone(row))
            offset += aligned(row.output_size)
        return answers

    def _run_alone(self, row: Row) -> Execution | Failure:
        data = {MODEL_ADDRESS: row.job.artifact.data, INPUT_ADDRESS: row.inputs}
        boot = Boot(self.firmware, data, OUTPUT_ADDRESS, row.output_size, self._time_limit, stale=row.stale)
        booted = retried(lambda: self._machine.boot(boot))
        return booted if isinstance(booted, Failure) else self._read(row, booted)

    def _read(self, row: Row, booted: Booted) -> Execution | Failure:
        uart = booted.uart.partition(END_OF_TRANSMISSION)[0]
        log = booted.preface + uart
        failure = start_up_failure(uart, self._macs) or inference_failure(
            uart, row.output_size, self._time_limit if booted.hung else None
        )
        if failure or booted.dump is None:
            failure = failure or Failure(Cause.PROGRAM_BROKE, "the firmware did not end")
            return Failure(failure.cause, failure.reason, log)
        outputs: TensorSet = []
        offset = 0
        for tensor in row.job.outputs:
            outputs.append(booted.dump[offset : offset + tensor.nbytes])
            offset += tensor.nbytes
        return Execution([outputs], model_notes(uart), log)

    @cached_property
    def _batch_firmware(self) -> Firmware:
        main = self.firmware.address("main") & ~1
        code = (_NOP,) * (main % 4 // 2) + _SCRIPT_PLAYER
        return self.firmware.patched(main, struct.pack(f"<{len(code)}HI", *code, _SCRIPT_ADDRESS))

    def _batch(self, rows: Sequence[Row]) -> Boot:
        script, store, results = bytearray(), bytearray(), 0

        def call(function: str, *arguments: int) -> None:
            script.extend(struct.pack("<4I", *(*arguments, 0, 0, 0)[:3], self.firmware.address(function)))

        def stored(data: bytes) -> int:
            address = _STORE_ADDRESS + len(store)
            store.extend(data.ljust(aligned(len(data)), b"\0"))
            return address

        marker = stored(END_OF_ROW.encode() + b"\0")
        call("hal_platform_init")
        call("puts", marker)
        for row in rows:
            for address, data in ((MODEL_ADDRESS, row.job.artifact.data), (INPUT_ADDRESS, row.inputs)):
                call("memcpy", address, stored(data), len(data))
            for address, size in row.stale:
                call("memset", address, SPOILED, size)
            call("_Z8MainLoopv")
            call("memcpy", _RESULTS_ADDRESS + results, OUTPUT_ADDRESS, row.output_size)
            call("puts", marker)
            results += aligned(row.output_size)
        call("exit", 0)
        contents = {_SCRIPT_ADDRESS: bytes(script), _STORE_ADDRESS: bytes(store)}
        stale = ((_RESULTS_ADDRESS, results),)
        return Boot(
            self._batch_firmware, contents, _RESULTS_ADDRESS, results, self._time_limit, len(rows), stale
        )
