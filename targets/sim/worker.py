"""What runs in the isolated child. Vela's weight decoder and the reference kernels can end their process."""

from collections.abc import Callable

from opconform.harness.graph import TensorSet
from opconform.harness.interfaces import Cause, Execution, Failure
from opconform.harness.tflite import ModelError, read_model
from opconform.targets.sim.doubts import Doubts, run_every_way
from opconform.targets.sim.errors import Fault, Stop, Unknown, WrongNpu
from opconform.targets.sim.interpreter import Interpreter
from opconform.targets.sim.memory import Region
from opconform.targets.sim.npu import Npu
from opconform.targets.sim.sizes import npu_name, npu_size

_CAUSES = {Fault: Cause.PROGRAM_BROKE, Unknown: Cause.CANNOT_TELL, WrongNpu: Cause.BENCH_BROKE}
_BATCH_BYTES = 2**20


def run_model(npu: str, reference: str, model: bytes, input_sets: list[TensorSet]) -> Execution | Failure:
    try:
        graph = read_model(model)
    except ModelError as error:
        return Failure(Cause.PROGRAM_BROKE, str(error))
    # Small input sets run together, for the price of one.
    together = max(1, _BATCH_BYTES // max([1, *(t.nbytes for t in graph.tensors if t.data is None)]))

    def run(doubts: Doubts) -> list[TensorSet]:
        outputs = []
        for first in range(0, len(input_sets), together):
            batch = input_sets[first : first + together]
            outputs += Interpreter(graph, npu, reference, len(batch), doubts).run(batch)
        return outputs

    return _execution(run)


def run_stream(config: int, commands: bytes, contents: list[bytes]) -> Execution | Failure:
    def run(doubts: Doubts) -> list[TensorSet]:
        regions = [Region.blank(len(content), 1) for content in contents]
        for region, content in zip(regions, contents, strict=True):
            region.store([content])
        Npu(npu_size(npu_name(config)), dict(enumerate(regions)), 1, doubts).run(commands)
        return [[region.load(0) for region in regions]]

    return _execution(run)


def _execution(run: Callable[[Doubts], list[TensorSet]]) -> Execution | Failure:
    try:
        return Execution(*run_every_way(run))
    except Stop as stop:
        return Failure(_CAUSES[type(stop)], str(stop))
