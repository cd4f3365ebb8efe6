"""Elementwise operators of one tensor that need no table: ReLUs, ABS, NEG and changes of type."""

from collections.abc import Callable

from opconform.generators.axes import (
    IF_8_BIT,
    IF_QUANTIZED,
    MAYBE_EMPTY,
    OMIT_OPTIONS,
    QUANTIZED,
    RESCALING,
    Axis,
    Rule,
    Shape,
    dtypes,
    survives_clamp,
    unusually_false,
    with_input,
)
from opconform.generators.declaration import Declaration
from opconform.generators.operators.limits import SHAPE_LIMITS, each
from opconform.generators.quantization import LIMITS, input_quantization, per_tensor
from opconform.generators.site import Site

_NO_INT16 = dtypes("int8", "uint8", rare=("int16",))
_SLOPES = {
    "mixed": (-0.9, 0.9),
    "positive": (0.05, 0.95),
    "equal": (0.25, 0.25),
    "zero": (0.0, 0.0),
    "negative": (-1.0, -0.05),
    "steep": (0.5, 2.0),
}
_SLOPE_SHAPES: dict[str, Callable[[Shape], Shape]] = {
    "channels": lambda shape: (1,) * (len(shape) - 2) + shape[-1:],
    "vector": lambda shape: shape[-1:],
    "one": lambda shape: (1,) * len(shape),
    "image": lambda shape: shape[1:] or shape,
    "whole": lambda shape: shape,
}


def _relu(name: str, types: Axis, versions: dict[str, int]) -> Declaration:
    def build(site: Site) -> None:
        site.output(site.input.low, site.input.high, activation=name)
        site.emit([site.input.at])

    return Declaration(
        name=name,
        kind="activation",
        axes=with_input(types, MAYBE_EMPTY, *RESCALING),
        usual=[lambda zero_point, input_range: survives_clamp(name, zero_point, input_range)],
        build=build,
        gives_positive=name != "RELU_N1_TO_1",
        limits=SHAPE_LIMITS,
        saturating=lambda p: not survives_clamp(name, p.zero_point, p.input_range),
        versions=versions,
    )


def _sloped_output(site: Site, least: float, most: float) -> None:
    low, high = site.input.low, site.input.high
    ends = (0.0, high, min(low, 0.0) * least, min(low, 0.0) * most)
    site.output(min(ends), max(ends))


def _build_leaky_relu(site: Site) -> None:
    _sloped_output(site, site.p.alpha, site.p.alpha)
    site.emit([site.input.at], {"alpha": site.p.alpha})


def _build_prelu(site: Site) -> None:
    p = site.p
    least, most = _SLOPES[p.slopes]
    dtype = p.slope_dtype if p.dtype == "int16" else p.dtype
    reach = max(-least, most, 0.5) * 1.3
    quantization = (
        input_quantization(site.draw, dtype, reach, "middle", site.scaling) if dtype in QUANTIZED else None
    )
    step, zero = (quantization.scales[0], quantization.zero_points[0]) if quantization else (1 / 16, 0)
    floor, ceiling = LIMITS[dtype]
    low, high = (min(max(round(slope / step) + zero, floor), ceiling) for slope in (least, most))
    shape = _SLOPE_SHAPES[p.slope_shape](p.shape)
    slopes = site.operand(
        "slopes", shape, dtype, quantization, constant=p.constant_slopes, limits=(low, high)
    )
    _sloped_output(site, least, most)
    site.emit([site.input.at, slopes.at])


def _build_abs(site: Site) -> None:
    site.output(0.0, site.input.reach)
    site.emit([site.input.at], {})


def _build_neg(site: Site) -> None:
    site.output(-site.input.high, -site.input.low)
    site.emit([site.input.at], {})


def _build_quantize(site: Site) -> None:
    p, source = site.p, site.input
    quantization = None
    if site.scaling == "same" and {p.dtype, p.out_dtype} == {"int8", "uint8"}:
        shift = 128 if p.out_dtype == "uint8" else -128
        quantization = per_tensor(source.tensor.scale, source.tensor.zero_point + shift)
    site.output(source.low, source.high, quantization)
    site.emit([source.at])


def _build_cast(site: Site) -> None:
    source = site.input  # It converts the stored values, not the real ones.
    low, high = (end / source.tensor.scale + source.tensor.zero_point for end in (source.low, source.high))
    site.output(low, high, per_tensor(1.0))
    site.emit([site.input.at], {})


OPERATORS = [
    _relu("RELU", dtypes(), {"int8": 2, "uint8": 2, "int16": 3}),
    _relu("RELU6", dtypes(), {"int8": 2, "int16": 3}),
    _relu("RELU_N1_TO_1", _NO_INT16, {}),
    _relu("RELU_0_TO_1", _NO_INT16, {}),
    Declaration(
        name="LEAKY_RELU",
        kind="activation",
        axes=with_input(Axis("alpha", (0.2, 0.01, 0.5, 0.0, 1.0, 1.5, -0.5), bounds=(-8, 8)), *RESCALING),
        build=_build_leaky_relu,
        limits=SHAPE_LIMITS,
        saturating=lambda p: p.zero_point == "max" and abs(p.alpha) < 0.1,
        versions={"int16": 2},
    ),
    Declaration(
        name="PRELU",
        kind="activation",
        axes=with_input(
            Axis("slopes", tuple(_SLOPES)),
            Axis("slope_shape", tuple(_SLOPE_SHAPES)),
            Axis("slope_dtype", ("int8",), rare=("int16",), applies=Rule(lambda dtype: dtype == "int16")),
            unusually_false("constant_slopes"),
            *RESCALING,
        ),
        build=_build_prelu,
        limits=[*SHAPE_LIMITS, {"dtype": "int16", "slope_dtype": "int16"}],
        saturating=lambda p: p.zero_point == "max" and p.slopes == "zero",
    ),
    Declaration(
        name="ABS",
        kind="activation",
        axes=with_input(
            dtypes("int8", "int16", unusual=("int32", "float32"), rare=("uint8",)), *RESCALING, OMIT_OPTIONS
        ),
        build=_build_abs,
        gives_positive=True,
        limits=SHAPE_LIMITS,
        saturating=lambda p: p.zero_point == "max" and p.scaling == "same",
        versions={"int8": 2, "int16": 4, "int32": 5},
    ),
    Declaration(
        name="NEG",
        kind="activation",
        axes=with_input(
            dtypes("int8", "int16", unusual=("int32", "float32"), rare=("uint8",)),
            Axis("zero_point", ("middle", "random"), applies=IF_8_BIT),
            Axis("scaling", ("same",), rare=("fitted",), applies=IF_QUANTIZED),  # No reference rescales.
            OMIT_OPTIONS,
        ),
        build=_build_neg,
        needs_negative=True,
        limits=SHAPE_LIMITS,
    ),
    Declaration(
        name="QUANTIZE",
        kind="requantize",
        axes=with_input(Axis("out_dtype", ("same", *QUANTIZED)), *RESCALING),
        rules={
            "the output must be quantized": lambda dtype, out_dtype: (
                (dtype, out_dtype) != ("float32", "same")
            ),
            "int16 and uint8 do not convert": lambda dtype, out_dtype: (
                {dtype, out_dtype} != {"int16", "uint8"}
            ),
        },
        out_dtype=lambda p: p.dtype if p.out_dtype == "same" else p.out_dtype,
        build=_build_quantize,
        limits=SHAPE_LIMITS,
        versions={"int16": 2},
    ),
    Declaration(
        name="DEQUANTIZE",
        kind="host",
        axes=with_input(dtypes(unusual=())),
        out_dtype=lambda p: "float32",
        build=lambda site: site.emit([site.input.at]),
        versions={"int8": 2, "int16": 3},
    ),
    Declaration(
        name="CAST",
        kind="logic",
        axes=with_input(
            dtypes("int8", "int16", "int32", "bool", unusual=("uint8",)),
            Axis("out_dtype", ("int32", "int8", "int16", "bool"), ("uint8", "int64", "float32")),
            OMIT_OPTIONS,
        ),
        out_dtype=lambda p: p.out_dtype,
        build=_build_cast,
        limits=each(dtype=("int32",), out_dtype=("int32", "int64")),
        saturating=lambda p: p.out_dtype == "bool",
    ),
]
