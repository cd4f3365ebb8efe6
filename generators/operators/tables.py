"""Functions of one tensor that accelerators look up in a table.

Their output ranges come from rough formulas, since `math.exp` and its kin differ between machines.
"""

from collections.abc import Callable
from math import frexp, prod, sqrt
from typing import Any

from opconform.generators.axes import (
    IF_8_BIT,
    IF_QUANTIZED,
    OUT_ZERO_POINT,
    Axis,
    data,
    dimension,
    dtypes,
    flag,
    with_input,
)
from opconform.generators.declaration import Declaration
from opconform.generators.operators.limits import SHAPE_LIMITS, each
from opconform.generators.quantization import per_tensor
from opconform.generators.site import Flow, Site
from opconform.harness.graph import Quantization

_AXES = (
    dimension("height", (4, 1, 3)),
    dimension("width", (8, 1, 5, 16)),
    dimension("depth", (8, 1, 3, 17, 33, 64)),
    Axis("input_range", (4.0, 1.0, 0.25, 6.0), bounds=(2**-10, 2**10), applies=IF_QUANTIZED),
    data("random", "ramp", "small"),
)
_INPUT_SCALING = Axis("scaling", ("fitted", "pow2", "decimal"), applies=IF_QUANTIZED)
_RESCALING = (Axis("scaling", ("fitted", "pow2", "decimal", "tight"), applies=IF_QUANTIZED), OUT_ZERO_POINT)
_ROOM_ABOVE_ZERO = Axis("zero_point", ("middle", "random", "min"), applies=IF_8_BIT)
_TABLE_SIZE = 256


def _exp(x: float) -> float:
    power = 1 + max(x, -20.0) / 1024
    for _ in range(10):
        power *= power
    return power


def _log(x: float) -> float:
    fraction, exponent = frexp(x)
    return (exponent + 2 * fraction - 2) * 0.693


def _sigmoid(x: float) -> float:
    return 1 / (1 + _exp(min(-x, 20.0)))


def _least_positive(source: Flow) -> float:
    """The input below which the steep end of LOG and RSQRT is left to saturate."""
    return max(source.low, source.reach / 256)


def _gated(source: Flow) -> tuple[float, float]:
    # TFLite refuses a HARD_SWISH whose output is over 128 times finer than its input.
    least = 8 * source.tensor.scale if source.tensor.quantization else 0.0
    return max(source.low / 2, -0.4), max(source.high, source.reach / 32, least)


def _table(
    name: str,
    result: Callable[[Flow], tuple[float, float]],
    *axes: Axis,
    fixed: dict[str, Quantization] | None = None,
    options: Callable[[Any], dict[str, Any] | None] = lambda p: None,
    **fields: Any,
) -> Declaration:
    def build(site: Site) -> None:
        site.output(*result(site.input), fixed.get(site.p.dtype) if fixed else None)
        site.emit([site.input.at], options(site.p))

    return Declaration(
        name=name,
        kind="table",
        axes=with_input(*_AXES, *axes, *((_INPUT_SCALING,) if fixed else _RESCALING)),
        usual=[lambda data, shape: data != "ramp" or prod(shape) >= _TABLE_SIZE],
        build=build,
        # The default shape holds each entry of the table once.
        limits=[
            *SHAPE_LIMITS,
            *each({"data": "ramp"}, dtype=axes[0].values, input_range=(4.0, 2**-7, 100.0)),
        ],
        saturating=lambda p: not 0.1 < p.input_range < 10,
        **fields,
    )


OPERATORS = [
    _table(
        "TANH",
        lambda x: (2 * _sigmoid(2 * x.low) - 1, 2 * _sigmoid(2 * x.high) - 1),
        dtypes(),
        fixed={"int8": per_tensor(2**-7), "uint8": per_tensor(2**-7, 128), "int16": per_tensor(2**-15)},
        versions={"int8": 2, "int16": 3},
    ),
    _table(
        "LOGISTIC",
        lambda x: (_sigmoid(x.low), _sigmoid(x.high)),
        dtypes(),
        fixed={"int8": per_tensor(2**-8, -128), "uint8": per_tensor(2**-8), "int16": per_tensor(2**-15)},
        gives_positive=True,
        versions={"int8": 2, "int16": 3},
    ),
    _table(
        "EXP",
        lambda x: (_exp(min(x.low, 5.0)), _exp(min(x.high, max(x.low, 0.0) + 4.5, 10.0))),
        dtypes("int8", "int16", rare=("uint8",)),
        options=lambda p: {},
        gives_positive=True,
        versions={"int8": 2, "int16": 2},
    ),
    _table(
        "LOG",
        lambda x: (_log(_least_positive(x)), _log(x.reach)),
        dtypes("int8", "int16", rare=("uint8",)),
        _ROOM_ABOVE_ZERO,
        needs_positive=True,
        versions={"int8": 2, "int16": 2},
    ),
    _table(
        "RSQRT",
        lambda x: (1 / sqrt(x.reach), 1 / sqrt(_least_positive(x))),
        dtypes("int8", "int16", rare=("uint8",)),
        _ROOM_ABOVE_ZERO,
        needs_positive=True,
        gives_positive=True,
        versions={"int8": 2, "int16": 3},
    ),
    _table(
        "GELU",
        _gated,
        dtypes("int8", "uint8", unusual=("int16", "float32")),
        flag("approximate"),
        options=lambda p: {"approximate": p.approximate},
        versions={"int8": 2, "uint8": 2, "int16": 3},
    ),
    _table("HARD_SWISH", _gated, dtypes("int8", "uint8", rare=("int16",)), options=lambda p: {}),
    _table("ELU", lambda x: (max(x.low, -1.0), x.high), dtypes("int8", rare=("uint8", "int16"))),
]
