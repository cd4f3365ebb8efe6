"""Completes an examination's records with advice, claims and known faults, and saves them."""

import time
from collections.abc import Sequence

from opconform.checking.advice import advise
from opconform.harness.claims import Claims
from opconform.harness.judge import Trial
from opconform.harness.result import ClaimVerdict
from opconform.harness.run_folder import RunWriter, encode_results
from opconform.known_faults import KnownFaults
from opconform.subjects.evidence import save_evidence
from opconform.tracing.examination import Examination

_ADVICE_SECONDS = 60
_MOST_LAYER_FOLDERS = 8


def add_advice(found: Examination) -> None:
    if found.activations is None:
        return
    deadline = time.monotonic() + _ADVICE_SECONDS
    for position, layer in enumerate(found.layers):
        if not layer.result.cpu_operators:
            continue
        if time.monotonic() > deadline:
            note = "there was no time left to look for a change that reaches the NPU"
        elif changes := advise(found.activations.cut([position]), found.whole.bench):
            note = f"reaches the NPU with {', or '.join(changes)}"
        else:
            note = "no change of its options, types or sizes reaches the NPU"
        layer.result.notes.insert(0, note)


def add_claims(found: Examination, all_claims: Sequence[Claims]) -> None:
    graph, whole = found.whole.case.graph, found.whole.result
    for claims in all_claims:
        if verdict := claims.verdict(graph, whole.facts, whole.npu):
            whole.claims[claims.name] = verdict
        for layer, own in zip(
            found.layers, claims.operator_verdicts(graph, whole.facts, whole.npu), strict=True
        ):
            if own.claimed is not None:
                layer.result.claims[claims.name] = ClaimVerdict(own.claimed, own.broken_rules)
            if own.pattern:
                layer.result.notes.append(f"{claims.name} takes it as part of the pattern {own.pattern}")


def name_known_faults(found: Examination, known: KnownFaults) -> None:
    """Only by the layers that fail: any large model has some operator that a rule speaks of."""
    for layer in found.layers:
        if layer.failure:
            known.mark_trial(layer.failure)
            layer.result.known, layer.result.known_fault = (
                layer.failure.result.known,
                layer.failure.result.known_fault,
            )


def save(found: Examination, writer: RunWriter) -> list[tuple[str, Trial]]:
    """The failure folders that were written, the most telling first."""
    failures = [found.culprit.trial] if found.culprit else []
    failures += [layer.failure for layer in found.layers if layer.failure][:_MOST_LAYER_FOLDERS]
    failures += [found.whole] if found.whole.result.failed else []
    folders = {
        id(trial): (save_evidence(writer, trial), trial) for trial in {id(t): t for t in failures}.values()
    }
    for result, trial in [
        (found.whole.result, found.whole),
        *((la.result, la.failure) for la in found.layers),
    ]:
        if id(trial) in folders:
            result.folder = folders[id(trial)][0]
    writer.append(encode_results(found.results))
    return list(folders.values())
