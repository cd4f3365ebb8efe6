"""The elementwise operations, up to the output stage."""

import numpy as np

from opconform.harness.graph import Array
from opconform.targets.sim.addressing import FeatureMap
from opconform.targets.sim.arithmetic import is_unit, scale, wrapped
from opconform.targets.sim.doubts import Doubts
from opconform.targets.sim.errors import Unknown
from opconform.targets.sim.operations import Elementwise

_BOUNDS = {1: 2**17, 2: 2**17, 4: 2**33}
"""Of an operand's magnitude, by its size in bytes."""


def elementwise(kernel: Elementwise, ifm: Array, ifm2: Array | None, doubts: Doubts) -> Array:
    name, rounding = kernel.name, kernel.output.rounding
    a = _operand(kernel.ifm, ifm, doubts)
    b = (
        _operand(kernel.ifm2, ifm2, doubts)
        if kernel.ifm2 and ifm2 is not None
        else np.array(kernel.scalar or 0)
    )
    if kernel.swapped:
        a, b = b, a
    item = max(kernel.ifm.dtype.itemsize, kernel.ifm2.dtype.itemsize if kernel.ifm2 else 0)
    bound = _BOUNDS[item]
    multiplier, shift = kernel.output.scale or (1, 0)

    match name:
        case "MUL":
            # With 32-bit inputs, only the shift applies.
            return scale(a * b, 2**34, 1 if item == 4 else multiplier, shift, rounding)
        case "ADD" | "SUB":
            a, b = _scale_operands(kernel, a, b, item, doubts)
            if item == 4 and multiplier != 1 and doubts.other_way("whether a 32-bit sum is multiplied"):
                multiplier = 1
            return scale(a + b if name == "ADD" else a - b, 2**46, multiplier, shift, rounding)
        case "MIN":
            return np.minimum(a, b)  # type: ignore[no-any-return]
        case "MAX":
            return np.maximum(a, b)  # type: ignore[no-any-return]
        case "LRELU":
            return np.where(a < 0, scale(a, bound, multiplier, shift, rounding), a)
        case "ABS":
            if (
                item == 4
                and not is_unit((multiplier, shift))
                and doubts.other_way("whether a 32-bit ABS scales")
            ):
                multiplier, shift = 1, 0
            return scale(np.abs(a), bound, multiplier, shift, rounding)
        case "CLZ":
            zeros = 32 - np.frexp(a & 0xFFFFFFFF)[1].astype(np.int64)
            if a.min() < 1 and doubts.other_way("what CLZ gives for zero and below"):
                return np.where(a < 1, 31 - zeros, zeros)
            return zeros
        case "SHR":
            return scale(a, bound, 1, _shift_amounts(b, 62, doubts), rounding)
        case _:
            shifted = a << _shift_amounts(b, 31, doubts)
            overflows = np.count_nonzero(wrapped(shifted, 32) != shifted)
            return (
                wrapped(shifted, 32) if overflows and doubts.other_way("whether SHL saturates") else shifted
            )


def _operand(feature_map: FeatureMap, stored: Array, doubts: Doubts) -> Array:
    values = stored.astype(np.int64)
    if feature_map.zero_point and not (
        stored.itemsize == 4 and doubts.other_way("whether a 32-bit input has a zero point")
    ):
        values -= feature_map.zero_point
    return values


def _scale_operands(
    kernel: Elementwise, a: Array, b: Array, item: int, doubts: Doubts
) -> tuple[Array, Array]:
    multiplier, shift = kernel.operand_scale
    if kernel.operand_mode == 0:
        first, second = multiplier & 0xFFFF, kernel.second_multiplier
        if first == second == 1 or (item == 4 and doubts.other_way("whether 32-bit operands are scaled")):
            return a, b
        return a * first, b * second
    if item == 4:
        raise Unknown("sim does not know how a 32-bit operand is scaled by 32 bits")
    headroom = 20 if item == 1 else 15
    if shift + headroom > 63:
        return _scale_far(kernel, a, b, headroom)

    def scaled(values: Array) -> Array:
        return scale(values << headroom, 2**37, multiplier, shift + headroom, kernel.operand_rounding)

    return (scaled(a), b << headroom - 1) if kernel.operand_mode == 1 else (a << headroom - 1, scaled(b))


def _scale_far(kernel: Elementwise, a: Array, b: Array, headroom: int) -> tuple[Array, Array]:
    multiplier, shift = kernel.operand_scale

    def scaled(values: Array) -> Array:
        return scale(
            values, 2**17, multiplier, shift, 2 if kernel.operand_rounding == 0 else kernel.operand_rounding
        )

    return (scaled(a), b << headroom - 1) if kernel.operand_mode == 1 else (a << headroom - 1, scaled(b))


def _shift_amounts(amounts: Array, most: int, doubts: Doubts) -> Array:
    if not np.count_nonzero(amounts >> 5):
        return amounts
    return amounts & 31 if doubts.other_way("how a shift outside 0 to 31 acts") else amounts.clip(0, most)
