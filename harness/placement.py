"""Where a compiled .tflite puts the work of its source."""

from collections.abc import Callable

from opconform.harness.graph import NPU_OPERATOR, Graph
from opconform.harness.interfaces import Artifact, Cause, CpuOperator, Failure
from opconform.harness.tflite import ModelError, read_model

NO_REASON = "the compiler gave no reason"
ANY_OPERATOR = ""


def tflite_artifact(
    source: Graph, data: bytes, log: str = "", reason_for: Callable[[str], str | None] = lambda name: None
) -> Artifact | Failure:
    """The artifact for a compiler's output.

    `reason_for` is asked with the names of an operator's outputs, then its own, then `ANY_OPERATOR`.
    """
    try:
        compiled = read_model(data)
    except ModelError as error:
        return Failure(Cause.COMPILER_BROKE, f"the compiler's output cannot be read: {error}", log)
    if change := _interface_change(source, compiled):
        return Failure(Cause.PROGRAM_BROKE, change, log)

    on_cpu = [operator for operator in compiled.operators if operator.name != NPU_OPERATOR]
    unmatched = dict(enumerate(source.operators))
    cpu_operators = []
    for operator in on_cpu:
        names = [compiled.tensors[index].name for index in operator.outputs]
        twins = {
            position: [source.tensors[index].name for index in twin.outputs]
            for position, twin in unmatched.items()
            if twin.name == operator.name
        }
        position = next((at for at in twins if twins[at] == names), next(iter(twins), None))
        if position is not None:
            del unmatched[position]
            names += twins[position]
        reason = next(filter(None, map(reason_for, [*names, operator.name, ANY_OPERATOR])), NO_REASON)
        cpu_operators.append(CpuOperator(position, operator.name, reason))
    placement = "npu" if not on_cpu else "mixed" if compiled.is_compiled else "cpu"
    metrics = {"flash_bytes": len(data), "arena_bytes": _arena_bytes(compiled)}
    return Artifact(data=data, placement=placement, cpu_operators=cpu_operators, log=log, metrics=metrics)


def _arena_bytes(compiled: Graph) -> int:
    # Fast scratch that is a tensor of its own lies in another memory.
    sections = [operator.inputs for operator in compiled.operators if operator.name == NPU_OPERATOR]
    fast = {inputs[3] for inputs in sections if len(inputs) > 3 and inputs[3] != inputs[2]}
    placed = enumerate(zip(compiled.arena_offsets, compiled.tensors, strict=False))
    return max(
        (at + tensor.nbytes for index, (at, tensor) in placed if at >= 0 and index not in fast), default=0
    )


def _interface_change(source: Graph, compiled: Graph) -> str | None:
    """Equal bytes mean nothing if the application would find them in another number or size."""
    for side, before, after in (
        ("inputs", source.input_tensors, compiled.input_tensors),
        ("outputs", source.output_tensors, compiled.output_tensors),
    ):
        wanted, given = ([f"{t.nbytes} bytes of {t.dtype}" for t in tensors] for tensors in (before, after))
        if wanted != given:
            return f"the compiled model's {side} are {', '.join(given) or 'gone'}, not {', '.join(wanted)}"
    return None
