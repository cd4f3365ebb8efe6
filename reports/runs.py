"""Run folders, read once and merged."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from opconform.harness.bench import Setup
from opconform.harness.interfaces import Build, Tolerance
from opconform.harness.patterns.rule import counted, listing
from opconform.harness.records import Condenser
from opconform.harness.result import Outcome
from opconform.harness.run_folder import INFO, RunInfo, read_info, read_results
from opconform.reports.columns import Column, column_of
from opconform.reports.sheet import Sheet

_INCIDENTAL = ("python", "numpy")
"""Versions that differ between machines and change no result."""


@dataclass
class Runs:
    folders: list[Path]
    infos: list[RunInfo]
    sheets: list[Sheet]
    gaps: list[str]
    """Why the results are not all that they should be. Every report starts with these."""

    @property
    def versions(self) -> list[tuple[str, str]]:
        """Of every tool but the compilers."""
        found = {item for info in self.infos for item in info.versions.items()}
        for info in self.infos:
            for compiler, build in info.builds.items():
                details = [item for item in build.details.items() if item[0] not in _INCIDENTAL]
                core = [("core", build.core)] if build.core != compiler.partition("@")[0] else []
                found |= {(f"{compiler.partition('@')[0]} {name}", value) for name, value in core + details}
        return sorted(item for item in found if item[0] not in _INCIDENTAL)

    @property
    def scope(self) -> str:
        """What was run, such as `plan nightly, seed 0`."""
        return "; ".join(sorted(set(map(_scope, self.infos))))


def load_runs(folders: Iterable[Path], condense: Condenser | None = None) -> Runs:
    """A folder that is no run itself stands for the runs in it, as downloaded shards are."""
    found = list({run.resolve(): run for folder in folders for run in _runs_in(folder)}.values())
    infos = [read_info(folder) for folder in found]
    condense = condense or Condenser()
    sheets: dict[Column, Sheet] = {}
    gaps = list(_missing_shards(infos))
    for folder, info in zip(found, infos, strict=True):
        own = {(s.compiler, s.npu, s.target): _sheet(sheets, s, info) for s in info.setups}
        firsts = 0
        for result in read_results(folder):
            key = (result.compiler, result.npu, result.confirms or result.target)
            if key not in own:
                setup = Setup(compiler=key[0], npu=key[1], target=key[2], reference=result.reference)
                own[key] = _sheet(sheets, setup, info)
            if result.folder:
                result.folder = str(folder / result.folder)
            own[key].add(condense(result))
            firsts += not result.confirms
        gaps += _unfinished(info, firsts)
    ordered = sorted(sheets.values(), key=lambda sheet: sheet.column.order)
    errors = [r.reason for sheet in ordered for r in sheet.records if r.outcome is Outcome.ERROR]
    if errors:
        gaps.append(f"The bench failed on {counted(len(errors), 'result')}, such as: {min(errors)}")
    return Runs(found, infos, ordered, sorted(set(gaps)))


def _runs_in(folder: Path) -> list[Path]:
    inside = [] if (folder / INFO).exists() else sorted(path.parent for path in folder.glob(f"*/{INFO}"))
    return inside or [folder]


def _sheet(sheets: dict[Column, Sheet], setup: Setup, info: RunInfo) -> Sheet:
    build = _build(setup, info)
    column = column_of(setup, build)
    return sheets.setdefault(column, Sheet(column, build, info.tolerances.get(setup.compiler, Tolerance())))


def _build(setup: Setup, info: RunInfo) -> Build:
    return info.builds.get(setup.compiler, Build("", ""))


def _scope(info: RunInfo) -> str:
    what = f"plan {Path(info.plan).name}" if info.command == "run" else f"opconform {info.command}"
    only = f", only {listing(sorted(info.ops))}" if info.ops else ""
    return what if info.command == "check" else f"{what}{only}, seed {info.seed}"


def _missing_shards(infos: Sequence[RunInfo]) -> Iterator[str]:
    present = defaultdict(set)
    for info in infos:
        for setup in info.setups:
            present[_scope(info), info.shard[1], info.selection, column_of(setup, _build(setup, info))].add(
                info.shard[0]
            )
    for (scope, total, _, _), shards in present.items():
        if missing := [str(index) for index in range(1, total + 1) if index not in shards]:
            which = f"Shards {listing(missing)}" if len(missing) > 1 else f"Shard {missing[0]}"
            yield f"{which} of {total} {'are' if len(missing) > 1 else 'is'} missing ({scope})."


def _unfinished(info: RunInfo, results: int) -> Iterator[str]:
    expected = info.cases * len(info.setups)
    if not info.complete or results < expected or not (results or info.shard[1] > 1):
        what = "The run" if info.shard[1] == 1 else f"Shard {info.shard[0]} of {info.shard[1]}"
        held = f"{results:,} of {counted(expected, 'result')}" if expected else counted(results, "result")
        yield f"{what} did not finish: it holds {held}" + (f" ({info.stopped})." if info.stopped else ".")
