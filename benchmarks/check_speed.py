"""Times replay, check, shrink and fuzz on small and large inputs, each against one `vela` command.

    python benchmarks/check_speed.py [replay|check|shrink|fuzz]...

CPU time counts every process that a command starts. Linux only.
"""

import sys
import tempfile
from ctypes import CDLL
from pathlib import Path

from sweep import PR_SET_CHILD_SUBREAPER, SCRIPTS, measure

from opconform.generators.build import build_case
from opconform.generators.spec import parse_case_id
from opconform.harness.errors import choose

SMALL_POOL = "AVERAGE_POOL_2D:width=16,depth=4,padding=VALID,stride_w=4"
LARGE_POOL = "AVERAGE_POOL_2D:height=96,width=192,depth=64,padding=VALID,kernel_h=3,kernel_w=6,stride_w=6"


def network(channels: int, blocks: int) -> str:
    """Like a MobileNet: a strided stem on a 128x128 image, then separable blocks, and a classifier."""
    down = "kernel_h=3,kernel_w=3,stride_h=2,stride_w=2,padding=SAME"
    nodes = [f"CONV_2D:height=128,width=128,depth=3,{down},out_depth=16"]
    nodes += [f"CONV_2D:{down},out_depth={depth}" for depth in (32, 64, 128)]
    block = [
        "DEPTHWISE_CONV_2D:kernel_h=3,kernel_w=3,padding=SAME",
        f"CONV_2D:kernel_h=1,kernel_w=1,out_depth={channels}",
    ]
    return "+".join([*nodes, *block * blocks, "FULLY_CONNECTED", "SOFTMAX"])


LEGACY, MODEL = ["--compiler", "vela-legacy"], "model.tflite"
FUZZ = ["--seed", "1", "--jobs", "1", "--finds", "finds", "--op", "CONV_2D", "--cases"]
# The command, what it is given, the case that is written to model.tflite, and its arguments.
ROWS = [
    ("replay", "a small convolution", "CONV_2D", ["CONV_2D"]),
    ("replay", "a pool of 1.2 million elements", LARGE_POOL, [LARGE_POOL]),
    ("check", "a 1 MB model of 28 layers", network(288, 11), [MODEL]),
    ("check", "a 30 MB model of 30 layers", network(1600, 12), [MODEL]),
    ("shrink", "a pool of 384 elements", SMALL_POOL, [SMALL_POOL, *LEGACY]),
    ("shrink", "a pool of 1.2 million elements", LARGE_POOL, [LARGE_POOL, *LEGACY]),
    ("shrink", "the same as a user's model", LARGE_POOL, [MODEL, *LEGACY]),
    ("fuzz", "100 cases", "CONV_2D", [*FUZZ, "100"]),
    ("fuzz", "2,000 cases", "CONV_2D", [*FUZZ, "2000"]),
]


def main() -> None:
    commands = [choose("command", name, [row[0] for row in ROWS]) for name in sys.argv[1:]]
    CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
    print(f"{'':42}{'wall s':>8}{'CPU s':>8}{'vela CPU s':>12}{'ratio':>7}")
    for command, title, case, arguments in ROWS:
        if commands and command not in commands:
            continue
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, MODEL).write_bytes(build_case(parse_case_id(case)).model)
            core = ["--debug-force-legacy-core"] * (command == "shrink")
            vela = measure([SCRIPTS / "vela", MODEL, "--accelerator-config=ethos-u55-128", *core], folder)
            ours = measure([SCRIPTS / "opconform", command, *arguments], folder)
        if vela.status or ours.status not in {"shrink": [1], "fuzz": [0, 1]}.get(command, [0]):
            sys.exit(f"{command}, {title}: exit status {ours.status}, and vela's {vela.status}")
        figures = f"{ours.wall:8.1f}{ours.cpu:8.1f}{vela.cpu:12.2f}{ours.cpu / vela.cpu:7.1f}"
        print(f"{command:8}{title:34}{figures}", flush=True)


if __name__ == "__main__":
    main()
