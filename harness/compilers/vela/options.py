"""Vela's options, from opconform's names to its command line. Each build says which it has."""

import configparser
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from opconform.harness.compilers.vela.installation import Description
from opconform.harness.errors import UsageError, choose

FAST_PATH = "fast_path"
"""opconform's own option: `false` starts the `vela` command for each case."""
CONFIG_COPY = "config.ini"
MEMORY_OPTIONS = ("memory_mode", "system_config", "arena_cache_size", "config")

_ARM_CONFIG = "Arm/vela.ini"
_SECTIONS = {"system_config": "System_Config.", "memory_mode": "Memory_Mode."}
_DEDICATED = ("Dedicated_Sram_384KB", "Dedicated_Sram")
_VELA_DEFAULTS = {
    "ethos-u55": ("Ethos_U55_High_End_Embedded", "Shared_Sram"),
    "ethos-u65": ("Ethos_U65_Client_Server", *_DEDICATED),
    "ethos-u85": ("Ethos_U85_SYS_DRAM_Mid", *_DEDICATED),
}
# These choose the NPU, the core or the output, or compile nothing.
_NOT_OFFERED = (
    "accelerator_config",
    "debug_force",
    "output_",
    "help",
    "version",
    "api_",
    "list_",
    "supported_",
)
_MOST_CONFIG_BYTES = 2**20


@dataclass(frozen=True, eq=False)
class Invocation:
    """One way to call Vela."""

    options: dict[str, str]
    """In Vela's spelling, for the record."""
    flags: tuple[str, ...]
    config: str | None
    """The text of the user's own configuration file, if there is one."""

    def arguments(self, config_name: str) -> tuple[str, ...]:
        return self.flags if self.config is None else (*self.flags, f"--config=./{config_name}")

    @property
    def config_digest(self) -> str:
        return hashlib.sha256((self.config or "").encode()).hexdigest()[:16]


def option_names(vela: Description) -> list[str]:
    names = (flag[2:].replace("-", "_") for flag in vela.options)
    return [FAST_PATH, *(name for name in names if not name.startswith(_NOT_OFFERED))]


def invocation(vela: Description, npu: str, options: Mapping[str, str]) -> Invocation:
    """Raises `UsageError` for a wrong name or value."""
    checked = {}
    for typed, value in options.items():
        name = choose("Vela option", typed, option_names(vela))
        checked[name] = _checked_value(vela, name, value)

    filled, own_config = dict(checked), None
    if checked.keys() & {"config", *_SECTIONS}:
        # Vela knows named modes only from a file, and with a file it needs both names.
        path = checked.get("config", _ARM_CONFIG)
        if path in vela.configs:  # As for Vela, these names outrank files.
            filled["config"], text = path, vela.configs[path]
        else:
            text = own_config = _read_config(path)
            filled.pop("config", None)
        filled |= _section_names(path, text, npu, checked)
        checked |= {name: filled[name] for name in checked.keys() & _SECTIONS}

    flags = [f"--accelerator-config={npu}"]
    for name, value in sorted(filled.items()):
        flag = _flag(name)
        if name != FAST_PATH and (vela.options[flag][0] or value == "true"):
            flags.append(f"{flag}={value}" if vela.options[flag][0] else flag)
    return Invocation(checked, tuple(flags), own_config)


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _checked_value(vela: Description, name: str, value: str) -> str:
    takes_value, choices = vela.options.get(_flag(name), (False, []))
    if name == "arena_cache_size" and not value.isdecimal():
        raise UsageError(f"arena_cache_size must be a number of bytes, not {value!r}")
    if takes_value and not choices:
        return value
    return choose(f"value for {name}", value, choices or ("true", "false"))


def _read_config(path: str) -> str:
    """Without the byte-order mark and the line ends that Vela's two parsers would trip over."""
    try:
        with Path(path).expanduser().open(encoding="utf-8-sig") as file:
            text = file.read(_MOST_CONFIG_BYTES + 1)
    except OSError as error:
        raise UsageError(f"cannot read the Vela configuration {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"the Vela configuration {path} is not UTF-8 text") from None
    if len(text) > _MOST_CONFIG_BYTES:
        raise UsageError(f"the Vela configuration {path} is over the limit of 1 MiB")
    return text


def _section_names(path: str, text: str, npu: str, chosen: Mapping[str, str]) -> dict[str, str]:
    """The system configuration and memory mode: as chosen, or the only one, or Vela's default."""
    parser = configparser.ConfigParser()
    try:
        parser.read_string(text, path)
    except configparser.Error as error:
        raise UsageError(f"{path} is not a Vela configuration: {' '.join(error.message.split())}") from None
    found = {}
    for option, prefix in _SECTIONS.items():
        names = [section.removeprefix(prefix) for section in parser if section.startswith(prefix)]
        usual = [name for name in _VELA_DEFAULTS[npu.rpartition("-")[0]] if name in names]
        if not names:
            raise UsageError(f"{path} has no [{prefix}NAME] section")
        if option in chosen:
            found[option] = choose(option.replace("_", " "), chosen[option], names)
        elif len(names) == 1 or usual:
            found[option] = (usual or names)[0]
        else:
            raise UsageError(f"{path} needs --option {option}=NAME; choose from {', '.join(names)}")
    return found
