"""Operators that accelerators leave to the CPU, which sequences put between NPU ones, and variables."""

from opconform.generators.axes import data, dimension, dtypes, ranks, with_input
from opconform.generators.declaration import Declaration
from opconform.generators.operators.indices import layout
from opconform.generators.quantization import per_tensor
from opconform.generators.site import Site
from opconform.harness.graph import Operator

_UNIT = {"int8": per_tensor(2**-7), "uint8": per_tensor(2**-7, 128)}


def _build_l2_normalization(site: Site) -> None:
    site.output(-0.7, 0.7, _UNIT.get(site.p.dtype))
    site.emit([site.input.at], {"fused_activation_function": "NONE"})


def _variable(name: str, assignments: int) -> Declaration:
    """Neither operator means anything alone, so each case assigns a variable and reads it back."""

    def build(site: Site) -> None:
        source, operators = site.input, site.graph.operators
        handle = site.tensor("handle", (), "resource")
        operators.append(Operator("VAR_HANDLE", [], [handle], {"container": "", "shared_name": "state"}))
        earlier = [
            site.operand("overwritten", site.p.shape, site.p.dtype, source.tensor.quantization)
            for _ in range(assignments - 1)
        ]
        operators += [Operator("ASSIGN_VARIABLE", [handle, value.at], []) for value in (*earlier, source)]
        site.output(source.low, source.high)
        operators.append(Operator("READ_VARIABLE", [handle], [site.outputs[0].at]))

    return layout(
        name, dtypes("int8", "int16", unusual=("int32", "float32")), kind="variable", build=build, alone=True
    )


OPERATORS = [
    Declaration(
        name="L2_NORMALIZATION",
        kind="host",
        axes=with_input(
            dtypes("int8", "uint8"),
            ranks(4, 1, 2, 3),
            dimension("depth", (8, 3, 16, 17)),
            data("random", "ramp"),
        ),
        build=_build_l2_normalization,
        saturating=lambda p: p.depth == 1,
        versions={"int8": 2},
    ),
    Declaration(
        name="SHAPE",
        kind="logic",
        axes=with_input(ranks(4, 1, 2, 3, unusual=(5,)), data("random")),
        shapes=lambda p: [(p.rank,)],
        out_dtype=lambda p: "int32",
        build=lambda site: site.emit([site.input.at], {"out_type": "int32"}),
        saturating=lambda p: True,
    ),
    _variable("READ_VARIABLE", 1),
    _variable("ASSIGN_VARIABLE", 2),
]
