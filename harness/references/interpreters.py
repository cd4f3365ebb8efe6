"""Runs a model in a TFLite interpreter, in this process. It imports nothing of opconform, so that it
can also be the worker in another interpreter's own environment.

One interpreter takes all the input sets in turn, so a model with state must be given one at a time.
"""

from typing import Any

import numpy as np

Layout = list[tuple[str, tuple[int, ...]]]
"""The type and shape of each input."""


def run_litert(model: bytes, layout: Layout, input_sets: list[list[bytes]]) -> list[list[bytes]]:
    from ai_edge_litert import interpreter

    return _run_lite(interpreter, model, layout, input_sets)


def run_tflite_runtime(model: bytes, layout: Layout, input_sets: list[list[bytes]]) -> list[list[bytes]]:
    from tflite_runtime import interpreter

    return _run_lite(interpreter, model, layout, input_sets)


def run_micro(
    model: bytes, layout: Layout, outputs: int, input_sets: list[list[bytes]], arena: int
) -> list[list[bytes]]:
    from tflite_micro.python.tflite_micro import runtime

    interpreter = runtime.Interpreter.from_bytes(model, arena_size=arena)
    output_sets = []
    for inputs in input_sets:
        for position, values in enumerate(_arrays(layout, inputs)):
            interpreter.set_input(values, position)
        interpreter.invoke()
        output_sets.append([interpreter.get_output(position).tobytes() for position in range(outputs)])
    return output_sets


def _run_lite(module: Any, model: bytes, layout: Layout, input_sets: list[list[bytes]]) -> list[list[bytes]]:
    # Any other resolver brings in optimised kernels, whose results differ.
    interpreter = module.Interpreter(
        model_content=model, experimental_op_resolver_type=module.OpResolverType.BUILTIN_REF
    )
    interpreter.allocate_tensors()
    # The public way to these indices builds every tensor's details, which costs more than the run.
    fed, made = (
        interpreter._interpreter.InputIndices().tolist(),
        interpreter._interpreter.OutputIndices().tolist(),
    )
    output_sets = []
    for inputs in input_sets:
        for index, values in zip(fed, _arrays(layout, inputs), strict=True):
            interpreter.set_tensor(index, values)
        interpreter.invoke()
        output_sets.append([_read(interpreter, index) for index in made])
    return output_sets


def _read(interpreter: Any, index: int) -> bytes:
    empty = 0 in interpreter._interpreter.TensorSize(index, 0).tolist()
    return b"" if empty else bytes(interpreter.get_tensor(index).tobytes())


def _arrays(layout: Layout, inputs: list[bytes]) -> list[Any]:
    pairs = zip(layout, inputs, strict=True)
    return [np.frombuffer(data, dtype).reshape(shape) for (dtype, shape), data in pairs]
