"""Shows that a planted fault changes nothing for any input, so that no test could catch it."""

import numpy as np
from mutation_faults import Change, Site

from opconform.harness.graph import Array
from opconform.targets.sim import registers as reg
from opconform.targets.sim.activation import activate
from opconform.targets.sim.addressing import FeatureMap
from opconform.targets.sim.doubts import Doubts
from opconform.targets.sim.elementwise import elementwise
from opconform.targets.sim.errors import Stop
from opconform.targets.sim.memory import Memory, Region
from opconform.targets.sim.operations import Convolution, Elementwise, Kernel, Windowed
from opconform.targets.sim.register_file import RegisterFile
from opconform.targets.sim.sizes import SIZES
from opconform.targets.sim.weights import read_records
from opconform.targets.sim.windows import scale_pool

_MOST_VALUES = 2**20
_UNSCALED = ("MIN", "MAX", "CLZ", "SHL")
_LIMITS = {reg.OFM_ZERO_POINT, reg.ACTIVATION_MIN, reg.ACTIVATION_MAX}


def why_equivalent(site: Site, change: Change) -> str | None:
    kernel = site.operation
    if not isinstance(kernel, Kernel):
        return None
    if change.constants:
        same = all(site.constants[at : at + len(data)] == data for at, data in change.constants.items())
        return "the value is the same" if same else None
    registers = RegisterFile(SIZES[site.npu])
    registers.values.update(site.registers | change.registers)
    code = reg.ELEMENTWISE if isinstance(kernel, Elementwise) else reg.CONVOLUTION
    code = reg.POOL if type(kernel) is Windowed else code
    try:
        mutant = registers.operation(code, kernel.name, kernel.number, kernel.offset)
        return _by_rule(site, kernel, mutant, set(change.registers)) or _by_exhaustion(site, kernel, mutant)
    except Stop:
        return None


def _by_rule(site: Site, kernel: Kernel, mutant: Kernel, changed: set[int]) -> str | None:
    wide = kernel.ifm.item == 4
    if changed <= _LIMITS and kernel.output.range is None:
        return "a 32-bit OFM has no zero point or clamp"
    if changed == {reg.OFM_PRECISION} and not _rounds_twice(site, kernel):
        return "the two rounding modes differ only for shifts above 31"
    if changed == {reg.OFM_SCALE}:
        same_shift = kernel.output.scale[1] == mutant.output.scale[1]
        if kernel.name in (*_UNSCALED, "SHR") or (kernel.name == "MUL" and wide and same_shift):
            return "the operation does not use that part of the scale"
    if changed == {reg.KERNEL_STRIDE} and (kernel.y.extent, kernel.x.extent) == (
        mutant.y.extent,
        mutant.x.extent,
    ):
        return "there is one output along that axis"
    if changed == {reg.IFM2_BROADCAST}:
        alike = kernel.operand_mode == 0 and kernel.operand_scale[0] & 0xFFFF == kernel.second_multiplier
        if kernel.name in ("MUL", "MIN", "MAX") or (kernel.name == "ADD" and alike):
            return "the operation is commutative"
    return None


def _rounds_twice(site: Site, kernel: Kernel) -> bool:
    if isinstance(kernel, Convolution):
        offset = site.constant_offset(kernel.records[0])
        if offset is None or kernel.cores > 1:
            return True
        return read_records(kernel.records[0], site.constants[offset:], kernel.ofm.shape[2])[2].max() > 31
    if kernel.name == "SHR":
        amounts = _values(site, kernel.ifm2) if kernel.ifm2 else np.array(kernel.scalar)
        return kernel.swapped or amounts is None or amounts.max() > 31
    return kernel.name not in _UNSCALED and (kernel.output.scale or (1, 0))[1] > 31


def _by_exhaustion(site: Site, kernel: Kernel, mutant: Kernel) -> str | None:
    if isinstance(kernel, Windowed) and (kernel.y, kernel.x) != (mutant.y, mutant.x):
        return None
    answers = [_all_answers(site, each) for each in (kernel, mutant)]
    same = answers[0] is not None and np.array_equal(*answers)
    return "the operation gives the same result for every input value" if same else None


def _all_answers(site: Site, kernel: Kernel) -> Array | None:
    """The stored result for each value that the operation can be given, if there are few enough."""
    doubts, table, first = Doubts(), b"", _values(site, kernel.ifm)
    if first is None or isinstance(kernel, Convolution):
        return None
    if area := kernel.output.table:
        if (offset := site.constant_offset(area)) is None:
            return None
        table = site.constants[offset : offset + area.shape[0]]
    if isinstance(kernel, Elementwise):
        second = _values(site, kernel.ifm2) if kernel.ifm2 else np.zeros(1)
        if second is None or first.size * second.size > _MOST_VALUES:
            return None
        values = elementwise(kernel, first[:, None], second, doubts)
    else:
        terms = 1 if kernel.name == "MAX_POOL" else kernel.y.taps * kernel.x.taps
        terms *= kernel.ifm.shape[2] if kernel.mixes_channels else 1
        low, high = (terms * (int(value) - kernel.ifm.zero_point) for value in (first.min(), first.max()))
        if high - low > _MOST_VALUES or (kernel.is_padded and kernel.name != "MAX_POOL"):
            return None
        values = scale_pool(kernel, np.arange(low, high + 1), (), doubts)
    return None if doubts.questions else activate(kernel, values, table, doubts)


def _values(site: Site, area: FeatureMap) -> Array | None:
    """All that an input can hold."""
    if area.region == 0:
        return np.unique(Memory({0: Region.constant(site.constants)}, 1).read(area))
    limits = np.iinfo(area.dtype)
    return np.arange(limits.min, limits.max + 1, dtype=area.dtype) if area.item < 4 else None
