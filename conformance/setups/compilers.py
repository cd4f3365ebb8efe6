"""Compilers and references by name. A compiler is imported only when it is opened, to start quickly."""

from pathlib import Path
from typing import Any

from packaging.version import InvalidVersion, Version

from opconform.harness.bench import Setup
from opconform.harness.compilers.command.table import CompilerTable
from opconform.harness.errors import BenchError, UsageError, choose, unknown
from opconform.harness.interfaces import Compiler
from opconform.harness.references import kernels
from opconform.harness.toml_file import convert
from opconform.setups.config import Config
from opconform.setups.plugins import COMPILERS, load_plugin, plugins

_VELAS = ("vela", "vela-regor", "vela-legacy")
_PREFERRED_TARGETS = {"tvm": "host", "tflm": "qemu"}
_BUILT_IN = (*_VELAS, *_PREFERRED_TARGETS)


def compiler_name(text: str, config: Config) -> str:
    """The usual spelling of a --compiler value."""
    name, at, build = text.partition("@")
    name = choose("compiler", name, [*_tables(config), *plugins(COMPILERS), *_BUILT_IN])
    if at and name not in _VELAS:
        raise UsageError(f"only Vela takes @VERSION or @PATH, and {name} does not")
    return name + at + build


def preferred_target(compiler: str, config: Config) -> str | None:
    """The default target of a compiler whose programs are not for the NPU."""
    if compiler in plugins(COMPILERS) and compiler not in _BUILT_IN:
        return getattr(load_plugin(COMPILERS, compiler), "preferred_target", None)
    return _PREFERRED_TARGETS.get(compiler)


def default_options(compiler: str, config: Config) -> dict[str, str]:
    """The config's options for a compiler. Those of [compilers.vela] serve both of its cores."""
    name, tables = compiler.partition("@")[0], _tables(config)
    options = {}
    for section in ("vela", name) if name in _VELAS else (name,):
        for option, value in tables.get(section, CompilerTable()).options.items():
            beside_config = config.resolve(str(value))
            is_file = bool(beside_config.suffix) and beside_config.is_file()
            options[option.lower().replace("-", "_")] = str(beside_config if is_file else value)
    return options


def open_compiler(setup: Setup, config: Config) -> Compiler:
    name = setup.compiler.partition("@")[0]
    if name in _VELAS:
        from opconform.harness.compilers.vela.compiler import Vela

        return Vela(setup.compiler, setup.npu, setup.options, setup.time_limit)
    if name == "tvm":
        from opconform.harness.compilers.tvm.compiler import Tvm

        return Tvm(setup)
    if name == "tflm":
        from opconform.harness.compilers.tflm import Tflm

        return Tflm(setup)
    if name in plugins(COMPILERS):
        compiler = load_plugin(COMPILERS, name)(setup)
        if not isinstance(compiler, Compiler):
            raise BenchError(f"the plug-in {name} made a {type(compiler).__name__}, which is no Compiler")
        return compiler
    from opconform.harness.compilers.command.compiler import CommandCompiler

    table = _tables(config)[compiler_name(name, config)]
    try:
        return CommandCompiler(table, Path(config.path).parent.absolute(), setup)
    except UsageError as error:
        raise UsageError(f"{config.path}, [compilers.{name}]: {error}") from None


def reference_name(text: str) -> str:
    """The usual spelling of a --reference value. One with its own environment is installed, once."""
    name, at, version = text.partition("@")
    name = choose("reference", name, kernels.NAMES)
    if at and name != kernels.LITERT:
        raise UsageError(f"only {kernels.LITERT} takes @VERSION, and {name} does not")
    try:
        name += f"@{Version(version)}" if at else ""
    except InvalidVersion:
        raise UsageError(f"{version!r} is not a release of {name}, such as 1.2.0") from None
    kernels.require(name)
    return name


def _tables(config: Config) -> dict[str, CompilerTable]:
    """The [compilers.NAME] sections, by the usual spelling of each name."""
    others = {name.lower(): name for name in (*plugins(COMPILERS), *_BUILT_IN)}
    tables = {}
    for name, content in config.section("compilers", dict[str, dict[str, Any]]).items():
        where = f"{config.path}, [compilers.{name}]"
        table = convert(content, CompilerTable, where)
        if name.lower() in others and content.keys() - {"options"}:
            raise UsageError(f"{where}: {name} exists already, so it takes only options; choose another name")
        if name.lower() not in others and table.command is None:
            raise UsageError(
                f"{where} has no command, and is an {unknown('compiler', name, others.values())}"
            )
        if "@" in name:
            raise UsageError(f"{where}: a compiler's name cannot hold @")
        tables[others.get(name.lower(), name)] = table
    return tables
