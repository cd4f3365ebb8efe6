"""The one place where an operator is described. Sweeps, sequences, fuzzing and shrinking derive from it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from types import SimpleNamespace
from typing import TYPE_CHECKING

from opconform.generators.axes import Axis, Rule, Shape, Values
from opconform.harness.errors import UsageError
from opconform.harness.graph import Graph, TensorSet

if TYPE_CHECKING:
    from opconform.generators.site import Site

Params = SimpleNamespace
"""A node's axis values as attributes, and the `shape` of its first input."""


class Declined(UsageError):
    """These axis values or inputs make no valid model."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Declaration:
    name: str
    kind: str
    """The family that plans can name it by, such as `convolution` or `layout`."""
    axes: Sequence[Axis]
    """From `with_input`. One that lacks the input's axes stands alone, and its builder adds its inputs."""
    build: Callable[["Site"], object]
    """Appends the operator to the graph."""
    shapes: Callable[[Params], list[Shape]] = lambda p: [p.shape]
    """Of its outputs."""
    out_dtype: Callable[[Params], str] = lambda p: p.dtype
    rules: Mapping[str, Callable[..., object]] = field(default_factory=dict)
    """What must hold for the model to be valid, and the test of it (see `Rule`)."""
    usual: Sequence[Callable[..., object]] = ()
    """Combinations of ordinary values that fail one of these count as unusual."""
    limits: Sequence[Values] = ()
    """Cases on each side of a documented limit, by the values that differ from the defaults."""
    slow_limits: Sequence[Values] = ()
    """More of them, which take a compiler or a target minutes in even the cheapest shape."""
    other_shape: Callable[[Params], Shape | None] | None = None
    """Of a second input, which may be another node's output."""
    keeps_quantization: bool = False
    """Its inputs and outputs share one scale and zero point."""
    needs_positive: bool = False
    needs_negative: bool = False
    """Its output saturates unless its input's quantization has room below zero."""
    gives_positive: bool = False
    saturating: Callable[[Params], bool] = lambda p: False
    """Whether these values are meant to give a constant or saturated output."""
    work: Callable[[Params], int] = lambda p: 0
    """Multiplications and the like, where the tensors' sizes do not show the cost."""
    versions: Mapping[str, int] = field(default_factory=dict)
    """The operator version that the converter writes for an input type, where it is not 1."""
    alone: bool = False
    """It cannot be part of a sequence."""
    expected: Callable[[Graph, TensorSet], TensorSet] | None = None
    """The right outputs, for an operator that no reference knows. Such a one stands alone."""

    @cached_property
    def axis(self) -> dict[str, Axis]:
        return {axis.name: axis for axis in self.axes}

    @cached_property
    def defaults(self) -> Values:
        return {axis.name: axis.default for axis in self.axes}

    @cached_property
    def has_input_axes(self) -> bool:
        return self.axis.keys() >= {"frames", "input_range"}

    @cached_property
    def stands_alone(self) -> bool:
        return self.alone or self.expected is not None or not self.has_input_axes

    @cached_property
    def validity(self) -> list[Rule]:
        return [Rule(test, reason) for reason, test in self.rules.items()]

    @cached_property
    def usualness(self) -> list[Rule]:
        return [Rule(test) for test in self.usual]

    @cached_property
    def _conditional(self) -> list[tuple[str, Callable[[Values], object], object]]:
        return [(axis.name, axis.applies.holds, axis.idle) for axis in self.axes if axis.applies]

    @cached_property
    def _idle_unlike_default(self) -> list[tuple[str, Callable[[Values], object], object]]:
        return [entry for entry in self._conditional if entry[2] != self.defaults[entry[0]]]

    def settle(self, values: Values) -> Values:
        """A value for every axis: the one given, else the default, or `idle` where it has no effect."""
        settled = self.defaults | values
        for name, applies, idle in self._conditional:
            if settled[name] != idle and not applies(settled):
                settled[name] = idle
        return settled

    def essential(self, settled: Values) -> Values:
        """The least that `settle` needs to give these values again."""
        values = {name: settled[name] for name, default in self.defaults.items() if settled[name] != default}
        for name, applies, _ in self._idle_unlike_default:
            if name in values and not applies(settled):
                del values[name]
        return values

    def check(self, settled: Values) -> None:
        for rule in self.validity:
            if not rule.holds(settled):
                raise Declined(f"{self.name}: {rule.reason}")
