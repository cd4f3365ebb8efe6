"""A graph to the bytes of a .tflite file. Arguments of `table` follow the schema's slots."""

from collections.abc import Sequence
from functools import lru_cache

from opconform.harness.graph import Graph, Operator, Quantization, Tensor
from opconform.harness.tflite.flatbuffer import (
    Piece,
    finish,
    number_vector,
    raw_vector,
    table,
    table_vector,
)
from opconform.harness.tflite.schema import BUILTIN_CODES, TYPE_CODES, options_table, write_options

_SCHEMA_VERSION = 3
_LARGEST_SHORT_CODE = 127
_EMPTY_BUFFER = table()


def write_model(graph: Graph) -> bytes:
    buffers = [_EMPTY_BUFFER]

    def add_buffer(data: bytes | None) -> int:
        # Each tensor has a buffer of its own, as in the converter's files: Vela tells tensors apart by it.
        buffers.append(table(raw_vector(data)) if data else _EMPTY_BUFFER)
        return len(buffers) - 1

    codes: dict[tuple[str, int], int] = {}
    tensors = [_tensor(tensor, add_buffer(tensor.data)) for tensor in graph.tensors]
    operators = [
        _operator(operator, codes.setdefault((operator.name, operator.version), len(codes)))
        for operator in graph.operators
    ]
    metadata = [table(_text(name), add_buffer(data)) for name, data in graph.metadata.items()]
    subgraph = table(
        table_vector(tensors),
        _integers(graph.inputs),
        _integers(graph.outputs),
        table_vector(operators),
        _text("main"),
    )
    model = table(
        _SCHEMA_VERSION,
        table_vector([_operator_code(*code) for code in codes]),
        table_vector([subgraph]),
        _text("opconform"),
        table_vector(buffers),
        None,
        table_vector(metadata) if metadata else None,
    )
    return finish(model, b"TFL3")


def _tensor(tensor: Tensor, buffer: int) -> Piece:
    return table(
        _integers(tensor.shape),
        TYPE_CODES[tensor.dtype],
        buffer,
        _text(tensor.name),
        _quantization(tensor.quantization, len(tensor.shape)) if tensor.quantization else None,
        int(tensor.variable),
    )


def _quantization(quantization: Quantization, rank: int) -> Piece:
    scales = number_vector("f", quantization.scales)
    zero_points = number_vector("q", quantization.zero_points)
    # Old converters gave a bias the axis of its weights, which LiteRT rejects.
    return table(None, None, scales, zero_points, None, None, quantization.axis if rank > 1 else 0)


def _operator(operator: Operator, code_index: int) -> Piece:
    kind = 0 if operator.options is None else options_table(operator.name)
    return table(
        code_index,
        _integers(operator.inputs),
        _integers(operator.outputs),
        kind,
        write_options(kind, operator.options or {}) if kind else None,
        None if operator.custom_options is None else raw_vector(operator.custom_options),
        None,
        None,
        _integers(operator.intermediates) if operator.intermediates else None,
    )


@lru_cache(maxsize=512)
def _operator_code(name: str, version: int) -> Piece:
    code = BUILTIN_CODES.get(name, BUILTIN_CODES["CUSTOM"])
    custom_code = None if name in BUILTIN_CODES else _text(name)
    return table(min(code, _LARGEST_SHORT_CODE), custom_code, version, code)


@lru_cache(maxsize=512)
def _text(text: str) -> Piece:
    return raw_vector(text.encode())


def _integers(values: Sequence[int]) -> Piece:
    return number_vector("i", values)
