"""How opconform.toml describes a compiler."""

from typing import Annotated

from msgspec import Meta, field

from opconform.harness.toml_file import Table

RELEASE = r"\d+(?:\.\d+)*"

Arguments = Annotated[list[str], Meta(min_length=1)]


class _ToleranceTable(Table):
    steps: Annotated[int, Meta(ge=1)]
    reason: Annotated[str, Meta(min_length=1)]


class CompilerTable(Table):
    """[compilers.NAME]. That of a built-in compiler has only `options`."""

    options: dict[str, str | int] = field(default_factory=dict)
    command: Arguments | str | None = None
    output: str = "compiled.tflite"
    version: Arguments | Annotated[str, Meta(pattern=f"^{RELEASE}$")] = "0"
    refusal: str | None = None
    tolerance: _ToleranceTable | None = None
    known_faults_of: str | None = None
