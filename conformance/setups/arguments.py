"""The options that several commands share."""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence
from datetime import datetime
from itertools import count
from pathlib import Path

from opconform.harness.bench import NO_TARGET, Setup
from opconform.harness.errors import UsageError, choose
from opconform.harness.npus import DEFAULT_NPU, NPUS, U85
from opconform.setups.compilers import compiler_name, default_options, preferred_target, reference_name
from opconform.setups.config import Config, load_config
from opconform.setups.targets import fixed_npu, target_name

RUNS_FOLDER = Path("opconform-runs")


def add_setup_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("set-up").add_argument
    add(
        "--compiler",
        action="append",
        help="vela (default), vela-legacy or vela-regor, each with an optional @VERSION or @PATH; "
        "tvm; tflm; or a name from the config. Repeat to compare",
    )
    add("--npu", action="append", help=f"Vela's accelerator name (default: {DEFAULT_NPU}). Repeatable")
    add("--target", help="sim (default for U55 and U65), qemu, fvp, host, none, or a board from the config")
    add(
        "--reference",
        default="litert",
        help="litert (default), litert@VERSION, tflite-micro or tflite-runtime",
    )
    add(
        "--option",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="a compiler option, such as memory_mode=Shared_Sram, optimise=Size or config=vela.ini",
    )
    add(
        "--timeout",
        type=duration,
        default=Setup().time_limit,
        help="limit for one stage of one case (default: 2m)",
    )
    add("--config", type=Path, metavar="FILE", help="default: opconform.toml, if there is one")


def read_setups(
    arguments: Namespace, default_npus: Sequence[str] = (DEFAULT_NPU,)
) -> tuple[list[Setup], Config]:
    """A set-up for each compiler and NPU."""
    config = load_config(arguments.config)
    compilers = dict.fromkeys(compiler_name(text, config) for text in arguments.compiler or ["vela"])
    npus = list(dict.fromkeys(choose("NPU", text, NPUS) for text in arguments.npu or []))
    target = target_name(arguments.target, config) if arguments.target else None
    if target and (only := fixed_npu(target, config)):
        if npus and npus != [only]:
            raise UsageError(f"{target} has an {only}, so --npu cannot be {' or '.join(npus)}")
        npus = [only]

    setups = []
    for compiler in compilers:
        own_target = preferred_target(compiler, config)
        # A compiler that has no use for the NPU would only repeat itself on each size.
        for npu in npus or ([DEFAULT_NPU] if own_target else default_npus):
            setups.append(
                Setup(
                    compiler=compiler,
                    npu=npu,
                    target=target or own_target or (NO_TARGET if npu in U85 else "sim"),
                    reference=reference_name(arguments.reference),
                    options=default_options(compiler, config) | dict(map(_option, arguments.option)),
                    time_limit=arguments.timeout,
                )
            )
    return setups, config


def duration(text: str) -> float:
    """Seconds from 90, 90s, 30m or 2h."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?)([smh]?)", text.strip().lower())
    if not match or not float(match[1]):
        raise ArgumentTypeError(f"{text!r} is not a time such as 90s, 30m or 2h")
    return float(match[1]) * {"m": 60, "h": 3600}.get(match[2], 1)


def positive(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text) or not int(text):
        raise ArgumentTypeError(f"{text!r} is not a whole number from 1")
    return int(text)


def output_folder(chosen: Path | None, command: str) -> Path:
    """The --out folder, or a new one under opconform-runs/."""
    if chosen:
        return chosen
    stem = f"{datetime.now():%Y%m%d-%H%M%S}-{command}"
    for attempt in count(1):
        folder = RUNS_FOLDER / (stem if attempt == 1 else f"{stem}-{attempt}")
        try:
            folder.mkdir(parents=True)
            # A run can hold the user's weights, which `git add .` must not pick up.
            (folder / ".gitignore").write_text("*\n")
        except FileExistsError:
            continue
        except OSError as error:
            raise UsageError(f"cannot write to {folder}: {error.strerror}; give --out") from None
        break
    return folder


def _option(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise UsageError(f"--option takes NAME=VALUE, not {text!r}")
    return name.strip().lower().replace("-", "_"), value.strip()
