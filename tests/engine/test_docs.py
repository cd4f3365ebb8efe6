"""The reference names everything that a user can type or read, and the pages' configs are valid."""

import re
import tomllib
from argparse import ArgumentParser
from importlib import import_module

import pytest
from support import ROOT

from opconform.cli import COMMANDS
from opconform.harness.compilers.command.table import CompilerTable
from opconform.harness.result import Outcome, Result
from opconform.harness.toml_file import convert
from opconform.targets.boards.entry import BoardEntry, each_board
from opconform.targets.corstone.fvp import FvpSettings
from opconform.targets.corstone.qemu import QemuSettings

REFERENCE = (ROOT / "docs/reference.md").read_text()


def unmentioned(names):
    return [name for name in names if not re.search(rf"`{name}[` ]", REFERENCE)]


def test_the_reference_has_every_command_and_option_and_no_other():
    options = set()
    for name in COMMANDS:
        import_module(f"opconform.commands.{name.replace('-', '_')}").add_arguments(
            parser := ArgumentParser()
        )
        options |= {option for option in parser._option_string_actions if option not in ("-h", "--help")}
    assert unmentioned([*COMMANDS, *options]) == []
    assert set(re.findall(r"`(--[a-z-]+)", REFERENCE)) - options == {"--opconform", "--dist"}


@pytest.mark.parametrize("table", [Result, CompilerTable, QemuSettings, FvpSettings, BoardEntry])
def test_the_reference_has_every_key(table):
    assert unmentioned([*table.__struct_fields__, *Outcome]) == []


@pytest.mark.parametrize("page", ["fvp.md", "boards.md"])
def test_the_configs_on_a_page_are_valid(page):
    blocks = re.findall(r"```toml\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    assert blocks
    for ((section, content),) in (tomllib.loads(block).items() for block in blocks):
        if section == "boards":
            assert all(
                each_board(name, convert(entry, BoardEntry, page), page) for name, entry in content.items()
            )
        else:
            assert convert(content, {"qemu": QemuSettings, "fvp": FvpSettings}[section], page)
