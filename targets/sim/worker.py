"""What must run in an isolated child: Vela's weight decoder and the reference kernels can end a process."""

from collections.abc import Sequence

from opconform.harness.graph import Array, TensorSet
from opconform.harness.interfaces import Cause, Execution, Failure
from opconform.harness.references.executor import Answer, run_graph
from opconform.harness.tflite import ModelError, read_model, read_subgraphs
from opconform.targets.sim.doubts import Doubts, run_every_way
from opconform.targets.sim.errors import Stop
from opconform.targets.sim.interpreter import Interpreter, on_reference
from opconform.targets.sim.memory import Region
from opconform.targets.sim.npu import Npu
from opconform.targets.sim.sizes import npu_size

_BATCH_BYTES = 2**18


def run_model(npu: str, reference: str, model: bytes, input_sets: list[TensorSet]) -> Execution | Failure:
    try:
        return Execution(*_run_model(npu, reference, model, input_sets))
    except ModelError as error:
        return Failure(Cause.PROGRAM_BROKE, str(error))
    except Stop as stop:
        return Failure(stop.cause, str(stop))


def _run_model(npu: str, reference: str, model: bytes, input_sets: list[TensorSet]) -> Answer:
    main = read_model(model)
    graphs = read_subgraphs(model) if main.partial else [main]
    if main.partial and len(graphs) == 1 and not main.is_compiled:
        with on_reference("a model with sparse tensors"):
            return run_graph(reference, model, main, input_sets)
    # Small input sets run together, for the price of one, unless their values can steer the program.
    together = 1
    if len(input_sets) > 1 and len(graphs) == 1:
        together = max(1, _BATCH_BYTES // max([1, *(t.nbytes for t in main.tensors if t.data is None)]))

    def run(doubts: Doubts) -> list[TensorSet]:
        outputs = []
        for first in range(0, len(input_sets), together):
            batch = input_sets[first : first + together]
            outputs += Interpreter(graphs, npu, reference, len(batch), doubts).run(batch)
        return outputs

    return run_every_way(run)


def run_stream(npu: str, commands: bytes, regions: Sequence[bytearray | memoryview | Array]) -> list[str]:
    """Run a bare command stream on regions 0 to 7, in place, and return the notes. Raises `Stop`."""
    buffers = [memoryview(region) for region in regions]  # type: ignore[arg-type]
    before = [bytes(buffer) for buffer in buffers]

    def run(doubts: Doubts) -> list[bytes]:
        for buffer, content in zip(buffers, before, strict=True):
            buffer[:] = content
        Npu(npu_size(npu), dict(enumerate(map(Region.filled, buffers))), 1, doubts).run(commands)
        return [bytes(buffer) for buffer in buffers]

    return run_every_way(run)[1]
