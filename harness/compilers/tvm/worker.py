"""Runs in TVM's process: compiles a model, and runs what was compiled for the host."""

import tempfile
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import tflite
import tvm
from tvm import relax
from tvm.relax.frontend.tflite import from_tflite

from opconform.harness.bare_metal import pack_files
from opconform.harness.compilers.tvm.firmware import firmware_files

Layout = list[tuple[str, tuple[int, ...]]]
"""The type and shape of each tensor."""


class ChangedOutputs(Exception):
    """Equal bytes mean nothing if the application would find them in another number or type."""


def compile_for_host(model: bytes, outputs: Layout, pipeline: str, target: dict[str, Any]) -> bytes:
    executable = tvm.compile(_imported(model, outputs, pipeline), tvm.target.Target(target))
    with tempfile.TemporaryDirectory(prefix="opconform-") as folder:
        library = Path(folder, "model.so")
        executable.export_library(str(library), cc="cc", workspace_dir=folder)
        return library.read_bytes()


def compile_for_firmware(model: bytes, outputs: Layout, pipeline: str, target: dict[str, Any]) -> bytes:
    module = relax.transform.LegalizeOps()(_imported(model, outputs, pipeline))
    return pack_files(firmware_files(module, tvm.target.Target(target)))


def run_on_host(library: bytes, inputs: Layout, input_sets: list[list[bytes]]) -> list[list[bytes]]:
    with tempfile.NamedTemporaryFile(prefix="opconform-", suffix=".so") as file:
        file.write(library)
        file.flush()
        module = tvm.runtime.load_module(file.name)
    output_sets = []
    for contents in input_sets:
        arguments = [
            tvm.runtime.tensor(np.frombuffer(data, dtype).reshape(shape))
            for (dtype, shape), data in zip(inputs, contents, strict=True)
        ]
        made = relax.VirtualMachine(module, tvm.cpu())["main"](*arguments)
        output_sets.append([t.numpy().tobytes() for t in ([made] if hasattr(made, "numpy") else made)])
    return output_sets


def _imported(model: bytes, outputs: Layout, pipeline: str) -> Any:
    module = from_tflite(tflite.Model.GetRootAsModel(model, 0))
    _check_outputs(module["main"].ret_ty, outputs)
    return module if pipeline == "default" else relax.get_pipeline(pipeline)(module)


def _check_outputs(returned: Any, outputs: Layout) -> None:
    tensors = getattr(returned, "fields", [returned])
    try:
        given = [f"{prod(int(size) for size in tensor.shape)} of {tensor.dtype}" for tensor in tensors]
    except (TypeError, AttributeError):
        return  # The size is known only when it runs, and is compared then.
    wanted = [f"{prod(shape)} of {dtype}" for dtype, shape in outputs]
    if given != wanted:
        raise ChangedOutputs(f"the compiled model's outputs are {', '.join(given)}, not {', '.join(wanted)}")
