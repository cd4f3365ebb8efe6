"""The options of `opconform run`, which the pytest suite takes too."""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

from msgspec import Struct

from opconform.harness.errors import UsageError
from opconform.setups.arguments import add_setup_arguments, duration, positive


class Budget(Struct, frozen=True):
    cases: int | None = None
    seconds: float | None = None


DEFAULT_BUDGET = Budget(cases=300)


def add_run_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--plan", default="smoke", metavar="smoke|nightly|FILE", help="what to test (default: smoke)")
    add("--op", action="append", default=[], help="only the cases that contain this operator. Repeatable")
    add("--seed", type=_seed, default=0, metavar="N", help="another seed gives fresh cases (default: 0)")
    add("--shard", type=_shard, default=(1, 1), metavar="I/N", help="the I-th of N even parts, from 1")
    add("--time", type=duration, help="stop sweeping after this long, such as 30m; each operator comes first")
    add("--out", type=Path, metavar="DIR", help="the run's folder (default: a new one in opconform-runs)")
    add("--resume", action="store_true", help="finish the run in --out")
    add("--known", action="append", default=[], metavar="FILE", help="known faults to expect. Repeatable")
    add("--baseline", type=Path, metavar="DIR", help="compare with an earlier run; only regressions fail")
    add("--claims", action="append", default=[], metavar="NAME|FILE", help="audit these claims. Repeatable")
    add("--confirm-on", metavar="TARGET", help="afterwards, rerun the cases that matter most on this target")
    add(
        "--confirm-budget",
        type=_budget,
        metavar="CASES|TIME",
        help="how many cases to confirm, or for how long, such as 2h (default: 300)",
    )
    add(
        "--shrink-time",
        type=_seconds,
        default=20.0,
        metavar="TIME",
        help="for new failures (default: 20s; 0: none)",
    )
    add_setup_arguments(parser)


def check_together(arguments: Namespace) -> None:
    if arguments.resume and not arguments.out:
        raise UsageError("--resume needs --out, the folder of the run to finish")
    if arguments.confirm_budget and not arguments.confirm_on:
        raise UsageError("--confirm-budget needs --confirm-on, the target to confirm on")
    if arguments.baseline and arguments.out and arguments.baseline.resolve() == arguments.out.resolve():
        raise UsageError("--baseline is the run's own folder, against which nothing can regress")


def _seed(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,18}", text):
        raise ArgumentTypeError(f"{text!r} is not a whole number from 0, of at most 18 digits")
    return int(text)


def _shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)/(\d+)", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise ArgumentTypeError(f"{text!r} is not I/N with I from 1 to N, such as 1/4")
    return int(match[1]), int(match[2])


def _budget(text: str) -> Budget:
    return Budget(cases=positive(text)) if text.isdecimal() else Budget(seconds=duration(text))


def _seconds(text: str) -> float:
    return 0 if text in ("0", "0s") else duration(text)
