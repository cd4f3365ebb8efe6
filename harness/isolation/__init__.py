"""Runs code that may die or hang in a long-lived child, so that it costs one case and not the run."""

from opconform.harness.isolation.child import announce, collect_garbage_seldom, die_with_parent
from opconform.harness.isolation.parent import Child, Died, Raised, Reply, Returned, shared_child

__all__ = [
    "Child",
    "Died",
    "Raised",
    "Reply",
    "Returned",
    "announce",
    "collect_garbage_seldom",
    "die_with_parent",
    "shared_child",
]
