"""Targets by name. A target's modules are imported only when it is chosen."""

import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from opconform.harness.bench import NO_TARGET, Setup
from opconform.harness.errors import BenchError, UsageError, choose
from opconform.harness.interfaces import Target
from opconform.harness.npus import NPUS, U85
from opconform.harness.toml_file import convert
from opconform.setups.config import Config
from opconform.setups.plugins import TARGETS, load_plugin, plugins

if TYPE_CHECKING:
    from opconform.targets.boards.entry import BoardEntry

_FAMILIES = ("U55", "U65", "U85")


def target_name(text: str, config: Config) -> str:
    """The usual spelling of a --target value."""
    boards = _boards(config)
    for name in boards:
        if name.lower() in _BUILT_IN:
            raise UsageError(f"{config.path}: a board cannot be called {name}, which is a built-in target")
    if text.lower() in _BUILT_IN:
        return text.lower()
    return choose("target", text, (*plugins(TARGETS), *boards, *_BUILT_IN))


def fixed_npu(target: str, config: Config) -> str | None:
    """The NPU of a target that has only one."""
    return _board_entry(target, config).npu if target in _boards(config) else None


def open_target(setup: Setup, config: Config) -> Target | None:
    if setup.target in _BUILT_IN:
        return _BUILT_IN[setup.target](setup, config)
    if setup.target in _boards(config):
        return _open_boards(setup, config)
    target = load_plugin(TARGETS, setup.target)(setup)
    if not isinstance(target, Target):
        raise UsageError(f"the plug-in {setup.target} did not give a Target")
    return target


def _open_sim(setup: Setup, config: Config) -> Target:
    from opconform.targets.sim import Sim

    return Sim(setup)


def _open_host(setup: Setup, config: Config) -> Target:
    from opconform.targets.host import Host

    return Host(setup)


def _open_qemu(setup: Setup, config: Config) -> Target:
    from opconform.targets.corstone.qemu import Qemu, QemuSettings
    from opconform.targets.corstone.target import Corstone, family

    if setup.npu in U85:
        raise UsageError(f"qemu has no {setup.npu}; use --target fvp")
    settings = config.section("qemu", QemuSettings)
    image = _for_family(settings.images, family(setup.npu))
    executable = _executable(settings.executable, config)
    if not shutil.which(executable):
        raise BenchError(f"{executable} is not installed; on Debian or Ubuntu: apt install qemu-system-arm")
    machine = Qemu(executable, setup.npu, setup.time_limit)
    target = Corstone(setup, machine, 300, config.resolve(image) if image else None, settings.cases_per_boot)
    target.batch_size = max(32, settings.cases_per_boot)
    return target


def _open_fvp(setup: Setup, config: Config) -> Target:
    from opconform.targets.corstone.fvp import PLATFORMS, Fvp, FvpSettings
    from opconform.targets.corstone.target import Corstone, family

    settings, npu_family = config.section("fvp", FvpSettings), family(setup.npu)
    systems = [system for system, its_family in PLATFORMS if its_family == npu_family]
    if (system := settings.system or systems[0]) not in systems:
        choices = " or ".join(map(str, systems))
        raise UsageError(f"{config.path}, [fvp]: for an {setup.npu}, system must be {choices}, not {system}")
    executable, image = (_for_family(table, npu_family) for table in (settings.executables, settings.images))
    settings.wrapper[:1] = [_executable(word, config) for word in settings.wrapper[:1]]
    macs = int(setup.npu.rpartition("-")[2])
    machine = Fvp(
        PLATFORMS[system, npu_family], executable and _executable(executable, config), settings, macs
    )
    target = Corstone(
        setup, machine, system, config.resolve(image) if image else None, settings.cases_per_boot
    )
    target.shareable, target.batch_size = False, 2 * machine.at_once * settings.cases_per_boot
    return target


def _open_boards(setup: Setup, config: Config) -> Target:
    from opconform.targets.boards import gdb_board, linux_board
    from opconform.targets.boards.entry import each_board
    from opconform.targets.boards.pool import BoardPool

    entry, folder = _board_entry(setup.target, config), Path(config.path).parent.absolute()
    if setup.npu != entry.npu:
        raise UsageError(f"{setup.target} has an {entry.npu}, not an {setup.npu}")
    twins = each_board(setup.target, entry, config.path)
    is_bare = any(twin.gdb for twin in twins.values())
    kind = gdb_board.GdbBoard if is_bare else linux_board.LinuxBoard
    boards = [kind(name, twin, folder, setup.time_limit) for name, twin in twins.items()]
    return BoardPool(
        boards, gdb_board.KINDS if is_bare else linux_board.KINDS, entry.compiler_options(folder)
    )


_BUILT_IN: dict[str, Callable[[Setup, Config], Target | None]] = {
    "sim": _open_sim,
    "qemu": _open_qemu,
    "fvp": _open_fvp,
    "host": _open_host,
    NO_TARGET: lambda setup, config: None,
}


def _boards(config: Config) -> dict[str, Any]:
    return config.section("boards", dict[str, Any])


def _board_entry(name: str, config: Config) -> "BoardEntry":
    from opconform.targets.boards.entry import BoardEntry

    entry = convert(_boards(config)[name], BoardEntry, f"{config.path}, [boards.{name}]")
    entry.npu = choose("NPU", entry.npu, NPUS)
    return entry


def _for_family(table: Mapping[str, str], family: str) -> str | None:
    return {choose("NPU family", key, _FAMILIES): value for key, value in table.items()}.get(family)


def _executable(text: str, config: Config) -> str:
    """A bare name is sought on PATH."""
    return str(config.resolve(text)) if "/" in text else text
