"""Targets by name."""

from opconform.harness.bench import NO_TARGET, Setup
from opconform.harness.errors import choose
from opconform.harness.interfaces import Target
from opconform.setups.config import Config


def target_name(text: str, config: Config) -> str:
    """The usual spelling of a --target value."""
    return choose("target", text, ("sim", NO_TARGET))


def fixed_npu(target: str, config: Config) -> str | None:
    """The NPU of a target that has only one."""
    return None


def open_target(setup: Setup, config: Config) -> Target | None:
    if setup.target == NO_TARGET:
        return None
    from opconform.targets.sim import Sim

    return Sim(setup)
