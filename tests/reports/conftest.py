"""Run folders of an imaginary compiler, whose limits and faults the tests choose."""

import random
from itertools import count

import pytest

from opconform.harness.bench import Setup
from opconform.harness.interfaces import Build, CpuOperator
from opconform.harness.result import Outcome, Result
from opconform.harness.run_folder import RunInfo, RunWriter, encode_results

AXES = {
    "dtype": ["int8", "uint8", "int16"],
    "padding": ["SAME", "VALID"],
    "stride_h": [1, 2, 3, 4],
    "stride_w": [1, 2, 3, 4, 6, 8],
    "depth": [1, 2, 8, 17],
    "fused_activation_function": ["NONE", "RELU", "RELU6"],
}


class Imaginary:
    def __init__(self, root):
        self._root, self._numbers = root, count(1)

    def result(self, *nodes, **fields):
        """A pass, unless `fields` say otherwise. Each node is an operator's name and its axis values."""
        nodes = [{name: values[0] for name, values in AXES.items()} | node for node in nodes]
        facts = [{name: value for name, value in node.items() if name != "depth"} for node in nodes]
        for own, node in zip(facts, nodes, strict=True):
            shape = [1, 8, 8, node["depth"]]
            own.update(shape=shape, out_shape=shape, input_shapes=[shape], constant_inputs=[False])
            own.update(
                input_dtypes=[node["dtype"]], scales=[0.5], zero_points=[0], out_scale=0.5, out_zero_point=0
            )
        defaults = {
            "case": "+".join(",".join(map(str, [node["op"], *map(node.get, AXES)])) for node in nodes),
            "ops": [node["op"] for node in nodes],
            "params": nodes,
            "facts": facts,
            "dtype": nodes[0]["dtype"],
            "size": sum(node["depth"] + node["stride_h"] + node["stride_w"] for node in nodes),
            "compiler": "vela",
            "options": {},
            "npu": "ethos-u55-128",
            "target": "sim",
            "reference": "litert",
            "placement": "npu",
            "outcome": Outcome.PASS,
            "reason": "",
            "max_diff": 0,
            "flaky": False,
            "known": False,
        }
        return Result(**defaults | fields)

    def nodes(self, op, cases=300, seed=0):
        choose = random.Random(f"{op}{seed}").choice
        drawn = {tuple(choose(values) for values in AXES.values()) for _ in range(cases)}
        return [{"op": op, **dict(zip(AXES, values, strict=True))} for values in sorted(drawn)]

    def sweep(self, behave=lambda node: {}, ops=("CONV_2D",), seed=0, **fields):
        """`behave` gives the fields in which a node's result differs from a pass."""
        return [self.result(n, **fields | (behave(n) or {})) for op in ops for n in self.nodes(op, seed=seed)]

    @staticmethod
    def on_cpu(reason, op="CONV_2D"):
        fields = {"placement": "cpu", "cpu_operators": [CpuOperator(0, op, reason)]}
        return fields | {"outcome": Outcome.FALLBACK, "reason": f"{op}: {reason}"}

    @staticmethod
    def wrong(by=7):
        fields = {"max_diff": by, "differing": 3, "differences": [(0, [0, 1, 2, 0], 5, 5 + by)]}
        return fields | {"outcome": Outcome.MISMATCH, "reason": f"3 of 64 elements differ, by up to {by}"}

    @staticmethod
    def crash(reason):
        return {"outcome": Outcome.CRASH, "reason": reason, "placement": None, "max_diff": None}

    def run(self, results, version="1.0", **fields):
        firsts = [result for result in results if not result.confirms]
        places = sorted({(result.compiler, result.npu, result.target) for result in firsts})
        defaults = {
            "plan": "test",
            "cases": len(firsts) // max(len(places), 1),
            "setups": [Setup(compiler=compiler, npu=npu, target=target) for compiler, npu, target in places],
            "builds": {compiler: Build("imaginary", version) for compiler, _, _ in places},
            "versions": {"litert": "2.0"},
            "complete": True,
        }
        folder = self._root / f"run{next(self._numbers)}"
        with RunWriter(folder, RunInfo(**defaults | fields)) as writer:
            writer.append(encode_results(results))
        return folder


@pytest.fixture
def imaginary(tmp_path):
    return Imaginary(tmp_path)
