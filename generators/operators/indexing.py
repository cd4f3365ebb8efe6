"""GATHER and SCATTER_ND, and the operators that move blocks between space, depth and batch."""

from math import prod

import numpy as np

from opconform.generators.axes import Axis, Shape, count, dimension, dtypes, ranks, unusually_false
from opconform.generators.declaration import Declaration, Params
from opconform.generators.operators.indices import AXIS_RULE, SOME_AXES, axis_choice, layout, resized
from opconform.generators.operators.limits import each
from opconform.generators.site import Site

_IMAGES = (ranks(4), dtypes("int8", "uint8"))


def _index_count(p: Params) -> int:
    length: int = p.index_count or p.shape[p.axis]
    return length


def _build_gather(site: Site) -> None:
    p = site.p
    shape = (*p.shape[: p.batch_dims], _index_count(p))
    limits = (0, p.shape[p.axis] - 1)
    indices = site.operand("indices", shape, p.index_dtype, None, constant=p.constant_indices, limits=limits)
    site.emit(
        [site.input.at, indices.at], {"axis": p.axis, "batch_dims": p.batch_dims}, 5 if p.batch_dims else 0
    )


def _scattered_shape(p: Params) -> Shape:
    rows = p.shape[0] + p.spare
    return (rows, *p.shape[1:]) if p.index_depth == 1 else (rows, 2, *p.shape[1:])


def _build_scatter(site: Site) -> None:
    p, shape = site.p, _scattered_shape(site.p)
    places = site.draw.shuffled(range(prod(shape[: p.index_depth])))[: p.shape[0]]
    if p.repeated:
        places[-1] = places[0]
    indices = np.stack(np.unravel_index(places, shape[: p.index_depth]), axis=1)
    where = site.fixed("indices", indices, "int32", constant=p.constant_indices)
    site.emit([where, site.input.at, site.parameter("shape", shape)], {})


def _blocks(name: str, **fields: object) -> Declaration:
    def build(site: Site) -> None:
        block = site.p.block
        if "DEPTH" in name:
            site.emit([site.input.at], {"block_size": block})
        else:
            edges = [[site.p.edge] * 2] * 2
            site.emit(
                [site.input.at, site.parameter("block", [block] * 2), site.parameter("edges", edges)], {}
            )

    axes = [
        *_IMAGES,
        count("block", (2, 1, 3), most=16),
        dimension("height", (4, 2, 6)),
        dimension("width", (6, 2, 12)),
    ]
    if "BATCH" in name:
        axes.append(count("edge", (0, 1, 2, 3), least=0))  # Padded or cropped, on each side.
    if name == "BATCH_TO_SPACE_ND":
        axes.append(dimension("batch", (4, 1, 9)))
    if name == "DEPTH_TO_SPACE":
        axes.append(dimension("depth", (8, 4, 9, 36)))
    return layout(name, *axes, kind="host", build=build, versions={"int8": 2}, **fields)


def _in_blocks(p: Params, edge: int = 0) -> Shape:
    return ((p.height + 2 * edge) // p.block, (p.width + 2 * edge) // p.block)


def _from_blocks(p: Params, edge: int = 0) -> Shape:
    return (p.height * p.block - 2 * edge, p.width * p.block - 2 * edge)


OPERATORS = [
    layout(
        "GATHER",
        SOME_AXES,
        axis_choice(-1, 0, 1, 2, -2),
        count("index_count", (0, 1, 5), least=0),  # With 0, as many as the axis is long.
        count("batch_dims", (0, 1), least=0, most=4),
        Axis("index_dtype", ("int32",), ("int64",)),
        Axis("constant_indices", (True, False)),
        kind="host",
        rules=AXIS_RULE
        | {"the axis cannot be a batch dimension": lambda rank, axis, batch_dims: axis % rank >= batch_dims},
        shapes=lambda p: [resized(p.shape, p.axis, _index_count(p))],
        build=_build_gather,
        limits=each(axis=(1, 2), batch_dims=(1,)),
        versions={"int8": 2, "bool": 3, "int16": 4},
    ),
    layout(
        "SCATTER_ND",
        ranks(2, 1, 3),
        dtypes("int8", "uint8", "int32"),
        dimension("depth", (8, 2, 3, 17)),
        count("spare", (2, 0, 5), least=0, most=2**16),  # Rows that nothing is written to.
        count("index_depth", (1,), unusual=(2,), most=2),
        Axis("repeated", (False,), (True,)),
        Axis("constant_indices", (True,), (False,)),
        unusually_false("constant_parameters"),
        kind="logic",
        shapes=lambda p: [_scattered_shape(p)],
        build=_build_scatter,
    ),
    _blocks(
        "SPACE_TO_DEPTH",
        rules={
            "the blocks must fill the input": lambda height, width, block: (
                height % block == width % block == 0
            )
        },
        shapes=lambda p: [(p.batch, *_in_blocks(p), p.depth * p.block * p.block)],
    ),
    _blocks(
        "DEPTH_TO_SPACE",
        rules={"the depth must hold whole blocks": lambda depth, block: depth % (block * block) == 0},
        shapes=lambda p: [(p.batch, *_from_blocks(p), p.depth // (p.block * p.block))],
    ),
    _blocks(
        "SPACE_TO_BATCH_ND",
        rules={
            "the blocks must fill the padded input": lambda height, width, block, edge: (
                (height + 2 * edge) % block == (width + 2 * edge) % block == 0
            )
        },
        shapes=lambda p: [(p.batch * p.block * p.block, *_in_blocks(p, p.edge), p.depth)],
    ),
    _blocks(
        "BATCH_TO_SPACE_ND",
        rules={
            "the batch must hold whole blocks": lambda batch, block: batch % (block * block) == 0,
            "nothing is left after cropping": lambda height, width, block, edge: (
                min(height, width) * block > 2 * edge
            ),
        },
        shapes=lambda p: [(p.batch // (p.block * p.block), *_from_blocks(p, p.edge), p.depth)],
    ),
]
