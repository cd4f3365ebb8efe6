"""The bytes of a .tflite file to a graph. Numbers given to a `Table` are the schema's slots."""

import struct
from pathlib import Path

from opconform.harness.errors import UsageError
from opconform.harness.graph import ABSENT, ITEM_SIZES, Graph, Operator, Quantization, Tensor
from opconform.harness.tflite.flatbuffer import Table
from opconform.harness.tflite.schema import BUILTIN_NAMES, TYPE_NAMES, options_table, read_options

MAX_MODEL_BYTES = 256 * 2**20
MAX_TENSOR_BYTES = 256 * 2**20
MAX_TENSORS = 100_000
_MAX_RANK = 16
_MAX_CHANNELS = 2**20
_MAX_OPERANDS = 4096


class ModelError(UsageError):
    """The bytes are not a model that can be used."""


def load_model(path: Path) -> tuple[bytes, Graph]:
    """A user's model file, as bytes and as a graph."""
    try:
        if path.stat().st_size > MAX_MODEL_BYTES:
            raise ModelError(f"larger than the limit of {MAX_MODEL_BYTES // 2**20} MiB for a model")
        model = path.read_bytes()
        return model, read_model(model)
    except OSError as error:
        raise ModelError(f"{path}: {error.strerror}") from None
    except ModelError as error:
        raise ModelError(f"{path}: {error}") from None


def read_model(model: bytes) -> Graph:
    """The main subgraph."""
    return read_subgraphs(model, 1)[0]


def read_subgraphs(model: bytes, most: int | None = None) -> list[Graph]:
    if not model:
        raise ModelError("the file is empty")
    if model[4:8] != b"TFL3":
        raise ModelError("not a TensorFlow Lite model (it lacks the TFL3 mark)")
    try:
        return _read(model, most)
    except (struct.error, IndexError, TypeError):
        raise ModelError("the model is truncated or damaged: it refers to data that is not there") from None
    except ValueError as error:
        raise ModelError(f"the model is truncated or damaged: {error}") from None


def _read(model: bytes, most: int | None) -> list[Graph]:
    root = Table(model, 0)
    subgraphs = root.tables(2, _MAX_OPERANDS)
    if not subgraphs:
        raise ValueError("it has no graph")
    codes = [_operator_code(code) for code in root.tables(1, MAX_TENSORS)]
    buffers = [_buffer(buffer, model) for buffer in root.tables(4, 2 * MAX_TENSORS)] or [None]
    metadata = {entry.text(0): buffers[entry.scalar(1, "<I")] or b"" for entry in root.tables(6, 1000)}
    graphs = []
    for subgraph in subgraphs[:most]:
        tensors = subgraph.tables(0, MAX_TENSORS)
        graph = Graph(
            tensors=[_tensor(tensor, buffers) for tensor in tensors],
            operators=[_operator(operator, codes) for operator in subgraph.tables(3, MAX_TENSORS)],
            inputs=list(subgraph.numbers(1, "i", _MAX_OPERANDS)),
            outputs=list(subgraph.numbers(2, "i", _MAX_OPERANDS)),
            metadata=metadata,
            partial=len(subgraphs) > 1 or any(tensor.has(6) for tensor in tensors),
        )
        _check_indices(graph)
        graphs.append(graph)
    return graphs


def _operator_code(code: Table) -> tuple[str, int]:
    number = max(code.scalar(0, "b"), code.scalar(3, "<i"))
    name = BUILTIN_NAMES.get(number, f"BUILTIN_{number}")
    return code.text(1) if name == "CUSTOM" else name, code.scalar(2, "<i", 1)


def _buffer(buffer: Table, model: bytes) -> bytes | None:
    if buffer.has(0):
        return buffer.raw(0) or None
    offset = buffer.scalar(1, "<Q")
    return model[offset : offset + buffer.scalar(2, "<Q")] or None if offset > 1 else None


def _tensor(source: Table, buffers: list[bytes | None]) -> Tensor:
    type_code = source.scalar(1, "b")
    if type_code not in TYPE_NAMES:
        raise ValueError(f"a tensor has the unknown type {type_code}")
    tensor = Tensor(
        name=source.text(3),
        shape=source.numbers(0, "i", _MAX_RANK),
        dtype=TYPE_NAMES[type_code],
        quantization=_quantization(source.table(4)),
        data=buffers[source.scalar(2, "<I")],
        variable=bool(source.scalar(5, "B")),
    )
    if tensor.shape and min(tensor.shape) < 0:
        raise ModelError(f"tensor {tensor.name!r} has the shape {tensor.shape}; shapes must be static")
    size = tensor.nbytes
    if size > MAX_TENSOR_BYTES:
        raise ModelError(f"tensor {tensor.name!r} is above the limit of {MAX_TENSOR_BYTES // 2**20} MiB")
    if tensor.data and len(tensor.data) != size and tensor.dtype in ITEM_SIZES and not source.has(6):
        if len(tensor.data) < size:
            raise ValueError(f"tensor {tensor.name!r} holds {len(tensor.data)} bytes of {size}")
        tensor.data = tensor.data[:size]
    return tensor


def _quantization(source: Table | None) -> Quantization | None:
    if source is None or not (scales := source.numbers(2, "f", _MAX_CHANNELS)):
        return None
    zero_points = source.numbers(3, "q", _MAX_CHANNELS) or (0,) * len(scales)
    return Quantization(scales, zero_points, source.scalar(6, "<i"))


def _operator(source: Table, codes: list[tuple[str, int]]) -> Operator:
    name, version = codes[source.scalar(0, "<I")]
    kind, options = source.scalar(3, "B"), source.table(4)
    has_options = kind and kind == options_table(name)
    return Operator(
        name=name,
        inputs=source.numbers(1, "i", _MAX_OPERANDS),
        outputs=source.numbers(2, "i", _MAX_OPERANDS),
        options=read_options(kind, options) if options and has_options else None,
        custom_options=source.raw(5) or None,
        intermediates=source.numbers(8, "i", _MAX_OPERANDS),
        version=version,
    )


def _check_indices(graph: Graph) -> None:
    required = [*graph.inputs, *graph.outputs]
    for operator in graph.operators:
        required += operator.outputs
        required += [index for index in (*operator.inputs, *operator.intermediates) if index != ABSENT]
    if required and not 0 <= min(required) <= max(required) < len(graph.tensors):
        raise ValueError("it names a tensor that does not exist")
