"""Axes, the rules between them, and the axes that describe a node's input."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from typing import Any

from opconform.harness.errors import UsageError, choose

Values = dict[str, Any]
"""A JSON scalar for each axis, by name."""
Shape = tuple[int, ...]

DIMENSIONS = ("batch", "frames", "height", "width", "depth")
_DIMENSIONS_BY_RANK = (
    (),
    ("depth",),
    ("width", "depth"),
    ("height", "width", "depth"),
    ("batch", "height", "width", "depth"),
    DIMENSIONS,
)
MAX_RANK = 5
MAX_ELEMENTS = 2**25
"""Of one tensor. The largest documented limit, a mean of 2^24 values, fits with a step to spare."""
FORM_AXES = ("dtype", "rank", *DIMENSIONS)
"""A node that reads another's output takes these from that tensor."""
CONTENT_AXES = ("input_range", "zero_point", "data")
"""These describe a graph input, so a node that reads another's output has no use for them."""
QUANTIZED = ("int8", "uint8", "int16")


def shape_of(values: Mapping[str, Any]) -> Shape:
    rank: int = values["rank"]
    if rank > MAX_RANK:  # Only for cases at a limit on the rank.
        return (1,) * (rank - MAX_RANK) + tuple([values[name] for name in DIMENSIONS])
    return tuple([values[name] for name in _DIMENSIONS_BY_RANK[rank]])


def shape_values(shape: Shape) -> Values:
    """The inverse of `shape_of`. A dimension that the rank lacks is 1."""
    present = zip(_DIMENSIONS_BY_RANK[len(shape)], shape, strict=True)
    return dict.fromkeys(DIMENSIONS, 1) | dict(present, rank=len(shape))


class Rule:
    """A test whose parameters are named after axes. `shape` stands for the rank and the dimensions."""

    def __init__(self, test: Callable[..., object], reason: str = "") -> None:
        names = test.__code__.co_varnames[: test.__code__.co_argcount]
        self.reason = reason
        self.scope = frozenset(names)
        self.holds: Callable[[Values], object]
        if "shape" in names:
            self.scope = self.scope - {"shape"} | {"rank", *DIMENSIONS}
            self.holds = lambda v: test(*[shape_of(v) if name == "shape" else v[name] for name in names])
        else:
            pick = itemgetter(*names)
            self.holds = (lambda v: test(*pick(v))) if len(names) > 1 else (lambda v: test(pick(v)))


@dataclass(frozen=True)
class Axis:
    name: str
    values: Sequence[Any]
    """The ordinary values. The first is the default; where they are not numbers, the simplest come first."""
    unusual: Sequence[Any] = ()
    """Valid values that accelerators often leave to the CPU, which would hide the rest of a case."""
    rare: Sequence[Any] = ()
    """Values that get one case and no pairs, mostly because no reference runs them."""
    bounds: tuple[float, float] | None = None
    """Makes the axis numeric: the builder takes every number in this closed range."""
    applies: Rule | None = None
    """Where this does not hold, the axis has no effect and takes the value `idle`."""
    idle_value: Any = None

    @cached_property
    def default(self) -> Any:
        return self.values[0]

    @cached_property
    def idle(self) -> Any:
        return self.default if self.idle_value is None else self.idle_value

    @cached_property
    def listed(self) -> tuple[Any, ...]:
        return (*self.values, *self.unusual, *self.rare)

    @cached_property
    def _by_text(self) -> dict[str, Any]:
        return {value_text(value): value for value in self.listed}

    def accepts(self, value: Any) -> bool:
        return self.bounds[0] <= value <= self.bounds[1] if self.bounds else value in self.listed

    def complexity(self, value: Any) -> float:
        """Orders the values, simplest lowest: whole numbers by magnitude, others as they are listed."""
        if self.bounds and isinstance(self.default, int):
            return float(2 * abs(value) + (value < 0))
        return self.listed.index(value) if value in self.listed else len(self.listed)

    def parse(self, text: str) -> Any:
        """The value that `value_text` writes as `text`, in any letter case."""
        if not self.bounds:
            by_text = self._by_text
            return by_text[text if text in by_text else choose(f"value for {self.name}", text, by_text)]
        try:
            if self.accepts(value := type(self.default)(text)):
                return value
        except ValueError:
            pass
        kind = "a whole number" if isinstance(self.default, int) else "a number"
        raise UsageError(
            f"{self.name} must be {kind} from {self.bounds[0]} to {self.bounds[1]}, not {text!r}"
        )


def value_text(value: Any) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    return repr(value).replace("+", "").removesuffix(".0") if isinstance(value, float) else str(value)


def count(
    name: str, values: Sequence[int], unusual: Sequence[int] = (), *, least: int = 1, most: int = 2**17
) -> Axis:
    """An axis of sizes, strides and the like."""
    return Axis(name, values, unusual, bounds=(least, most))


def flag(name: str) -> Axis:
    return Axis(name, (False, True))


def unusually_false(name: str) -> Axis:
    return Axis(name, (True,), unusual=(False,))


IF_QUANTIZED = Rule(lambda dtype: dtype in QUANTIZED)
IF_8_BIT = Rule(lambda dtype: dtype in ("int8", "uint8"))

SCALING = Axis("scaling", ("fitted", "same", "pow2", "decimal", "tight"), applies=IF_QUANTIZED)
"""How scales are chosen: to fit the values; the output's as the input's; powers of two, which make rounding
ties; one decimal digit, which makes near ties; too small, so that part of the output saturates."""
OUT_ZERO_POINT = Axis(
    "out_zero_point",
    ("fitted", "middle", "min", "max"),
    applies=Rule(lambda dtype, scaling: dtype in ("int8", "uint8") and scaling != "same"),
)
RESCALING = (SCALING, OUT_ZERO_POINT)
ACTIVATION = Axis(
    "activation",
    ("NONE", "RELU", "RELU6", "RELU_N1_TO_1"),
    applies=Rule(lambda dtype: dtype not in ("bool", "int64")),
)


def survives_clamp(activation: str, zero_point: str, input_range: float) -> bool:
    """Whether an activation leaves something of values like the input's."""
    return activation == "NONE" or (zero_point != "max" and (activation == "RELU" or input_range < 32))


OMIT_OPTIONS = Axis("omit_options", (False,), (True,))
"""Leaves out an options table that holds only defaults."""
CONSTANT_PARAMETERS = unusually_false("constant_parameters")
"""Whether sizes, axes and paddings are in the model, or arrive as its inputs."""


def dtypes(*ordinary: str, unusual: Sequence[str] = ("float32",), rare: Sequence[str] = ()) -> Axis:
    return Axis("dtype", ordinary or QUANTIZED, unusual, rare)


def ranks(*ordinary: int, unusual: Sequence[int] = ()) -> Axis:
    every = (*ordinary, *unusual)
    return Axis("rank", ordinary, unusual, bounds=(min(every), max(every)))


def dimension(name: str, values: Sequence[int], unusual: Sequence[int] = (), *, least: int = 1) -> Axis:
    least_rank = next(rank for rank, names in enumerate(_DIMENSIONS_BY_RANK) if name in names)
    present = Rule(lambda rank: rank >= least_rank)
    return Axis(name, values, unusual, bounds=(least, MAX_ELEMENTS), applies=present, idle_value=1)


def data(*kinds: str) -> Axis:
    """The kinds of input data, which `generators.data` describes."""
    return Axis("data", kinds, rare=("constant",))


_HEIGHT = dimension("height", (4, 1, 2, 5, 9))
MAYBE_EMPTY = dimension("height", _HEIGHT.values, least=0)
"""For operators that TFLite defines on a tensor with no elements."""
_INPUT_AXES = (
    dtypes(),
    ranks(4, 1, 2, 3, unusual=(0, 5)),
    dimension("batch", (1,), unusual=(2, 3)),
    dimension("frames", (2, 1)),
    _HEIGHT,
    dimension("width", (6, 1, 2, 3, 8, 13)),
    dimension("depth", (8, 1, 3, 7, 16, 17, 33)),
    Axis("input_range", (4.0, 1.0, 0.25, 32.0), bounds=(2**-20, 2**20), applies=IF_QUANTIZED),
    Axis("zero_point", ("middle", "random", "min", "max"), applies=IF_8_BIT),
    data("random", "ramp", "extreme", "small"),
)


def with_input(*axes: Axis) -> tuple[Axis, ...]:
    """The axes of a node's first input and then `axes`, each of which replaces one of the same name."""
    return tuple({axis.name: axis for axis in (*_INPUT_AXES, *axes)}.values())
