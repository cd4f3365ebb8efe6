"""Runs in Vela's process. It imports nothing of opconform, so it serves any release's environment.

Its two ways to compile, and that of `regor_worker`, give the same answer, each faster than the last.
"""

import argparse
import base64
import csv
import hashlib
import json
import os
import re
import runpy
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import metadata
from pathlib import Path
from typing import Any

sys.dont_write_bytecode = True  # The environment, or the checkout behind it, may be the user's own.

Compiled = tuple[bytes | None, int | None]
"""The compiled model, or None if Vela gave up and said why in its log, and its estimate of cycles."""

_MODEL, _OUTPUT = Path("model.tflite"), Path("output")
# All but the generated schemas and registers, which are most of the classes.
_MODULES_WITH_STATE = r"ethosu\.(?!vela\.(tflite|tosa|ethos_u55_regs)\.)"
_USUAL_SCRIPT_LINE = re.compile(
    r"|#.*|import (re|sys)|from [\w.]+ import \w+|(el)?if (__name__|sys\.argv\[0\]).*:|sys\.argv\[0\] = .*"
    r"|sys\.exit\(\w+\(\)\)|'''exec' .*|' '''"
)

_entry_point = next(iter(metadata.entry_points(group="console_scripts", name="vela")), None)
if _entry_point is None or _entry_point.dist is None:
    raise SystemExit("this environment has no `vela` command")
_distribution = _entry_point.dist
_main = _entry_point.load()
_regor: Any = sys.modules.get("ethosu.regor")


def _sibling(name: str) -> dict[str, Any]:
    return runpy.run_path(str(Path(__file__).with_name(name)))


_restore_globals = _sibling("global_state.py")["snapshot"](_MODULES_WITH_STATE)
lower_operation = _sibling("api_lowering.py")["lower"]


def compile_with_command(folder: str, arguments: tuple[str, ...], model: bytes) -> Compiled:
    """The `vela` command itself."""
    _lay_out(folder, model)
    script = str(_script())
    # A copied environment's script still names the interpreter of the original.
    command = [sys.executable, script] if _script_is_usual() else [script]
    variables = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    status = subprocess.call([*command, str(_MODEL), *arguments], env=variables)
    if status < 0:
        os.kill(os.getpid(), -status)  # So that the parent sees the same death by every way.
    return _collect(status)


def compile_with_main(folder: str, arguments: tuple[str, ...], model: bytes) -> Compiled:
    """All that the command does, without the start-up."""
    _lay_out(folder, model)
    sys.argv = ["vela", str(_MODEL), *arguments]
    try:
        status = _main()
    except SystemExit as stop:
        status = stop.code
        if isinstance(status, str):
            print(status)
    finally:
        _restore_globals()
    return _collect(status)


def regor_call(folder: str, arguments: tuple[str, ...], model: bytes) -> tuple[Any, ...] | None:
    """How `main` hands this model to the C++ core, if it does: a `regor_worker.RegorCall`."""
    calls = []

    def record(accelerator: str, network: object, *rest: Any, **keywords: Any) -> None:
        calls.append((accelerator, rest, keywords))

    if _regor is not None:
        with _stopping_at(_regor, "compile", record):
            compile_with_main(folder, arguments, model)
    return calls[0] if calls else None


def uses_regor(folder: str, arguments: tuple[str, ...], model: bytes) -> bool:
    """For any build: the call of a fork may not be one that can be pickled."""
    return regor_call(folder, arguments, model) is not None


def describe() -> dict[str, Any]:
    """The fields of `installation.Description`."""
    roots = [Path(root) for root in sys.modules["ethosu"].__path__]
    origin = json.loads(_distribution.read_text("direct_url.json") or "{}")
    return {
        "version": _distribution.version,
        "numpy": sys.modules["numpy"].__version__,
        "roots": [*map(str, roots)],
        "script": str(_script()),
        "script_is_usual": _script_is_usual(),
        "origin": origin.get("url", ""),
        "is_as_published": not origin and _is_as_installed(roots) and _script_is_usual(),
        "options": _options(),
        "configs": {
            f"{path.parent.name}/{path.name}": path.read_text(encoding="utf-8-sig")
            for root in roots
            for path in sorted(root.glob("config_files/*/*.ini"))
        },
    }


def _options() -> dict[str, tuple[bool, list[str]]]:
    """Whether each of this build's options takes a value, and its choices."""
    options = {}

    def record(parser: argparse.ArgumentParser, *arguments: object, **keywords: object) -> None:
        for flag, action in parser._option_string_actions.items():
            if flag.startswith("--"):
                options[flag] = action.nargs != 0, [str(choice) for choice in action.choices or ()]

    sys.argv = ["vela", "--help"]
    with _stopping_at(argparse.ArgumentParser, "parse_args", record), suppress(SystemExit):
        _main()
    return options


def _recorded_files() -> dict[str, list[str]]:
    """The hash and size of each file that the installer wrote, by its path from site-packages."""
    return {path: rest for path, *rest in csv.reader((_distribution.read_text("RECORD") or "").splitlines())}


def _is_as_installed(roots: list[Path]) -> bool:
    recorded = {path: rest for path, rest in _recorded_files().items() if path.startswith("ethosu/")}
    if len(roots) != 1 or not recorded:
        return False
    for name, (digest, size) in recorded.items():
        path = f"{roots[0].parent}/{name}"
        try:
            if name.endswith((".py", ".ini")):
                with open(path, "rb") as file:  # noqa: PTH123 (Path doubles the time)
                    found = base64.urlsafe_b64encode(hashlib.sha256(file.read()).digest())
                if f"sha256={found.decode().rstrip('=')}" != digest:
                    return False
            elif name.endswith(".so") and str(Path(path).stat().st_size) != size:
                return False
        except FileNotFoundError:
            return False
    return True


def _script() -> Path:
    recorded = next((path for path in _recorded_files() if path.endswith("bin/vela")), None)
    return (
        Path(str(_distribution.locate_file(recorded))) if recorded else Path(sys.executable).with_name("vela")
    )


def _script_is_usual() -> bool:
    """Whether the command only calls its entry point, as installers write it."""
    lines = _script().read_text(errors="replace").splitlines()
    return all(_USUAL_SCRIPT_LINE.fullmatch(line.strip()) for line in lines)


def _lay_out(folder: str, model: bytes) -> None:
    os.chdir(folder)  # With relative names, no path of this machine gets into Vela's messages.
    for stale in (_MODEL, *_OUTPUT.glob("*.*")):
        stale.unlink(missing_ok=True)  # Overwriting would make ext4 wait for the disk.
    _MODEL.write_bytes(model)


def _collect(status: object) -> Compiled:
    output = _OUTPUT / "model_vela.tflite"
    if status or not output.exists():
        return None, None
    summary = next(_OUTPUT.glob("model_summary_*.csv"), None)
    figures = next(csv.DictReader(summary.read_text().splitlines()), {}) if summary else {}
    return output.read_bytes(), int(float(figures["cycles_total"])) if "cycles_total" in figures else None


class _Stopped(BaseException):
    pass


@contextmanager
def _stopping_at(owner: Any, name: str, look: Callable[..., None]) -> Iterator[None]:
    """Leave the block where it calls `owner.name`, after showing that call's arguments to `look`."""

    def stop(*arguments: Any, **keywords: Any) -> None:
        look(*arguments, **keywords)
        raise _Stopped

    original = getattr(owner, name)
    setattr(owner, name, stop)
    try:
        with suppress(_Stopped):
            yield
    finally:
        setattr(owner, name, original)
