"""Makes a warm Vela forget each model. It runs in Vela's process, and imports nothing of opconform.

The Python core keeps encoded weights, addresses and identities in globals, which would leak into the
next model's bytes. They differ by release and by fork, so all are found by inspection, none by name.
"""

import re
import sys
from collections.abc import Callable
from enum import Enum
from typing import Any


def snapshot(pattern: str) -> Callable[[], None]:
    """A function that returns the modules that match `pattern`, and their classes, to their present state."""
    modules = [module for name, module in sys.modules.items() if re.match(pattern, name)]
    classes = [
        value
        for module in modules
        for value in vars(module).values()
        if isinstance(value, type) and value.__module__ == module.__name__ and not issubclass(value, Enum)
    ]
    attributes = [(owner, vars(owner), dict(vars(owner))) for owner in (*modules, *classes)]
    values = {
        id(value): getattr(value, "__func__", value)  # Static and class methods wrap their function.
        for _, _, saved in attributes
        for name, value in saved.items()
        if not name.startswith("__")
    }.values()
    containers = [(value, value.copy()) for value in values if isinstance(value, dict | list | set)]
    caches = [value.cache_clear for value in values if hasattr(type(value), "cache_clear")]

    def restore() -> None:
        for owner, live, saved in attributes:
            if _differs(live, saved):
                for name in saved.keys() & live.keys():
                    if live[name] is not saved[name]:
                        setattr(owner, name, saved[name])
                saved.update(live)  # New names are lazy imports, which must stay.
        for container, content in containers:
            if _differs(container, content):
                container.clear()
                (container.extend if isinstance(container, list) else container.update)(content)
        for clear in caches:
            clear()

    return restore


def _differs(live: Any, saved: Any) -> bool:
    try:
        return bool(live != saved)
    except ValueError:  # Arrays that are not the same object have no single truth.
        return True
