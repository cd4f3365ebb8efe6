import re

import pytest
from ethosu import regor
from support import ROOT, shared

from opconform.claims import load_claims, shipped_claims
from opconform.harness.bench import Setup
from opconform.harness.case import Case
from opconform.harness.errors import UsageError
from opconform.harness.facts import graph_facts
from opconform.harness.graph import Tensor
from opconform.harness.tflite import load_model
from opconform.setups.compilers import open_compiler
from opconform.setups.config import Config

U55 = "ethos-u55-128"
EXAMPLE = ROOT / "examples/float-accelerator.toml"
MAP = (1, 8, 8, 32)


def broken(claims, graph, npu=U55):
    """For each operator, the names of the rules that it breaks; None where the claims are silent."""
    verdicts = load_claims(claims).operator_verdicts(graph, graph_facts(graph), npu)
    assert all(verdict.claimed in (None, not verdict.broken_rules) for verdict in verdicts)
    return [
        None if v.claimed is None else [rule.partition(":")[0] for rule in v.broken_rules] for v in verdicts
    ]


def convolution(dtype="float32", depth=32, **options):
    weights = Tensor("w", (32, 1, 1, depth), dtype, data=bytes(32 * depth * (4 if dtype == "float32" else 1)))
    usual = {"padding": "VALID", "stride_h": 1, "stride_w": 1, "dilation_h_factor": 1, "dilation_w_factor": 1}
    return ("CONV_2D", [weights], MAP, usual | options)


@pytest.mark.parametrize(
    ("shape", "step", "rules"),
    [
        (MAP, convolution(stride_w=8), []),
        (MAP, convolution(depth=1), []),
        ((2, 8, 8, 32), convolution("int8", 16, stride_w=3), ["float32", "batch-1", "stride", "groups"]),
        ((2, 16), ("RESHAPE", [[32]], (32,), None), []),
        (MAP, ("ELU", [], MAP, None), ["no-entry"]),
        (MAP, ("ADD", [MAP], MAP, {}), []),
        ((1, *MAP), ("ADD", [(1,)], (1, *MAP), {}), []),
        ((1, 32), ("ADD", [(32,)], (1, 32), {}), ["rank-4-or-5", "equal-or-scalar"]),
        (MAP, ("MUL", [(32,)], MAP, {}), []),
        (MAP, ("MEAN", [[2, 1]], (1, 1, 1, 32), {"keep_dims": True}), []),
        (MAP, ("MEAN", [[3]], (1, 8, 8), {"keep_dims": False}), ["over-height-and-width", "keeps-dims"]),
        (MAP, ("CONCATENATION", [MAP], (2, 8, 8, 32), {"axis": -4}), ["not-on-batch"]),
        (MAP, ("PAD", [[[1, 0], [0, 0], [0, 0], [0, 0]]], (2, 8, 8, 32), None), ["batch-not-padded"]),
        (MAP, ("TRANSPOSE", [[1, 0, 2, 3]], (8, 1, 8, 32), None), ["batch-stays-first"]),
        ((1, 20), ("SLICE", [[0, 16], [1, -1]], (1, 4), None), []),
        (
            (1, 20),
            ("STRIDED_SLICE", [[0, 0], [1, 18], [1, 2]], (1, 9), {}),
            ["unit-steps", "aligned-channels"],
        ),
        (MAP, ("SOFTMAX", [], MAP, {}), []),
        (MAP, ("ARG_MAX", [[1]], (1, 8, 32), {}), ["on-channels"]),
        (MAP, ("RESIZE_NEAREST_NEIGHBOR", [[8, 8]], MAP, {"align_corners": True}), []),
        (MAP, ("RESIZE_BILINEAR", [[8, 8]], MAP, {"align_corners": True}), ["resize-mode"]),
    ],
)
def test_the_example_lists_every_broken_rule(chain, shape, step, rules):
    assert broken(EXAMPLE, chain(shape, step)) == [rules]


def test_a_pattern_claims_what_its_operators_alone_are_not(chain):
    add, relu = ("ADD", [(32,)], MAP, {}), ("RELU", [], MAP, None)
    for steps in ([convolution(), add], [convolution(), add, relu]):
        graph = chain(MAP, *steps)
        verdicts = load_claims(EXAMPLE).operator_verdicts(graph, graph_facts(graph), U55)
        assert [(v.claimed, v.pattern) for v in verdicts] == [(True, "convolution-add-relu")] * len(steps)

    graph.outputs += graph.operators[0].outputs
    assert broken(EXAMPLE, graph) == [[], ["equal-or-scalar"], []]
    unfit = chain(MAP, convolution(stride_h=3), add, relu)
    assert broken(EXAMPLE, unfit) == [["stride"], ["equal-or-scalar", "convolution-add-relu/stride"], []]


def test_claims_are_silent_on_operators_that_they_do_not_speak_of(chain):
    graph = chain(MAP, convolution("int8"), ("TANH", [], MAP, None), dtype="int8")
    assert broken("TVM-micronpu", graph) == [[], None]
    assert load_claims("tvm-microNPU").verdict(graph, graph_facts(graph), U55) is None


@pytest.mark.parametrize(("top", "rules"), [(31, []), (32, ["padded-convolution/explicit-padding"])])
def test_micro_npu_takes_a_pad_before_a_convolution(chain, top, rules):
    pad = ("PAD", [[[0, 0], [top, 32], [0, 0], [0, 0]]], MAP, None)
    assert broken("tvm-microNPU", chain(MAP, pad, convolution("int8"), dtype="int8")) == [rules, []]


def test_rules_differ_by_npu(chain):
    graph = chain(MAP, ("GATHER", [[0]], (1, 8, 8, 32), {"axis": 0, "batch_dims": 0}), dtype="int8")
    assert [broken("vela", graph, npu) for npu in (U55, "ethos-u85-256")] == [[["no-entry"]], [[]]]


@pytest.mark.parametrize(
    ("architecture", "npu"), [("EthosU55", U55), ("EthosU65", "ethos-u65-256"), ("EthosU85", "ethos-u85-256")]
)
def test_every_constraint_of_the_installed_vela_is_encoded_or_listed(architecture, npu):
    claims = load_claims("vela")
    stated = {
        op.replace("ARGMAX", "ARG_MAX"): {" ".join(text.split()) for text in texts}
        - claims.not_expressible.keys()
        for op, texts in regor.tflite_operator_constraints(architecture).items()
    }
    encoded = {
        op: {text for rule in claims.baseline_rules(op, npu) + rules for text in rule.stated}
        for (entry_npu, op), rules in claims.entries.items()
        if entry_npu == npu
    }
    assert encoded == stated


@pytest.mark.parametrize("name", ["mlperf_ad_float_io", "mlzoo_ds_cnn_small_16x8", "tflm_mnist_lstm"])
def test_vela_claims_place_real_models_as_vela_does(name):
    model, graph = load_model(shared(f"data/models/{name}.tflite"))
    (artifact,) = open_compiler(Setup(), Config()).compile(
        [Case(id="", model=model, graph=graph, input_sets=[])]
    )
    rejected = [at for at, rules in enumerate(broken("vela", graph)) if rules]
    assert rejected == [operator.index for operator in artifact.cpu_operators]


GOOD = '[[support]]\nops = ["add"]\nrules = ["Small"]\n[rules.small]\nreason = "é"\ntest = "rank < 4"\n'


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("rank <", "rnak <", "rule 'small': unknown fact 'rnak'; did you mean rank"),
        ("< 4", "< 'four'", "rule 'small': wrong type for `'four'`: text, not number"),
        ("< 4", "<", "rule 'small': cannot read the condition 'rank <'"),
        ('"rank < 4"', "4", "rule 'small' in test: Expected `str | null`, got `int`"),
        ("reason", "raeson", "rule 'small': unknown key 'raeson'; did you mean reason"),
        ('reason = "é"', "", "rule 'small': it needs a reason"),
        ('test = "rank < 4"', "", "rule 'small': it needs exactly one of test, all and any"),
        ('test = "rank < 4"', 'all = ["small"]', "rule 'small': it refers to itself: small -> small"),
        ('test = "rank < 4"', 'any = ["smal"]', "rule 'small': unknown rule 'smal'; did you mean small"),
        ('"Small"', '"smal"', "[[support]] of add: unknown rule 'smal'; did you mean small"),
        ('"add"', '"CONV2D"', "unknown operator 'CONV2D'; did you mean CONV_2D"),
        ("ops =", 'npus = ["ethos-u56-*"]\nops =', "unknown NPU 'ethos-u56-*'; did you mean ethos-u"),
        ("[[support]]", "[[suport]]", "unknown key 'suport'; did you mean support"),
        ("[[support]]", "[[support]", "not valid TOML"),
        ("[[support]]", "format = 2\nnews = 1\n[[support]]", "has format 2"),
        (GOOD, "", "claims nothing"),
    ],
)
def test_a_mistake_names_the_file_the_rule_and_near_matches(tmp_path, old, new, message):
    path = tmp_path / "mine.toml"
    path.write_text(GOOD.replace(old, new))
    with pytest.raises(UsageError, match=f"^{re.escape(str(path))}.*{re.escape(message)}"):
        load_claims(path)


def test_a_file_as_people_save_it(tmp_path, chain):
    path = tmp_path / "mes règles.TOML"
    path.write_text(GOOD, encoding="utf-8-sig", newline="\r\n")
    graph = chain(MAP, ("ADD", [MAP], MAP, {}))
    assert load_claims(path).name == "mes règles"
    assert load_claims(path).verdict(graph, graph_facts(graph), U55).broken_rules == ["small: é"]


def test_shared_groups_do_not_multiply_the_work(tmp_path, chain):
    def nested(depth):
        groups = [f'[rules.g{at}]\nall = ["g{at + 1}", "g{at + 1}", "g{at + 1}"]\n' for at in range(depth)]
        path = tmp_path / "nested.toml"
        path.write_text(GOOD.replace("Small", "g0").replace("small", f"g{depth}") + "".join(groups))
        return path

    assert broken(nested(30), chain(MAP, ("ADD", [MAP], MAP, {}))) == [["g30"]]
    with pytest.raises(UsageError, match="nested more than 32 deep"):
        load_claims(nested(2000))


def test_names():
    assert [load_claims(name).name for name in shipped_claims()] == ["cmsis-nn", "tvm-microNPU", "vela"]
    with pytest.raises(UsageError, match="unknown claims 'cmsis'; did you mean cmsis-nn"):
        load_claims("cmsis")
    with pytest.raises(UsageError, match=r"gone\.toml: No such file"):
        load_claims("gone.toml")
