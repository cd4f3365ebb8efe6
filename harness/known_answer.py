"""The case that each set-up must get right before its other results count."""

import numpy as np

from opconform.harness.bench import Bench
from opconform.harness.case import Case
from opconform.harness.errors import BenchError
from opconform.harness.graph import Graph, Operator, Quantization, Tensor
from opconform.harness.interfaces import Artifact, Execution
from opconform.harness.judge import judge
from opconform.harness.result import RIGHT
from opconform.harness.tflite import write_model


def known_answer_case() -> Case:
    """A 1x1 convolution with unit scales, whose answer is a plain matrix product."""
    pixels = (np.arange(48) * 7 % 19 - 9).astype(np.int8).reshape(1, 3, 4, 4)
    weights = (np.arange(32) * 3 % 7 - 3).astype(np.int8).reshape(8, 1, 1, 4)
    bias = np.arange(8, dtype=np.int32) - 4
    answer = (pixels.astype(np.int32) @ weights.reshape(8, 4).T + bias).astype(np.int8)
    unit = Quantization((1.0,), (0,))
    graph = Graph(
        tensors=[
            Tensor("input", pixels.shape, "int8", unit),
            Tensor("weights", weights.shape, "int8", unit, weights.tobytes()),
            Tensor("bias", bias.shape, "int32", unit, bias.tobytes()),
            Tensor("output", answer.shape, "int8", unit),
        ],
        operators=[Operator("CONV_2D", [0, 1, 2], [3], {"padding": "VALID", "stride_w": 1, "stride_h": 1})],
        inputs=[0],
        outputs=[3],
    )
    return Case(
        id="known-answer",
        model=write_model(graph),
        graph=graph,
        input_sets=[[pixels.tobytes()]],
        expected=[[answer.tobytes()]],
    )


def prove_bench(bench: Bench) -> None:
    """Raise `BenchError` unless the compiler, the target and the reference give the known answer."""
    case = known_answer_case()
    (trial,) = judge([case], [bench])
    works = trial.result.outcome in RIGHT if bench.target else isinstance(trial.compiled, Artifact)
    if not works:
        result = trial.result
        raise BenchError(f"{bench.setup} failed the known-answer case: {result.outcome}: {result.reason}")
    (answer,) = bench.reference.run([case])
    if not isinstance(answer, Execution) or answer.output_sets != case.expected or answer.notes:
        cause = "; ".join(answer.notes) or "wrong output" if isinstance(answer, Execution) else answer.reason
        raise BenchError(f"the reference {bench.reference.name} failed the known-answer case: {cause}")
