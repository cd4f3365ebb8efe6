"""Judges a model whole and layer by layer, and finds the layers behind a failure."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from msgspec import structs

from opconform.harness.bench import Bench
from opconform.harness.case import Case
from opconform.harness.interfaces import Artifact, Execution
from opconform.harness.judge import Trial, judge
from opconform.harness.result import RIGHT, Outcome, Result
from opconform.tracing.activations import Activations, RememberingReference, name_layers, why_uncuttable
from opconform.tracing.locate import Culprit, locate
from opconform.tracing.ways import could_cause, way_of_failing

MOST_LAYER_SAMPLES = 8
_BATCH_BYTES = 16 * 2**20
_FLATTENING = ("SOFTMAX", "LOG_SOFTMAX", "LOGISTIC", "TANH", "ARG_MAX", "ARG_MIN")
_PASSING_ON = ("RESHAPE", "SQUEEZE", "EXPAND_DIMS", "QUANTIZE", "DEQUANTIZE", "CAST")


@dataclass
class Layer:
    result: Result
    real_error: float | None = None
    failure: Trial | None = None


@dataclass
class Examination:
    whole: Trial
    layers: list[Layer] = field(default_factory=list)
    activations: Activations | None = None
    """None for a model that cannot be cut up."""
    culprit: Culprit | None = None

    @property
    def results(self) -> list[Result]:
        return [self.whole.result, *(layer.result for layer in self.layers)]


def examine(case: Case, benches: Sequence[Bench], seconds: float = 600) -> list[Examination]:
    """One for each bench; they have the same reference. `seconds` bounds the search for a run of layers."""
    reference = RememberingReference(benches[0].reference)
    wholes = judge([case], [replace(bench, reference=reference) for bench in benches])
    activations = None
    if not why_uncuttable(case.graph):
        executes = any(bench.target for bench in benches) or any(whole.result.failed for whole in wholes)
        activations = Activations(_with_few_samples(case, wholes), reference if executes else None)
    return [_examine(Examination(whole, activations=activations), seconds) for whole in wholes]


def real_error(trial: Trial) -> float | None:
    """The largest error after dequantizing."""
    expected, executed = trial.expected, trial.executed
    if (
        not trial.result.max_diff
        or not isinstance(expected, Execution)
        or not isinstance(executed, Execution)
    ):
        return trial.result.max_diff
    errors = (
        np.abs(tensor.array(right).astype(np.float64) - tensor.array(got)) * tensor.scale
        for pair in zip(expected.output_sets, executed.output_sets, strict=True)
        for tensor, right, got in zip(trial.case.graph.output_tensors, *pair, strict=True)
        if right != got
    )
    return max(float(np.nan_to_num(error).max()) for error in errors)


def _with_few_samples(case: Case, wholes: list[Trial]) -> Case:
    """Every tensor is held for every sample, so layers get only some: those that went wrong first."""
    wrong = {
        sample
        for whole in wholes
        if isinstance(whole.expected, Execution) and isinstance(whole.executed, Execution)
        for sample, right in enumerate(whole.expected.output_sets)
        if [right] != whole.executed.output_sets[sample : sample + 1]
    }
    chosen = sorted(range(len(case.input_sets)), key=lambda sample: sample not in wrong)[:MOST_LAYER_SAMPLES]
    return structs.replace(
        case, input_sets=[case.input_sets[sample] for sample in sorted(chosen)], expected=None
    )


def _examine(found: Examination, seconds: float) -> Examination:
    whole, activations = found.whole, found.activations
    count = len(whole.case.graph.operators)
    if activations is None:
        why = f"the model cannot be cut up, as {why_uncuttable(whole.case.graph)}"
        found.layers = [_as_part_of(whole, position, why) for position in range(count)]
        return found
    trials = [whole] if count == 1 else _judge_alone(activations, whole.bench)
    found.layers = [_in_its_place(whole, activations, *numbered) for numbered in enumerate(trials)]
    found.culprit = _find_culprit(found, activations, time.monotonic() + seconds)
    for position in found.culprit.layers if found.culprit else ():
        assert found.culprit
        found.layers[position] = layer = _layer(whole, position, found.culprit.trial)
        if len(found.culprit.layers) > 1:
            layer.result.notes.append(f"fails only together: {name_layers(found.culprit.layers)}")
    return found


def _judge_alone(activations: Activations, bench: Bench) -> Iterator[Trial]:
    batch: list[Case] = []
    size = 0
    for position in range(len(activations.graph.operators)):
        batch.append(case := activations.cut([position]))
        size += len(case.model) + sum(tensor.nbytes for tensor in case.graph.output_tensors)
        if size > _BATCH_BYTES:
            yield from judge(batch, [bench])
            batch, size = [], 0
    yield from judge(batch, [bench])


def _in_its_place(whole: Trial, activations: Activations, position: int, alone: Trial) -> Layer:
    """A compiler may treat a layer otherwise when it stands alone, which says nothing of the model."""
    if isinstance(whole.compiled, Artifact):
        if not isinstance(alone.compiled, Artifact):
            return _as_part_of(whole, position, f"cut out, it does not compile: {alone.result.reason}")
        on_cpu = any(cpu.index == position for cpu in whole.compiled.cpu_operators)
        if on_cpu != any(cpu.index == 0 for cpu in alone.compiled.cpu_operators):
            return _as_part_of(whole, position, f"cut out, it is {'not ' * on_cpu}left on the CPU")
        if alone.result.failed and (before := activations.producers(position)):
            outputs = activations.graph.operators[position].outputs
            (inside,) = judge([activations.cut([*before, position], outputs)], [whole.bench])
            if inside.result.outcome in RIGHT:
                layer = _layer(whole, position, inside)
                layer.result.notes.append(
                    f"right here, but not as a model's first layer: {alone.result.reason}"
                )
                return layer
    layer = _layer(whole, position, alone)
    if position in activations.made_up:
        layer.result.notes.append("fed generated values, as the reference cannot run a layer before it")
    return layer


def _layer(whole: Trial, position: int, trial: Trial) -> Layer:
    """The verdict of `trial`, with the layer's own facts and its place in the whole model."""
    model = whole.result
    result = structs.replace(
        trial.result,
        case=model.case,
        layer=position,
        ops=[model.ops[position]],
        facts=[model.facts[position]],
        dtype=model.facts[position].get("dtype", ""),
        notes=list(trial.result.notes),
        claims={},
    )
    if isinstance(whole.compiled, Artifact):
        result.cpu_operators = [cpu for cpu in whole.compiled.cpu_operators if cpu.index == position]
        result.placement = "cpu" if result.cpu_operators or model.placement == "cpu" else "npu"
        if result.outcome in RIGHT:
            result.outcome = Outcome.FALLBACK if result.cpu_operators else Outcome.PASS
            result.reason = "; ".join(f"{cpu.op}: {cpu.reason}" for cpu in result.cpu_operators)
    return Layer(result, real_error(trial), trial if trial.result.failed else None)


def _as_part_of(whole: Trial, position: int, why: str) -> Layer:
    """Where the whole is right, so is each layer as far as it shows. Where it is wrong, nothing is known."""
    result = _layer(whole, position, whole).result
    if result.outcome in RIGHT:
        result.notes = [f"judged only by the model's outputs; {why}"]
        return Layer(result, real_error(whole))
    reason = (
        f"not judged alone; {why}" if result.failed or result.outcome is Outcome.DISPUTED else result.reason
    )
    outcome = Outcome.ERROR if result.outcome is Outcome.ERROR else Outcome.UNCHECKED
    blank = structs.replace(result, max_diff=None, differing=0, differences=[], flaky=False, notes=[])
    return Layer(structs.replace(blank, outcome=outcome, reason=reason))


def _find_culprit(found: Examination, activations: Activations, deadline: float) -> Culprit | None:
    whole, bench = found.whole.result, found.whole.bench
    wrong = [Culprit([at], layer.failure) for at, layer in enumerate(found.layers) if layer.failure]

    tried = False

    def failure(layers: list[int]) -> Trial | None:
        nonlocal tried
        if tried and time.monotonic() > deadline:  # Each try may be a hang, or a slow target.
            whole.notes = list(dict.fromkeys([*whole.notes, "the time ran out; fewer layers may fail too"]))
            return None
        tried = True
        (trial,) = judge([activations.cut(layers)], [bench])
        counts = could_cause(trial.result, whole) if whole.failed else trial.result.failed
        return trial if counts else None

    if whole.failed:
        causes = [culprit for culprit in wrong if could_cause(culprit.trial.result, whole)]
        alike = [
            culprit for culprit in causes if way_of_failing(culprit.trial.result) == way_of_failing(whole)
        ]
        return (alike or causes)[0] if causes else locate(range(len(whole.ops)), failure)
    if wrong:
        return wrong[0]
    # A softmax at the end can hide what goes wrong between the layers before it.
    body = len(whole.ops)
    while body and whole.ops[body - 1] in _PASSING_ON:
        body -= 1
    executed = isinstance(found.whole.executed, Execution)
    return (
        locate(range(body - 1), failure)
        if executed and body > 2 and whole.ops[body - 1] in _FLATTENING
        else None
    )
