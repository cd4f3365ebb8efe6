"""The portable C runner, and the host's side of its protocol."""

from pathlib import Path

PORTABLE = Path(__file__).parent / "portable"
"""The sources that go into a board's firmware."""
