"""A run's folder: run.json, results.jsonl and failures/."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import msgspec
from filelock import FileLock, Timeout
from msgspec import Struct, field

from opconform.harness.bench import Setup
from opconform.harness.errors import UsageError
from opconform.harness.interfaces import Build, Tolerance
from opconform.harness.result import Result

FORMAT = 1
INFO, RESULTS, FAILURES = "run.json", "results.jsonl", "failures"
_LOCK = ".opconform.lock"
_OUR_NAMES = (
    INFO,
    RESULTS,
    FAILURES,
    "SUPPORTED_OPS.md",
    "index.html",
    "junit.xml",
    "matrix.json",
    "matrix.csv",
)


class KnownFaultNote(Struct):
    reason: str
    compilers: list[str] = field(default_factory=list)
    """The run's compilers that the rule is bound to."""
    reached: bool = False
    """The rule is the user's own, and the run held a case that it covers: it should have matched."""


class RunInfo(Struct, kw_only=True):
    format: int = FORMAT
    command: str = "run"
    plan: str = ""
    ops: list[str] = field(default_factory=list)
    """The --op selection; empty for all."""
    seed: int = 0
    selection: str = ""
    """A digest of all selected case ids, before sharding."""
    shard: tuple[int, int] = (1, 1)
    cases: int = 0
    """How many cases this shard holds. Each has one record for each set-up."""
    setups: list[Setup] = field(default_factory=list)
    builds: dict[str, Build] = field(default_factory=dict)
    tolerances: dict[str, Tolerance] = field(default_factory=dict)
    """Both by compiler name."""
    versions: dict[str, str] = field(default_factory=dict)
    known_faults: dict[str, KnownFaultNote] = field(default_factory=dict)
    claims: list[str] = field(default_factory=list)
    started: str = ""
    complete: bool = False
    stopped: str = ""
    """Why an incomplete run ended, where it could say."""


def read_info(folder: Path) -> RunInfo:
    try:
        content = (folder / INFO).read_bytes()
        version = msgspec.json.decode(content, type=dict[str, Any]).get("format")
        if version != FORMAT:
            raise UsageError(f"{folder} has format {version}, and this opconform reads format {FORMAT}")
        return msgspec.json.decode(content, type=RunInfo)
    except OSError as error:
        raise UsageError(f"{folder} is not a run folder: {INFO}: {error.strerror}") from None
    except msgspec.DecodeError as error:
        raise UsageError(f"{folder / INFO} is damaged: {error}") from None


def read_results(folder: Path, record: Any = Result) -> Iterator[Result]:
    """The records, without a last line that a killed run left unfinished. `record` may be a slimmer type."""
    decode = msgspec.json.Decoder(record).decode
    try:
        with (folder / RESULTS).open("rb") as lines:
            for number, line in enumerate(lines, 1):
                try:
                    yield decode(line)
                except msgspec.DecodeError as error:
                    if line.endswith(b"\n") and line.strip():
                        raise UsageError(f"{folder / RESULTS}, line {number}, is damaged: {error}") from None
    except OSError as error:
        raise UsageError(f"{folder} is not a run folder: {RESULTS}: {error.strerror}") from None


def encode_results(results: Iterable[Result]) -> bytes:
    return msgspec.json.Encoder().encode_lines(results)


def write_whole(path: Path, content: bytes | Iterable[bytes]) -> None:
    """Replace a file so that a reader finds the old or the new, never a part."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            file.writelines([content] if isinstance(content, bytes) else content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


class RunWriter:
    """The one writer of a run folder. It refuses a folder that is in use or holds another run."""

    def __init__(self, folder: Path, info: RunInfo, *, resume: bool = False) -> None:
        self.folder, self.info = folder, info
        if not resume and (taken := [name for name in _OUR_NAMES if os.path.lexists(folder / name)]):
            resumable = INFO in taken and info.command == "run"
            hint = "--resume to finish that run, or another --out" if resumable else "another --out"
            raise UsageError(f"{folder} already holds {taken[0]}; give {hint}")
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._lock = FileLock(folder / _LOCK, blocking=False, thread_local=False)
            self._lock.acquire()
        except Timeout:
            raise UsageError(f"another run is writing to {folder}") from None
        except OSError as error:
            raise UsageError(f"cannot write to {folder}: {error.strerror}") from None
        self.save_info()
        (folder / FAILURES).mkdir(exist_ok=True)
        self._results = (folder / RESULTS).open("a+b", buffering=0)
        self._drop_unfinished_line()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._results.close()
        self._lock.release()

    def save_info(self) -> None:
        write_whole(self.folder / INFO, msgspec.json.format(msgspec.json.encode(self.info)) + b"\n")

    def append(self, lines: bytes) -> None:
        """Add records from `encode_results`."""
        rest = memoryview(lines)
        while rest:
            rest = rest[self._results.write(rest) :]

    def rewrite(self, results: Iterable[Result]) -> None:
        """Replace all records at once. `results` may be read from this folder."""
        write_whole(self.folder / RESULTS, (encode_results([result]) for result in results))
        self._results.close()
        self._results = (self.folder / RESULTS).open("a+b", buffering=0)

    def add_files(self, subfolder: str, files: Mapping[str, bytes]) -> None:
        (self.folder / subfolder).mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (self.folder / subfolder / name).write_bytes(content)

    def _drop_unfinished_line(self) -> None:
        with (self.folder / RESULTS).open("rb") as lines:
            self._results.truncate(sum(len(line) for line in lines if line.endswith(b"\n")))
