"""Runs on a Linux board, which gets this text over ssh. It needs Python 3.7, NumPy and a TFLite interpreter.

A message in either direction is a line of JSON, then the blocks of bytes whose sizes it lists.
"""

from __future__ import annotations

import contextlib
import importlib
import json
import os
import platform
import signal
import sys
import tempfile
import traceback
from typing import IO, Any

MARK = b"opconform:"
"""Starts each message, as a login script may print other lines."""
MOST_LOG_BYTES = 2**16
_INTERPRETERS = ("tflite_runtime.interpreter", "ai_edge_litert.interpreter")


def send(stream: IO[bytes], message: dict[str, Any], blocks: list[bytes]) -> None:
    line = json.dumps({**message, "sizes": [len(block) for block in blocks]})
    stream.write(b"".join([b"\n", MARK, line.encode(), b"\n", *blocks]))
    stream.flush()


def receive(stream: IO[bytes]) -> tuple[dict[str, Any], list[bytes]]:
    """Raises EOFError if the stream ends before a whole message."""
    line = b""
    while not line.startswith(MARK):
        line = stream.readline()
        if not line.endswith(b"\n"):
            raise EOFError
    message = json.loads(line[len(MARK) :])
    blocks = [stream.read(size) for size in message["sizes"]]
    if [len(block) for block in blocks] != message["sizes"]:
        raise EOFError
    return message, blocks


def _infer(lite: Any, request: dict[str, Any], blocks: list[bytes]) -> tuple[dict[str, Any], list[bytes]]:
    import numpy as np

    inputs, outputs, operators = iter(blocks[1:]), [], []
    for _ in range(request["sets"]):
        delegates = []
        if request["delegate"]:
            try:
                delegates = [lite.load_delegate(request["delegate"], request["delegate_options"])]
            except (OSError, ValueError, AttributeError) as error:
                return {"no_delegate": str(error)}, []
        interpreter = lite.Interpreter(
            model_content=blocks[0],
            experimental_delegates=delegates,
            experimental_op_resolver_type=lite.OpResolverType.BUILTIN_REF,
        )
        interpreter.allocate_tensors()
        for tensor in interpreter.get_output_details():
            interpreter.tensor(tensor["index"])().reshape(-1).view(np.uint8).fill(request["spoiled"])
        for tensor in interpreter.get_input_details():
            values = np.frombuffer(next(inputs), tensor["dtype"]).reshape(tensor["shape"])
            interpreter.set_tensor(tensor["index"], values)
        interpreter.invoke()
        outputs += [
            interpreter.get_tensor(out["index"]).tobytes() for out in interpreter.get_output_details()
        ]
        operators = [operator["op_name"] for operator in interpreter._get_ops_details()]
    return {"delegated": operators.count("DELEGATE")}, outputs


def _in_child(lite: Any, request: dict[str, Any], blocks: list[bytes]) -> tuple[dict[str, Any], list[bytes]]:
    """A kernel or a delegate that dies or hangs then costs one case."""
    with tempfile.TemporaryFile() as result, tempfile.TemporaryFile() as log:
        child = os.fork()
        if not child:
            try:
                os.dup2(log.fileno(), 1)
                os.dup2(log.fileno(), 2)
                signal.setitimer(signal.ITIMER_REAL, request["time_limit"])
                send(result, *_infer(lite, request, blocks))
            except Exception as error:
                traceback.print_exc()
                send(result, {"error": str(error)}, [])
            finally:
                os._exit(0)
        status = os.waitpid(child, 0)[1]
        result.seek(0)
        log.seek(max(0, log.seek(0, os.SEEK_END) - MOST_LOG_BYTES))
        try:
            message, outputs = receive(result)
        except EOFError:
            message, outputs = {"died": signal.Signals(status & 127).name if status & 127 else "exit()"}, []
        return {**message, "log": log.read().decode(errors="replace")}, outputs


def main() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    for name in _INTERPRETERS:
        with contextlib.suppress(ImportError):
            lite = importlib.import_module(name)
            break
    else:
        send(replies, {"lacks": "neither tflite_runtime nor ai_edge_litert can be imported"}, [])
        return
    package = sys.modules[name.partition(".")[0]]
    interpreter = f"{package.__name__} {getattr(package, '__version__', '')}"
    send(replies, {"versions": {"interpreter": interpreter, "system": platform.platform()}}, [])
    with contextlib.suppress(EOFError, BrokenPipeError):
        while True:
            send(replies, *_in_child(lite, *receive(sys.stdin.buffer)))


if __name__ == "__main__":
    main()
