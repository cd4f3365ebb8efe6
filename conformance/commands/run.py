"""opconform run"""

from argparse import ArgumentParser, Namespace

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
        default=[],
        metavar="SPEC",
        help="a remote worker as pytest-xdist names it: ssh=HOST//python=PATH. Repeatable",
    )


def run(arguments: Namespace) -> int:
    from opconform.engine.launch import run_sweep  # Not needed for --help.

    return run_sweep(arguments)
