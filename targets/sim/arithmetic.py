"""Fixed-point scaling, on int64 arrays."""

import numpy as np

from opconform.harness.graph import Array
from opconform.targets.sim.addressing import FeatureMap
from opconform.targets.sim.operations import DOUBLE, TRUNCATE

_SAFE_PRODUCT = 2**62 - 2**31
_SATURATED = 2**45


def value_bound(area: FeatureMap) -> int:
    """No element, less the zero point, has a larger magnitude."""
    return (1 << 8 * area.item - (area.dtype.kind == "i")) + abs(area.zero_point)


def magnitude(values: Array) -> int:
    return max(-int(values.min()), int(values.max()))


def scale(values: Array, bound: int, multiplier: Array | int, shift: Array | int, rounding: int) -> Array:
    """`values * multiplier / 2**shift`, rounded. No value's magnitude is above `bound`, or 2**46.

    Results beyond 2**45 are right only in their sign, which is all that any output keeps of them.
    """
    if isinstance(multiplier, int) and isinstance(shift, int) and (multiplier, shift) == (1, 0):
        return values
    if rounding == TRUNCATE:
        magnitudes = _multiply_add_shift(np.abs(values), bound, multiplier, 0, shift)
        return np.where(values < 0, -magnitudes, magnitudes)
    addend = 2**62 >> 63 - shift  # Half of the divisor; 1 << 63 would not fit.
    # Rounding twice, first at bit 31, comes to an extra 2**30 away from zero.
    if rounding == DOUBLE and (not isinstance(shift, int) or shift > 31):
        nudge = (shift > 31) * 2**30
        addend = np.where(values < 0, addend - nudge, addend + nudge)
    return _multiply_add_shift(values, bound, multiplier, addend, shift)


def _multiply_add_shift(
    values: Array, bound: int, multiplier: Array | int, addend: Array | int, shift: Array | int
) -> Array:
    most = multiplier if isinstance(multiplier, int) else 2**32
    if most == 1 or bound * most < _SAFE_PRODUCT or magnitude(values) * most < _SAFE_PRODUCT:
        products: Array = values * multiplier if most != 1 else values
        return np.asarray(np.right_shift(products + addend, shift))
    # The sum is high * 2**16 + low, which int64 cannot hold.
    low = values * (multiplier & 0xFFFF) + addend
    high = values * (multiplier >> 16) + (low >> 16)
    small = (high.clip(-_SATURATED, _SATURATED) << 16 | low & 0xFFFF) >> shift
    return np.asarray(np.where(shift >= 16, high >> np.maximum(shift - 16, 0), small))


def wrapped(values: Array, bits: int) -> Array:
    """The low `bits` of each value, as a signed number."""
    return np.asarray(values << 64 - bits >> 64 - bits)


def is_unit(factor: tuple[int, int] | None) -> bool:
    return factor is None or factor[0] == 1 << factor[1]
