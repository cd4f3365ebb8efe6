"""Vela's options, from opconform's names to its command line."""

from collections.abc import Mapping
from pathlib import Path

from opconform.harness.errors import UsageError, choose

OPTIONS = ("config", "system_config", "memory_mode", "optimise", "arena_cache_size", "tensor_allocator")
_CHOICES = {"optimise": ("Size", "Performance"), "tensor_allocator": ("LinearAlloc", "Greedy", "HillClimb")}
_ARM_CONFIG = "Arm/vela.ini"
_ARM_SYSTEMS = {
    "ethos-u55": "Ethos_U55_High_End_Embedded",
    "ethos-u65": "Ethos_U65_High_End",
    "ethos-u85": "Ethos_U85_SYS_DRAM_Mid",
}


def checked_options(options: Mapping[str, str]) -> dict[str, str]:
    """The user's options in Vela's spelling. What only Vela can check is left to it."""
    checked = {choose("Vela option", name, OPTIONS): value for name, value in options.items()}
    for name in checked.keys() & _CHOICES:
        checked[name] = choose(f"value for {name}", checked[name], _CHOICES[name])
    if not checked.get("arena_cache_size", "0").isdecimal():
        raise UsageError(f"arena_cache_size must be a number of bytes, not {checked['arena_cache_size']!r}")
    config = checked.get("config", _ARM_CONFIG)
    if config != _ARM_CONFIG and not Path(config).is_file():
        raise UsageError(f"the Vela configuration {config} does not exist")
    return checked


def vela_arguments(npu: str, options: Mapping[str, str]) -> tuple[str, ...]:
    options = dict(options)
    if options.get("config", _ARM_CONFIG) != _ARM_CONFIG:
        options["config"] = str(Path(options["config"]).absolute())
    elif options.keys() & {"system_config", "memory_mode"}:
        # Vela knows named modes only from a file, and then needs both names.
        family = npu.rpartition("-")[0]
        usual_mode = "Shared_Sram" if family == "ethos-u55" else "Dedicated_Sram"
        usual = {"config": _ARM_CONFIG, "system_config": _ARM_SYSTEMS[family], "memory_mode": usual_mode}
        options = usual | options
    flags = [f"--{name.replace('_', '-')}={options[name]}" for name in OPTIONS if name in options]
    return (f"--accelerator-config={npu}", *flags)
