"""Does a plan notice single faults in compiled programs?

    python benchmarks/mutation.py [--list] [--plan smoke] [--npu ethos-u55-128] [--seed 0] [--op OP]...

A mutant is one kind of fault in the code for one operator. It is planted in that operator's passing cases,
in one NPU operation of each, until a case fails. It is excluded only if every place where it could be
planted is shown to be equivalent. Exits 1 if under 95% of the others are caught.
"""

import argparse
import sys
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from random import Random

from msgspec import structs
from mutation_faults import FAULTS, Site, plant, sites
from mutation_proofs import why_equivalent

from opconform.generators.build import build_case
from opconform.generators.spec import parse_case_id
from opconform.harness.bench import Bench, Setup
from opconform.harness.case import Case
from opconform.harness.interfaces import Artifact
from opconform.harness.judge import judge
from opconform.harness.npus import DEFAULT_NPU, U55_U65
from opconform.harness.result import Outcome
from opconform.harness.tflite import read_model
from opconform.plans import load_plan, select_cases
from opconform.setups.benches import open_benches
from opconform.setups.config import Config

GOAL = 0.95
SEQUENCES = "(sequences)"


@dataclass
class Program:
    case: Case
    artifact: Artifact
    sites: list[Site]


@dataclass
class Verdict:
    planted: int = 0
    caught_by: str | None = None
    proofs: Counter[str] = field(default_factory=Counter)


def passing_programs(ids: list[str], bench: Bench) -> dict[str, list[Program]]:
    programs = defaultdict(list)
    for first in range(0, len(ids), 200):
        for trial in judge([build_case(parse_case_id(text)) for text in ids[first : first + 200]], [bench]):
            if trial.result.outcome is Outcome.PASS:
                case = structs.replace(trial.case, expected=trial.expected.output_sets)
                places = list(sites(read_model(trial.compiled.data), bench.setup.npu))
                operator = SEQUENCES if len(case.params) > 1 else case.params[0]["op"]
                programs[operator].append(Program(case, trial.compiled, places))
    return programs


def list_mutants(programs: dict[str, list[Program]]) -> dict[str, list[str]]:
    """The kinds of fault that each operator's programs have a place for."""
    random = Random(0)
    return {
        operator: [
            kind
            for kind, fault in FAULTS.items()
            if any(fault(site, random) for program in programs[operator] for site in program.sites)
        ]
        for operator in sorted(programs)
    }


def hunt(kind: str, programs: list[Program], bench: Bench) -> Verdict:
    verdict = Verdict()
    for program in programs:
        random = Random(f"{kind} {program.case.id}")
        for site in random.sample(program.sites, len(program.sites)):
            if (change := FAULTS[kind](site, random)) is None:
                continue
            if proof := why_equivalent(site, change):
                verdict.proofs[proof] += 1
                continue
            verdict.planted += 1
            (trial,) = judge(
                [program.case], [bench], [structs.replace(program.artifact, data=plant(site, change))]
            )
            if trial.result.outcome in (Outcome.MISMATCH, Outcome.FAULT):
                verdict.caught_by = program.case.id
                return verdict
            break
    return verdict


def report(verdicts: dict[tuple[str, str], Verdict]) -> float:
    tally = defaultdict(Counter)
    for (kind, operator), verdict in sorted(verdicts.items()):
        state = "caught" if verdict.caught_by else "missed" if verdict.planted else "equivalent"
        tally[kind][state] += 1
        if state == "missed":
            print(f"missed      {kind} in {operator}, planted in {verdict.planted} cases")
        elif state == "equivalent":
            print(f"equivalent  {kind} in {operator}: {'; '.join(verdict.proofs)}")
    tally["all"] = total = sum(tally.values(), Counter())
    print(f"\n{'kind':26}{'caught':>8}{'missed':>8}{'equivalent':>12}")
    for kind, counts in tally.items():
        print(f"{kind:26}{counts['caught']:8}{counts['missed']:8}{counts['equivalent']:12}")
    share = total["caught"] / (total["caught"] + total["missed"])
    print(f"\ncaught {share:.1%} of the mutants that are not shown to be equivalent")
    return share


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--list", action="store_true", help="only list the mutants")
    parser.add_argument("--plan", default="smoke")
    parser.add_argument("--npu", default=DEFAULT_NPU, choices=U55_U65)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--op", action="append", default=[])
    arguments = parser.parse_args()
    ids = select_cases(load_plan(arguments.plan), arguments.op, arguments.seed)
    with open_benches([Setup(npu=arguments.npu)], Config()) as (bench,):
        programs = passing_programs(ids, bench)
        mutants = list_mutants(programs)
        for operator, kinds in mutants.items():
            print(f"{operator} ({len(programs[operator])} cases): {', '.join(kinds)}")
        print(f"{sum(map(len, mutants.values()))} mutants\n", flush=True)
        if arguments.list:
            return 0
        verdicts = {
            (kind, op): hunt(kind, programs[op], bench) for op, kinds in mutants.items() for kind in kinds
        }
    return int(report(verdicts) < GOAL)


if __name__ == "__main__":
    sys.exit(main())
