"""Runs a compiled model as TFLite Micro would, with reference kernels for the CPU's operators."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from opconform.harness.graph import ABSENT, NPU_OPERATOR, Graph, Operator, Tensor, TensorSet
from opconform.harness.isolation import announce
from opconform.harness.references.executor import run_operator
from opconform.harness.references.kernels import NoAnswer
from opconform.targets.sim.arena import Tensors, place_tensors
from opconform.targets.sim.doubts import Doubts
from opconform.targets.sim.errors import Fault, KernelRefused, Unknown, WrongNpu
from opconform.targets.sim.memory import Region
from opconform.targets.sim.npu import Npu
from opconform.targets.sim.payload import FIXED_INPUTS, operator_payload
from opconform.targets.sim.sizes import npu_size

REFERENCE = "reference:"
"""Starts the stage that is announced while a reference kernel runs."""
_INPUT_REGION, _OUTPUT_REGION = 3, 4
_MOST_CALLS = 20_000
_MOST_NESTING = 50
_COPIES = frozenset({"RESHAPE", "SQUEEZE", "EXPAND_DIMS"})


@contextmanager
def on_reference(what: str) -> Iterator[None]:
    announce(REFERENCE + what)
    try:
        yield
    except NoAnswer as error:
        raise KernelRefused(str(error)) from None
    announce("")


class Interpreter:
    """One inference for each input set, from a fresh state. With several subgraphs, there is one set."""

    def __init__(self, graphs: list[Graph], npu: str, reference: str, sets: int, doubts: Doubts) -> None:
        self._npu, self._reference, self._sets, self._doubts = npu, reference, sets, doubts
        self._payloads = {
            id(operator): operator_payload(graph, operator)
            for graph in graphs
            for operator in graph.operators
            if operator.name == NPU_OPERATOR
        }
        for payload in self._payloads.values():
            if payload.npu not in (None, npu):
                raise WrongNpu(f"the model was compiled for {payload.npu}, and this set-up is {npu}")
        self._separate_io = any(payload.separate_io for payload in self._payloads.values())
        self._subgraphs = place_tensors(graphs, sets, separate_io=self._separate_io)
        self._handles: dict[tuple[int, int], tuple[object, object]] = {}
        self._resources: dict[tuple[object, object], list[TensorSet]] = {}
        self._calls = self._nesting = 0

    def run(self, input_sets: list[TensorSet]) -> list[TensorSet]:
        for tensors in self._subgraphs:
            for index, tensor in enumerate(tensors.graph.tensors):
                if tensor.variable:
                    tensors[index].store([_reset_state(tensor)] * self._sets)
        main = self._subgraphs[0]
        self._store(main, main.graph.inputs, input_sets)
        self._invoke(main)
        return self._load(main, main.graph.outputs, "the model's output is")

    def _invoke(self, tensors: Tensors) -> None:
        for operator in tensors.graph.operators:
            match operator.name:
                case "ethos-u":
                    self._run_on_npu(tensors, operator)
                case "CALL_ONCE" | "IF" | "WHILE":
                    self._control(tensors, operator)
                case "VAR_HANDLE" | "ASSIGN_VARIABLE" | "READ_VARIABLE":
                    self._use_resource(tensors, operator)
                case _:
                    self._run_on_cpu(tensors, operator)

    def _run_on_npu(self, tensors: Tensors, operator: Operator) -> None:
        regions, inputs = tensors.npu_regions(operator), operator.inputs[FIXED_INPUTS:]
        results: list[Region] = []
        if self._separate_io:
            regions = {number: region for number, region in regions.items() if number < _INPUT_REGION}
            regions[_INPUT_REGION], places = tensors.packed(inputs)
            regions[_OUTPUT_REGION], results = tensors.packed(operator.outputs)
            for index, place in zip(inputs, places, strict=True):
                place.store(self._contents(tensors.graph.tensors[index], tensors[index], "the NPU is given"))
        Npu(npu_size(self._npu), regions, self._sets, self._doubts).run(self._payloads[id(operator)].commands)
        for index, place in zip(operator.outputs, results, strict=False):
            tensors[index].store(self._contents(tensors.graph.tensors[index], place, "the NPU's output is"))

    def _run_on_cpu(self, tensors: Tensors, operator: Operator) -> None:
        graph, user = tensors.graph, f"{operator.name} on the CPU"
        fed = graph.fed_inputs([operator])
        input_sets = self._load(tensors, fed, f"{user} reads")
        state = [index for index in operator.inputs if index != ABSENT and graph.tensors[index].variable]
        for index in state:
            self._take_state(tensors, index, operator)
        for made in () if operator.name in _COPIES else operator.outputs:
            for other in (*fed, *state, *operator.outputs):
                if other != made and tensors[made].overlaps(tensors[other]):
                    names = " and ".join(repr(graph.tensors[index].name) for index in (made, other))
                    raise Unknown(f"{user} has {names} in the same memory, so its kernel's order decides")
        with on_reference(operator.name):
            output_sets, notes = run_operator(self._reference, graph, operator, input_sets)
        self._doubts.notes |= dict.fromkeys(notes)
        self._store(tensors, operator.outputs, output_sets)

    def _take_state(self, tensors: Tensors, index: int, operator: Operator) -> None:
        """A reference kernel starts from a fresh state, and does not give the last one back."""
        tensor, place = tensors.graph.tensors[index], tensors[index]
        if self._nesting or sum(index in other.inputs for other in tensors.graph.operators) > 1:
            raise Unknown(f"sim cannot carry the state {tensor.name!r} to or from {operator.name} on the CPU")
        if any(place.load(number) != _reset_state(tensor) for number in range(self._sets)):
            raise Fault(
                f"the state {tensor.name!r} (arena offset {place.start:#x}) is overwritten before its use"
            )
        place.forget()

    def _control(self, caller: Tensors, operator: Operator) -> None:
        """Copies go in TFLite Micro's order, since the subgraphs may reuse the caller's memory."""
        inputs, outputs = operator.inputs, operator.outputs
        if operator.name == "CALL_ONCE":
            self._call(self._subgraph(operator, "init"))
        elif operator.name == "IF":
            branch = self._subgraph(operator, "then" if self._is_true(caller, inputs) else "else")
            self._copy(caller, inputs[1:], branch, branch.graph.inputs)
            self._call(branch)
            self._copy(branch, branch.graph.outputs, caller, outputs)
        else:
            condition, body = self._subgraph(operator, "cond"), self._subgraph(operator, "body")
            self._copy(caller, inputs, condition, condition.graph.inputs)
            self._copy(caller, inputs, caller, outputs)
            self._call(condition)
            while self._is_true(condition, condition.graph.outputs):
                self._copy(caller, outputs, body, body.graph.inputs)
                self._call(body)
                self._copy(body, body.graph.outputs, caller, outputs)
                self._copy(caller, outputs, condition, condition.graph.inputs)
                self._call(condition)

    def _subgraph(self, operator: Operator, role: str) -> Tensors:
        number: int = (operator.options or {}).get(f"{role}_subgraph_index", 0)
        if not 0 < number < len(self._subgraphs):
            raise Fault(f"{operator.name} calls subgraph {number}, of {len(self._subgraphs)}")
        return self._subgraphs[number]

    def _call(self, callee: Tensors) -> None:
        self._calls += 1
        self._nesting += 1
        if self._calls > _MOST_CALLS or self._nesting > _MOST_NESTING:
            raise Unknown(f"sim stops after {_MOST_CALLS} calls of subgraphs, or {_MOST_NESTING} nested ones")
        self._invoke(callee)
        self._nesting -= 1

    def _is_true(self, tensors: Tensors, indices: Sequence[int]) -> bool:
        return any(b"".join(self._load(tensors, indices[:1], "the condition is")[0]))

    def _copy(self, origin: Tensors, taken: Sequence[int], goal: Tensors, given: Sequence[int]) -> None:
        if [origin[index].size for index in taken] != [goal[index].size for index in given]:
            raise Fault("a subgraph's inputs or outputs have other sizes than its caller's")
        for source, destination in zip(taken, given, strict=True):
            if handle := self._handles.get((id(origin), source)):
                self._handles[id(goal), destination] = handle
            self._store(goal, [destination], self._load(origin, [source], "a subgraph is passed"))

    def _use_resource(self, tensors: Tensors, operator: Operator) -> None:
        if operator.name == "VAR_HANDLE":
            options = operator.options or {}
            for index in operator.outputs:
                self._handles[id(tensors), index] = options.get("container") or "", options.get("shared_name")
            return
        handle = self._handles.get((id(tensors), operator.inputs[0])) if operator.inputs else None
        if handle is None:
            raise Fault(f"{operator.name} is given a handle that nothing has made")
        if operator.name == "ASSIGN_VARIABLE":
            self._resources[handle] = self._load(tensors, operator.inputs[1:], "ASSIGN_VARIABLE reads")
        else:
            fresh = [[_reset_state(tensors.graph.tensors[index]) for index in operator.outputs]] * self._sets
            self._store(tensors, operator.outputs, self._resources.get(handle, fresh))

    def _store(self, tensors: Tensors, indices: Sequence[int], tensor_sets: list[TensorSet]) -> None:
        for index, *contents in zip(indices, *tensor_sets, strict=True):
            tensors[index].store(contents)

    def _load(self, tensors: Tensors, indices: Sequence[int], user: str) -> list[TensorSet]:
        contents = [self._contents(tensors.graph.tensors[index], tensors[index], user) for index in indices]
        return [[each[number] for each in contents] for number in range(self._sets)]

    def _contents(self, tensor: Tensor, place: Region, user: str) -> list[bytes]:
        if (byte := place.first_unwritten()) is not None:
            raise Fault(
                f"{user} tensor {tensor.name!r}, whose byte {byte} "
                f"(arena offset {place.start + byte:#x}) was never written"
            )
        return [place.load(number) for number in range(self._sets)]


def _reset_state(tensor: Tensor) -> bytes:
    """As TFLite Micro resets a variable."""
    return bytes([tensor.zero_point & 0xFF if tensor.dtype == "int8" else 0]) * tensor.nbytes
