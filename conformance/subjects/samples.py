"""A model's inputs and outputs: the user's own files, or generated ones."""

from collections.abc import Sequence
from math import prod
from pathlib import Path

import numpy as np

from opconform.harness.errors import UsageError
from opconform.harness.graph import Array, Graph, Tensor, TensorSet

_NPY_MARK = b"\x93NUMPY"
_SPREADS = (1.0, 0.25, 0.05)
"""Shares of a tensor's range. A deep model saturates on one, and hardly stirs on another."""
SAMPLES = len(_SPREADS)


def read_samples(paths: Sequence[Path], tensors: Sequence[Tensor], role: str) -> list[TensorSet]:
    """Files in the order of `tensors`, which repeats for further samples. A .npy file may stack some."""
    if not tensors or len(paths) % len(tensors):
        raise UsageError(f"the model has {len(tensors)} {role}s, but {len(paths)} files were given for them")
    samples: list[TensorSet] = []
    for start in range(0, len(paths), len(tensors)):
        stacks = [_read(paths[start + at], tensor, f"{role} {at}") for at, tensor in enumerate(tensors)]
        if len({len(stack) for stack in stacks}) > 1:
            counts = ", ".join(f"{paths[start + at]} has {len(stack)}" for at, stack in enumerate(stacks))
            raise UsageError(f"the files hold different numbers of samples: {counts}")
        samples += map(list, zip(*stacks, strict=True))
    return samples


def _read(path: Path, tensor: Tensor, name: str) -> list[bytes]:
    wanted = f"the model's {name} is {tensor.dtype} {list(tensor.shape)}"
    try:
        with path.open("rb") as file:
            is_npy = file.read(len(_NPY_MARK)) == _NPY_MARK or path.suffix.lower() == ".npy"
        if not is_npy:
            if (size := path.stat().st_size) != tensor.nbytes:
                raise UsageError(f"{path} has {size} bytes, but {wanted}: {tensor.nbytes} bytes")
            return [path.read_bytes()]
        values = np.lib.format.open_memmap(path, mode="r")
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    except ValueError as error:
        raise UsageError(f"{path} is not a usable .npy file: {error}") from None
    is_one = _fits(values.shape, tensor.shape)
    is_stack = values.ndim > 0 and len(values) > 0 and _fits(values.shape[1:], tensor.shape)
    if values.dtype.name != tensor.dtype or not (is_one or is_stack):
        raise UsageError(f"{path} holds {values.dtype.name} {list(values.shape)}, but {wanted}")
    return [np.asarray(sample, tensor.dtype).tobytes() for sample in ([values] if is_one else values)]


def _fits(given: tuple[int, ...], wanted: tuple[int, ...]) -> bool:
    """Axes of length 1 do not matter, and flat is fine. Another order of axes is a mistake."""
    return [size for size in given if size != 1] in ([size for size in wanted if size != 1], [prod(wanted)])


def generate_samples(graph: Graph, seed: int = 0, count: int = SAMPLES) -> list[TensorSet]:
    rng = np.random.default_rng(seed)
    return [
        [_generate(graph, index, _SPREADS[sample % SAMPLES], rng).tobytes() for index in graph.inputs]
        for sample in range(count)
    ]


def _generate(graph: Graph, index: int, spread: float, rng: np.random.Generator) -> Array:
    tensor = graph.tensors[index]
    if tensor.dtype.startswith(("float", "complex")):
        readers = (
            op for op in graph.operators if op.name == "QUANTIZE" and index in op.inputs and op.outputs
        )
        quantized = next((graph.tensors[op.outputs[0]] for op in readers), None)
        if quantized is None or "int" not in quantized.dtype:
            return rng.normal(0, spread, tensor.shape).astype(tensor.dtype)
        steps = _integers(quantized, spread, rng, tensor.shape) + rng.uniform(-0.5, 0.5, tensor.shape)
        return np.asarray((steps - quantized.zero_point) * quantized.scale, tensor.dtype)
    if tensor.dtype == "bool" or (tensor.quantization is None and tensor.dtype not in ("int8", "uint8")):
        return rng.integers(0, 2, tensor.shape).astype(tensor.dtype)  # Probably indices, so stay in range.
    return _integers(tensor, spread, rng, tensor.shape).astype(tensor.dtype)


def _integers(tensor: Tensor, spread: float, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    limits = np.iinfo(tensor.dtype)
    low, high = max(limits.min, -(2**31)), min(limits.max, 2**31 - 1)
    zero = min(max(tensor.zero_point, low), high)
    low, high = (zero + round((limit - zero) * spread) for limit in (low, high))
    return rng.integers(low, high, shape, endpoint=True)
