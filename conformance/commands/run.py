"""opconform run"""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace

from opconform.engine.options import add_run_arguments
from opconform.setups.arguments import positive


def add_arguments(parser: ArgumentParser) -> None:
    add_run_arguments(parser)
    parser.add_argument(
        "--jobs", "-j", type=positive, metavar="N", help="local workers (default: one for each core)"
    )
    parser.add_argument(
        "--tx",
        action="append",
        type=_workers,
        default=[],
        metavar="SPEC",
        help="a remote worker as pytest-xdist names it: [N*]ssh=HOST//python=PATH. Repeatable",
    )


def run(arguments: Namespace) -> int:
    from opconform.engine.launch import run_sweep  # Not needed for --help.

    return run_sweep(arguments)


def _workers(text: str) -> list[str]:
    if not (
        match := re.fullmatch(r"(?:([1-9][0-9]{0,2})\*)?((?:popen|(?:ssh|vagrant_ssh|socket)=.).*)", text)
    ):
        raise ArgumentTypeError(f"{text!r} is no worker; write ssh=HOST//python=PATH, or 4*ssh=... for four")
    return [match[2]] * int(match[1] or 1)
