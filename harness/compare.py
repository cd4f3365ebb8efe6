"""How two sets of outputs differ."""

import numpy as np
from msgspec import Struct, field

from opconform.harness.graph import Array, Tensor, TensorSet
from opconform.harness.interfaces import Tolerance

_SHOWN = 8
_BIAS_EVIDENCE = 20
"""This many errors in one direction are no longer rounding noise."""


class Comparison(Struct):
    objection: str = ""
    """Why the outputs are wrong; empty if they are right."""
    max_diff: int | float | None = 0
    differing: int = 0
    differences: list[tuple[int, list[int], int | float, int | float]] = field(default_factory=list)


def compare(
    outputs: list[Tensor], expected: list[TensorSet], actual: list[TensorSet], tolerance: Tolerance
) -> Comparison:
    if expected == actual:
        return Comparison()
    wanted, given = ([[len(data) for data in tensors] for tensors in sets] for sets in (expected, actual))
    if wanted != given:
        return Comparison(f"outputs have sizes {given} in bytes, not {wanted}", None)

    found = Comparison()
    total, errors, towards_zero, too_far = 0, [], [], False
    for expected_set, actual_set in zip(expected, actual, strict=True):
        shown = 0 if found.differences else _SHOWN  # All from one set, as a row does not name its set.
        for position, tensor in enumerate(outputs):
            right, got = (tensor.array(data[position]) for data in (expected_set, actual_set))
            wrong = (right != got) & ((right == right) | (got == got))  # Two NaNs agree.
            total += wrong.size
            for place in np.argwhere(wrong)[: max(0, shown - len(found.differences))].tolist():
                wanted_value, value = (np.nan_to_num(v[tuple(place)]).item() + 0 for v in (right, got))
                found.differences.append((position, place, wanted_value, value))
            allowed = _allowed(tensor, right, tolerance)
            right, got = right[wrong].astype(np.float64), got[wrong].astype(np.float64)
            errors.append(np.nan_to_num(got - right, nan=np.finfo(np.float64).max))
            too_far |= bool(wrong.any() and (not allowed or np.abs(errors[-1]).max() > allowed))
            towards_zero.append(np.abs(got - tensor.zero_point) < np.abs(right - tensor.zero_point))

    error = np.concatenate(errors)
    if not error.size:
        return found
    largest = float(np.abs(error).max())
    is_float = any(tensor.dtype.startswith("float") for tensor in outputs)
    found.max_diff = largest if is_float else int(largest)
    found.differing = error.size
    summary = f"{error.size} of {total} elements differ, by up to {found.max_diff:.6g}"
    if too_far:
        found.objection = summary
    elif error.size >= _BIAS_EVIDENCE and not is_float:
        if np.concatenate(towards_zero).all():
            found.objection = f"{summary}, all towards zero"
        elif abs(np.sign(error).sum()) == error.size:
            found.objection = f"{summary}, all in the same direction"
    return found


def _allowed(tensor: Tensor, right: Array, tolerance: Tolerance) -> float:
    """An index, a count or a truth value is not rounded, so no tolerance covers it."""
    if tensor.dtype.startswith("float"):
        return tolerance.relative * float(np.abs(right[np.isfinite(right)]).max(initial=0))
    return tolerance.steps if tensor.quantization or tensor.dtype in ("int8", "uint8", "int16") else 0


def is_uninformative(outputs: list[Tensor], output_sets: list[TensorSet]) -> bool:
    """Whether every output is constant or saturated, so that a wrong program could give it too."""
    for position, tensor in enumerate(outputs):
        values = np.frombuffer(b"".join(tensors[position] for tensors in output_sets), tensor.dtype)
        constant = values.size > 1 and (values == values[0]).all()
        limits = np.iinfo(tensor.dtype) if tensor.dtype in ("int8", "uint8", "int16") else None
        if not constant and not (limits and np.isin(values, (limits.min, limits.max)).all()):
            return False
    return True
