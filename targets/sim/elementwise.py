"""The elementwise operations, up to the output stage."""

import numpy as np

from opconform.harness.graph import Array
from opconform.targets.sim.addressing import FeatureMap
from opconform.targets.sim.arithmetic import is_unit, scale, value_bound, wrapped
from opconform.targets.sim.doubts import Doubts
from opconform.targets.sim.errors import Unknown
from opconform.targets.sim.operations import Elementwise

_HEADROOM = {1: 20, 2: 15}
"""The left shift that ADD and SUB give an operand before they scale it, by its size in bytes."""


def elementwise(kernel: Elementwise, ifm: Array, ifm2: Array | None, doubts: Doubts) -> Array:
    a, item, bound = _operand(kernel.ifm, ifm, doubts), kernel.ifm.item, value_bound(kernel.ifm)
    if kernel.ifm2 and ifm2 is not None:
        b = _operand(kernel.ifm2, ifm2, doubts)
        if kernel.ifm2.dtype is not kernel.ifm.dtype or kernel.ifm2.zero_point:
            item, bound = max(item, kernel.ifm2.item), max(bound, value_bound(kernel.ifm2))
    else:
        b, bound = np.array([kernel.scalar or 0], np.int64), max(bound, abs(kernel.scalar or 0))
    if kernel.swapped:
        a, b = b, a
    multiplier, shift = kernel.output.scale or (1, 0)
    rounding = kernel.output.rounding

    result: Array
    match kernel.name:
        case "MUL":
            # With 32-bit inputs, only the shift applies.
            result = scale(a * b, bound * bound, 1 if item == 4 else multiplier, shift, rounding)
        case "ADD" | "SUB":
            a, b, bound = _scale_operands(kernel, a, b, item, bound, doubts)
            if item == 4 and multiplier != 1 and doubts.other_way("whether a 32-bit sum is multiplied"):
                multiplier = 1
            result = scale(a + b if kernel.name == "ADD" else a - b, bound, multiplier, shift, rounding)
        case "SHR":
            result = scale(a, bound, 1, _shift_amounts(b, 62, doubts), rounding)
        case "SHL":
            result = a << _shift_amounts(b, 31, doubts)
            if np.count_nonzero(result + 2**31 >> 32) and doubts.other_way("whether SHL saturates"):
                result = wrapped(result, 32)
        case "MIN":
            result = np.minimum(a, b)
        case "MAX":
            result = np.maximum(a, b)
        case "LRELU":
            result = np.where(a < 0, scale(a, bound, multiplier, shift, rounding), a)
        case "ABS":
            if (
                item == 4
                and not is_unit(kernel.output.scale)
                and doubts.other_way("whether a 32-bit ABS scales")
            ):
                multiplier, shift = 1, 0
            result = scale(np.abs(a), bound, multiplier, shift, rounding)
        case _:
            result = _leading_zeros(a, doubts)
    return result


def _operand(area: FeatureMap, stored: Array, doubts: Doubts) -> Array:
    values = stored.astype(np.int64)
    if area.zero_point and not (
        area.item == 4 and doubts.other_way("whether a 32-bit input has a zero point")
    ):
        values -= area.zero_point
    return values


def _scale_operands(
    kernel: Elementwise, a: Array, b: Array, item: int, bound: int, doubts: Doubts
) -> tuple[Array, Array, int]:
    """The operands on one scale, and a bound for their sum."""
    multiplier, shift = kernel.operand_scale
    if kernel.operand_mode == 0:
        first, second = multiplier & 0xFFFF, kernel.second_multiplier
        if first == second == 1 or (item == 4 and doubts.other_way("whether 32-bit operands are scaled")):
            return a, b, 2 * bound
        return a * first, b * second, bound * (first + second)
    if item == 4:
        raise Unknown("sim does not know how a 32-bit operand is scaled by 32 bits")
    headroom = _HEADROOM[item]
    finer, coarser = (a, b) if kernel.operand_mode == 1 else (b, a)
    # A shift of 63 leaves nothing of these products, so a longer one does the same.
    finer = scale(
        finer << headroom, bound << headroom, multiplier, min(shift + headroom, 63), kernel.operand_rounding
    )
    coarser = coarser << headroom - 1
    bound = (bound * multiplier >> shift) + 1 + (bound << headroom - 1)
    return (finer, coarser, bound) if kernel.operand_mode == 1 else (coarser, finer, bound)


def _shift_amounts(amounts: Array, most: int, doubts: Doubts) -> Array:
    if not np.count_nonzero(amounts >> 5):
        return amounts
    return amounts & 31 if doubts.other_way("how a shift outside 0 to 31 acts") else amounts.clip(0, most)


def _leading_zeros(values: Array, doubts: Doubts) -> Array:
    zeros: Array = 32 - np.frexp(values & 0xFFFFFFFF)[1].astype(np.int64)
    if np.count_nonzero(values < 1) and doubts.other_way("what CLZ gives for zero and below"):
        return np.where(values < 1, 31 - zeros, zeros)
    return zeros
