"""A damaged program gives outputs or a clear failure: never a hang, a traceback or a huge allocation."""

import struct
import tracemalloc
from random import Random

import pytest
from msgspec import structs

from opconform.harness.bench import Setup
from opconform.harness.interfaces import Cause, Execution, Job
from opconform.harness.tflite import read_model, write_model
from opconform.targets.sim import Sim, list_operations
from opconform.targets.sim import registers as reg
from opconform.targets.sim.worker import run_model

WITHOUT_WEIGHTS = ["SOFTMAX", "ADD:dtype=int16", "AVERAGE_POOL_2D+MAX_POOL_2D"]
WITH_WEIGHTS = ["CONV_2D:depth=17+DEPTHWISE_CONV_2D", "FULLY_CONNECTED:dtype=int16"]
EDGES = [0, 1, 2, 3, 15, 16, 0x7F, 0xFF, 0x100, 0x200, 0x400, 0x7FFF, 0x8000, 0xFFFF]


def damage_bytes(data, random):
    data = bytearray(data)
    for _ in range(random.choice([1, 1, 2, 8])):
        data[random.randrange(len(data))] ^= 1 << random.randrange(8)
    return bytes(data[: random.randrange(len(data))] if random.random() < 0.1 else data)


def damage_tensor(graph, position, random):
    tensors, index = list(graph.tensors), graph.operators[0].inputs[position]
    data = damage_bytes(tensors[index].data or b"\0", random)
    tensors[index] = structs.replace(tensors[index], shape=(len(data),), data=data)
    return write_model(structs.replace(graph, tensors=tensors))


def damage_registers(planting, places, random):
    """Values that fit their fields, so that they get past the decoder."""
    registers = {}
    for code in random.sample(sorted(reg.FIELD_BITS), random.choice([1, 3, 10])):
        high, low = random.choice(EDGES) & reg.FIELD_BITS[code], random.choice([*EDGES, 2**31, 2**32 - 16])
        registers[code] = high << 32 | low if code & reg.LONG else high
    return planting.plant(random.choice(places), planting.Change(registers))


def damaged_models(trial, planting, count):
    random, graph = Random(trial.case.id), read_model(trial.compiled.data)
    places = list(planting.sites(graph, trial.bench.setup.npu))
    for _ in range(count):
        yield damage_tensor(graph, 0, random)
        yield damage_tensor(graph, 1, random)
        yield damage_registers(planting, places, random)
        yield damage_registers(planting, places, random)


@pytest.mark.parametrize("npu", ["ethos-u55-64", "ethos-u65-512"])
@pytest.mark.parametrize("case", WITHOUT_WEIGHTS + WITH_WEIGHTS)
def test_damage_gives_a_clear_failure(trials, planting, case, npu):
    (trial,) = trials(case, npu=npu)
    models = list(damaged_models(trial, planting, 40))
    jobs = [
        Job(structs.replace(trial.compiled, data=model), trial.case.input_sets, [], []) for model in models
    ]
    answers = Sim(Setup(npu=npu, time_limit=20)).run(jobs)
    failures = [answer for answer in answers if not isinstance(answer, Execution)]
    assert len(failures) > len(models) / 5
    for failure in failures:
        assert failure.cause is not Cause.BENCH_BROKE or "was compiled for" in failure.reason, failure.log
        assert "\n" not in failure.reason
        assert "hung" not in failure.reason
    assert all(list_operations(model).startswith("operator 0") for model in models)


@pytest.mark.parametrize("case", WITHOUT_WEIGHTS)
def test_damage_takes_little_memory(trials, planting, case):
    (trial,) = trials(case)
    tracemalloc.start()
    for model in damaged_models(trial, planting, 15):
        run_model("ethos-u55-128", "litert", model, trial.case.input_sets)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50 * 2**20


def test_a_window_that_describes_terabytes_of_one_byte(trials, planting):
    (trial,) = trials("MAX_POOL_2D")
    *_, site = planting.sites(read_model(trial.compiled.data), "ethos-u55-128")
    huge = (reg.KERNEL_WIDTH_M1, reg.KERNEL_HEIGHT_M1, reg.IFM_WIDTH0_M1, reg.IFM_HEIGHT0_M1)
    registers = dict.fromkeys(huge, 0xFFF0) | {reg.IFM_STRIDE_X: 0, reg.IFM_STRIDE_Y: 0}
    model = planting.plant(site, planting.Change(registers))
    assert (
        "sim holds feature maps of up to"
        in run_model(site.npu, "litert", model, trial.case.input_sets).reason
    )


def test_a_memory_plan_of_gigabytes(trials):
    (trial,) = trials("ADD")
    graph = read_model(trial.compiled.data)
    plan = graph.metadata["OfflineMemoryAllocation"]
    graph.metadata["OfflineMemoryAllocation"] = plan[:-4] + struct.pack("<i", 2**31 - 16)
    answer = run_model("ethos-u55-128", "litert", write_model(graph), trial.case.input_sets)
    assert (answer.cause, "bytes of memory" in answer.reason) == (Cause.CANNOT_TELL, True)
