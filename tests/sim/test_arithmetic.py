"""Scaling and addressing against plain statements of them."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from opconform.targets.sim.addressing import Layout, feature_map
from opconform.targets.sim.arithmetic import scale
from opconform.targets.sim.memory import Memory, Region
from opconform.targets.sim.operations import DOUBLE, NATURAL, TRUNCATE


def plain_scale(value, multiplier, shift, rounding):
    product = value * multiplier
    if rounding == TRUNCATE:
        return abs(product) // 2**shift * (-1 if product < 0 else 1)
    nudge = (2**30 if product >= 0 else -(2**30)) if rounding == DOUBLE and shift > 31 else 0
    return (product + 2**shift // 2 + nudge) // 2**shift


@given(
    st.lists(st.integers(-(2**41), 2**41) | st.integers(-300, 300), min_size=1, max_size=30),
    st.integers(0, 2**32 - 1) | st.sampled_from([1, 2**30, 2**31]),
    st.integers(0, 63),
    st.sampled_from([DOUBLE, TRUNCATE, NATURAL]),
    st.booleans(),
)
def test_scaling_is_exact_beyond_64_bits(values, multiplier, shift, rounding, per_channel):
    factor = (np.array([multiplier]), np.array([shift])) if per_channel else (multiplier, shift)
    found = scale(np.array(values), 2**41, *factor, rounding).clip(-(2**40), 2**40)
    wanted = [min(max(plain_scale(value, multiplier, shift, rounding), -(2**40)), 2**40) for value in values]
    assert found.tolist() == wanted


def plain_address(layout, y, x, channel):
    tile, height = (1, layout.height1) if x >= layout.width0 else (0, layout.height0)
    x -= layout.width0 * tile
    if y >= height:
        tile, y = tile + 2, y - height
    place = layout.bases[tile] + y * layout.stride_y + x * layout.stride_x
    return place + (channel // 16 * layout.stride_c + channel % 16 * 2 if layout.bricks else channel * 2)


sizes, strides = st.integers(1, 5), st.integers(-100, 100).map(lambda half: 2 * half)
bases = st.tuples(*[st.integers(2000, 3000).map(lambda half: 2 * half)] * 4)


@given(
    st.tuples(sizes, sizes, st.integers(1, 50)),
    st.builds(Layout, bases, sizes, sizes, sizes, strides, strides, strides, st.booleans()),
)
def test_tiles_bricks_and_negative_strides(shape, layout):
    own_addresses = (2 * np.arange(5000)).astype("<i2").tobytes()
    area = feature_map("IFM", 0, np.dtype("<i2"), shape, layout, 0)
    (found,) = Memory({0: Region.constant(own_addresses)}, 1).read(area)
    assert found.flatten().tolist() == [plain_address(layout, *index) for index in np.ndindex(shape)]
    assert (area.start, area.end) == (found.min(), found.max() + 2)
