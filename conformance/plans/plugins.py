"""Operators that other packages declare."""

from functools import cache

from opconform.generators.catalog import register
from opconform.generators.declaration import Declaration
from opconform.harness.errors import BenchError
from opconform.setups.plugins import OPERATORS, load_plugin, plugins


@cache
def load_operator_plugins() -> None:
    """Each entry point names a `Declaration`, or a list of them."""
    for name in plugins(OPERATORS):
        found = load_plugin(OPERATORS, name)
        for declaration in found if isinstance(found, list | tuple) else [found]:
            if not isinstance(declaration, Declaration):
                raise BenchError(f"the plug-in {name} must name a Declaration or a list of them")
            register(declaration)
