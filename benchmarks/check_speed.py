"""Times `check` on a 1 MB and a 30 MB model, and `shrink` on a large case, against one `vela` command.

python benchmarks/check_speed.py
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from opconform.generators.build import build_case
from opconform.generators.spec import parse_case_id

LARGE_POOL = "AVERAGE_POOL_2D:height=96,width=192,depth=64,padding=VALID,kernel_h=3,kernel_w=6,stride_w=6"


def network(channels: int, blocks: int) -> bytes:
    """Like a MobileNet: a strided stem on a 128x128 image, then separable blocks, and a classifier."""
    down = "kernel_h=3,kernel_w=3,stride_h=2,stride_w=2,padding=SAME"
    nodes = [f"CONV_2D:height=128,width=128,depth=3,{down},out_depth=16"]
    nodes += [f"CONV_2D:{down},out_depth={depth}" for depth in (32, 64, 128)]
    block = [
        "DEPTHWISE_CONV_2D:kernel_h=3,kernel_w=3,padding=SAME",
        f"CONV_2D:kernel_h=1,kernel_w=1,out_depth={channels}",
    ]
    return build_case(parse_case_id("+".join([*nodes, *block * blocks, "FULLY_CONNECTED", "SOFTMAX"]))).model


def seconds(folder: str, *command: object) -> float:
    start = time.perf_counter()
    done = subprocess.run(list(map(str, command)), cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode > 1 or done.stderr:
        sys.exit(done.stdout + done.stderr)
    return time.perf_counter() - start


def main() -> None:
    opconform, vela = (Path(sys.executable).with_name(name) for name in ("opconform", "vela"))
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "model.tflite")
        for channels, blocks in ((288, 11), (1600, 12)):
            model.write_bytes(network(channels, blocks))
            checking, compiling = seconds(folder, opconform, "check", model), seconds(folder, vela, model)
            size = model.stat().st_size / 1e6
            print(f"check, {size:.0f} MB: {checking:.1f} s; vela alone: {compiling:.1f} s")
        model.write_bytes(build_case(parse_case_id(LARGE_POOL)).model)
        for kind, subject in (("case id", LARGE_POOL), ("model", model)):
            taken = seconds(folder, opconform, "shrink", subject, "--compiler", "vela-legacy")
            print(f"shrink, a wide-stride pool of 1,179,648 elements as a {kind}: {taken:.1f} s")


if __name__ == "__main__":
    main()
