"""Users' TOML files, read into typed structures with errors that name the file and the key."""

import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from opconform.harness.errors import UsageError, unknown

T = TypeVar("T")

MAX_TOML_BYTES = 4 * 2**20


class Table(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    """Base of every table that users write, so that a misspelt key is an error."""


def load_toml(path: Path, schema: type[T]) -> T:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_TOML_BYTES + 1)
        if len(data) > MAX_TOML_BYTES:
            raise UsageError(f"{path}: larger than the limit of {MAX_TOML_BYTES // 2**20} MiB")
        content = tomllib.loads(data.decode("utf-8-sig"))
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path}: not UTF-8 text, which TOML must be") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path}: not valid TOML: {error}") from None
    return convert(content, schema, str(path))


def convert(content: object, schema: type[T], origin: str) -> T:
    """Check parsed TOML against `schema`; `origin` starts the error message."""
    try:
        return msgspec.convert(content, schema)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at ")
        if key := re.search(r"unknown field `(.*)`", problem):
            problem = str(unknown("key", key[1], _keys(msgspec.json.schema(schema))))
        where = f" in {place.strip('`$.')}" if place else ""
        raise UsageError(f"{origin}{where}: {problem}") from None


def _keys(json_schema: dict[str, Any]) -> Iterator[str]:
    for table in json_schema.get("$defs", {}).values():
        yield from table.get("properties", ())
