"""Compilers and references by name."""

from opconform.harness.bench import Setup
from opconform.harness.compilers.vela import compiler as vela
from opconform.harness.errors import choose
from opconform.harness.interfaces import Compiler
from opconform.harness.references.kernels import LITERT, MICRO
from opconform.setups.config import Config


def compiler_name(text: str, config: Config) -> str:
    """The usual spelling of a --compiler value."""
    name, at, build = text.partition("@")
    return choose("compiler", name, vela.NAMES) + at + build


def preferred_target(compiler: str, config: Config) -> str | None:
    """The default target of a compiler whose programs are not for the NPU."""
    return None


def open_compiler(setup: Setup, config: Config) -> Compiler:
    return vela.Vela(setup.compiler, setup.npu, setup.options, setup.time_limit)


def reference_name(text: str) -> str:
    """The usual spelling of a --reference value."""
    return choose("reference", text, (LITERT, MICRO))
