"""Buries each wrong-output reproducer in a deep model, and has `check` find it and `shrink` dig it out.

    python benchmarks/check_faults.py FAULTS [NAME...]

FAULTS has a folder for each fault: model.tflite, input_N.bin, and a fault.toml with `symptom` and `bad`.
"""

import json
import subprocess
import sys
import tempfile
import tomllib
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from msgspec import structs

from opconform.harness.graph import Graph, Operator, Tensor
from opconform.harness.tflite import load_model, write_model

ADDED_LAYERS = 22
_FILLERS = ("ADD", "MAXIMUM", "SUB", "MINIMUM")


def chain(graph: Graph, source: int, count: int, rng: np.random.Generator | None) -> list[Operator]:
    """Elementwise layers after `source`. Without `rng` they keep every value, as some faults need theirs."""
    operators = []
    like = graph.tensors[source]
    limits = np.iinfo(like.dtype)
    for name in islice(cycle(_FILLERS), count):
        neutral = {"MAXIMUM": limits.min, "MINIMUM": limits.max}.get(name, like.zero_point)
        values = np.full(like.shape[-1:], neutral)
        if rng:
            values = (values + rng.integers(-3, 4, values.shape)).clip(limits.min, limits.max)
        number = len(graph.tensors)
        data = values.astype(like.dtype).tobytes()
        constant = Tensor(f"secret/constant{number}", values.shape, like.dtype, like.quantization, data)
        output = structs.replace(like, name=f"secret/layer{number}")
        options = {"fused_activation_function": "NONE", "pot_scale_int16": False} if len(name) == 3 else None
        operators.append(
            Operator(name, [source, graph.add_tensor(constant)], [graph.add_tensor(output)], options)
        )
        source = operators[-1].outputs[0]
    return operators


def bury(model: Path, depth: int) -> tuple[Graph, range]:
    """The deep model, and where in it the reproducer's layers are."""
    _, graph = load_model(model)
    own = graph.operators
    first = graph.inputs[0]
    entry = graph.add_tensor(structs.replace(graph.tensors[first], name="secret/input")) if depth else first
    before = chain(graph, entry, depth, None)
    if before:
        before[-1].outputs = [first]
    after = chain(graph, graph.outputs[0], ADDED_LAYERS - depth, np.random.default_rng(0))
    graph.operators = [*before, *own, *after]
    graph.inputs[0], graph.outputs[0] = entry, after[-1].outputs[0]
    return graph, range(depth, depth + len(own))


def opconform(*arguments: object) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-m", "opconform", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def measure(fault: Path, compiler: str, work: Path) -> bool:
    inputs = [word for path in sorted(fault.glob("input_*.bin")) for word in ("--input", path)]
    setup = ["--compiler", compiler, "--timeout", "20s"]
    # Some faults strike only a model's first layer.
    for depth in (ADDED_LAYERS // 2, 0):
        graph, right = bury(fault / "model.tflite", depth)
        model, out = work / f"deep{depth}.tflite", work / f"check{depth}"
        model.write_bytes(write_model(graph))
        if opconform("check", model, *inputs, *setup, "--out", out).returncode == 1:
            break
    else:
        print(f"{fault.name:38}{compiler:18}does not fail when buried")
        return False
    records = map(json.loads, (out / "results.jsonl").read_text().splitlines())
    blamed = [r["layer"] for r in records if "layer" in r and r["outcome"] in ("mismatch", "fault", "crash")]
    opconform("shrink", model, *inputs, *setup, "--out", work / "shrunk")
    content, small = load_model(work / "shrunk" / "model.tflite")
    traced = bool(blamed) and set(blamed) <= set(right)
    good = traced and len(small.operators) <= len(right) and b"secret" not in content
    data = "some data stayed" if (work / "shrunk" / "PRIVATE.txt").exists() else "all synthetic"
    print(
        f"{fault.name:38}{compiler:18}{'ok' if good else 'MISSED':7}"
        f"at {list(right)} of {len(graph.operators)}, blamed {blamed}, "
        f"shrunk to {len(small.operators)}, {data}",
        flush=True,
    )
    return good


def main() -> None:
    faults, *names = sys.argv[1:]
    outcomes = []
    for fault in sorted(Path(faults).glob("*/fault.toml")):
        facts = tomllib.loads(fault.read_text())
        if facts["symptom"] == "mismatch" and (not names or fault.parent.name in names):
            newest = next((name for name in facts["bad"] if name.endswith("@5.2.0")), facts["bad"][-1])
            with tempfile.TemporaryDirectory() as work:
                outcomes.append(measure(fault.parent, newest.removesuffix("@5.2.0"), Path(work)))
    print(f"{sum(outcomes)} of {len(outcomes)} faults were traced and shrunk")


if __name__ == "__main__":
    main()
