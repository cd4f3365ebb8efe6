"""FULLY_CONNECTED and BATCH_MATMUL."""

from collections.abc import Callable
from math import prod, sqrt

from opconform.generators.axes import (
    ACTIVATION,
    RESCALING,
    Axis,
    Shape,
    count,
    data,
    dimension,
    dtypes,
    flag,
    ranks,
    with_input,
)
from opconform.generators.declaration import Declaration, Params
from opconform.generators.operators.limits import LONGEST, each
from opconform.generators.operators.weights import (
    BIAS_WIDTHS,
    WEIGHT_AXES,
    WEIGHT_RULES,
    WEIGHT_SUMS,
    WIDE_WEIGHT_SUMS,
    add_weights,
    has_flat_output,
)
from opconform.generators.site import Site
from opconform.harness.graph import ABSENT

_OUT_DEPTH = count("out_depth", (8, 1, 3, 7, 16, 17, 33, 64))
_ONE_ROW = {"rank": 2, "width": 1}
_ONE_IMAGE = {"rank": 3, "height": 1, "flatten": True}
_ONE_WIDE_SUM = _ONE_IMAGE | {"dtype": "int16", "bias": "int64", "width": 4097, "depth": 4096, "out_depth": 1}


def _row_length(p: Params) -> int:
    length: int = prod(p.shape[1:] or p.shape) if p.flatten else p.depth
    return length


def _connected_shape(p: Params) -> list[Shape]:
    rows = p.shape[:-1] if p.keep_num_dims else (prod(p.shape) // _row_length(p),)
    return [(*rows, p.out_depth)]


def _build_fully_connected(site: Site) -> None:
    p = site.p
    weighted = add_weights(site, (p.out_depth, _row_length(p)), 0)
    options = {
        "fused_activation_function": p.activation,
        "keep_num_dims": p.keep_num_dims,
        **weighted.options,
    }
    version = max(
        {"int8": 4, "int16": 7}.get(p.dtype, 1),
        5 if p.keep_num_dims else 0,
        11 if weighted.options else 0,
    )
    site.emit([site.input.at, weighted.weights, *(weighted.bias or [ABSENT])], options, version)


_BATCHES: dict[str, Callable[[Shape], Shape]] = {
    "same": lambda batches: batches,
    "none": lambda batches: (),
    "ones": lambda batches: (1,) * len(batches),
    # In the rest the first input is repeated: along its unit axes, along a new one, or both are.
    "grow": lambda batches: tuple([3 if size == 1 else size for size in batches]),
    "outer": lambda batches: (2, *batches),
    "cross": lambda batches: tuple([3 if size == 1 else 1 for size in batches]),
}


def _product_shape(p: Params) -> list[Shape]:
    repeats_first = p.other_batches in ("grow", "outer", "cross")
    batches = _BATCHES["grow" if p.other_batches == "cross" else p.other_batches](p.shape[:-2])
    return [(*(batches if repeats_first else p.shape[:-2]), p.depth if p.adj_x else p.width, p.out_depth)]


def _matrix_shape(p: Params) -> Shape:
    inner = p.width if p.adj_x else p.depth
    batches = _BATCHES[p.other_batches](p.shape[:-2])
    return (*batches, p.out_depth, inner) if p.adj_y else (*batches, inner, p.out_depth)


def _build_matmul(site: Site) -> None:
    p, source = site.p, site.input
    root = sqrt(p.width if p.adj_x else p.depth)
    # Under `same`, products are about as large as the input.
    quantization = site.quantization(1 / root, "middle" if p.operand == "constant" else "random")
    other = site.other or site.operand(
        "other", _matrix_shape(p), p.dtype, quantization, constant=p.operand == "constant"
    )
    reach = 2.5 * source.rms * other.rms * root
    site.output(-reach, reach)
    site.emit([source.at, other.at], {"adj_x": p.adj_x, "adj_y": p.adj_y})


OPERATORS = [
    Declaration(
        name="FULLY_CONNECTED",
        kind="matrix",
        axes=with_input(
            ranks(2, 1, 3, 4, unusual=(5,)),
            dimension("height", (2, 1, 3)),
            dimension("width", (4, 1, 2, 5, 8, 16)),
            dimension("depth", (8, 1, 3, 7, 9, 15, 16, 17, 31, 32, 33, 100)),
            _OUT_DEPTH,
            flag("keep_num_dims"),
            flag("flatten"),  # A row is all but the first dimension, not only the last.
            ACTIVATION,
            *RESCALING,
            *WEIGHT_AXES,
        ),
        rules=WEIGHT_RULES
        | {
            "a flattened input keeps no dimensions": lambda flatten, keep_num_dims: (
                not (flatten and keep_num_dims)
            )
        },
        shapes=_connected_shape,
        build=_build_fully_connected,
        limits=[
            *BIAS_WIDTHS,
            *each(_ONE_ROW, depth=LONGEST),
            *each(_ONE_ROW | {"out_depth": 1, "constant_weights": False}, depth=LONGEST[1:]),
            *each(_ONE_ROW | {"depth": 2}, out_depth=LONGEST),
            *each(_ONE_ROW | {"depth": 2, "constant_weights": False}, out_depth=LONGEST[2:]),
            *each({"depth": 1, "out_depth": 1}, width=LONGEST),
            # Rows that add up past the depth limit, where one dimension alone does not.
            *each(_ONE_IMAGE | {"width": 257, "depth": 256}, weight_sum=WEIGHT_SUMS),
            *each({"constant_weights": False}, dtype=("int8", "uint8", "int16"), bias=("none",)),
        ],
        slow_limits=[
            *each(_ONE_ROW | {"depth": 2, "constant_weights": False}, out_depth=LONGEST[:2]),
            *each(_ONE_WIDE_SUM, weight_sum=WIDE_WEIGHT_SUMS),
        ],
        saturating=has_flat_output,
        work=lambda p: prod(p.shape) * p.out_depth,
    ),
    Declaration(
        name="BATCH_MATMUL",
        kind="matrix",
        axes=with_input(
            dtypes("int8", unusual=("int16", "float32"), rare=("uint8",)),
            ranks(3, 2, 4, unusual=(5,)),
            dimension("height", (2, 1, 3)),
            dimension("width", (4, 1, 2, 5, 9)),
            data("random", "ramp", "extreme"),
            count("out_depth", (4, 1, 3, 8, 17)),
            flag("adj_x"),
            flag("adj_y"),
            Axis("other_batches", ("same", "none", "ones"), ("grow", "outer", "cross")),
            Axis("operand", ("input", "constant")),
            *RESCALING,
        ),
        rules={"it has at most five axes": lambda rank, other_batches: rank < 5 or other_batches != "outer"},
        shapes=_product_shape,
        other_shape=_matrix_shape,
        build=_build_matmul,
        limits=[
            *each(_ONE_ROW | {"out_depth": 2}, depth=LONGEST),
            *each(_ONE_ROW | {"depth": 1}, out_depth=LONGEST[2:]),
        ],
        slow_limits=each(_ONE_ROW | {"depth": 1}, out_depth=LONGEST[:2]),
        work=lambda p: prod(p.shape) * p.out_depth,
        versions={"int8": 2, "int16": 3},
    ),
]
