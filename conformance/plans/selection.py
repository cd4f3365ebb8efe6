"""From a plan to the ids of its cases."""

import signal
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import accumulate, chain, islice, product, repeat, zip_longest
from math import prod
from multiprocessing import get_context
from typing import Any

from opconform.generators.axes import Values, value_text
from opconform.generators.catalog import find_operator
from opconform.generators.declaration import Declaration, Declined
from opconform.generators.draw import Draw
from opconform.generators.nodes import Node, resolve
from opconform.generators.sequences import ANYWHERE, Step, draw_sequence
from opconform.generators.solver import Domains
from opconform.generators.spec import CaseSpec, is_large, parse_case_id
from opconform.generators.sweep import Sweep
from opconform.harness.errors import UsageError
from opconform.harness.isolation import die_with_parent
from opconform.plans.plan import (
    MAX_CASES,
    Listed,
    Plan,
    SequenceTable,
    SweepTable,
    as_list,
    chosen,
    narrowed,
    step_table,
)

_SEEDS = 10_000
_LEAST_CASES_PER_ROUND = 50
_CASES_WORTH_PROCESSES = 10_000


def select_cases(plan: Plan, ops: Sequence[str] = (), seed: int = 0, processes: int = 1) -> list[str]:
    """Distinct ids: a case of every operator, then the limits, then the rest evenly mixed.

    With `ops`, those of the whole plan's cases that hold one of these operators.
    """
    wanted = {find_operator(name).name for name in ops}
    if _checked_size(plan) < _CASES_WORTH_PROCESSES or wanted:
        processes = 1
    swept = [
        (number, declaration.name)
        for number, sweep in enumerate(plan.sweep)
        for declaration in chosen(plan, sweep)
        if not wanted or declaration.name in wanted
    ]
    with _mapper(processes) as each:
        sweeps = each(partial(_sweep_ids, plan, seed), swept)
        sequences = each(partial(_sequence_ids, plan, wanted, seed), range(len(plan.sequence)))
        firsts: dict[str, str] = {}
        limits: list[list[str]] = []
        rest: list[list[str]] = []
        for (_, name), (ordinary, at_limits) in zip(swept, sweeps, strict=True):
            rest.append(ordinary)
            limits.append(at_limits)
            if found := ordinary or at_limits:
                firsts.setdefault(name, found[0])
        rest += sequences
    given = [parse_case_id(text) for text in plan.cases]
    limits.append([spec.id for spec in given if not wanted or wanted.intersection(spec.ops)])

    in_turn = (case for turn in zip_longest(*limits) for case in turn if case)
    ids = list(dict.fromkeys(chain(firsts.values(), in_turn, _evenly_mixed(rest))))
    if not ids:
        holding = f" that holds {' or '.join(sorted(wanted))}" if wanted else ""
        raise UsageError(f"the plan {plan.name} has no case{holding}")
    return ids


@contextmanager
def _mapper(processes: int) -> Iterator[Callable[..., Iterator[Any]]]:
    """`map`, in so many forks of this process. They know the operators of other packages already."""
    if processes == 1:
        yield map
        return
    pool = ProcessPoolExecutor(processes, get_context("fork"), _leave_ending_to_the_parent)
    try:
        yield pool.map
    finally:
        pool.shutdown(cancel_futures=True)


def _leave_ending_to_the_parent() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    die_with_parent()


def _checked_size(plan: Plan) -> int:
    size = 0
    for size in accumulate(_estimated_sizes(plan)):
        if size > MAX_CASES:
            raise UsageError(f"the plan {plan.name} asks for too many cases; the limit is {MAX_CASES:,}")
    return size


def _estimated_sizes(plan: Plan) -> Iterator[int]:
    for sweep in plan.sweep:
        # A cover of pairs needs a row for each pair of its two longest axes.
        longest = sorted(len(as_list(listed)) for listed in (plan.axes | sweep.axes).values())[-2:]
        rows = prod(longest) if sweep.ordinary == "pairs" else max(longest, default=1)
        yield sweep.rounds * len(chosen(plan, sweep)) * max(rows, _LEAST_CASES_PER_ROUND)
    for sequence in plan.sequence:
        yield sequence.cases or sequence.rounds * prod(
            len(chosen(plan, step_table(s))) for s in sequence.steps
        )


def _evenly_mixed(groups: list[list[str]]) -> list[str]:
    """Any prefix holds about the same share of each group."""
    placed = [((at + 0.5) / len(group), case) for group in groups for at, case in enumerate(group)]
    return [case for _, case in sorted(placed)]


def _spec_id(nodes: tuple[Node, ...], options: dict[str, Listed], draw: Draw) -> str:
    drawn = {name.lower(): value_text(draw.choice(as_list(listed))) for name, listed in options.items()}
    return CaseSpec(nodes, draw.integer(0, _SEEDS - 1), drawn).id


def _ids(
    declaration: Declaration, rows: Iterable[Values], options: dict[str, Listed], draw: Draw
) -> list[str]:
    return [_spec_id((Node(declaration.name, declaration.essential(row)),), options, draw) for row in rows]


def _sweep_ids(plan: Plan, seed: int, place: tuple[int, str]) -> tuple[list[str], list[str]]:
    """One operator's cases in one sweep: those that cover its values, and those at its limits."""
    number, name = place
    sweep, declaration = plan.sweep[number], find_operator(name)
    domains = narrowed(declaration, plan.axes, sweep.axes)
    if domains is None:
        return [], []
    draw = Draw(seed, "sweep", number, name)
    covering = _ids(declaration, _swept_rows(declaration, domains, sweep, draw), sweep.options, draw)
    return covering, _ids(declaration, _limit_rows(declaration, domains, sweep), sweep.options, draw)


def _swept_rows(declaration: Declaration, domains: Domains, table: SweepTable, draw: Draw) -> list[Values]:
    sweep = Sweep(declaration, domains, draw)
    if domains and not sweep.default_row():  # Or each pair would be tried in vain.
        return []
    rows: list[Values] = []
    for _ in range(table.rounds if table.ordinary != "none" else 0):
        plain = table.ordinary == "defaults"
        rows += sweep.default_row() if plain else sweep.ordinary_rows(pairs=table.ordinary == "pairs")
    if table.unusual != "none":
        rows += sweep.unusual_rows(pairs=table.unusual == "pairs")
    if domains:  # A user's own sizes can pass the limit on tensors.
        rows = [row for row in rows if _resolves(declaration, row, large=True)]
    return draw.shuffled(rows)


def _limit_rows(declaration: Declaration, domains: Domains, table: SweepTable) -> Iterator[Values]:
    if table.limits == "none":
        return
    rare = [{axis.name: value} for axis in declaration.axes for value in axis.rare]
    for values in declaration.slow_limits if table.limits == "slow" else (*declaration.limits, *rare):
        row = declaration.settle(values)
        allowed = all(row[name] in domain for name, domain in domains.items())
        if table.limits == "small":
            allowed &= not any(row[axis.name] in axis.rare for axis in declaration.axes)
        if allowed and _resolves(declaration, row, large=table.limits != "small"):
            yield row


def _resolves(declaration: Declaration, row: Values, *, large: bool) -> bool:
    try:
        (resolved,) = resolve([Node(declaration.name, row)])
    except Declined:
        return False
    return large or not is_large(resolved)


def _sequence_ids(plan: Plan, wanted: set[str], seed: int, number: int) -> list[str]:
    return list(_drawn_sequences(plan, plan.sequence[number], wanted, f"{seed}/sequence/{number}"))


def _drawn_sequences(plan: Plan, table: SequenceTable, wanted: set[str], key: str) -> Iterator[str]:
    candidates = [_steps_at(plan, table, position) for position in range(len(table.steps))]
    if not all(candidates):
        return
    dealer = Draw(key)
    combinations: Iterable[Sequence[Step]]
    if table.cases is None:
        combinations = dealer.shuffled(list(product(*candidates)) * table.rounds)
    else:
        # Dealt from a shuffled pack for each step, so that every operator gets its turn.
        packs = [chain.from_iterable(map(dealer.shuffled, repeat(steps))) for steps in candidates]
        combinations = islice(zip(*packs, strict=True), table.cases)
    for number, steps in enumerate(combinations):
        if not wanted or any(step.declaration.name in wanted for step in steps):
            draw = Draw(key, number)
            if resolved := draw_sequence(steps, draw, large=table.large, default_share=table.defaults):
                yield _spec_id(tuple([step.node for step in resolved]), table.options, draw)


def _steps_at(plan: Plan, table: SequenceTable, position: int) -> list[Step]:
    step = step_table(table.steps[position])
    source, other = step.links(position)
    return [
        Step(declaration, source, other, step.keep, step.same_shape, domains, step.unusual)
        for declaration in chosen(plan, step)
        if not declaration.stands_alone and (declaration.other_shape or other in (None, ANYWHERE))
        if (domains := narrowed(declaration, plan.axes, table.axes, step.axes)) is not None
    ]
