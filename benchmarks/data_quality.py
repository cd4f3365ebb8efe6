"""Can a plan's data show a fault?

    python benchmarks/data_quality.py [--plan nightly] [--seed 0] [--op OP]... [--list]

An output is dull if it is constant, or if over 90% of it lies at the ends of its type; the parts of a split
count as one output. A case is dull if any of its outputs is, unless it is tagged `saturating`, which says
that this is its purpose. Exits 1 from 2% on.
"""

import argparse
import sys
from collections import Counter
from collections.abc import Iterator

import numpy as np

from opconform.generators.axes import QUANTIZED
from opconform.generators.build import build_case
from opconform.generators.spec import parse_case_id
from opconform.harness.bench import Setup
from opconform.harness.case import Case
from opconform.harness.graph import TensorSet
from opconform.harness.interfaces import Execution
from opconform.harness.references.reference import Reference
from opconform.plans import load_plan, select_cases

GOAL = 0.02
MOST_SATURATED = 0.9
DULL = ("constant", "saturated")
_BATCH = 100


def quality(case: Case, output_sets: list[TensorSet]) -> str:
    graph = case.graph
    for operator in graph.operators:
        positions = [at for at, index in enumerate(graph.outputs) if index in operator.outputs]
        if not positions:
            continue
        tensor = graph.output_tensors[positions[0]]
        values = np.frombuffer(
            b"".join(outputs[at] for outputs in output_sets for at in positions), tensor.dtype
        )
        if values.size > 1 and (values == values[0]).all():
            return "constant"
        if values.size and tensor.dtype in QUANTIZED:
            limits = np.iinfo(tensor.dtype)
            if ((values == limits.min) | (values == limits.max)).mean() > MOST_SATURATED:
                return "saturated"
    return "varied"


def verdicts(ids: list[str]) -> Iterator[tuple[Case, str, str]]:
    """Each case, what its right outputs are like, and why it has none."""
    setup = Setup()
    reference = Reference(setup.reference, setup.time_limit)
    for first in range(0, len(ids), _BATCH):
        cases = [build_case(parse_case_id(text)) for text in ids[first : first + _BATCH]]
        asked = iter(reference.run([case for case in cases if case.expected is None]))
        for case in cases:
            answer = next(asked) if case.expected is None else Execution(case.expected)
            if not isinstance(answer, Execution):
                yield case, "no reference", answer.reason
            elif (found := quality(case, answer.output_sets)) in DULL and "saturating" in case.tags:
                yield case, "dull on purpose", ""
            else:
                yield case, found, ""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--plan", default="nightly")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--op", action="append", default=[])
    parser.add_argument("--list", action="store_true", help="name each case that is not varied")
    arguments = parser.parse_args()
    tally: Counter[str] = Counter()
    for case, verdict, reason in verdicts(
        select_cases(load_plan(arguments.plan), arguments.op, arguments.seed)
    ):
        tally[verdict] += 1
        if arguments.list and verdict != "varied":
            print(verdict, case.id, reason, sep="\t")
    for verdict, count in tally.most_common():
        print(f"{verdict:16}{count:7}{count / tally.total():8.2%}")
    dull = sum(tally[verdict] for verdict in DULL)
    share = dull / (dull + tally["varied"])
    print(f"\n{share:.2%} are dull, of the cases that have a reference and are not dull on purpose")
    return int(share >= GOAL)


if __name__ == "__main__":
    sys.exit(main())
