"""A firmware image: an ELF file for a 32-bit Arm core."""

import hashlib
import io
import struct
from dataclasses import dataclass, replace
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from opconform.harness.errors import UsageError

MAX_FIRMWARE_BYTES = 512 * 2**20
_SYMBOL = struct.Struct("<IIIxxH")


@dataclass(frozen=True)
class Segment:
    load_address: int
    run_address: int
    offset: int
    size: int


@dataclass(frozen=True, eq=False)
class Firmware:
    path: Path
    """Where it was read, before any patch."""
    data: bytes
    entry: int
    segments: list[Segment]
    symbols: dict[str, tuple[int, int]]
    """Address and size. A function's address has its Thumb bit set."""

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.data).hexdigest()

    def contents(self) -> dict[int, bytes]:
        """What a loader writes, by address."""
        return {part.load_address: self.data[part.offset : part.offset + part.size] for part in self.segments}

    def address(self, symbol: str) -> int:
        if symbol not in self.symbols:
            raise UsageError(f"{self.path} lacks the symbol {symbol}; is it the right image, and unstripped?")
        return self.symbols[symbol][0]

    def patched(self, address: int, code: bytes) -> "Firmware":
        """A copy that holds `code` where it runs from `address`."""
        part = next(part for part in self.segments if 0 <= address - part.run_address < part.size)
        start = part.offset + address - part.run_address
        return replace(self, data=self.data[:start] + code + self.data[start + len(code) :])


def load_firmware(path: Path) -> Firmware:
    try:
        if path.stat().st_size > MAX_FIRMWARE_BYTES:
            raise UsageError(f"{path}: larger than the limit of {MAX_FIRMWARE_BYTES // 2**20} MiB")
        data = path.read_bytes()
        elf = ELFFile(io.BytesIO(data))
        segments = [
            Segment(part["p_paddr"], part["p_vaddr"], part["p_offset"], part["p_filesz"])
            for part in elf.iter_segments("PT_LOAD")
            if part["p_filesz"]
        ]
        if elf["e_machine"] != "EM_ARM" or not segments:
            raise UsageError(f"{path}: not a program for a 32-bit Arm core")
        return Firmware(path, data, elf["e_entry"], segments, _symbols(elf))
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    except (ELFError, struct.error, ValueError) as error:
        raise UsageError(f"{path}: not a whole ELF file ({error})") from None


def _symbols(elf: ELFFile) -> dict[str, tuple[int, int]]:
    """pyelftools' own way through a runner's 10,000 symbols takes longer than booting it."""
    symbols = {}
    for table in elf.iter_sections("SHT_SYMTAB"):
        names = elf.get_section(table["sh_link"]).data()
        for name, address, size, section in _SYMBOL.iter_unpack(table.data()):
            if section:
                symbols[names[name : names.index(b"\0", name)].decode(errors="replace")] = address, size
    return symbols
