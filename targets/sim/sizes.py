"""The six sizes of Ethos-U55 and Ethos-U65, and the config word that names one."""

from msgspec import Struct

from opconform.targets.sim.errors import Fault, Unknown

BANK_BYTES = 1024
OUTPUT_BANKS = 2
TABLE_BANKS = 2
"""SHRAM starts with the output buffers and ends with the tables."""
_PRODUCTS = ("ethos-u55", "ethos-u65", "ethos-u85")


class Size(Struct, frozen=True):
    product: int
    macs: int
    cores: int
    banks: int
    """Of SHRAM, the NPU's internal RAM, in each core."""
    output_group: int
    """How many output channels' weights are stored together."""

    @property
    def is_u65(self) -> bool:
        return self.product == 1

    @property
    def table_base(self) -> int:
        return (self.banks - TABLE_BANKS) * BANK_BYTES

    def working_banks(self, has_table: bool) -> int:
        """The banks that a kernel may work in. The small sizes lend the tables' to one with no table."""
        return self.banks if self.banks == 16 and not has_table else self.banks - TABLE_BANKS


SIZES = {
    "ethos-u55-32": Size(0, 32, cores=1, banks=16, output_group=4),
    "ethos-u55-64": Size(0, 64, cores=1, banks=16, output_group=8),
    "ethos-u55-128": Size(0, 128, cores=1, banks=24, output_group=8),
    "ethos-u55-256": Size(0, 256, cores=1, banks=48, output_group=8),
    "ethos-u65-256": Size(1, 256, cores=1, banks=48, output_group=8),
    "ethos-u65-512": Size(1, 512, cores=2, banks=48, output_group=8),
}


def config_word(npu: str) -> int:
    """What the CONFIG register of a U55 or U65 reads."""
    size = SIZES[npu]
    return size.product << 28 | size.cores * size.banks << 8 | size.macs.bit_length() - 1


def npu_name(config: int) -> str:
    if config >> 28 >= len(_PRODUCTS):
        raise Fault(f"the config word {config:#x} names no Ethos-U")
    return f"{_PRODUCTS[config >> 28]}-{1 << (config & 15)}"


def npu_size(npu: str) -> Size:
    if npu not in SIZES:
        raise Unknown(f"sim models the Ethos-U55 and Ethos-U65, not {npu}")
    return SIZES[npu]
