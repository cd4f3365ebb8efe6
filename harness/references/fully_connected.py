"""Quantized FULLY_CONNECTED with the integer rounding of TensorFlow 2.19."""

import numpy as np

from opconform.harness.facts import operand
from opconform.harness.graph import Array, Graph, Tensor, TensorSet
from opconform.harness.references.kernels import NoAnswer

_MOST_COLUMNS = 2**16
_REAL_LIMITS = {"NONE": (None, None), "RELU": (0, None), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1)}


def fully_connected(graph: Graph, input_sets: list[TensorSet]) -> list[TensorSet]:
    """Run a graph whose only operator is FULLY_CONNECTED."""
    (operator,) = graph.operators
    options = operator.options or {}
    activation = options.get("fused_activation_function", "NONE")
    data, weights = (graph.tensors[index] for index in operator.inputs[:2])
    bias, output = operand(graph, operator, 2), graph.tensors[operator.outputs[0]]
    if activation not in _REAL_LIMITS or options.get("weights_format", "DEFAULT") != "DEFAULT":
        raise NoAnswer("integer FULLY_CONNECTED knows neither this activation nor shuffled weights")
    wide = data.dtype == "int16" and (bias is None or bias.dtype == "int64")
    multipliers, exponents = _multipliers(data, weights, output)
    low, high = _limits(activation, output)

    output_sets = []
    for inputs in input_sets:
        fed = dict(zip(graph.inputs, inputs, strict=True))
        matrix = weights.array(fed.get(operator.inputs[1]))
        rows = data.array(fed.get(operator.inputs[0])).reshape(-1, matrix.shape[-1])
        sums = _product(rows, data.zero_point, matrix, weights.zero_point)
        if bias:
            sums += bias.array(fed.get(operator.inputs[2])).ravel()
        scaled = (_round_once if wide else _round_twice)(sums, multipliers, exponents)
        clamped = np.minimum(np.maximum(scaled + output.zero_point, low), high)
        output_sets.append([clamped.astype(output.dtype).tobytes()])
    return output_sets


def _product(rows: Array, row_zero: int, matrix: Array, matrix_zero: int) -> Array:
    """Doubles hold these sums exactly, and multiply far faster than integers. Long rows go in parts."""
    sums = np.zeros((len(rows), len(matrix)))
    for start in range(0, matrix.shape[-1], _MOST_COLUMNS):
        part = np.s_[:, start : start + _MOST_COLUMNS]
        sums += (rows[part] - np.float64(row_zero)) @ (matrix[part] - np.float64(matrix_zero)).T
    return sums.astype(np.int64)


def _multipliers(data: Tensor, weights: Tensor, output: Tensor) -> tuple[Array, Array]:
    """Each channel's scale as a 31-bit fraction and a power of two."""
    scales = np.array(weights.quantization.scales if weights.quantization else [1.0])
    products = scales * data.scale
    if len(scales) == 1:
        products = products.astype(np.float32).astype(np.float64)
    fractions, exponents = np.frexp(products / output.scale)
    multipliers = np.floor(fractions * 2**31 + 0.5).astype(np.int64)
    carried = multipliers >> 31
    exponents = exponents + carried
    vanishes = exponents < -31
    return np.where(vanishes, 0, multipliers >> carried), np.where(vanishes, 0, exponents)


def _round_twice(sums: Array, multipliers: Array, exponents: Array) -> Array:
    shifted = _within(sums << np.maximum(exponents, 0), 32)
    high = (shifted * multipliers + 2**30) >> 31
    right = np.maximum(-exponents, 0)
    result: Array = np.sign(high) * ((np.abs(high) + ((1 << right) >> 1)) >> right)
    return result


def _round_once(sums: Array, multipliers: Array, exponents: Array) -> Array:
    reduced = np.minimum((multipliers + 2**15) >> 16, 2**15 - 1)
    shift = 15 - exponents
    return _within((_within(sums, 48) * reduced + (1 << (shift - 1))) >> shift, 32)


def _within(values: Array, bits: int) -> Array:
    if values.size and not -(2 ** (bits - 1)) <= values.min() <= values.max() < 2 ** (bits - 1):
        raise NoAnswer(f"FULLY_CONNECTED overflows {bits} bits, which TFLite leaves undefined")
    return values


def _limits(activation: str, output: Tensor) -> tuple[int, int]:
    def quantize(real: int) -> int:
        steps = float(np.float32(real) / np.float32(output.scale))
        return output.zero_point + int(steps + (0.5 if steps > 0 else -0.5))

    info = np.iinfo(output.dtype)
    low, high = _REAL_LIMITS[activation]
    return (
        info.min if low is None else max(info.min, quantize(low)),
        info.max if high is None else min(info.max, quantize(high)),
    )
