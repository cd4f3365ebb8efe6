"""opconform.toml. Each section is checked by the code that uses it."""

from pathlib import Path
from typing import Any, TypeVar

from msgspec import Struct, field

from opconform.harness.errors import UsageError, unknown
from opconform.harness.toml_file import convert, load_toml

T = TypeVar("T")

DEFAULT_PATH = Path("opconform.toml")
SECTIONS = ("compilers", "boards", "fvp", "qemu")


class Config(Struct):
    path: str = str(DEFAULT_PATH)
    content: dict[str, Any] = field(default_factory=dict)

    def section(self, name: str, schema: type[T]) -> T:
        """A section as `schema`; a missing one counts as empty."""
        return convert(self.content.get(name, {}), schema, f"{self.path}, [{name}]")

    def resolve(self, path: str) -> Path:
        """A path written in the file, which is relative to the file."""
        return Path(self.path).parent / Path(path).expanduser()


def load_config(path: Path | None) -> Config:
    if path is None and not DEFAULT_PATH.exists():
        return Config()
    path = path or DEFAULT_PATH
    content = load_toml(path, dict[str, Any])
    for name in content:
        if name not in SECTIONS:
            raise UsageError(f"{path}: {unknown('section', name, SECTIONS)}")
    return Config(str(path.absolute()), content)
