"""Weights, bias and the output's scale, for every operator that sums products."""

from math import frexp, ldexp, prod, sqrt
from typing import Any, NamedTuple

import numpy as np

from opconform.generators.axes import IF_QUANTIZED, QUANTIZED, Axis, Rule, Shape, Values, unusually_false
from opconform.generators.declaration import Declined, Params
from opconform.generators.draw import Draw
from opconform.generators.operators.limits import each
from opconform.generators.quantization import LIMITS, styled_scale
from opconform.generators.site import Site
from opconform.harness.graph import Array, Quantization

_PAST_THE_REFERENCES = (2**48 - 2, 2**48)
_HAS_BIAS = Rule(lambda dtype, bias: dtype in QUANTIZED and bias != "none")
WEIGHT_AXES = (
    Axis("bias", ("int32", "none", "int64"), applies=IF_QUANTIZED, idle_value="float32"),
    # The first channel's bias, which is then the largest. With 0, biases are about as large as the sums.
    Axis(
        "bias_peak",
        (0,),
        (2**23, -(2**30), 2**36),
        _PAST_THE_REFERENCES,
        bounds=(-(2**48), 2**48),
        applies=_HAS_BIAS,
    ),
    # Beside a large bias, tiny weights keep each sum close to the rounding edge that the bias sits on.
    Axis(
        "weights",
        ("random", "tiny", "sparse", "few", "extreme"),
        unusual=("zero", "repeated"),
        applies=Rule(lambda bias_peak: bias_peak == 0),
        idle_value="tiny",
    ),
    # The first channel's sum of abs(weight - zero point). With 0, whatever the weights add up to.
    Axis("weight_sum", (0,), bounds=(0, 2**31), applies=IF_QUANTIZED),
    Axis("weight_dtype", ("8-bit",), rare=("int16",), applies=IF_QUANTIZED, idle_value="float32"),
    Axis("per_channel", (False, True), applies=Rule(lambda dtype: dtype in ("int8", "int16"))),
    unusually_false("constant_weights"),
    Axis("constant_bias", (True,), (False,), applies=Rule(lambda bias: bias != "none")),
)
WEIGHT_RULES = {
    "only an int16 input takes an int64 bias": lambda dtype, bias: bias != "int64" or dtype == "int16",
    "the sums must fit the bias's type": lambda bias, bias_peak: (
        bias == "int64" or abs(bias_peak) <= 2**31 - 2**24
    ),
}
_MOST_WEIGHT = 127
WEIGHT_SUMS = (_MOST_WEIGHT * 2**16, _MOST_WEIGHT * 2**16 + 1)
WIDE_WEIGHT_SUMS = (_MOST_WEIGHT * 2**24, _MOST_WEIGHT * 2**24 + 1)
"""For 48-bit accumulators."""
BIAS_WIDTHS: list[Values] = [
    *each(
        {"dtype": "int16", "bias": "int64"},
        bias_peak=[
            *(2**31 - 1, 2**31, -(2**31), -(2**31) - 1),
            *(2**39 - 1, 2**39, -(2**39), -(2**39) - 1),
            *(2**40 - 2, 2**40 - 1, 2**40, -(2**40) + 1, -(2**40), -(2**40) - 1, 2**46),
            *_PAST_THE_REFERENCES,
        ],
    ),
    *each(dtype=("int8", "int16"), bias_peak=(2**31 - 2**24, -(2**31) + 2**24)),
]
_USUAL_REACH = 8.0
"""Of real outputs: wide enough to meet both ends of RELU6."""


class Weighted(NamedTuple):
    weights: int
    bias: list[int]
    """Its tensor, or none."""
    options: dict[str, Any]


def has_flat_output(p: Params) -> bool:
    """Without weights, or with a ReLU where the output's zero point is its largest value."""
    return bool(
        p.weights == "zero" or (p.activation != "NONE" and (p.scaling, p.zero_point) == ("same", "max"))
    )


def add_weights(site: Site, shape: Shape, channel_axis: int, used: float = 1.0) -> Weighted:
    """Add weights, bias and output. `used` is the share of a channel's weights that meets real input."""
    p, draw, source = site.p, site.draw, site.input
    channels = shape[channel_axis]
    rows = _weight_rows(draw, p.weights, (channels, prod(shape) // channels))
    if p.weight_sum:
        rows[0] = _row_with_sum(draw, rows.shape[1], p.weight_sum)
    values = (rows if channel_axis == 0 else rows.T).reshape(shape)
    # What a channel's sum typically comes to, in real input times whole weights.
    spread = source.rms * sqrt(max(int(np.vdot(rows, rows)) / channels * used, 1.0))
    if p.dtype == "float32":
        weights = site.fixed("weights", values / 64, "float32", constant=p.constant_weights)
        bias = site.fixed(
            "bias", draw.integers(-64, 63, (channels,)) / 16, "float32", constant=p.constant_bias
        )
        site.output(-spread / 16 - 4, spread / 16 + 4)
        return Weighted(weights, [bias], {})

    input_scale = source.tensor.scale
    sum_spread = spread / input_scale
    sum_reach = max(2.5 * sum_spread, 1.5 * abs(p.bias_peak))
    reach = min(source.reach, _USUAL_REACH) if p.scaling == "same" else _USUAL_REACH
    scale = styled_scale(draw, reach / (sum_reach * input_scale), p.scaling)
    scales = [scale]
    if p.per_channel:
        scales += [styled_scale(draw, scale * draw.between(0.3, 1.0), p.scaling) for _ in range(channels - 1)]
    reach = sum_reach * input_scale * scale
    site.output(-reach, reach)

    zero = draw.integer(100, 156) if p.dtype == "uint8" and not p.weight_sum else 128 * (p.dtype == "uint8")
    dtype = "int16" if p.weight_dtype == "int16" else "uint8" if p.dtype == "uint8" else "int8"
    quantization = Quantization(tuple(scales), (zero,) * len(scales), channel_axis if p.per_channel else 0)
    stored = np.minimum(np.maximum(values + zero, 0), 255) if zero else values
    weights = site.fixed("weights", stored, dtype, quantization, p.constant_weights)
    if p.bias == "none":
        return Weighted(weights, [], {})

    if p.bias_peak:
        biases = _biases_on_edges(site, channels, scales)
    else:
        # As after batch normalisation, the bias takes out what the input's mean adds to each channel.
        mean = (source.low + source.high) / 2 / input_scale * used
        most = min(max(int(sum_spread * 0.6), 4), 2**29)
        biases = draw.integers(-most, most, (channels,)) - (rows.sum(axis=1) * mean).astype(np.int64)
    quantization = Quantization(tuple([input_scale * scale for scale in scales]), (0,) * len(scales))
    bias = site.fixed("bias", biases, p.bias, quantization, p.constant_bias)
    named = p.dtype == "int16" and p.bias == "int32"
    return Weighted(weights, [bias], {"quantized_bias_type": "int32"} if named else {})


def _weight_rows(draw: Draw, kind: str, shape: Shape) -> Array:
    """The kinds differ in how they compress: runs of zeros, a small palette, the widest codes."""
    if kind == "zero":
        return draw.integers(0, 0, shape)
    if kind == "repeated":  # In every channel and node, which tempts a compiler to share their biases too.
        return np.tile(Draw(kind).integers(-_MOST_WEIGHT, _MOST_WEIGHT, shape[1:]), (shape[0], 1))
    if kind == "random":
        return draw.integers(-_MOST_WEIGHT, _MOST_WEIGHT, shape)
    if kind == "sparse":
        rows = draw.integers(-_MOST_WEIGHT, _MOST_WEIGHT, shape)
        keep = draw.integers(0, 7, shape) == 0
        keep[:, draw.integer(0, shape[1] - 1)] = True
        return np.asarray(rows * keep)
    size = draw.integer(3, _MOST_WEIGHT)
    palettes = {"tiny": (-2, -1, 1, 2), "extreme": (-_MOST_WEIGHT, _MOST_WEIGHT), "few": (-size, size, 1, -3)}
    return np.array(palettes[kind], np.int64).take(draw.integers(0, len(palettes[kind]) - 1, shape))


def _row_with_sum(draw: Draw, length: int, total: int) -> Array:
    if total > _MOST_WEIGHT * length:
        raise Declined(f"{length} weights cannot add up to {total}")
    signs = 2 * draw.integers(0, 1, (length,)).astype(np.int8) - 1  # In bytes, as there may be millions.
    sizes = np.full(length, total // length, np.int8)
    sizes[: total % length] += 1
    return np.asarray(sizes * signs)


def _biases_on_edges(site: Site, channels: int, scales: list[float]) -> Array:
    """The peak, then smaller biases that lie half way between two outputs.

    The input then decides which way each output rounds, and the multiplier's low bits matter.
    """
    p, output = site.p, site.outputs[0]
    biases = [p.bias_peak]
    floor, ceiling = (float(limit - output.tensor.zero_point) for limit in LIMITS[p.dtype])
    floor = max(floor, output.low / output.tensor.scale)
    ceiling = min(ceiling, output.high / output.tensor.scale)
    for channel in range(1, channels):
        multiplier = site.input.tensor.scale * scales[channel % len(scales)] / output.tensor.scale
        if p.bias == "int64":  # TFLite keeps 15 bits of it for such sums.
            fraction, exponent = frexp(multiplier)
            multiplier = ldexp(round(fraction * 2**15), exponent - 15)
        most = abs(p.bias_peak) * multiplier
        step = int(site.draw.between(max(floor, -most), min(ceiling, most)) * 0.9)
        edge = round((step + (0.5 if step < ceiling - 1 else -0.5)) / multiplier)
        biases.append(edge if abs(edge) < abs(p.bias_peak) else 0)
    return np.array(biases, np.int64)
