"""Faults of real Vela releases, rebuilt by the generators. The pinned outputs also keep ids from drifting."""

import tomllib
import zlib
from pathlib import Path

import pytest
from support import shared

from opconform.generators.build import build_case
from opconform.generators.spec import parse_case_id
from opconform.harness.bench import Setup
from opconform.harness.judge import judge
from opconform.setups.benches import open_benches
from opconform.setups.config import Config

FAULTS = tomllib.loads(Path(__file__).with_name("real_faults.toml").read_text())


@pytest.fixture(scope="module")
def benches():
    with open_benches([Setup(compiler=core) for core in ("vela", "vela-legacy")], Config()) as opened:
        yield {bench.setup.compiler: bench for bench in opened}


@pytest.mark.parametrize("name", FAULTS)
def test_the_right_output_and_what_each_core_gives(benches, name):
    fault = FAULTS[name]
    case = build_case(parse_case_id(fault["case"]))
    (answer,) = benches["vela"].reference.run([case])
    first = zip(case.graph.output_tensors, answer.output_sets[0], strict=True)
    assert [value for tensor, data in first for value in tensor.array(data).flat[:16]][:16] == fault["right"]
    assert zlib.crc32(b"".join(data for outputs in answer.output_sets for data in outputs)) == fault["crc32"]
    outcomes = {core: judge([case], [benches[core]])[0].result.outcome for core in fault["outcomes"]}
    assert outcomes == fault["outcomes"]


def test_every_shared_fault_is_rebuilt():
    listed = {
        path.parent.name: tomllib.loads(path.read_text()) for path in shared("faults").glob("*/fault.toml")
    }
    assert listed.keys() == FAULTS.keys()
    assert all(FAULTS[name]["seen_on"] in fault["bad"] for name, fault in listed.items())
