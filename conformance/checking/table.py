"""What `check` prints of one model on one NPU: a column of layers for each compiler, then the reasons."""

from collections.abc import Iterator, Mapping, Sequence

from rich.text import Text

from opconform.checking.verdict import metrics_of
from opconform.harness.failure_folder import describe_tensor
from opconform.harness.patterns.rule import counted
from opconform.harness.result import RIGHT, Outcome, Result
from opconform.reports.columns import target_meaning
from opconform.reports.terminal import plain
from opconform.subjects.lines import say, say_table, style_of
from opconform.tracing.activations import name_layers
from opconform.tracing.examination import Examination, real_error

_METRICS = {"arena_bytes": "arena bytes", "flash_bytes": "flash bytes", "cycles": "estimated NPU cycles"}


def print_heading(examinations: Sequence[Examination]) -> None:
    whole = examinations[0].whole
    case = whole.case
    say(f"{case.id}: {counted(len(case.graph.operators), 'layer')}, for {whole.result.npu}", "bold")
    for target in dict.fromkeys(
        found.whole.result.target for found in examinations if found.whole.bench.target
    ):
        against = "the given outputs" if case.expected else whole.result.reference
        samples = counted(len(case.input_sets), "sample")
        say(f"{samples} against {against} on {target}: {target_meaning(target)}", "dim")


def print_layers(examinations: Sequence[Examination], claims: Sequence[str]) -> None:
    first = examinations[0]
    graph = first.whole.case.graph
    measured = [found for found in examinations if found.whole.bench.compiler.build.core]
    names = ["compiled earlier" if graph.is_compiled else _title(found) for found in measured]
    rows = [
        [
            plain(text, "bold")
            for text in ("layer", "operator", "output", *names, *(f"{c} claims" for c in claims))
        ]
    ]
    for position, operator in enumerate(graph.operators):
        output = describe_tensor(graph.tensors[operator.outputs[0]]) if operator.outputs else ""
        layers = [found.layers[position] for found in measured]
        rows.append(
            [plain(text) for text in (str(position), operator.name, output)]
            + [_cell(layer.result, layer.real_error) for layer in layers]
            + [_claim(first.layers[position].result, name) for name in claims]
        )
    wholes = [_cell(found.whole.result, real_error(found.whole)) for found in measured]
    rows.append(
        [
            Text(),
            plain("whole model", "bold"),
            Text(),
            *wholes,
            *(_claim(first.whole.result, c) for c in claims),
        ]
    )
    for key, title in _METRICS.items():
        figures = [metrics_of(found).get(key) for found in measured]
        if any(figure is not None for figure in figures):
            cells = [plain(_figure(figure, figures[0])) for figure in figures]
            rows.append([Text(), plain(title), Text(), *cells, *(Text() for _ in claims)])
    say()
    say_table(rows)
    say()


def _title(found: Examination) -> str:
    name, version = found.whole.result.compiler, found.whole.bench.compiler.build.version
    return name if "@" in name else f"{name} {version}".strip()


def _cell(result: Result, real: float | None) -> Text:
    size = f"{result.max_diff:.6g}" if result.max_diff is not None else "?"
    if isinstance(result.max_diff, int) and real is not None:
        size += f" ({real:.3g} in real units)"
    if result.outcome in RIGHT:
        verdict = f"within {size}" if result.max_diff else "exact"
    elif result.outcome is Outcome.MISMATCH:
        verdict = f"WRONG by {size}"
    else:
        verdict = result.outcome.upper() if result.failed else result.outcome
    return plain(f"{(result.placement or '-').upper():5} {verdict}", style_of(result))


def _claim(result: Result, name: str) -> Text:
    if name not in result.claims:
        return plain("-")
    if result.claims[name].claimed:
        return plain("NPU", "green")
    return plain("CPU" if result.layer is not None else "not all NPU", "yellow")


def _figure(figure: int | None, first: int | None) -> str:
    if figure is None:
        return "-"
    return f"{figure:,}" + (f" ({figure / first - 1:+.1%})" if first and figure != first else "")


def print_reasons(found: Examination, prefix: str) -> None:
    """Layers with the same thing to say share a paragraph."""
    whole = found.whole.result
    paragraphs: dict[tuple[str, ...], list[int]] = {}
    for position, layer in enumerate(found.layers):
        lines = tuple(_lines_of(layer.result, whole))
        if lines:
            paragraphs.setdefault(lines, []).append(position)
    for lines, positions in paragraphs.items():
        operators = ", ".join(dict.fromkeys(whole.ops[position] for position in positions))
        say(f"{prefix}{name_layers(positions)} ({operators})", "bold")
        for line in lines:
            say(f"    {line}")
    own = [
        f"on the CPU, added by the compiler: {cpu.op}: {cpu.reason}"
        for cpu in whole.cpu_operators
        if cpu.index is None
    ]
    if whole.outcome not in RIGHT and (found.whole.bench.target or whole.outcome is not Outcome.UNCHECKED):
        own.append(f"{whole.outcome}{' (flaky)' * whole.flaky}: {whole.reason}")
    if own or whole.notes:
        say(f"{prefix}whole model", "bold")
        for line in (*own, *whole.notes):
            say(f"    {line}")


def _lines_of(result: Result, whole: Result) -> Iterator[str]:
    for cpu in result.cpu_operators:
        yield f"on the CPU: {cpu.reason}"
    if result.outcome not in RIGHT and (result.failed or result.reason != whole.reason):
        yield f"{result.outcome}: {result.reason}"
    if result.known_fault:
        yield f"a known fault: {result.known_fault}"
    yield from result.notes
    for name, verdict in result.claims.items():
        yield from (f"on the CPU by {name}'s rule {rule}" for rule in verdict.broken_rules)


def print_known_faults(names: Mapping[str, str]) -> None:
    for name, reason in names.items():
        say(f"known fault {name}: {reason}")
