"""Scales and zero points. Only exactly rounded arithmetic is used, so they are the same everywhere."""

from math import frexp, ldexp
from struct import Struct

from opconform.generators.draw import Draw
from opconform.harness.graph import Quantization

LIMITS = {
    "int8": (-128, 127),
    "uint8": (0, 255),
    "int16": (-(2**15), 2**15 - 1),
    # The rest are not quantized. Their data leaves room for sums; that of float32 counts sixteenths.
    "int32": (-(2**27), 2**27 - 1),
    "int64": (-(2**27), 2**27 - 1),
    "float32": (-128, 127),
    "bool": (0, 1),
}
FLOAT_STEP = 1 / 16
_CLAMPS = {"RELU": (0.0, None), "RELU6": (0.0, 6.0), "RELU_N1_TO_1": (-1.0, 1.0), "RELU_0_TO_1": (0.0, 1.0)}
_FLOAT32 = Struct("<f")


def float32(value: float) -> float:
    rounded: float = _FLOAT32.unpack(_FLOAT32.pack(value))[0]
    return rounded


def per_tensor(scale: float, zero_point: int = 0) -> Quantization:
    return Quantization((float32(scale),), (zero_point,))


def styled_scale(draw: Draw, scale: float, scaling: str) -> float:
    """A float32 near `scale`, in the style that the `scaling` axis names."""
    scale = min(max(scale, 1e-30), 1e30)
    if scaling == "pow2":
        return ldexp(1.0, frexp(scale * 1.5)[1] - 1)
    return float32(float(f"{scale:.0e}") if scaling == "decimal" else scale * draw.between(0.9, 1.15))


def named_zero_point(draw: Draw, dtype: str, name: str) -> int:
    low, high = LIMITS[dtype]
    if dtype == "int16":
        return 0
    if name == "random":
        return draw.integer(low + 16, high - 16)
    return {"min": low, "max": high}.get(name, low + 128)


def input_quantization(draw: Draw, dtype: str, reach: float, zero_point: str, scaling: str) -> Quantization:
    """For real values that span about twice `reach`."""
    low, high = LIMITS[dtype]
    scale = styled_scale(draw, 2 * reach / (high - low + 1), scaling)
    return Quantization((scale,), (named_zero_point(draw, dtype, zero_point),))


def fitted_quantization(
    draw: Draw, dtype: str, low: float, high: float, zero_point: str, scaling: str
) -> Quantization:
    """For real values from `low` to `high`, as calibration would choose it."""
    least, most = LIMITS[dtype]
    low, high = min(low, 0.0), max(high, 0.0)
    if dtype == "int16" or zero_point == "middle":
        high = max(high, -low)
        low = -high
    elif zero_point == "min" and high >= -low:
        low = 0.0
    elif zero_point == "max" and high <= -low:
        high = 0.0
    span = (high - low) or 1.0
    zero = 0 if dtype == "int16" else least + round(-low / span * (most - least))
    scale = span / (most - least) * (0.6 if scaling == "tight" else 1.0)
    return Quantization((styled_scale(draw, scale, scaling),), (zero,))


def clamped_range(low: float, high: float, activation: str, *, margin: float = 0.0) -> tuple[float, float]:
    """What a ReLU leaves of a range. With a margin, a clamp that is missing or misplaced still shows."""
    if activation not in _CLAMPS:
        return low, high
    floor, ceiling = _CLAMPS[activation]
    top = max(floor, high if ceiling is None else min(high, ceiling))
    bottom = min(max(low, floor), top)
    room = margin * ((top - bottom) or (high - low))
    return max(low, bottom - room), min(high, top + room)
