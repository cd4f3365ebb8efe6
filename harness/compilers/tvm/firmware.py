"""A Relax module as files for the bare-metal runner. Its `main` becomes tables for `driver.c`, so that
the firmware needs no virtual machine."""

import re
import tempfile
from functools import cache
from math import prod
from pathlib import Path
from typing import Any

import tvm
import tvm_ffi
from tvm import relax

_INCLUDE = re.compile(rb'#include [<"]((?:tvm|dlpack)/.*?)[>"]')
_OCTAL = [f"\\{value:o}" for value in range(256)]

Value = int | list[Any]
"""A tensor's index in the table, or a tuple of values."""


class NeedsVirtualMachine(Exception):
    """`main` is more than a list of kernel calls on tensors of known size."""


def firmware_files(module: Any, target: Any) -> dict[str, bytes]:
    program = _Program(module["main"])
    kernels = {name: module[name].with_attr("global_symbol", name) for name, _ in program.calls}
    files = {"driver.c": Path(__file__).with_name("driver.c").read_bytes(), "model.h": program.tables()}
    if kernels:
        built = tvm.tirx.build(tvm.IRModule(kernels), target.with_host(target))
        if target.kind.name == "c":
            files["kernels.c"] = built.inspect_source().encode()
        else:
            with tempfile.NamedTemporaryFile(prefix="opconform-", suffix=".o") as file:
                built.write_to_file(file.name, "o")
                files["kernels.o"] = Path(file.name).read_bytes()
    return _with_headers(files)


class _Program:
    def __init__(self, main: Any) -> None:
        self.calls: list[tuple[str, list[int]]] = []
        self._tensors: list[str] = []
        self._constants: list[str] = []
        self._values: dict[Any, Value] = {parameter: self._declare(parameter.ty) for parameter in main.params}
        for block in main.body.blocks:
            for binding in block.bindings:
                self._values[binding.var] = self._evaluate(binding.value)
        self._outputs = _flat(self._evaluate(main.body.body))

    def tables(self) -> bytes:
        last_use = {index: at for at, (_, arguments) in enumerate(self.calls) for index in arguments}
        last_use |= dict.fromkeys(self._outputs, -1)
        lines = [
            *self._constants,
            *(f"KERNEL(__tvm_ffi_{name});" for name in dict(self.calls)),
            f"#define MOST_ARGUMENTS {max((len(arguments) for _, arguments in self.calls), default=1)}",
            "static struct tensor tensors[] = {",
            *(f"    {{{row}, {last_use.get(index, -1)}}}," for index, row in enumerate(self._tensors)),
            "};",
            "static const struct call calls[] = {",
            *(f"    {{__tvm_ffi_{name}, {len(a)}, (const int[]){_braces(a)}}}," for name, a in self.calls),
            "    {0},",
            "};",
            f"static const int outputs[] = {_braces(self._outputs)};",
        ]
        return "\n".join([*lines, ""]).encode()

    def _evaluate(self, expression: Any) -> Value:
        if isinstance(expression, relax.Var):
            return self._values[expression]
        if isinstance(expression, relax.Tuple):
            return [self._evaluate(field) for field in expression.fields]
        if isinstance(expression, relax.TupleGetItem):
            whole = self._evaluate(expression.tuple_value)
            assert isinstance(whole, list)
            item: Value = whole[expression.index]
            return item
        if isinstance(content := getattr(expression, "value", None), tvm.runtime.Tensor):
            name, text = (
                f"constant_{len(self._constants)}",
                "".join(_OCTAL[b] for b in content.numpy().tobytes()),
            )
            self._constants.append(f'static const char {name}[] ALIGNED = "{text}";')
            return self._declare(expression.ty, name)
        operation = getattr(getattr(expression, "op", None), "name", type(expression).__name__)
        if operation != "relax.call_tir" or len(expression.args) != 2:
            raise NeedsVirtualMachine(f"{operation} needs Relax's virtual machine, which firmware lacks")
        arguments, made = _flat(self._evaluate(expression.args[1])), self._declare(expression.ty)
        self.calls.append((expression.args[0].name_hint, arguments + _flat(made)))
        return made

    def _declare(self, kind: Any, constant: str = "0") -> Value:
        if isinstance(kind, relax.TupleType):
            return [self._declare(field) for field in kind.fields]
        try:
            shape = [int(size) for size in kind.shape]
        except (TypeError, AttributeError):
            raise NeedsVirtualMachine("a shape is known only at run time") from None
        dtype = tvm_ffi.dtype(str(kind.dtype))
        layout = (
            f"{len(shape)}, (int64_t[]){_braces(shape or [1])}, {_braces([dtype.type_code, dtype.bits, 1])}"
        )
        self._tensors.append(f"{constant}, {prod(shape) * dtype.itemsize}, {layout}")
        return len(self._tensors) - 1


def _flat(value: Value) -> list[int]:
    return [value] if isinstance(value, int) else [index for part in value for index in _flat(part)]


def _braces(numbers: list[int]) -> str:
    return "{" + ", ".join(map(str, numbers)) + "}"


def _with_headers(files: dict[str, bytes]) -> dict[str, bytes]:
    """Add the installed TVM's headers that the sources include, in one flat folder."""
    pending = {name: content for name, content in files.items() if name.endswith(".c")}
    while pending:
        name, source = pending.popitem()
        files[name] = _INCLUDE.sub(lambda match: b'#include "%s"' % match[1].replace(b"/", b"_"), source)
        for header in map(bytes.decode, _INCLUDE.findall(source)):
            if (flat_name := header.replace("/", "_")) not in files:
                pending[flat_name] = _header(header)
    return files


@cache
def _header(name: str) -> bytes:
    places = [Path(package.__file__).parent / "include" / name for package in (tvm, tvm_ffi)]
    return next(filter(Path.exists, places), places[0]).read_bytes()
