import numpy as np
import pytest
from support import records, shared

from opconform.harness.tflite import load_model

WIDE_POOL = "AVERAGE_POOL_2D:padding=VALID,stride_w=4"
DEEP = f"CONV_2D:height=8,width=24,out_depth=2+ADD+DEPTHWISE_CONV_2D+{WIDE_POOL}+MUL+CONV_2D"
LEGACY = ("--compiler", "vela-legacy")


def layers(folder):
    return [record for record in records(folder) if "layer" in record]


def test_a_right_model_has_a_record_for_itself_and_each_layer(cli, model, tmp_path):
    done = cli("check", model(DEEP), "--out", "out")
    assert done.status == 0
    assert [(r.get("layer"), r["outcome"]) for r in records("out")] == [
        (at, "pass") for at in (None, *range(6))
    ]
    assert "the outputs are exact; all of the model is on the NPU" in done.out
    assert "do not publish" in done.out
    assert (tmp_path / "out" / "PRIVATE.txt").exists()


def test_a_wrong_output_is_traced_to_its_layer(cli, model, tmp_path):
    done = cli("check", model(DEEP), *LEGACY, "--out", "out")
    assert done.status == 1
    (wrong,) = [record for record in layers("out") if record["outcome"] == "mismatch"]
    assert (wrong["layer"], wrong["ops"]) == (3, ["AVERAGE_POOL_2D"])
    assert "mismatch in layer 3 (AVERAGE_POOL_2D)" in done.out
    _, graph = load_model(tmp_path / "out" / wrong["folder"] / "model.tflite")
    assert (
        f"WRONG by {wrong['max_diff']} ({wrong['max_diff'] * graph.output_tensors[0].scale:.3g} in"
        in done.out
    )
    assert (tmp_path / "out" / wrong["folder"] / "PRIVATE.txt").exists()


def test_layers_that_are_wrong_only_together(cli, model):
    assert (
        cli("check", model("CONV_2D+ADD+TANH+RELU:scaling=same+ADD+MUL"), *LEGACY, "--out", "out").status == 1
    )
    assert [r["layer"] for r in layers("out") if r["outcome"] == "mismatch"] == [2, 3]


def flatten_softmax(graph):
    graph.operators[-1].options["beta"] = 1e-4


@pytest.mark.parametrize(
    ("body", "wrong"),
    [(f"CONV_2D:width=24,out_depth=2+{WIDE_POOL}", [1]), ("ADD+TANH+RELU:scaling=same", [1, 2])],
)
def test_a_softmax_does_not_hide_wrong_layers(cli, model, body, wrong):
    done = cli("check", model(f"{body}+SOFTMAX", edit=flatten_softmax), *LEGACY, "--out", "out")
    assert records("out")[0]["outcome"] != "mismatch"
    assert done.status == 1
    assert [r["layer"] for r in layers("out") if r["outcome"] == "mismatch"] == wrong


def test_a_fault_of_first_layers_is_not_held_against_a_later_one(cli, model):
    folded = "CONV_2D:{}stride_w=2,dilation_w=2,padding=VALID"
    assert cli("check", model(folded.format("width=16,depth=2,")), *LEGACY).status == 1
    done = cli("check", model("ADD:width=16,depth=2+" + folded.format("")), *LEGACY)
    assert done.status == 0
    assert "not as a model's first layer" in done.out


def test_a_known_fault_is_named_and_still_fails(cli):
    done = cli("check", shared("faults/transpose-uint8"), "--out", "out")
    assert done.status == 1
    assert f"known fault {layers('out')[0]['known_fault']}: " in done.out


def test_a_crash_is_traced_to_its_layer(cli, model):
    done = cli("check", model("ADD:dtype=uint8+PRELU+MAX_POOL_2D"), "--out", "out")
    assert done.status == 1
    assert [r["outcome"] for r in layers("out")] == ["pass", "crash", "pass"]


@pytest.mark.parametrize(
    ("layer", "advice"),
    [
        ("CONV_2D:width=12,stride_w=4", "stride width 4 -> 3, or VALID padding"),
        ("CONV_2D:dtype=float32", "int8 instead of float32"),
        ("MAX_POOL_2D:height=16,stride_h=5", "stride height 5 -> 3"),
    ],
)
def test_a_fallback_has_its_reason_and_the_nearest_change(cli, model, layer, advice):
    done = cli("check", model(layer), "--out", "out")
    (record,) = layers("out")
    assert (done.status, record["outcome"], record["placement"]) == (0, "fallback", "cpu")
    assert record["cpu_operators"][0]["reason"] in done.out
    assert f"reaches the NPU with {advice}" in done.out


def test_a_related_operator_is_the_last_resort(cli, model):
    assert "reaches the NPU with LEAKY_RELU instead of ELU" in cli("check", model("ELU"), *LEGACY).out


def test_a_change_that_would_be_compiled_wrongly_is_not_advised(cli, model):
    done = cli("check", model("AVERAGE_POOL_2D:width=16,stride_w=4,kernel_w=5,padding=SAME"), *LEGACY)
    assert "reaches the NPU with stride width 4 -> 3" in done.out
    assert "with VALID" not in done.out
    assert "or VALID" not in done.out


def test_constant_outputs_prove_nothing(cli, model):
    def silence(graph):
        for index in graph.operators[0].inputs[1:]:
            graph.tensors[index].data = bytes(graph.tensors[index].nbytes)

    done = cli("check", model("CONV_2D", edit=silence), "--out", "out")
    assert done.status == 3
    assert {record["outcome"] for record in records("out")} == {"unchecked"}


def test_compiling_only_is_no_error_and_no_pass(cli, model):
    done = cli("check", model(DEEP), "--npu", "ethos-u85-256", "--out", "out")
    assert done.status == 0
    assert {(r["outcome"], r["placement"]) for r in records("out")} == {("unchecked", "npu")}


def test_layers_around_an_operator_without_a_reference_are_judged(cli, model):
    def make_custom(graph):
        graph.operators[1].name, graph.operators[1].options = "MyOperator", None

    done = cli("check", model("CONV_2D+RELU+CONV_2D", edit=make_custom), "--out", "out")
    assert [r["outcome"] for r in records("out")] == ["unchecked", "pass", "unchecked", "pass"]
    assert "the model's outputs are unchecked" in done.out
    assert "fed generated values" in done.out


@pytest.mark.parametrize(
    ("case", "compilers", "status", "verdict"),
    [
        (DEEP, ("vela", "vela-legacy"), 1, "layer 3 newly wrong"),
        (DEEP, ("vela-legacy", "vela"), 0, "is safe, and mends what was wrong"),
        ("CONV_2D:width=12,stride_w=4", ("vela-legacy", "vela"), 1, "layer 0 lost to the CPU"),
    ],
)
def test_the_verdict_on_an_upgrade(cli, model, case, compilers, status, verdict):
    done = cli("check", model(case), *(f"--compiler={name}" for name in compilers))
    assert done.status == status
    assert verdict in done.out
    assert all(figure in done.out for figure in ("arena bytes", "flash bytes", "estimated NPU cycles"))


def test_memory_budgets(cli, model):
    path = model(DEEP)
    assert cli("check", path, "--max-arena", "1m", "--max-flash", "64KiB").status == 0
    done = cli("check", path, "--max-arena", "100")
    assert done.status == 1
    assert "over the budget of 100" in done.out


def test_claims_need_no_compiler(cli, model):
    done = cli("check", model("CONV_2D+CONV_2D:dilation_w=3"), "--claims", "tvm-microNPU", "--out", "out")
    assert done.status == 0
    assert [r["claims"]["tvm-microNPU"]["claimed"] for r in layers("out")] == [True, False]
    assert {record["compiler"] for record in records("out")} == {"none"}
    assert "on the CPU by tvm-microNPU's rule" in done.out


def test_a_folder_of_models_with_odd_names(cli, model, tmp_path):
    model("ADD", "my modèls/[red]a.TFLITE")
    model("MUL", "my modèls/b.tflite")
    done = cli("check", tmp_path / "my modèls", "--out", "out")
    assert done.status == 0
    assert [r["ops"] for r in layers("out")] == [["ADD"], ["MUL"]]
    assert "[red]a.TFLITE" in done.out


def test_several_inputs_and_samples(cli, model):
    values = np.random.default_rng(0).integers(-128, 128, (2, 20, 4, 6, 8)).astype(np.int8)
    np.save("a.npy", values[0])
    np.save("b.npy", values[1])
    done = cli("check", model("SUB+RELU"), "--input", "a.npy", "--input", "b.npy")
    assert done.status == 0
    assert "20 samples" in done.out


def test_a_compiled_model_names_its_npu(cli):
    folder = shared("data/vectors/kws_ds_cnn_small_u65_256")
    files = (folder / "model.tflite", "--input", folder / "input_0.bin")
    assert cli("check", *files, "--expected", folder / "expected_0.bin", "--out", "out").status == 0
    assert (records("out")[0]["npu"], records("out")[0]["reference"]) == ("ethos-u65-256", "given")
    np.save("wrong.npy", np.arange(12, dtype=np.int8))
    assert cli("check", *files, "--expected", "wrong.npy").status == 1
    assert "--expected" in cli("check", *files).err
    assert "compiled for ethos-u65-256" in cli("check", folder, "--npu", "ethos-u55-64").err


def test_wrong_given_outputs_blame_no_layer(cli, model):
    np.save("in.npy", np.arange(192).astype(np.int8))
    done = cli("check", model("RELU+TANH"), "--input", "in.npy", "--expected", "in.npy", "--out", "out")
    assert done.status == 1
    assert [record["outcome"] for record in records("out")] == ["mismatch", "pass", "pass"]
    assert "look at the given outputs" in done.out


def test_every_shared_vector(cli):
    assert cli("check", shared("data/vectors"), "--out", "out").status == 3
    outcomes = {(record["npu"].startswith("ethos-u85"), record["outcome"]) for record in records("out")}
    assert outcomes == {(False, "pass"), (True, "unchecked")}


def test_every_shared_model_and_peer_case(cli):
    assert cli("check", shared("data/models"), shared("data/peer-cases"), "--out", "out").status == 0
    others = {
        r["case"].split("/")[-1]: r["outcome"]
        for r in records("out")
        if "layer" not in r and r["outcome"] != "pass"
    }
    assert others == {
        "tflm_dtln.tflite": "disputed",  # Vela's LSTM follows TFLite Micro's.
        "mlperf_ad_float_io.tflite": "fallback",
        **{f"seanet_quantize{number}": "fallback" for number in (0, 1)},
        **{f"seanet_transpose_conv{number}": "fallback" for number in (0, 1, 2, 4)},
    }
