"""UNIDIRECTIONAL_SEQUENCE_LSTM, fully quantized. The input's height is its batch and its width the time."""

from math import ldexp, sqrt

from opconform.generators.axes import (
    IF_8_BIT,
    IF_QUANTIZED,
    Axis,
    count,
    data,
    dimension,
    dtypes,
    flag,
    ranks,
    with_input,
)
from opconform.generators.declaration import Declaration
from opconform.generators.quantization import per_tensor, styled_scale
from opconform.generators.site import Site
from opconform.harness.graph import ABSENT, Quantization

_GATES = ("input", "forget", "cell", "output")
_GATE_SCALE = 2**-12
_WORK_PER_STEP = 80_000
"""Compilers unroll each step of each batch into some twenty operations."""


def _matrix(site: Site, role: str, columns: int, source_rms: float) -> tuple[int, float]:
    """Weights that bring a gate's input to about 1, where its function is still steep."""
    scale = styled_scale(site.draw, 1 / (74 * source_rms * sqrt(columns)), "fitted")
    values = site.draw.integers(-127, 127, (site.p.out_depth, columns))
    return site.fixed(role, values, "int8", per_tensor(scale)), scale


def _vector(site: Site, role: str, dtype: str, scale: float) -> int:
    most = min(round(0.5 / scale) + 1, 2**15 - 1 if dtype == "int16" else 2**30)
    return site.fixed(role, site.draw.integers(-most, most, (site.p.out_depth,)), dtype, per_tensor(scale))


def _state(site: Site, role: str, dtype: str, quantization: Quantization | None) -> int:
    p = site.p
    index = site.tensor(role, (p.width if p.time_major else p.height, p.out_depth), dtype, quantization)
    site.graph.tensors[index].variable = True
    return index


def _build(site: Site) -> None:
    p, source = site.p, site.input
    site.output(-0.6, 0.6, site.quantization(0.9, p.state_zero_point))
    hidden = site.outputs[0].tensor.quantization
    gates = _GATES[1:] if p.variant == "coupled_gates" else _GATES
    weights = {gate: _matrix(site, f"{gate}_weights", p.depth, source.rms) for gate in gates}
    recurrent = {gate: _matrix(site, f"{gate}_recurrent", p.out_depth, 0.4)[0] for gate in gates}
    bias_dtype = "int64" if p.dtype == "int16" else "int32"
    biases = {
        gate: _vector(site, f"{gate}_bias", bias_dtype, source.tensor.scale * weights[gate][1])
        for gate in gates
    }

    def optional(variant: str, names: tuple[str, ...]) -> list[int]:
        return [
            _vector(site, f"{name}_{variant}", "int16", 2**-14) if p.variant == variant else ABSENT
            for name in names
        ]

    inputs = [
        source.at,
        *(weights[gate][0] if gate in gates else ABSENT for gate in _GATES),
        *(recurrent.get(gate, ABSENT) for gate in _GATES),
        *optional("peephole", ("input", "forget", "output")),
        *(biases.get(gate, ABSENT) for gate in _GATES),
        _matrix(site, "projection", p.out_depth, 1.0)[0] if p.variant == "projection" else ABSENT,
        ABSENT,
        _state(site, "hidden_state", p.dtype, hidden),
        _state(site, "cell_state", "int16", per_tensor(ldexp(1.0, -p.cell_bits))),
        *optional("normalised", _GATES),
    ]
    options = {"fused_activation_function": "TANH", "cell_clip": p.cell_clip, "time_major": p.time_major}
    site.emit(inputs, options).intermediates = [
        *(site.tensor(f"{gate}_gate", (0,), "int16", per_tensor(_GATE_SCALE)) for gate in _GATES),
        site.tensor("hidden", (0,), p.dtype, hidden),
    ]


OPERATORS = [
    Declaration(
        name="UNIDIRECTIONAL_SEQUENCE_LSTM",
        kind="recurrent",
        axes=with_input(
            dtypes("int8", "int16", unusual=()),
            ranks(3),
            dimension("height", (1, 2, 3), unusual=(4, 6)),
            dimension("width", (3, 1, 2, 4)),
            dimension("depth", (8, 1, 3, 16, 17)),
            Axis("input_range", (4.0, 1.0), bounds=(2**-6, 2**6), applies=IF_QUANTIZED),
            data("random", "extreme"),
            count("out_depth", (4, 1, 8, 17), most=2**10),
            flag("time_major"),
            Axis("cell_clip", (0.0, 10.0, 0.5), bounds=(0, 100)),
            count("cell_bits", (11, 12, 13, 15), least=9, most=15),  # After the point, in the cell state.
            Axis("state_zero_point", ("middle", "random"), applies=IF_8_BIT),
            Axis("variant", ("plain",), rare=("coupled_gates", "peephole", "projection", "normalised")),
        ),
        shapes=lambda p: [(p.height, p.width, p.out_depth)],
        build=_build,
        work=lambda p: _WORK_PER_STEP * p.height * p.width,
        limits=[
            {"variant": variant}
            for variant in ("plain", "coupled_gates", "peephole", "projection", "normalised")
        ],
        versions={"int16": 5},
    )
]
