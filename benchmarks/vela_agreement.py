"""Does the warm Vela give the command's bytes whatever it compiled before, and how much faster is it?

uv run python benchmarks/vela_agreement.py --compiler vela-legacy --cases 1000 --commands 200
"""

import os
import random
import sys
from argparse import ArgumentParser
from itertools import islice
from pathlib import Path

from opconform.generators.build import build_case
from opconform.generators.spec import parse_case_id
from opconform.harness.case import Case
from opconform.harness.compilers.vela.compiler import Vela
from opconform.harness.interfaces import Artifact
from opconform.harness.npu_elementwise import is_npu_operation
from opconform.harness.npus import DEFAULT_NPU
from opconform.plans import load_plan, select_cases


def cpu_seconds(pid: str = "self") -> float:
    """Of a process and all below it, ended or not. Linux only."""
    ticks = sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]))
    children = [
        child for task in Path(f"/proc/{pid}/task").glob("*/children") for child in task.read_text().split()
    ]
    return ticks / os.sysconf("SC_CLK_TCK") + sum(map(cpu_seconds, children))


def answers(vela: Vela, cases: list[Case]) -> tuple[dict[str, object], float]:
    """Each case's bytes and figures or its failure, and the CPU time for one."""
    start = cpu_seconds()
    compiled = vela.compile(cases)
    found = [(c.data, c.metrics) if isinstance(c, Artifact) else (c.cause, c.reason) for c in compiled]
    return dict(zip([case.id for case in cases], found, strict=True)), (cpu_seconds() - start) / len(cases)


def main() -> int:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--compiler", default="vela")
    parser.add_argument("--npu", default=DEFAULT_NPU)
    parser.add_argument("--cases", type=int, default=1000)
    parser.add_argument("--commands", type=int, default=200, help="how many of them the command compiles too")
    arguments = parser.parse_args()

    ids = select_cases(load_plan("nightly"), [], 0)
    random.Random(0).shuffle(ids)
    built = (build_case(spec) for spec in map(parse_case_id, ids) if "large" not in spec.tags)
    cases = [*islice((case for case in built if not is_npu_operation(case.graph)), arguments.cases)]
    warm = Vela(arguments.compiler, arguments.npu, {}, 60)
    command = Vela(arguments.compiler, arguments.npu, {"fast_path": "false"}, 60)

    forwards, _ = answers(warm, cases)
    backwards, warm_seconds = answers(warm, cases[::-1])
    by_command, command_seconds = answers(command, cases[: arguments.commands])
    differing = {name for other in (backwards, by_command) for name in other if other[name] != forwards[name]}
    print(f"{len(cases)} cases in two orders, {len(by_command)} by the command: {len(differing)} differ")
    print(f"CPU time a case: {warm_seconds * 1e3:.2f} ms warm, {command_seconds * 1e3:.0f} ms by the command")
    for name in sorted(differing):
        print(name)
    return bool(differing)


if __name__ == "__main__":
    sys.exit(main())
