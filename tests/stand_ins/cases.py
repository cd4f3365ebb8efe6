"""Cases that end in each way that firmware can, and how to judge them on a target."""

from contextlib import contextmanager
from math import prod

import numpy as np

from opconform.generators.build import build_case
from opconform.generators.spec import parse_case_id
from opconform.harness.bare_metal import BARE_METAL, pack_files
from opconform.harness.bench import Setup
from opconform.harness.case import Case
from opconform.harness.graph import Graph, Operator, Quantization, Tensor
from opconform.harness.interfaces import Artifact
from opconform.harness.judge import judge
from opconform.harness.tflite import write_model
from opconform.plans import load_plan, select_cases
from opconform.setups.benches import open_benches
from opconform.setups.config import Config


@contextmanager
def bench_on(target, config=None, **setup):
    with open_benches([Setup(target=target, **setup)], Config(content=config or {}), prove=False) as (bench,):
        yield bench


def generated(case_id, sets=1):
    case = build_case(parse_case_id(case_id))
    case.input_sets = case.input_sets[:sets]
    return case


def smoke_sample(count):
    return [generated(case_id) for case_id in select_cases(load_plan("smoke"), [], 0)[:count]]


def _int8(shape, data=None):
    return Tensor("", shape, "int8", Quantization((1.0,), (-128,)), data)


def _one_operator(name, inputs, output, options=None, fed=None):
    """Its expected output is its first input."""
    count = len(inputs)
    variables = [index for index, tensor in enumerate(inputs) if tensor.data is None]
    for index, tensor in enumerate([*inputs, output]):
        tensor.name = f"t{index}"
    graph = Graph([*inputs, output], [Operator(name, range(count), [count], options)], variables, [count])
    data = fed or [np.arange(tensor.nbytes).astype(np.int8).tobytes() for tensor in graph.input_tensors]
    return Case(id=name, model=write_model(graph), graph=graph, input_sets=[data], expected=[data[:1]])


def copying(size=48):
    return _one_operator("RELU", [_int8((1, 1, size // 8, 8))], _int8((1, 1, size // 8, 8)))


def missing_operator():
    return _one_operator("GELU", [_int8((1, 48))], _int8((1, 48)), {})


def full_arena():
    return _one_operator("RELU", [_int8((1, 1_100_000))], _int8((1, 1_100_000)))


def silent_assertion():
    return _one_operator("ADD", [_int8((1, 48)), _int8((1, 47))], _int8((1, 48)), {})


def hard_fault():
    """An index that leads far outside memory, which the U65 image does not check."""
    inputs = [_int8((4, 48)), Tensor("", (4,), "int32")]
    fed = [bytes(4 * 48), np.full(4, 0x02C0_0000, np.int32).tobytes()]
    return _one_operator("GATHER", inputs, _int8((4, 48)), {}, fed)


def endless():
    """Some 10**11 multiplications."""
    shape, kernel = (1, 256, 256, 8), (8, 128, 128, 8)
    bias = Tensor("", (8,), "int32", Quantization((1.0,), (0,)), bytes(32))
    weights = Tensor("", kernel, "int8", Quantization((1.0,), (0,)), bytes(prod(kernel)))
    options = {
        "padding": "SAME",
        "stride_w": 1,
        "stride_h": 1,
        "dilation_w_factor": 1,
        "dilation_h_factor": 1,
    }
    return _one_operator("CONV_2D", [_int8(shape), weights, bias], _int8(shape), options)


COPY = "memcpy(job->outputs[0].data, job->inputs[0].data, job->inputs[0].size);"


def native(body):
    source = (
        '#include <math.h>\n#include <stdlib.h>\n#include <string.h>\n#include "opconform_runner.h"\n'
        f"int opconform_infer(const struct opconform_job *job) {{ {body} return OPCONFORM_OK; }}\n"
    )
    return Artifact(kind=BARE_METAL, data=pack_files({"case.c": source.encode()}), placement="cpu")


def judge_native(bench, *bodies):
    """Each body of C should copy its input to its output."""
    return judge([copying() for _ in bodies], [bench], [native(body) for body in bodies])


def outcomes(trials):
    return [trial.result.outcome for trial in trials]
