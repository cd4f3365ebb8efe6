"""Every declared operator: the `OPERATORS` of each module in `operators/`, and those registered."""

import re
from functools import cache
from importlib import import_module
from pkgutil import iter_modules

from opconform.generators import operators as builtin
from opconform.generators.declaration import Declaration
from opconform.harness.errors import UsageError, choose


@cache
def operators() -> dict[str, Declaration]:
    modules = [import_module(f"{builtin.__name__}.{found.name}") for found in iter_modules(builtin.__path__)]
    declared = [declaration for module in modules for declaration in getattr(module, "OPERATORS", ())]
    return {declaration.name: declaration for declaration in sorted(declared, key=lambda d: d.name)}


def register(declaration: Declaration) -> None:
    """Add another package's operator."""
    if not re.fullmatch(r"\w+", declaration.name, re.ASCII):
        raise UsageError(f"the operator name {declaration.name!r} must be letters, digits and underscores")
    if operators().setdefault(declaration.name, declaration) is not declaration:
        raise UsageError(f"the operator {declaration.name} is declared twice")


def find_operator(name: str) -> Declaration:
    """By its name in any letter case."""
    known = operators()
    return known.get(name) or known[choose("operator", name, known)]
