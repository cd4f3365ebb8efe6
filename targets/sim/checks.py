"""Rules that one operation's registers must keep: alignment, and blocks that fit the NPU's internal RAM."""

from opconform.targets.sim.addressing import SHRAM, FeatureMap
from opconform.targets.sim.errors import Fault
from opconform.targets.sim.operations import Convolution, Elementwise, Kernel, Transfer, Windowed
from opconform.targets.sim.sizes import BANK_BYTES, OUTPUT_BANKS, Size


def check_transfer(transfer: Transfer, size: Size) -> None:
    """The U65 needs alignment only in SHRAM."""
    for side in (transfer.source, transfer.destination):
        if side.region == SHRAM or not size.is_u65:
            _check_aligned(f"the address of the {side.name}", side.address, 16)
    if transfer.destination.region == SHRAM or not size.is_u65:
        _check_aligned("the length", transfer.source.shape[-1], 16)


def check_kernel(kernel: Kernel, size: Size) -> None:
    for area in kernel.feature_maps:
        layout = area.layout
        multiple = 16 if layout.bricks else area.item
        if (layout.bases[0] | layout.stride_y | layout.stride_x) % multiple or area.pieces[0].place:
            _check_feature_map(area, multiple)
    if isinstance(kernel, Convolution):
        for weights in kernel.weights:
            _check_aligned("the address of the weights", weights.address, 16)
            _check_aligned("the length of the weights", weights.shape[0], 16)
    _check_buffers(kernel, size)


def _check_feature_map(area: FeatureMap, multiple: int) -> None:
    for part in area.pieces:
        _check_aligned(f"the address of the {area.name}", part.address, multiple)
        for count, stride in zip(part.shape[:-1], part.strides, strict=False):
            if count > 1:
                _check_aligned(f"a stride of the {area.name}", stride, multiple)


def _check_aligned(what: str, value: int, multiple: int) -> None:
    if value % multiple:
        raise Fault(f"misaligned: {what} is {value:#x}, not a multiple of {multiple}")


def _check_buffers(kernel: Kernel, size: Size) -> None:
    """SHRAM holds two input blocks, then two blocks of accumulators, then the tables.

    These are lower bounds, without the rounding that each size adds, so a good program always keeps them.
    """
    free = size.working_banks(kernel.output.table is not None)
    (block_height, block_width, block_depth), (height, width, depth) = kernel.block, kernel.ofm.shape
    pixels = (height if height < block_height else block_height) * (
        width if width < block_width else block_width
    )
    elements = pixels * (depth if depth < block_depth else block_depth) // size.cores
    inputs_end, second_start = kernel.buffers
    if isinstance(kernel, Windowed):
        if not OUTPUT_BANKS < inputs_end <= second_start:
            raise Fault(
                f"its input buffer ends at bank {inputs_end}, and its accumulators start at {second_start}"
            )
        name, needed, banks = "accumulators", elements * kernel.accumulator_bits // 4, free - second_start
    elif inputs_end > free:
        raise Fault(f"its input buffer ends at bank {inputs_end}, beyond the {free} that it may use")
    else:
        two_inputs = isinstance(kernel, Elementwise) and kernel.ifm2
        name, needed = "inputs", 2 * elements * kernel.ifm.item
        banks = (second_start if two_inputs else inputs_end) - OUTPUT_BANKS
    if needed > banks * BANK_BYTES:
        raise Fault(f"its blocks need {needed} bytes of SHRAM for {name}, and are given {banks} KiB")
