"""The name, kind and meaning of each fact, by which rules are checked when they are loaded."""

from collections.abc import Iterable
from functools import cache

from msgspec import Struct

from opconform.harness.errors import choose
from opconform.harness.graph import NPU_OPERATOR
from opconform.harness.tflite import schema

CUSTOM_PREFIX = "custom:"


class Kind(Struct, frozen=True):
    name: str
    item: "Kind | None" = None
    """What a list holds."""
    subject: str = ""
    choices: tuple[str, ...] = ()
    """For text from a closed set: what it is called, and its values."""

    def __str__(self) -> str:
        return f"list of {self.item}" if self.item else self.subject or self.name


def list_of(item: Kind) -> Kind:
    return Kind("list", item)


def _one_of(subject: str, choices: Iterable[str]) -> Kind:
    return Kind("text", subject=subject, choices=tuple(choices))


ANYTHING, NUMBER, TEXT, TRUTH = map(Kind, ("anything", "number", "text", "true or false"))
NUMBERS = list_of(NUMBER)
OPERATOR = _one_of("operator", [*schema.BUILTIN_CODES, NPU_OPERATOR])
TYPE = _one_of("type", schema.TYPE_CODES)

FACTS: dict[str, tuple[Kind, str]] = {
    "op": (OPERATOR, "the builtin's name"),
    "dtype": (TYPE, "type of the data input"),
    "shape": (NUMBERS, "shape of the data input"),
    "rank": (NUMBER, "its number of axes"),
    "out_dtype": (TYPE, "type of the first output"),
    "out_shape": (NUMBERS, "shape of the first output"),
    "out_scale": (NUMBER, "its scale"),
    "out_zero_point": (NUMBER, "its zero point"),
    "output_count": (NUMBER, "how many outputs there are"),
    "input_dtypes": (list_of(TYPE), "type of each input that is present"),
    "input_shapes": (list_of(NUMBERS), "shape of each of them"),
    "constant_inputs": (list_of(TRUTH), "whether each of them is constant"),
    "input_values": (list_of(NUMBERS), "contents of each that is an integer constant of up to 16 values"),
    "scales": (NUMBERS, "first scale of each of them"),
    "zero_points": (NUMBERS, "first zero point of each of them"),
    "absent_inputs": (NUMBERS, "positions of the optional inputs that are left out, if any is"),
    "per_channel": (TRUTH, "whether an input or the first output has a scale for each channel"),
    "producers": (list_of(OPERATOR), "operators that make its inputs"),
    "consumers": (list_of(OPERATOR), "operators that read its outputs"),
    "cut_from": (
        list_of(NUMBERS),
        "for each input that a slice or split makes, keeping its axes: the shape it is cut from",
    ),
    "cut_strides": (list_of(NUMBERS), "the steps of each such cut"),
    "reshaped_to": (NUMBERS, "shape that the reshapes after it give its first output"),
    "input_reshaped_to": (NUMBERS, "shape that any reshapes which read its first input give that"),
    "joined_into": (NUMBERS, "output shape of the join or pad that reads that output, reshaped or not"),
    "axes": (NUMBERS, "axes that it reduces, joins, splits, reverses or normalises, from 0 and in order"),
    "slice_begin": (NUMBERS, "where a slice starts on each axis, with masks and negative values resolved"),
    "slice_end": (NUMBERS, "where it ends, exclusive"),
    "slice_strides": (NUMBERS, "its steps"),
    "kernel_h": (NUMBER, "kernel or filter height"),
    "kernel_w": (NUMBER, "kernel or filter width"),
    "dilated_h": (NUMBER, "kernel height after dilation"),
    "dilated_w": (NUMBER, "kernel width after dilation"),
    "pads": (NUMBERS, "effective padding of a convolution or pool: top, left, bottom, right"),
    "groups": (NUMBER, "groups of a CONV_2D"),
    "equal_weights": (TRUTH, "true if another operator has the same weights"),
    "equal_groups": (TRUTH, "whether two of its groups have the same weights"),
    "weight_dtype": (TYPE, "type of the weights"),
    "weight_sum": (NUMBER, "largest sum of abs(weight - zero point) over one output channel"),
    "bias_dtype": (TYPE, "type of the bias"),
    "bias_min": (NUMBER, "smallest value of an integer bias"),
    "bias_max": (NUMBER, "its largest value"),
    "bias_bits": (NUMBER, "bits that its values need, with the sign"),
}


@cache
def fact_kinds() -> dict[str, Kind]:
    """The facts above, and each builtin option under the schema's name for it."""
    plain = {bool: TRUTH, int: NUMBER, float: NUMBER}
    kinds = {option: plain.get(type(value), ANYTHING) for option, value in schema.option_defaults().items()}
    kinds |= {name: _one_of(name, values) for name, values in schema.ENUMERATIONS.items()}
    return kinds | {name: kind for name, (kind, _) in FACTS.items()}


def spelt(kind: Kind, text: str) -> str:
    """How facts spell a value that a user wrote. Raises `UsageError` for one that no fact can have."""
    if kind == OPERATOR and text.lower().startswith(CUSTOM_PREFIX):
        return text[len(CUSTOM_PREFIX) :]
    return choose(kind.subject, text, kind.choices) if kind.choices else text
