"""What `check` concludes of one model on one NPU, and so its exit status."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from opconform.harness.interfaces import Artifact, Failure
from opconform.harness.result import RIGHT, Outcome
from opconform.tracing.activations import name_layers
from opconform.tracing.examination import Examination

BUDGETS = {"arena_bytes": "arena", "flash_bytes": "flash"}


@dataclass
class Verdict:
    status: int
    text: str


def metrics_of(found: Examination) -> dict[str, int]:
    return found.whole.compiled.metrics if isinstance(found.whole.compiled, Artifact) else {}


def conclude(examinations: Sequence[Examination], budgets: Mapping[str, int]) -> Verdict:
    """Of several compilers, the first is the one in use, and the others are upgrades."""
    old, *upgrades = examinations
    errors = [r.reason for found in examinations for r in found.results if r.outcome is Outcome.ERROR]
    if errors:
        return Verdict(3, f"the bench failed: {errors[0]}")
    if not upgrades:
        return _of_one(old, budgets)
    verdicts = [_of_upgrade(old, new, budgets) for new in upgrades]
    return Verdict(max(verdict.status for verdict in verdicts), "\n".join(v.text for v in verdicts))


def _of_one(found: Examination, budgets: Mapping[str, int]) -> Verdict:
    whole, metrics = found.whole.result, metrics_of(found)
    problems = [*_failure(found), *_overspending(metrics, budgets)]
    if problems:
        return Verdict(1, "; ".join(problems))
    if unknown := [BUDGETS[name] for name in budgets if name not in metrics]:
        return Verdict(
            3, f"{whole.compiler} gave no figure for the {unknown[0]}, so its budget is not checked"
        )
    if whole.outcome is Outcome.REFUSED:
        return Verdict(3 if found.whole.bench.target else 0, f"refused: {whole.reason}")
    if found.whole.bench.target is None and found.whole.case.graph.is_compiled:
        return Verdict(3, f"nothing was judged: give a --target that has an {whole.npu}")
    if found.whole.bench.target is None:
        return Verdict(0, f"{whole.reason}; no output was checked")
    judged = sum(layer.result.outcome in (*RIGHT, Outcome.DISPUTED) for layer in found.layers)
    on_cpu = sum(bool(layer.result.cpu_operators) for layer in found.layers)
    count = len(found.layers)
    if whole.outcome is Outcome.UNCHECKED:
        if not judged:
            return Verdict(3, f"nothing was judged: {whole.reason}")
        return Verdict(0, f"the model's outputs are unchecked, and {judged} of {count} layers are right")
    if whole.outcome is Outcome.DISPUTED:
        parts = ["the references disagree, and the outputs equal one of them"]
    else:
        parts = ["the outputs are " + ("within the compiler's tolerance" if whole.max_diff else "exact")]
    if whole.cpu_operators:
        parts.append(f"{on_cpu} of {count} layers fall back to the CPU")
    elif whole.placement == "npu":
        parts.append("all of the model is on the NPU")
    if judged < count:
        parts.append(f"{count - judged} of {count} layers could not be judged alone")
    return Verdict(0, "; ".join(parts))


def _of_upgrade(old: Examination, new: Examination, budgets: Mapping[str, int]) -> Verdict:
    before, after = old.whole.result, new.whole.result
    pairs = list(enumerate(zip((a.result for a in old.layers), (b.result for b in new.layers), strict=True)))
    changes = {
        "newly wrong": [at for at, (was, now) in pairs if now.failed and not was.failed],
        "lost to the CPU": [at for at, (was, now) in pairs if now.cpu_operators and not was.cpu_operators],
        "no longer judged": [
            at
            for at, (was, now) in pairs
            if was.outcome in RIGHT and now.outcome in (Outcome.UNCHECKED, Outcome.REFUSED)
        ],
    }
    if before.placement is None:
        del changes["lost to the CPU"]
    harms = [f"{name_layers(layers)} {change}" for change, layers in changes.items() if layers]
    if (before.outcome in RIGHT and after.outcome not in RIGHT) or (before.placement and not after.placement):
        harms.insert(0, f"the model goes from {before.outcome} to {after.outcome}")
    elif before.placement == "npu" and after.cpu_operators and not changes["lost to the CPU"]:
        harms.append("the compiler adds work for the CPU")
    harms += _overspending(metrics_of(new), budgets)
    step = f"{before.compiler} -> {after.compiler}"
    if harms:
        return Verdict(1, f"{step} is not safe: {'; '.join(harms)}")
    alone = _of_one(new, budgets)
    if alone.status:
        return Verdict(alone.status, f"{step} breaks nothing that worked, but: {alone.text}")
    if new.whole.bench.target is None:
        return Verdict(0, f"{step} loses no placement; no output was checked")
    if after.outcome not in RIGHT:
        return Verdict(0, f"{step} shows no harm, but: {alone.text}")
    return Verdict(0, f"{step} is safe" + (", and mends what was wrong" if _failure(old) else ""))


def _failure(found: Examination) -> list[str]:
    whole, culprit = found.whole.result, found.culprit
    if culprit is None:
        hint = ""
        if found.activations:
            given = "the given outputs" if found.whole.case.expected else "how the file is written"
            hint = f"; cut out together its layers do not fail, so look at {given}"
        return [f"{whole.outcome} of the model{hint}"] if whole.failed else []
    operators = " + ".join(dict.fromkeys(whole.ops[layer] for layer in culprit.layers))
    hidden = "" if whole.failed else ", though it does not show in the model's outputs for these inputs"
    if isinstance(culprit.trial.expected, Failure):
        hidden += f"; it may be invalid, as no reference runs it: {culprit.trial.expected.reason}"
    return [f"{culprit.trial.result.outcome} in {name_layers(culprit.layers)} ({operators}){hidden}"]


def _overspending(metrics: Mapping[str, int], budgets: Mapping[str, int]) -> list[str]:
    return [
        f"the {BUDGETS[name]} takes {metrics[name]:,} bytes, over the budget of {budget:,}"
        for name, budget in budgets.items()
        if metrics.get(name, 0) > budget
    ]
