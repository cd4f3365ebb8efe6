"""Requests and replies as portable/opconform_runner.c lays them out in its buffer."""

import struct
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate

from opconform.harness.bare_metal import BARE_METAL
from opconform.harness.graph import Tensor, TensorSet
from opconform.harness.interfaces import Cause, Execution, Failure, Job
from opconform.targets.jobs import aligned
from opconform.targets.processes import LinkError, last_line
from opconform.targets.runner.toolchain import link_native

_REQUEST = struct.Struct("<5I6I4x")
"""After the checksum: the rest of `struct request`, with its `struct opconform_job`."""
_TENSOR = struct.Struct("<2I")
_REPLY = struct.Struct("<4I")
_LOG_SIZE = 2032
_CACHE_LINE = 32
_TABLE_OFFSET = 4 + _REQUEST.size
_FAILURES = {
    1: (Cause.PROGRAM_BROKE, "the inference failed"),
    2: (Cause.CANNOT_TELL, "the firmware lacks an operator or a type"),
    3: (Cause.CANNOT_TELL, "too large for the firmware's arena"),
    0xFA17: (Cause.PROGRAM_BROKE, "the core took a fault"),
}


@dataclass
class Parcel:
    """One job, laid out for one buffer: the request, the inputs, the model, and at the far end the reply."""

    job: Job
    buffer: range
    model: bytes = b""
    native_entry: int = 0

    def __post_init__(self) -> None:
        tensors = len(self.job.inputs) + len(self.job.outputs)
        first_input = self.buffer.start + aligned(_TABLE_OFFSET + tensors * _TENSOR.size)
        *self._inputs, inputs_end = _addresses(first_input, self.job.inputs)
        self.model_address = aligned(inputs_end, 128)
        self._output_size = sum(aligned(tensor.nbytes) for tensor in self.job.outputs)
        self.reply_size = aligned(_REPLY.size + _LOG_SIZE + self._output_size, _CACHE_LINE)
        self.reply_address = self.buffer.stop - self.reply_size
        *self._outputs, _ = _addresses(self.reply_address + _REPLY.size + _LOG_SIZE, self.job.outputs)

    def head(self, inputs: TensorSet, sequence: int) -> bytes:
        """What goes before the model."""
        job, start = self.job, self.buffer.start
        head = bytearray(self.model_address - start)
        table = start + _TABLE_OFFSET
        _REQUEST.pack_into(
            head,
            4,
            *(
                len(head) + len(self.model),
                sequence,
                self.reply_address,
                self._output_size,
                self.native_entry,
            ),
            *(self.model_address, len(self.model), len(job.inputs), len(job.outputs)),
            *(table, table + len(job.inputs) * _TENSOR.size),
        )
        placed = zip(self._inputs + self._outputs, job.inputs + job.outputs, strict=True)
        for index, (address, tensor) in enumerate(placed):
            _TENSOR.pack_into(head, _TABLE_OFFSET + index * _TENSOR.size, address, tensor.nbytes)
        for address, data in zip(self._inputs, inputs, strict=True):
            head[address - start : address - start + len(data)] = data
        struct.pack_into("<I", head, 0, zlib.crc32(self.model, zlib.crc32(head[4:])))
        return bytes(head)

    def log(self, read: Callable[[int, int], bytes]) -> str:
        """`read` takes an address and a size."""
        size = _REPLY.unpack(read(self.reply_address, _REPLY.size))[3]
        return read(self.reply_address + _REPLY.size, min(size, _LOG_SIZE)).decode(errors="replace")

    def answer(self, read: Callable[[int, int], bytes], sequence: int) -> Execution | Failure:
        answered, status, checksum, _ = _REPLY.unpack(read(self.reply_address, _REPLY.size))
        if answered != sequence:
            raise LinkError("the runner left no reply")
        start = self.reply_address + _REPLY.size + _LOG_SIZE
        outputs = read(start, self._output_size)
        if zlib.crc32(outputs, (sequence + status) % 2**32) != checksum:
            raise LinkError("the outputs were damaged on their way from the runner")
        log = self.log(read)
        if status:
            cause, reason = _FAILURES.get(status, _FAILURES[1])
            return Failure(cause, f"{reason}: {last_line(log)}" if log.strip() else reason, log)
        placed = zip(self._outputs, self.job.outputs, strict=True)
        return Execution(
            [[outputs[at - start : at - start + tensor.nbytes] for at, tensor in placed]], log=log
        )


def pack(job: Job, buffer: range, time_limit: float) -> Parcel | Failure:
    parcel = Parcel(job, buffer)
    room = range(parcel.model_address, parcel.reply_address)
    if job.artifact.kind != BARE_METAL:
        parcel.model = job.artifact.data
    elif room:
        program = link_native(job.artifact.data, room, time_limit)
        if isinstance(program, Failure):
            return program
        ((address, code),) = program.contents().items()
        parcel.model, parcel.native_entry = bytes(address - room.start) + code, program.entry
    if not room or len(parcel.model) > len(room):
        return Failure(Cause.CANNOT_TELL, f"too large for the runner's buffer of {len(buffer)} bytes")
    return parcel


def _addresses(start: int, tensors: Sequence[Tensor]) -> list[int]:
    """Where each tensor starts, and where the last ends."""
    return list(accumulate((aligned(tensor.nbytes) for tensor in tensors), initial=start))
