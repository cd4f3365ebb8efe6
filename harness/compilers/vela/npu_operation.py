"""An operation of the NPU itself: what to ask of Vela's API, and the compiled .tflite around its answer."""

from itertools import accumulate
from struct import pack
from typing import Any

from opconform.harness.graph import NPU_OPERATOR, Graph, Operator, Tensor
from opconform.harness.npu_elementwise import PREFIX, read_attributes
from opconform.harness.tflite import write_model

_ALIGNMENT = 16
_OUTSIDE_ARENA = -1
_ETHOS_U_OPTIONS = bytes([1, 4, 1])  # The flexbuffer of the integer 1, which the runtime looks for.
_SHRAM_KIB = {"ethos-u55-32": 16, "ethos-u55-64": 16, "ethos-u55-128": 24}
_LARGEST_SHRAM_KIB, _TABLES_KIB = 48, 2


def lowering_request(graph: Graph, npu: str) -> dict[str, Any]:
    """In plain values, as the worker knows no type of ours. The API wants real numbers, not stored ones."""
    (operator,), attributes = graph.operators, read_attributes(graph)
    _, second, *table = (graph.tensors[index] for index in operator.inputs)
    (output,) = graph.output_tensors
    *offsets, _ = _offsets(graph)
    addresses = dict(zip([*graph.inputs, *graph.outputs], offsets, strict=True))
    depths = (*attributes.depths, attributes.depths[0])
    maps = [
        _feature_map(graph.tensors[index], depth, addresses.get(index, 0))
        for index, depth in zip([*operator.inputs[:2], *operator.outputs], depths, strict=True)
    ]
    return {
        "accelerator": npu.title().replace("-", "_"),
        "operation": operator.name.removeprefix(PREFIX),
        "maps": maps,
        "scalar": None if second.data is None else _real(second, int(second.array())),
        "reversed": attributes.reversed,
        "rounding": attributes.rounding,
        "rescale": attributes.rescale,
        "clip": attributes.clip and [_real(output, bound) for bound in attributes.clip],
        "table_bytes": table[0].nbytes if table else 0,
        "table_slot": attributes.table_slot,
        "table_base": (_SHRAM_KIB.get(npu, _LARGEST_SHRAM_KIB) - _TABLES_KIB) * 1024,
        "largest_block": attributes.largest_block,
    }


def compiled_model(graph: Graph, payload: bytes) -> bytes:
    """The file that Vela would have written around `payload`."""
    table = next((graph.tensors[index].data for index in graph.operators[0].inputs[2:]), None)
    constants = table or bytes(_ALIGNMENT)
    *offsets, arena_bytes = _offsets(graph)
    tensors = [
        Tensor("command_stream", (len(payload),), "uint8", data=payload),
        Tensor("constants", (len(constants),), "uint8", data=constants),
        Tensor("scratch", (arena_bytes,), "uint8"),
        Tensor("scratch_fast", (0,), "uint8"),
        *graph.input_tensors,
        *graph.output_tensors,
    ]
    *operands, output = range(len(tensors))
    plan = (0, 1, len(tensors), _OUTSIDE_ARENA, _OUTSIDE_ARENA, 0, 0, *offsets)
    operator = Operator(NPU_OPERATOR, operands, [output], custom_options=_ETHOS_U_OPTIONS)
    metadata = {"OfflineMemoryAllocation": pack(f"<{len(plan)}i", *plan)}
    return write_model(Graph(tensors, [operator], operands[4:], [output], metadata))


def _offsets(graph: Graph) -> list[int]:
    """Of each input and then the output in the arena, and last the arena's size."""
    sizes = (
        tensor.nbytes + -tensor.nbytes % _ALIGNMENT for tensor in graph.input_tensors + graph.output_tensors
    )
    return [*accumulate(sizes, initial=0)]


def _feature_map(tensor: Tensor, depth: int, address: int) -> dict[str, Any]:
    shape = tensor.shape or (1, 1, 1, 1)
    return {
        "dtype": tensor.dtype,
        "shape": (shape[1], shape[-2], depth),
        "layout": "NHCWB16" if len(shape) == 5 else "NHWC",
        "address": address,
        "scale": tensor.scale if tensor.quantization else None,
        "zero": tensor.zero_point,
    }


def _real(tensor: Tensor, stored: int) -> float:
    return (stored - tensor.zero_point) * tensor.scale
