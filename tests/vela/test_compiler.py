import random
import subprocess
import sys
from pathlib import Path

import pytest
from msgspec import structs

from opconform.harness.errors import UsageError
from opconform.harness.interfaces import Artifact, Cause
from opconform.harness.tflite import write_model

CORES = ("vela-regor", "vela-legacy")
CHAIN = "CONV_2D:height=48,width=48+CONV_2D+MAX_POOL_2D+CONV_2D@3"
CONFIG = """; Our board, café
[System_Config.Board]
core_clock=200e6
axi0_port=Sram
axi1_port=OffChipFlash
Sram_clock_scale=1.0
OffChipFlash_clock_scale=0.5

[Memory_Mode.Ours]
const_mem_area=Axi1
arena_mem_area=Axi0
cache_mem_area=Axi0
"""


def by_command(compiler, case, folder):
    """What a user gets who runs the command of a failure folder."""
    for name, content in {"model.tflite": case.model, **compiler.files(case)}.items():
        (folder / name).write_bytes(content)
    program, *arguments = compiler.command(case)
    subprocess.run([Path(sys.executable).with_name(program), *arguments], cwd=folder, check=True)
    return (folder / "output/model_vela.tflite").read_bytes()


@pytest.mark.parametrize("core", CORES)
@pytest.mark.parametrize(
    ("npu", "options", "flag"),
    [
        ("ethos-u55-128", {}, "--accelerator-config=ethos-u55-128"),
        ("ethos-u55-32", {"optimise": "size"}, "--optimise=Size"),
        ("ethos-u65-512", {"memory_mode": "sram_only"}, "--memory-mode=Sram_Only"),
        ("ethos-u65-256", {"system_config": "Ethos_U65_Embedded", "memory_mode": "Shared_Sram"}, "Embedded"),
        ("ethos-u65-256", {"arena_cache_size": "4096"}, "--arena-cache-size=4096"),
        ("ethos-u55-256", {"tensor_allocator": "linearalloc"}, "--tensor-allocator=LinearAlloc"),
    ],
)
def test_bytes_are_those_of_the_command(vela, case, tmp_path, core, npu, options, flag):
    compiler, chain = vela(core, npu, **options), case(CHAIN)
    _, artifact = compiler.compile([case("CONV_2D"), chain])
    assert flag in " ".join(compiler.command(chain))
    assert artifact.data == by_command(compiler, chain, tmp_path)
    assert compiler.build.core == core
    assert artifact.metrics["flash_bytes"] == len(artifact.data)
    assert artifact.metrics["arena_bytes"] >= 48 * 48 * 8
    assert artifact.metrics["cycles"] > 1000


def test_u85_is_compiled_by_regor_only(vela, case, tmp_path):
    compiler, chain = vela("vela", "ethos-u85-256"), case(CHAIN)
    assert compiler.compile([chain])[0].data == by_command(compiler, chain, tmp_path)
    with pytest.raises(UsageError, match="legacy core does not compile for ethos-u85-256"):
        vela("vela-legacy", "ethos-u85-256")


def test_the_warm_legacy_core_forgets_each_model(vela, case, tmp_path):
    # Equal weights and tables in different models are what its caches would mix up.
    ids = [f"{op}:dtype={dtype}" for op in ("CONV_2D", "SOFTMAX", "ADD") for dtype in ("int8", "int16")]
    cases = [case(text) for text in (*ids, "CONV_2D+SOFTMAX+SOFTMAX", "CONV_2D:stride_w=2", CHAIN)]
    compiler = vela("vela-legacy")
    first = {c.id: artifact.data for c, artifact in zip(cases, compiler.compile(cases), strict=True)}
    shuffled = random.Random(0).sample(cases * 2, 2 * len(cases))
    assert [artifact.data for artifact in compiler.compile(shuffled)] == [first[c.id] for c in shuffled]
    assert first[cases[6].id] == by_command(compiler, cases[6], tmp_path)


@pytest.mark.parametrize("core", CORES)
def test_a_configuration_as_people_save_it(vela, case, tmp_path, core):
    clean, saved = tmp_path / "clean.ini", tmp_path / "my böard.INI"
    clean.write_text(CONFIG)
    saved.write_text(CONFIG, encoding="utf-8-sig", newline="\r\n")
    chain = case(CHAIN)
    compiler = vela(core, config=str(saved), system_config="board")
    (artifact,) = compiler.compile([chain])
    assert artifact.data == vela(core, config=str(clean)).compile([chain])[0].data
    assert artifact.data == by_command(compiler, chain, tmp_path)
    assert artifact.metrics != vela(core).compile([chain])[0].metrics

    clean.write_text(CONFIG.replace("200e6", "100e6"))
    assert vela(core, config=str(clean)).build != compiler.build


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"optimize": "Size"}, "did you mean optimise"),
        ({"optimise": "Sizes"}, "did you mean Size"),
        ({"memory_mode": "SharedSram"}, "did you mean Shared_Sram"),
        ({"system_config": "Ethos_U55_Deep"}, "did you mean Ethos_U55_Deep_Embedded"),
        ({"arena_cache_size": "4k"}, "number of bytes"),
        ({"output_dir": "elsewhere"}, "unknown Vela option"),
        ({"config": "missing.ini"}, "cannot read the Vela configuration missing.ini"),
        ({"memory_mode": "Dedicated_Sram"}, "arena_mem_area=OffChipFlash"),
        ({"cpu_tensor_alignment": "3"}, "power of 2"),
    ],
)
def test_a_wrong_option_is_one_line(vela, options, message):
    with pytest.raises(UsageError, match=message) as error:
        vela(**options)
    assert "\n" not in str(error.value)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"core_clock=1", "is not a Vela configuration"),
        (b"", r"has no \[System_Config.NAME\] section"),
        (CONFIG.encode("utf-16"), "is not UTF-8"),
        (f"{CONFIG}[Memory_Mode.Other]".encode(), "needs --option memory_mode=NAME; choose from Ours, Other"),
        (CONFIG.replace("=Sram", "=Srum").encode(), "Srum"),
    ],
)
def test_a_wrong_configuration_is_one_line(vela, tmp_path, content, message):
    (tmp_path / "vela.ini").write_bytes(content)
    with pytest.raises(UsageError, match=message) as error:
        vela(config=str(tmp_path / "vela.ini"))
    assert "\n" not in str(error.value)


def test_options_of_a_case_yield_to_what_can_be_honoured(vela, case, tmp_path):
    (tmp_path / "vela.ini").write_text(CONFIG)
    config = str(tmp_path / "vela.ini")
    wanting = case("ADD@0,memory_mode=Dedicated_Sram,optimise=Size,of_another_compiler=1")

    def in_force(**keywords):
        return vela(**keywords).compile([wanting])[0].options

    assert in_force(npu="ethos-u65-256") == {"memory_mode": "Dedicated_Sram", "optimise": "Size"}
    assert in_force() == {"optimise": "Size"}
    assert in_force(config=config) == {"optimise": "Size", "config": config}
    assert in_force(optimise="Performance") == {"optimise": "Performance"}


@pytest.mark.parametrize("core", CORES)
def test_each_cpu_operator_has_its_reason_without_names(vela, case, core):
    mixed, floats = (
        case("CONV_2D+MAX_POOL_2D:stride_h=4,padding=SAME,kernel_h=3,activation=RELU+CONV_2D"),
        case("ADD:dtype=float32"),
    )
    first, second = vela(core).compile([mixed, floats])
    assert (first.placement, second.placement) == ("mixed", "cpu")
    assert [(cpu.index, cpu.op) for cpu in first.cpu_operators] == [(1, "MAX_POOL_2D")]
    assert "stride" in first.cpu_operators[0].reason.lower()
    (reason,) = (cpu.reason for cpu in second.cpu_operators)
    assert "float" in reason.lower() or "quantization" in reason
    assert not any(tensor.name in reason for tensor in floats.graph.tensors)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("CONV_2D:stride_h=4,height=9,activation=RELU6", "stride"),
        ("ADD:dtype=float32,activation=RELU", "float"),
        ("READ_VARIABLE", "unsupported optype"),
        ("RESIZE_BILINEAR:sampling=half_pixel_centers,factor_h=1,factor_w=1", "half pixel centers"),
    ],
)
def test_a_reason_is_found_where_regor_names_another_tensor_or_none(vela, case, text, words):
    (artifact,) = vela().compile([case(text)])
    assert artifact.cpu_operators
    assert all(words in cpu.reason.lower() for cpu in artifact.cpu_operators), artifact.log


def test_only_a_statement_of_invalidity_is_taken_as_one(vela, case):
    invalid = case("SOFTMAX")
    invalid.graph.operators[0].options["beta"] = -1.0
    (failure,) = vela().compile([structs.replace(invalid, model=write_model(invalid.graph))])
    assert failure.cause is Cause.CALLED_INVALID
    assert "Error: SOFTMAX Does not have valid TFLite Semantics. Beta" in failure.reason


def test_a_crash_names_its_place_and_costs_one_case(vela, case):
    too_wide = case("CONV_2D:dtype=int16")
    bias = too_wide.graph.tensors[too_wide.graph.operators[0].inputs[2]]
    bias.dtype, bias.data = "int64", (2**39).to_bytes(8, "little") * bias.shape[0]
    too_wide.model = write_model(too_wide.graph)
    failure, after = vela("vela-legacy").compile([too_wide, case("ADD")])
    assert failure.cause is Cause.COMPILER_BROKE
    assert failure.reason.startswith("AssertionError in weight_compressor.py, encode_bias: assert ")
    assert isinstance(after, Artifact)
