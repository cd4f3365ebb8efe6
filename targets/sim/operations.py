"""The operations of a command stream, with the registers that each one uses taken apart."""

from msgspec import Struct

from opconform.targets.sim.addressing import Area, FeatureMap, Shape

DOUBLE, TRUNCATE, NATURAL = range(3)
ROUNDINGS = ("double", "truncate", "natural")

NO_UPSCALE, REPEAT, INSERT_ZEROS = range(3)
UPSCALES = ("none", "repeat", "insert zeros")

POOLS = ("MAX_POOL", "AVERAGE_POOL", "REDUCE_SUM")
ELEMENTWISE = ("MUL", "ADD", "SUB", "MIN", "MAX", "LRELU", "ABS", "CLZ", "SHR", "SHL")
MIXING_CHANNELS = frozenset({"CONV", "REDUCE_SUM"})
UNARY = frozenset({"LRELU", "ABS", "CLZ"})

Scale = tuple[int, int]
"""A multiplier and a right shift."""


class Operation(Struct, gc=False):
    name: str
    number: int
    """Counts kernels and transfers from 0. A wait has the number of the operation that follows it."""
    offset: int
    """Of its command, in bytes from the start of the stream."""

    def __str__(self) -> str:
        return f"NPU operation {self.number} ({self.name}, command {self.offset:#x})"


class Wait(Operation, gc=False):
    remaining: int
    """How many kernels, or transfers, may still be running afterwards."""


class Transfer(Operation, gc=False):
    source: Area
    destination: Area


class Output(Struct, gc=False):
    """How a kernel's sums or products become stored values."""

    scale: Scale | None
    """None where the operation has per-channel records, or no scale."""
    rounding: int
    function: str | None
    """`tanh`, `sigmoid` or `table`."""
    table: Area | None
    range: tuple[int, int] | None
    """Of the type that values are clamped to. None for a 32-bit OFM that takes them as they are."""
    limits: tuple[int, int]


class Kernel(Operation, gc=False):
    """An operation that computes."""

    ofm: FeatureMap
    output: Output
    block: Shape
    """The NPU computes the OFM in blocks of this shape."""
    blockdep: int
    """How many of its blocks may run together with those of the kernel before."""
    buffers: tuple[int, int]
    """The SHRAM banks where the input buffers end, and where IFM2's or the accumulators start."""
    ifm: FeatureMap
    feature_maps: tuple[FeatureMap, ...]
    """The OFM, then each input."""

    def areas(self) -> list[Area]:
        """All the memory that it uses."""
        return [*self.feature_maps, self.output.table] if self.output.table else [*self.feature_maps]


class Elementwise(Kernel, gc=False):
    ifm2: FeatureMap | None
    scalar: int | None
    """Stands for IFM2, with the zero point taken off."""
    swapped: bool
    operand_mode: int
    """For ADD and SUB: 0 scales both operands by 16 bits, 1 and 2 the first or the second by 32."""
    operand_rounding: int
    operand_scale: Scale
    second_multiplier: int


class Axis(Struct, gc=False):
    """How a window moves along the height or the width, in the coordinates of the upscaled IFM."""

    outputs: int
    size: int
    """After dilation."""
    stride: int
    dilation: int
    pad_before: int
    pad_after: int
    taps: int
    extent: int
    """No register holds the IFM's height or width: they follow from the window."""

    @property
    def padded_extent(self) -> int:
        return self.pad_before + self.extent + self.pad_after


class Windowed(Kernel, gc=False):
    """A pool, unless it is a `Convolution`."""

    y: Axis
    x: Axis
    upscale: int
    accumulator_bits: int

    @property
    def is_padded(self) -> bool:
        return bool(self.y.pad_before or self.y.pad_after or self.x.pad_before or self.x.pad_after)

    @property
    def moves(self) -> bool:
        """Whether an output depends on anything but the input at its own position."""
        y, x = self.y, self.x
        return y.size * y.stride * x.size * x.stride > 1 or bool(self.upscale) or self.is_padded

    @property
    def mixes_channels(self) -> bool:
        return self.name in MIXING_CHANNELS


class Convolution(Windowed, gc=False):
    weights: list[Area]
    records: list[Area]
    """One stream of weights, and one of bias and scale records, for each core that has work."""
    cores: int
    part_kernel_first: bool
    sub_kernel_limit: int

    @property
    def depthwise(self) -> bool:
        return self.name == "DEPTHWISE"

    def areas(self) -> list[Area]:
        return [*super().areas(), *self.weights, *self.records]
