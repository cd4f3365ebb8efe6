"""Whole compiled models: every size and memory mode, CPU operators, state and subgraphs."""

import struct
import subprocess
import sys
import tracemalloc

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from msgspec import structs
from support import shared

from opconform.harness.case import Case
from opconform.harness.graph import Graph, Operator, Quantization, Tensor
from opconform.harness.interfaces import Cause
from opconform.harness.isolation import Died
from opconform.harness.npus import U55_U65
from opconform.harness.references.executor import run_graph
from opconform.harness.tflite import load_model, read_model, read_subgraphs, write_model
from opconform.targets.sim.target import blame
from opconform.targets.sim.worker import run_model

LAYERS = [
    "CONV_2D:depth=33,out_depth=41,kernel_h=1,kernel_w=1",
    "CONV_2D:height=12,width=12,depth=3,out_depth=1,kernel_h=9,kernel_w=5,dilation_w=2",
    "CONV_2D:dtype=int16,bias=int64,depth=17,out_depth=17,stride_h=2",
    "DEPTHWISE_CONV_2D:dtype=uint8,depth=19",
    "FULLY_CONNECTED:depth=70,out_depth=150",
    "SUB:dtype=int16,other_range=3",
    "MUL+SOFTMAX",
]
PLAN = "OfflineMemoryAllocation"


def tensor(name, shape=(1, 4, 4, 8), dtype="int8", data=None):
    return Tensor(name, shape, dtype, Quantization((0.1,), (3,)) if dtype == "int8" else None, data)


def case_of(graph, model=None, sets=2):
    random = np.random.default_rng(0)
    input_sets = [[random.bytes(each.nbytes) for each in graph.input_tensors] for _ in range(sets)]
    model = model or write_model(graph)
    return Case(id="test", model=model, graph=read_model(model), input_sets=input_sets)


def mixed_graph():
    """Vela has no GATHER for these NPUs."""
    tensors = [*map(tensor, "abcdef"), tensor("order", (4,), "int32", struct.pack("<4i", 3, 1, 0, 2))]
    operators = [
        Operator("ADD", [0, 1], [2], {}),
        Operator("GATHER", [2, 6], [3], {"axis": 1}),
        Operator("MUL", [3, 0], [4], {}),
        Operator("SUB", [3, 1], [5], {}),
    ]
    return Graph(tensors, operators, [0, 1], [4, 5])


@pytest.mark.parametrize("compiler", ["vela-regor", "vela-legacy"])
@pytest.mark.parametrize("npu", U55_U65)
def test_every_size_on_both_cores(trials, npu, compiler):
    results = [trial.result for trial in trials(*LAYERS, npu=npu, compiler=compiler)]
    assert [(result.outcome, result.reason) for result in results] == [("pass", "")] * len(LAYERS)


@pytest.mark.parametrize("optimise", ["Size", "Performance"])
@pytest.mark.parametrize(
    ("npu", "mode"),
    [("ethos-u55-32", "Sram_Only"), ("ethos-u55-256", "Shared_Sram"), ("ethos-u65-512", "Dedicated_Sram")],
)
def test_a_real_network_in_each_memory_mode(trials, npu, mode, optimise):
    model, graph = load_model(shared("data/models/mlperf_vww.tflite"))
    (trial,) = trials(case_of(graph, model), npu=npu, options={"memory_mode": mode, "optimise": optimise})
    assert (trial.result.outcome, trial.result.reason) == ("pass", "")


def test_fitted_arithmetic_is_noted(trials):
    padded, plain = trials("AVERAGE_POOL_2D:padding=SAME", "AVERAGE_POOL_2D:padding=VALID")
    assert [note[:8] for note in padded.result.notes] == ["fitted: "]
    assert (padded.result.outcome, plain.result.outcome, plain.result.notes) == ("pass", "pass", [])


def test_lstm_state_on_the_npu_and_on_the_cpu(trials):
    model, graph = load_model(shared("data/models/tflm_mnist_lstm.tflite"))
    case = case_of(graph, model)
    (trial,) = trials(case, reference="tflite-micro")
    assert trial.result.outcome == "pass"
    assert any("tanh" in note for note in trial.result.notes)
    uncompiled = run_model("ethos-u55-128", "tflite-micro", model, case.input_sets)
    assert uncompiled.output_sets == trial.expected.output_sets


def test_cpu_operators_use_the_compilers_offsets(trials):
    (trial,) = trials(case_of(mixed_graph()))
    assert (trial.result.outcome, trial.result.placement) == ("fallback", "mixed")

    graph = read_model(trial.compiled.data)
    (gather,) = [operator for operator in graph.operators if operator.name == "GATHER"]

    def with_result_on(other):
        offsets = list(graph.arena_offsets)
        offsets[gather.outputs[0]] = offsets[other]
        plan = graph.metadata[PLAN][:12] + struct.pack(f"<{len(offsets)}i", *offsets)
        model = write_model(structs.replace(graph, metadata={PLAN: plan}))
        return run_model("ethos-u55-128", "litert", model, trial.case.input_sets)

    assert "never written" in with_result_on(graph.inputs[0]).reason
    assert "in the same memory" in with_result_on(gather.inputs[0]).reason


@pytest.mark.parametrize("flags", [[], ["--separate-io-regions"]])
def test_cop2_and_separate_io_regions(trials, tmp_path, flags):
    (trial,) = trials(case_of(mixed_graph()))
    (tmp_path / "m.tflite").write_bytes(trial.case.model)
    vela = [sys.executable, "-m", "ethosu.vela", "m.tflite", "--accelerator-config=ethos-u55-128"]
    subprocess.run([*vela, "--cop-format=COP2", *flags], cwd=tmp_path, check=True, capture_output=True)
    model = (tmp_path / "output/m_vela.tflite").read_bytes()
    assert b"COP2" in model
    assert (
        run_model("ethos-u55-128", "litert", model, trial.case.input_sets).output_sets
        == trial.expected.output_sets
    )


def test_a_model_with_no_operators():
    model = write_model(Graph([tensor("a", (3,))], [], [0], [0]))
    assert run_model("ethos-u55-128", "litert", model, [[b"abc"]]).output_sets == [[b"abc"]]


def joined(*graphs):
    """One file with these subgraphs."""
    whole, *others = (schema.ModelT.InitFromPackedBuf(write_model(graph)) for graph in graphs)
    for number, other in enumerate(others):
        (subgraph,) = other.subgraphs
        subgraph.name = f"called{number}"
        for each in subgraph.tensors:
            each.buffer += len(whole.buffers)
        for operator in subgraph.operators or ():
            operator.opcodeIndex += len(whole.operatorCodes)
        whole.buffers += other.buffers
        whole.operatorCodes += other.operatorCodes or []
        whole.subgraphs.append(subgraph)
    builder = flatbuffers.Builder()
    builder.Finish(whole.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def counter(name, value=None):
    return tensor(name, (1,), "float32", value and struct.pack("<f", value))


def loop():
    main = Graph(
        [tensor("x"), counter("start", 1), tensor("y"), counter("end"), tensor("z"), tensor("w")],
        [
            Operator("ADD", [0, 0], [5], {}),
            Operator("WHILE", [5, 1], [2, 3], {"cond_subgraph_index": 1, "body_subgraph_index": 2}),
            Operator("SUB", [2, 0], [4], {}),
        ],
        [0],
        [4],
    )
    condition = [tensor("cx"), counter("ci"), counter("limit", 4), tensor("go", (1,), "bool")]
    body = [
        tensor("bx"),
        counter("bi"),
        counter("one", 1),
        tensor("by"),
        counter("bj"),
        tensor("k", data=bytes(range(128))),
    ]
    steps = [Operator("SUB", [0, 5], [3], {}), Operator("ADD", [1, 2], [4], {})]
    return (
        main,
        Graph(condition, [Operator("LESS", [1, 2], [3])], [0, 1], [3]),
        Graph(body, steps, [0, 1], [3, 4]),
    )


def branches():
    tensors = [tensor("x"), tensor("p", (1,)), tensor("q", (1,)), tensor("less", (1,), "bool"), tensor("y")]
    choice = Operator("IF", [3, 0], [4], {"then_subgraph_index": 1, "else_subgraph_index": 2})
    arms = [
        Graph([tensor(f"{op}x"), tensor(f"{op}y")], [Operator(op, [0, 0], [1], {})], [0], [1])
        for op in ("ADD", "MUL")
    ]
    return Graph(tensors, [Operator("LESS", [1, 2], [3]), choice], [0, 1, 2], [4]), *arms


def resource():
    def handle(index):
        return Operator("VAR_HANDLE", [], [index], {"shared_name": "state"})

    tensors = [tensor("x"), tensor("handle", (), "resource"), tensor("old"), tensor("y")]
    operators = [
        Operator("CALL_ONCE", [], [], {"init_subgraph_index": 1}),
        handle(1),
        Operator("READ_VARIABLE", [1], [2]),
        Operator("ADD", [0, 2], [3], {}),
        Operator("ASSIGN_VARIABLE", [1, 3], []),
    ]
    start = [tensor("first handle", (), "resource"), tensor("first", data=bytes(range(128)))]
    return Graph(tensors, operators, [0], [3]), Graph(
        start, [handle(0), Operator("ASSIGN_VARIABLE", [0, 1], [])]
    )


@pytest.mark.parametrize(("graphs", "compiler"), [(branches, "vela"), (resource, "vela-legacy")])
def test_subgraphs(trials, graphs, compiler):
    (trial,) = trials(case_of(graphs()[0], joined(*graphs()), sets=6), compiler=compiler)
    assert trial.result.outcome == "fallback", trial.result.reason
    assert any(graph.is_compiled for graph in read_subgraphs(trial.compiled.data))


def test_a_loop():
    """Uncompiled, since both of Vela's cores get it wrong."""
    case = case_of(loop()[0], joined(*loop()))
    expected, _ = run_graph("litert", case.model, case.graph, case.input_sets)
    assert run_model("ethos-u55-128", "litert", case.model, case.input_sets).output_sets == expected


@pytest.mark.parametrize(
    "case",
    [
        "CONV_2D:height=64,width=64,depth=8,out_depth=2,kernel_h=64,kernel_w=64",
        "MAX_POOL_2D:height=256,width=256,depth=4,kernel_h=256,kernel_w=256,padding=VALID",
        "ADD:height=65535,width=2,depth=8",
    ],
)
def test_large_cases_are_worked_in_tiles(trials, case):
    (trial,) = trials(case)
    assert trial.result.outcome == "pass"
    tracemalloc.start()
    run_model("ethos-u55-128", "litert", trial.compiled.data, trial.case.input_sets)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40 * 2**20


def test_a_death_is_blamed_on_its_stage():
    causes = [blame(Died("died", stage, "")).cause for stage in ("weights:w", "reference:ADD", "")]
    assert causes == [Cause.PROGRAM_BROKE, Cause.KERNEL_REFUSED, Cause.BENCH_BROKE]


def test_a_cpu_operator_that_no_kernel_runs_is_a_fault_only_if_the_compiler_spoilt_it(trials):
    spoilt, never_ran = (
        trial.result
        for trial in trials(
            "ADD:height=2,width=1,depth=2+RESIZE_NEAREST_NEIGHBOR:factor_h=3,factor_w=1+RESHAPE:from=0",
            "ABS:dtype=uint8",
        )
    )
    assert (spoilt.outcome, "RESIZE_NEAREST_NEIGHBOR" in spoilt.reason) == ("fault", True)
    assert never_ran.outcome == "unchecked"


def test_a_depthwise_bias_that_is_listed_as_absent_is_no_fault(trials):
    (trial,) = trials("DEPTHWISE_CONV_2D:stride_h=4,bias=none", compiler="vela-legacy")
    assert trial.result.outcome == "fallback"
