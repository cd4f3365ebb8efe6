"""The driver payload: the wrapping of a command stream in the first input of an `ethos-u` operator."""

import struct

from msgspec import Struct

from opconform.harness.graph import NPU_OPERATOR, Graph, Operator
from opconform.targets.sim.errors import Fault, Stop
from opconform.targets.sim.sizes import npu_name

_CONFIG, _COMMANDS, _FILLER = 1, 2, 5
_COMMANDS_ENTRY = 1
_SEPARATE_IO = 2
FIXED_INPUTS = 4
"""The payload, the constants, the scratch and the fast scratch come before an operator's real inputs."""


class Payload(Struct):
    commands: bytes
    start: int
    """Where the commands begin in the payload."""
    npu: str | None
    """None if the payload does not say."""
    separate_io: bool = False


def compiled_npu(graph: Graph) -> str | None:
    """The NPU that a model was compiled for, U85 included. None if the model does not say."""
    for operator in graph.operators:
        try:
            if operator.name == NPU_OPERATOR and (npu := operator_payload(graph, operator).npu):
                return npu
        except Stop:
            continue  # Running the model reports it.
    return None


def operator_payload(graph: Graph, operator: Operator) -> Payload:
    if len(operator.inputs) < FIXED_INPUTS:
        raise Fault(
            f"an {NPU_OPERATOR} operator has {len(operator.inputs)} inputs, not {FIXED_INPUTS} or more"
        )
    return read_payload(graph.tensors[operator.inputs[0]].data or b"")


def read_payload(data: bytes) -> Payload:
    try:
        if data[:4] == b"COP1":
            return _read_cop1(data)
        if data[:4] == b"COP2":
            return _read_cop2(data)
    except struct.error:
        raise Fault("the driver payload ends before its commands") from None
    raise Fault(f"the driver payload starts with {data[:4]!r}, not COP1 or COP2")


def _read_cop1(data: bytes) -> Payload:
    npu, position = None, 4
    while True:
        action, length_high, length_low = struct.unpack_from("<BBH", data, position)
        position += 4
        if action == _CONFIG:
            npu = npu_name(*struct.unpack_from("<I", data, position))
            position += 8
        elif action == _COMMANDS:
            return Payload(_commands(data, position, 4 * (length_high << 16 | length_low)), position, npu)
        elif action != _FILLER:
            raise Fault(f"the driver payload has the unknown action {action} at byte {position - 4}")


def _read_cop2(data: bytes) -> Payload:
    kind, entry_size, metadata_size, mark, config, addressing = struct.unpack_from("<16xIII4s8xI4xI", data)
    if kind != _COMMANDS_ENTRY or mark != b"VEUM":
        raise Fault("the COP2 driver payload does not start with a command stream")
    start = 28 + metadata_size
    commands = _commands(data, start, 24 + entry_size - start)
    return Payload(commands, start, npu_name(config), addressing == _SEPARATE_IO)


def _commands(data: bytes, start: int, length: int) -> bytes:
    if not 0 <= length <= len(data) - start:
        raise Fault(f"the driver payload of {len(data)} bytes cannot hold {length} bytes of commands")
    return data[start : start + length]
