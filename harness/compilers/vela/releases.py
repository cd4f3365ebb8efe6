"""Vela's releases, and what each needs around it."""

from dataclasses import dataclass

from packaging.version import Version

PACKAGE = "ethos-u-vela"
RELEASES = (
    *("3.7.0", "3.8.0", "3.9.0", "3.10.0", "3.11.0", "3.12.0"),
    *("4.0.0", "4.0.1", "4.1.0", "4.2.0", "4.3.0", "4.4.0", "4.4.1", "4.5.0"),
    *("5.0.0", "5.1.0", "5.2.0"),
)
"""Those known when this was written. Later ones install too."""
SLOW_TO_INSTALL = ("4.0.0",)
"""It has no wheel, so its C++ core is compiled here."""


@dataclass(frozen=True)
class Needs:
    requirements: tuple[str, ...] = ()
    pythons: str = ""
    build_constraints: tuple[str, ...] = ()


def needs_of(version: Version) -> Needs:
    """Up to 5.1.0 the Python core overflows or raises with NumPy 2, which the metadata does not forbid."""
    if version.release >= (5, 2):
        return Needs()
    numpy, pythons = "numpy==1.26.4", ">=3.10,<3.13"
    if version.release >= (3, 10):
        return Needs((numpy,), pythons, (numpy,))
    pkg_resources = "setuptools<80"
    return Needs((numpy, pkg_resources), pythons, (numpy, pkg_resources))
