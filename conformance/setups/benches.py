"""From set-ups to benches that are ready to work."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from importlib import metadata
from platform import python_version

from msgspec import structs

from opconform.harness.bench import Bench, Setup
from opconform.harness.errors import UsageError
from opconform.harness.known_answer import prove_bench
from opconform.harness.references.faults import reference_version
from opconform.harness.references.kernels import other_reference
from opconform.harness.references.reference import Reference
from opconform.harness.run_folder import RunInfo
from opconform.setups.compilers import open_compiler
from opconform.setups.config import Config
from opconform.setups.targets import open_target


@contextmanager
def open_benches(setups: Sequence[Setup], config: Config, *, prove: bool = True) -> Iterator[list[Bench]]:
    """A bench for each set-up. With `prove`, each has passed the known-answer case."""
    with ExitStack() as stack:
        targets = {}
        benches = []
        for setup in setups:
            place = (setup.target, setup.npu)  # Compilers share it: a board can be opened only once.
            if place not in targets:
                targets[place] = target = open_target(setup, config)
                if target:
                    stack.callback(target.close)
            target = targets[place]
            needed = dict(target.compiler_options) if target else {}
            for name in needed.keys() & setup.options:
                if needed[name].lower() != setup.options[name].lower():
                    raise UsageError(f"{setup.target} needs {name}={needed[name]}, not {setup.options[name]}")
            compiler = open_compiler(structs.replace(setup, options=setup.options | needed), config)
            stack.callback(compiler.close)
            if target and compiler.kind not in target.kinds:
                raise UsageError(f"the target {setup.target} cannot run what {setup.compiler} makes")
            benches.append(Bench(setup, compiler, target, Reference(setup.reference, setup.time_limit)))
        for bench in benches if prove else ():
            prove_bench(bench)
        yield benches


def describe(benches: Sequence[Bench], command: str) -> RunInfo:
    """The start of a run's record: its set-ups and the version of every tool involved."""
    versions = {name: metadata.version(name) for name in ("opconform", "numpy")}
    versions["python"] = python_version()
    for bench in benches:
        for reference in (bench.setup.reference, other_reference(bench.setup.reference)):
            versions[reference] = reference_version(reference)
        versions |= bench.target.versions() if bench.target else {}
    return RunInfo(
        command=command,
        setups=[bench.setup for bench in benches],
        builds={bench.setup.compiler: bench.compiler.build for bench in benches},
        tolerances={bench.setup.compiler: bench.compiler.tolerance for bench in benches},
        versions=versions,
        started=datetime.now(UTC).isoformat(timespec="seconds"),
    )
