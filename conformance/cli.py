"""The `opconform` command. It imports only the command that was asked for, so that it starts quickly."""

import os
import signal
import sys
from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Sequence
from importlib import import_module
from io import TextIOWrapper
from typing import NoReturn

from opconform.harness.errors import BenchError, UsageError, choose, unknown

COMMANDS = {
    "run": "sweep operators, and write the measured supported-ops matrix",
    "check": "compile, run and judge your own models, layer by layer",
    "fuzz": "search off the sweep's grid for new faults",
    "replay": "rerun a case or a failure folder",
    "shrink": "reduce a failing case or model to a small one",
    "bisect": "find the Vela release or commit in which a case changes",
    "report": "merge run folders into one set of reports",
    "diff": "show what changed between two runs",
    "known": "write a known-faults file from a run",
    "doctor": "check the tools and the target, and say how to mend what is missing",
    "export-runner": "write the sources of the firmware runner for a board",
}
INTERRUPTED = 130
_EXIT_STATUS = "exit status: 0 no new failure, 1 new failures, 2 wrong use or bad input, 3 bench error"


class Parser(ArgumentParser):
    """Reports wrong use in one line, with near matches."""

    def read(self, words: Sequence[str]) -> Namespace:
        self.allow_abbrev = False
        arguments, rest = self.parse_known_intermixed_args(words)
        if rest:
            options = [option for option in self._option_string_actions if option.startswith("--")]
            raise unknown("option" if rest[0].startswith("-") else "argument", rest[0], options)
        return arguments

    def error(self, message: str) -> NoReturn:
        raise UsageError(message)


def main(argv: Sequence[str] | None = None) -> int:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # CI cancels with it; clean up as for Ctrl-C.
    if signal.getsignal(signal.SIGHUP) is signal.SIG_DFL:  # A lost ssh session; but nohup must still hold.
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    try:
        return _dispatch(list(sys.argv[1:] if argv is None else argv))
    except UsageError as error:
        return _complain(str(error), 2)
    except BenchError as error:
        return _complain(str(error), 3)
    except OSError as error:
        return _complain(f"{error.filename}: {error.strerror}" if error.filename else str(error), 3)
    except KeyboardInterrupt:
        return _complain("interrupted", INTERRUPTED)


def _dispatch(words: list[str]) -> int:
    if words[:1] == ["--version"]:
        from importlib import metadata

        print("opconform", metadata.version("opconform"))
        return 0
    if not words or words[0] in ("-h", "--help"):
        _print_overview()
        return 0 if words else 2
    name = choose("command", words[0], COMMANDS)
    command = import_module(f"opconform.commands.{name.replace('-', '_')}")
    parser = Parser(prog=f"opconform {name}", description=COMMANDS[name], epilog=_EXIT_STATUS)
    command.add_arguments(parser)
    status: int = command.run(parser.read(words[1:]))
    return status


def _print_overview() -> None:
    commands = "\n".join(f"  {name:15}{summary}" for name, summary in COMMANDS.items())
    parser = ArgumentParser(
        prog="opconform",
        usage="opconform COMMAND [OPTIONS]",
        description=f"Measures which operators an embedded NPU compiler gets right.\n\ncommands:\n{commands}",
        epilog=f"`opconform COMMAND --help` lists a command's options.\n{_EXIT_STATUS}",
        formatter_class=RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    parser.print_help()


def _complain(message: str, status: int) -> int:
    print(f"opconform: {message}", file=sys.stderr)
    return status
