"""A compiled model's operators and NPU operations, for a person to read."""

from collections.abc import Iterator

from opconform.harness.graph import NPU_OPERATOR, Graph, Operator
from opconform.harness.tflite import ModelError, read_model
from opconform.targets.sim.addressing import Area, FeatureMap, region_name
from opconform.targets.sim.arena import planned_offsets
from opconform.targets.sim.decoder import decode
from opconform.targets.sim.errors import Stop, Unknown
from opconform.targets.sim.operations import (
    ROUNDINGS,
    UPSCALES,
    Convolution,
    Elementwise,
    Kernel,
    Operation,
    Transfer,
    Wait,
    Windowed,
)
from opconform.targets.sim.payload import FIXED_INPUTS, operator_payload
from opconform.targets.sim.register_file import RegisterFile
from opconform.targets.sim.sizes import npu_size


def list_operations(model: bytes) -> str:
    """Nothing is executed, so this is safe on any bytes. The text says where decoding had to stop."""
    lines = []
    try:
        graph = read_model(model)
        offsets = planned_offsets(graph)
        for position, operator in enumerate(graph.operators):
            lines.append(f"operator {position}: {operator.name}")
            for line in _operator_lines(graph, operator, offsets):
                lines.append(f"  {line}")
    except (ModelError, Stop) as error:
        lines.append(f"the listing stops here: {error}")
    return "".join(f"{line}\n" for line in lines)


def _operator_lines(graph: Graph, operator: Operator, offsets: dict[int, int]) -> Iterator[str]:
    on_npu = operator.name == NPU_OPERATOR
    for role, indices in (
        ("in ", operator.inputs[FIXED_INPUTS if on_npu else 0 :]),
        ("out", operator.outputs),
    ):
        for index in indices:
            if index in offsets:
                tensor = graph.tensors[index]
                yield f"{role} {tensor.name!r} {tensor.dtype} {list(tensor.shape)} at {offsets[index]:#x}"
    if not on_npu:
        return
    payload = operator_payload(graph, operator)
    if payload.npu is None:
        raise Unknown("the driver payload does not name its NPU")
    sizes = (graph.tensors[index].nbytes for index in operator.inputs[1:FIXED_INPUTS])
    yield f"for {payload.npu}; regions 0, 1 and 2 have {', '.join(map(str, sizes))} bytes"
    for operation in decode(payload.commands, RegisterFile(npu_size(payload.npu))):
        yield f"{operation.name} {operation.remaining}" if isinstance(operation, Wait) else str(operation)
        yield from (f"    {line}" for line in _operation_lines(operation))


def _operation_lines(operation: Operation) -> Iterator[str]:
    if isinstance(operation, Transfer):
        yield from map(_area_line, (operation.source, operation.destination))
    if not isinstance(operation, Kernel):
        return
    yield from map(_area_line, (*operation.areas()[1:], operation.ofm))
    if isinstance(operation, Windowed):
        y, x = operation.y, operation.x
        yield (
            f"window   {y.taps}x{x.taps}, stride {y.stride}x{x.stride}, dilation {y.dilation}x{x.dilation}, "
            f"pad top {y.pad_before} bottom {y.pad_after} left {x.pad_before} right {x.pad_after}, "
            f"upscale {UPSCALES[operation.upscale]}, {operation.accumulator_bits}-bit accumulator"
        )
    if isinstance(operation, Convolution) and not operation.depthwise:
        yield f"order    {'part-kernel' if operation.part_kernel_first else 'depth'}-first"
    if isinstance(operation, Elementwise):
        yield from _operand_lines(operation)
    output = operation.output
    scale = "scale {} >> {}".format(*output.scale) if output.scale else "no global scale"
    limits = "limits {} to {}".format(*output.limits) if output.range else "no limits"
    function = output.function or "no function"
    yield f"output   {scale}, {ROUNDINGS[output.rounding]} rounding, {limits}, {function}"
    yield f"blocks   {_by(operation.block)}, BLOCKDEP {operation.blockdep}"


def _operand_lines(kernel: Elementwise) -> Iterator[str]:
    if kernel.scalar is not None:
        yield f"scalar   {kernel.scalar}, after its zero point"
    if kernel.swapped:
        yield "operands swapped"
    if kernel.name in ("ADD", "SUB"):
        multiplier, shift = kernel.operand_scale
        if kernel.operand_mode == 0:
            yield f"operands times {multiplier & 0xFFFF} and {kernel.second_multiplier}"
        else:
            which, rounding = ("first", "second")[kernel.operand_mode - 1], ROUNDINGS[kernel.operand_rounding]
            yield f"operands the {which} has scale {multiplier} >> {shift}, {rounding} rounding"


def _area_line(area: Area) -> str:
    place = f"{area.name:8} {region_name(area.region)} offset {area.address:#x}"
    if not isinstance(area, FeatureMap):
        return f"{place}, {_by(area.shape)} bytes"
    first, *others = area.pieces
    more = "".join(f", {_by(part.shape)} more at {part.address:#x}" for part in others)
    return (
        f"{place}, {area.dtype} {_by(area.shape)} {'NHCWB16' if area.layout.bricks else 'NHWC'}, "
        f"zero point {area.zero_point}, strides {list(first.strides[:-1])}{more}"
    )


def _by(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape))
