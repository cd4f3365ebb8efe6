"""The NPU's own binary elementwise operations. They reach shifts and layouts that no .tflite can."""

from collections.abc import Callable
from math import log2

import msgspec
import numpy as np

from opconform.generators.axes import Axis, Rule, Shape, count, data, flag
from opconform.generators.declaration import Declaration, Params
from opconform.generators.npu_elementwise_results import expected_outputs
from opconform.generators.quantization import LIMITS, named_zero_point
from opconform.generators.site import Flow, Site
from opconform.harness.graph import Quantization
from opconform.harness.npu_elementwise import BRICK, PREFIX, Attributes

_TYPES = ("int8", "uint8", "int16", "int32")
_LAYOUTS = ("NHWC", "NHCWB16")
_MOST_SIDE = 2**16
_SCALAR_BITS = 15


def _shape(height: int, width: int, depth: int, layout: str) -> Shape:
    return (1, height, width, depth) if layout == "NHWC" else (1, height, -(-depth // BRICK), width, BRICK)


def _other_sides(p: Params) -> tuple[int, int, int]:
    """The second operand's height, width and depth."""
    axes = "HWC" if p.broadcast == "scalar" else p.broadcast
    return 1 if "H" in axes else p.height, 1 if "W" in axes else p.width, 1 if "C" in axes else p.depth


def _result_bits(p: Params, out_dtype: str) -> int:
    """The magnitude that results should reach. A table for 32-bit outputs is indexed by 8 bits."""
    if out_dtype == "int32":
        return 7 if p.activation == "TABLE" else 30 if p.dtype == "int32" else 18
    return 15 if out_dtype == "int16" else 7


def _operand_limits(site: Site, operation: str, bits: int) -> list[tuple[int, int]]:
    """For the operand that comes first and the other, so that few results saturate and none overflows."""
    p = site.p
    if p.dtype != "int32":
        return [LIMITS[p.dtype]] * 2
    if operation == "SHL":
        most = site.draw.integer(1, bits - 2)
        reaches, amounts = [bits - most], [(0, most)]
    elif operation == "SHR":
        least = site.draw.integer(0, 30 - bits)
        reaches, amounts = [bits + least], [(least, 31 if bits == 30 else least + 4)]
    elif operation == "MUL":
        reaches, amounts = [24, 24] if p.explicit_rescale else [bits - bits // 2, bits // 2], []
    else:
        reaches, amounts = [29 if p.explicit_rescale else bits - 1] * 2, []
    limits = [(-(2**reach), 2**reach - 1) for reach in reaches] + amounts
    if p.broadcast == "scalar":  # Its register has 16 bits.
        low, high = limits[not p.reversed]
        limits[not p.reversed] = max(low, -(2**_SCALAR_BITS)), min(high, 2**_SCALAR_BITS - 1)
    return limits


def _input_scales(site: Site) -> tuple[float, float, float]:
    """Of the first and second input, and the factor that both share with the output's scale.

    All ratios come out as short binary fractions, so the right result does not hang on how a compiler
    rounds them. TFLite cases test that.
    """
    scaling = getattr(site.p, "scaling", None)
    if scaling is None or site.p.explicit_rescale or site.p.dtype == "int32":
        return 1.0, 1.0, 1.0
    if scaling == "pow2":
        return 2**-5, 2**-6, 1.0
    common = site.draw.integer(9, 15) / 8
    larger = common * site.draw.integer(33, 63) / 1024
    smaller = larger * site.draw.integer(3, 15) / 16
    first, second = {"first_larger": (larger, smaller), "second_larger": (smaller, larger)}.get(
        scaling, (larger, larger)
    )
    return first, second, common


def _table(site: Site, dtype: str) -> int:
    if dtype == "int16":
        points = site.draw.integers(-(2**14), 2**14 - 1, (513,))
        return site.fixed("table", np.stack([points[:-1], np.diff(points)], axis=1), dtype)
    return site.fixed("table", site.draw.integers(*LIMITS[dtype], (256,)), dtype)


def _operands(site: Site, operation: str, bits: int, scales: tuple[float, ...]) -> list[Flow]:
    p, draw = site.p, site.draw
    limits = _operand_limits(site, operation, bits)[:: -1 if p.reversed else 1]
    is_scalar = p.broadcast == "scalar"
    shapes = [
        _shape(p.height, p.width, p.depth, p.layout),
        () if is_scalar else _shape(*_other_sides(p), p.other_layout),
    ]
    zeros = [named_zero_point(draw, p.dtype, p.zero_point) if p.dtype != "int32" else 0 for _ in shapes]
    if operation in ("MIN", "MAX"):
        zeros[1] = zeros[0]
    flows = []
    for at, role in enumerate(("input", "other")):
        quantization = None if p.dtype == "int32" else Quantization((scales[at],), (zeros[at],))
        # Two operands that are mostly zero or at the ends would leave a product or a shift little to show.
        kind = "random" if at else p.data
        flow = site.operand(
            role,
            shapes[at],
            p.dtype,
            quantization,
            data=kind,
            limits=limits[at],
            constant=bool(at and is_scalar),
        )
        flows.append(flow)
    return flows


def _build(site: Site, operation: str) -> None:
    p, draw = site.p, site.draw
    dtype = getattr(p, "out_dtype", p.dtype)
    bits = _result_bits(p, dtype)
    *scales, common = _input_scales(site)
    first, second = _operands(site, operation, bits, tuple(scales))

    scale, rescale = 1.0, None
    zero = named_zero_point(draw, dtype, "middle") + draw.integer(-9, 9) if dtype in ("int8", "uint8") else 0
    if operation in ("MIN", "MAX"):
        zero = first.tensor.zero_point
    elif operation in ("ADD", "SUB", "MUL"):
        reach = first.reach * second.reach if operation == "MUL" else first.reach + second.reach
        excess = round(log2(reach / common)) - bits
        if p.explicit_rescale:
            # With 32-bit operands the NPU applies only the shift.
            multiplier = 1 if p.dtype == "int32" else draw.integer(2**30, 2**31 - 1)
            rescale = multiplier, max(excess + multiplier.bit_length() - 1, 0) + (multiplier > 1)
        elif p.dtype != "int32":
            scale = common * 2.0**excess

    clip = None
    if p.activation == "CLIP":
        low, high = LIMITS[dtype]
        clip = (
            draw.integer(low + 1, low + (high - low) // 3),
            draw.integer(high - (high - low) // 3, high - 1),
        )
    shape = _shape(p.height, p.width, p.depth, p.out_layout)
    output = site.tensor("output", shape, dtype, Quantization((scale,), (zero,)))
    site.outputs.append(Flow(output, site.graph.tensors[output], 0, 0))
    attributes = Attributes(
        depths=(p.depth, _other_sides(p)[2]),
        reversed=p.reversed,
        rounding=getattr(p, "rounding", "TFL"),
        rescale=rescale,
        clip=clip,
        table_slot=p.table_slot,
        largest_block=p.block == "largest",
    )
    table = [_table(site, dtype)] if p.activation == "TABLE" else []
    site.emit([first.at, second.at, *table]).custom_options = msgspec.json.encode(attributes)


def _declare(
    operation: str, types: tuple[str, ...], out_types: tuple[str, ...], *own_axes: Axis
) -> Declaration:
    """Without `out_types`, the output has the input's type."""
    rules: dict[str, Callable[..., object]] = {
        "an output in bricks must fill them, or its spare lanes have no right value": (
            lambda out_layout, depth: out_layout == "NHWC" or depth % BRICK == 0
        ),
        f"a side has at most {_MOST_SIDE} elements": lambda height, width, depth: (
            max(height, width, depth) <= _MOST_SIDE
        ),
    }
    has_slots = Rule(lambda activation: activation == "TABLE")
    if out_types:
        rules["the NPU does not clip 32-bit outputs"] = lambda activation, out_dtype: (
            (activation, out_dtype) != ("CLIP", "int32")
        )
        has_slots = Rule(
            lambda activation, out_dtype: activation == "TABLE" and out_dtype in ("int8", "uint8")
        )
    return Declaration(
        name=PREFIX + operation,
        kind="npu",
        axes=(
            Axis("dtype", types),
            *([Axis("out_dtype", out_types)] if out_types else []),
            count("height", (4, 1, 5)),
            count("width", (6, 1, 9)),
            count("depth", (16, 1, 7, 17, 32)),
            Axis("broadcast", ("none", "H", "W", "C", "HW", "HWC", "scalar")),
            Axis("layout", _LAYOUTS),
            Axis("other_layout", _LAYOUTS, applies=Rule(lambda broadcast: broadcast != "scalar")),
            Axis("out_layout", _LAYOUTS),
            flag("reversed"),
            Axis("activation", ("NONE", "CLIP", "TABLE")),
            Axis("table_slot", (0, 3, 7), applies=has_slots),
            Axis("block", ("largest", "smallest")),
            Axis(
                "zero_point",
                ("middle", "random", "min", "max"),
                applies=Rule(lambda dtype: dtype in ("int8", "uint8")),
            ),
            data("random", "ramp", "extreme"),
            *own_axes,
        ),
        rules=rules,
        build=lambda site: _build(site, operation),
        work=lambda p: 128 * p.height * p.width * p.depth,
        expected=expected_outputs,
    )


_ROUNDING = Axis("rounding", ("TFL", "NATURAL", "TRUNCATE"))
_ARITHMETIC = (
    _ROUNDING,
    flag("explicit_rescale"),
    Axis(
        "scaling",
        ("first_larger", "second_larger", "same", "pow2"),
        applies=Rule(lambda dtype, explicit_rescale: dtype != "int32" and not explicit_rescale),
    ),
)
OPERATORS = [
    *(_declare(operation, _TYPES, _TYPES, *_ARITHMETIC) for operation in ("ADD", "SUB", "MUL")),
    *(_declare(operation, ("int8", "uint8"), ()) for operation in ("MIN", "MAX")),
    _declare("SHR", ("int32",), ("int32", "int8", "uint8"), _ROUNDING),
    _declare("SHL", ("int32",), ("int32",)),
]
