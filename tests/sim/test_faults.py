"""Programs that Vela compiled rightly, with one thing changed."""

import re

import pytest
from msgspec import structs

from opconform.harness.judge import judge
from opconform.harness.tflite import read_model
from opconform.targets.sim import list_operations
from opconform.targets.sim import registers as reg

CONV = "CONV_2D"
CHAIN = "CONV_2D+MAX_POOL_2D"
ADD = "ADD:height=40,width=40,depth=16"
SOFTMAX = "SOFTMAX"


@pytest.fixture
def changed(trials, planting):
    """The result of a case after `change(site)` has altered the last operation with this name."""

    def run(case, name, change, **setup):
        (trial,) = trials(case, **setup)
        assert trial.result.outcome == "pass"
        places = planting.sites(read_model(trial.compiled.data), trial.bench.setup.npu)
        site = [site for site in places if site.operation.name == name][-1]
        model = planting.plant(site, planting.Change(**change(site)))
        return judge([trial.case], [trial.bench], [structs.replace(trial.compiled, data=model)])[0].result

    return run


def plus(register, step):
    return lambda site: {"registers": {register: site.registers[register] + step}}


def setting(register, value):
    return lambda site: {"registers": {register: value}}


def dropped(site):
    return {"drops_command": True}


def junk_weights(site):
    return {"constants": {site.constant_offset(site.operation.weights[0]): bytes(range(3, 67))}}


@pytest.mark.parametrize(
    ("case", "name", "change", "message"),
    [
        (CONV, "CONV", plus(reg.IFM_BASE0, 0x10000), "reads outside region 1.* the IFM spans 0x10"),
        (CONV, "CONV", plus(reg.OFM_BASE0, 0x10000), "writes outside region 1"),
        (CONV, "CONV", setting(reg.IFM_REGION, 7), "region 7 offset 0x.*no such region"),
        (CONV, "CONV", setting(reg.OFM_REGION, 0), "constants|writes outside region 0"),
        (CHAIN, "CONV", dropped, "never written: region 1 offset 0x[0-9a-f]+, in the IFM"),
        (CONV, "CONV", plus(reg.WEIGHT_LENGTH, -32), "weights at region . offset 0x.*short"),
        (CONV, "CONV", setting(reg.WEIGHT_LENGTH, 0), "too short.* hold 0 values"),
        (CONV, "CONV", junk_weights, "weight stream"),
        (CONV, "CONV", setting(reg.SCALE_LENGTH, 16), "too few for . channels"),
        (CONV, "CONV", plus(reg.IFM_DEPTH_M1, -1), "values where the order has filler"),
        (CONV, "CONV", plus(reg.WEIGHT_BASE, 4), "misaligned: the address of the weights"),
        (CHAIN, "MAX_POOL", plus(reg.IFM_BASE0, 4), "misaligned: the address of the IFM"),
        ("ADD:dtype=int16", "ADD", plus(reg.IFM_STRIDE_Y, -1), "misaligned: a stride of the IFM"),
        (SOFTMAX, "DMA", plus(reg.DMA_LENGTH, 4), "misaligned: the length"),
        (SOFTMAX, "DMA_WAIT", dropped, r"DMA wait is missing: NPU operation 1 \(DMA.*SHRAM offset 0x5800"),
        (SOFTMAX, "DMA", dropped, "never written: SHRAM offset 0x5800, in the table"),
        (CHAIN, "MAX_POOL", setting(reg.BLOCKDEP, 3), "BLOCKDEP 3 lets it read region 1"),
        (CONV, "CONV", setting(reg.ACCUMULATOR_START, 22), "SHRAM for accumulators"),
        (ADD, "ADD", setting(reg.IFM_BUFFER_END, 23), "beyond the 22"),
        (CONV, "CONV", setting(reg.CORES_M1, 1), "two cores"),
        (CONV, "CONV", setting(reg.ACTIVATION, 9), "reserved mode"),
    ],
)
def test_a_fault_names_its_operation_and_cause(changed, case, name, change, message):
    result = changed(case, name, change)
    assert result.outcome == "fault"
    assert re.match(rf"NPU operation \d+ \(\w+, command 0x[0-9a-f]+\): .*({message})", result.reason)


def test_a_value_wider_than_its_field(changed):
    assert (
        "0x80 does not fit the fields of PAD_TOP" in changed(CONV, "CONV", setting(reg.PAD_TOP, 128)).reason
    )


def test_an_output_that_is_never_written(changed):
    assert re.search("output .* was never written", changed(CONV, "CONV", dropped).reason)


def test_junk_that_reaches_no_output_is_no_fault(trials):
    surplus_channels, part_of_the_output = (
        trial.result
        for trial in trials(
            "REDUCE_MAX:dtype=uint8,width=3,depth=3,axes=2_1+MIRROR_PAD:pad_left=0@2101",
            "MIRROR_PAD:dtype=uint8,height=2,width=2,data=ramp,pad_bottom=2,pad_right=0+SQUEEZE@5693",
        )
    )
    assert (surplus_channels.outcome, "never written" in surplus_channels.notes[0]) == ("pass", True)
    assert (part_of_the_output.outcome, "never written" in part_of_the_output.reason) == ("fault", True)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
def test_junk_that_a_maximum_could_hide_is_a_fault(changed, dtype):
    def one_row_short(site):
        return {"registers": {reg.OFM_HEIGHT_M1: site.operation.ofm.shape[0] - 2}}

    result = changed(f"ADD:dtype={dtype},height=4+MAX_POOL_2D:kernel_h=4,padding=VALID", "ADD", one_row_short)
    assert (result.outcome, "never written" in result.reason) == ("fault", True)


def test_a_missing_kernel_wait(changed):
    result = changed(SOFTMAX, "KERNEL_WAIT", dropped, npu="ethos-u55-64")
    assert result.outcome == "fault"
    assert "a kernel wait is missing" in result.reason


def test_small_sizes_lose_their_table_to_an_operation_without_one(changed):
    case = "SOFTMAX+SOFTMAX"
    assert "in the table" in changed(case, "DMA", dropped, npu="ethos-u55-64").reason


def test_overwriting_input_that_a_later_block_needs(changed):
    def ahead(site):
        inputs = sorted(area.address for area in site.operation.feature_maps[1:])
        return {"registers": {reg.OFM_BASE0: inputs[0] + site.operation.ifm.layout.stride_y}}

    assert "while a later block still needs it" in changed(ADD, "ADD", ahead).reason


def test_unknown_behaviour_is_unchecked_only_where_the_output_depends_on_it(changed):
    def scaled_by(multiplier):
        return lambda site: {
            "registers": {
                reg.OFM_SCALE: 30 << 32 | multiplier,
                reg.OFM_PRECISION: site.registers[reg.OFM_PRECISION] | 0x100,
            }
        }

    halved = changed("MAX_POOL_2D", "MAX_POOL", scaled_by(2**29))
    assert halved.outcome == "unchecked"
    assert "does not know whether this MAX_POOL scales" in halved.reason
    barely = changed("MAX_POOL_2D", "MAX_POOL", scaled_by(2**30 + 1))
    assert (barely.outcome, barely.notes) == (
        "pass",
        ["the same on either reading of whether this MAX_POOL scales"],
    )


def test_the_listing(trials):
    (trial,) = trials("CONV_2D:stride_w=2+SOFTMAX")
    listing = list_operations(trial.compiled.data)
    for text in (
        "for ethos-u55-128",
        "(CONV, command 0x",
        "stride 1x2",
        "DMA_WAIT 0",
        "table    SHRAM",
        "(CLZ,",
    ):
        assert text in listing
    assert "stops here" not in listing
    assert list_operations(b"junk").startswith("the listing stops here: not a TensorFlow Lite model")
