"""SOFTMAX."""

from opconform.generators.axes import (
    IF_8_BIT,
    IF_QUANTIZED,
    Axis,
    data,
    dimension,
    ranks,
    with_input,
)
from opconform.generators.declaration import Declaration, Params
from opconform.generators.operators.limits import LONGEST, each
from opconform.generators.quantization import per_tensor
from opconform.generators.site import Site

_OUTPUTS = {"int8": per_tensor(2**-8, -128), "uint8": per_tensor(2**-8), "int16": per_tensor(2**-15)}
_WIDENED = per_tensor(2**-16, -(2**15))
_LONGEST_FLAT_ROW = 511
_LONG_ROW = {"rank": 2, "width": 2, "data": "peaked", "input_range": 32.0}


def _build(site: Site) -> None:
    p = site.p
    site.output(0.0, min(1.0, 4 / p.depth), _WIDENED if p.widen else _OUTPUTS.get(p.dtype))
    site.emit([site.input.at], {"beta": p.beta})


def _one_value_takes_all(p: Params) -> bool:
    return bool(p.depth == 1 or p.data == "peaked" or p.beta * p.input_range >= 16)


OPERATORS = [
    Declaration(
        name="SOFTMAX",
        kind="softmax",
        axes=with_input(
            ranks(2, 1, 3, 4, unusual=(5,)),
            dimension("height", (2, 1, 5)),
            dimension("depth", (8, 1, 2, 3, 4, 5, 15, 16, 17, 31, 33, 65)),
            Axis("input_range", (4.0, 1.0, 2.5, 10.0, 64.0), bounds=(2**-10, 2**20), applies=IF_QUANTIZED),
            data("random", "ramp", "extreme", "small", "peaked"),
            Axis("beta", (1.0, 0.5, 2.0, 0.3), bounds=(2**-6, 2**10)),
            Axis("scaling", ("fitted", "pow2", "decimal"), applies=IF_QUANTIZED),
            Axis("widen", (False,), rare=(True,), applies=IF_8_BIT),  # To an int16 output.
        ),
        rules={
            "a long row needs a peak, or TFLite aborts": lambda depth, data, beta, input_range: (
                depth <= _LONGEST_FLAT_ROW or (data == "peaked" and beta * input_range >= 16)
            ),
        },
        out_dtype=lambda p: "int16" if p.widen else p.dtype,
        build=_build,
        gives_positive=True,
        limits=[
            # Beta times the input scale: from 1/8 large differences are cut off; 32 caps the multiplier.
            *each(
                {"scaling": "pow2"},
                input_range=(8.0, 16.0, 32.0, 2048.0, 4096.0, 8192.0),
                data=("random", "small"),
            ),
            *each({"input_range": 2048.0, "data": "small"}, beta=(1.0, 4.0)),
            *each({"rank": 4, "depth": 2, "width": 255}, height=(257,)),
            *each({"rank": 4, "depth": 2, "width": 256}, height=(256, 257)),
            *each({"depth": 2}, width=LONGEST),
            *each(_LONG_ROW, depth=(512, 4096, *LONGEST)),
            *each({"width": 1, "input_range": 1.0}, depth=(_LONGEST_FLAT_ROW,)),
        ],
        saturating=_one_value_takes_all,
        versions={"int8": 2, "int16": 3},
    )
]
