"""The claims that ship with opconform, and users' own files."""

from pathlib import Path

from opconform.harness.claims import Claims, OperatorVerdict, read_claims
from opconform.harness.errors import choose

__all__ = ["Claims", "OperatorVerdict", "load_claims", "shipped_claims"]


def shipped_claims() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}


def load_claims(name_or_path: str | Path) -> Claims:
    """Shipped claims by name, or a file. Raises `UsageError` for any mistake in either."""
    path, shipped = Path(name_or_path), shipped_claims()
    is_shipped = str(name_or_path).lower() in map(str.lower, shipped)
    if not is_shipped and (path.suffix or path.parent != Path() or path.is_file()):
        return read_claims(path)
    return read_claims(shipped[choose("claims", str(name_or_path), shipped)])
