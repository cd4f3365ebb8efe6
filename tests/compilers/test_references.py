"""References by choice. The older ones are installed into the cache on first use."""

import pytest
from support import opconform, records

from opconform.generators.build import build_case
from opconform.generators.spec import parse_case_id
from opconform.harness.errors import UsageError
from opconform.harness.interfaces import Cause
from opconform.harness.known_answer import known_answer_case
from opconform.harness.references.reference import Reference
from opconform.harness.run_folder import read_info
from opconform.harness.tflite import write_model
from opconform.setups.compilers import reference_name


@pytest.mark.parametrize(
    "typed", ["LiteRT", "tflite-micro", "TFLite-Runtime", "litert@1.2.0", "litert@2.4.1"]
)
def test_each_gives_the_known_answer_itself(typed):
    case = known_answer_case()
    (answer,) = Reference(reference_name(typed), 60).run([case])
    assert (answer.output_sets, answer.notes) == (case.expected, [])


def test_an_abort_in_another_environment_costs_one_case():
    aborts, fine = (build_case(parse_case_id(text)) for text in ("SOFTMAX", "ADD"))
    aborts.graph.operators[0].options["beta"] = 0.0
    aborts.model = write_model(aborts.graph)
    failure, answer = Reference(reference_name("litert@1.2.0"), 60).run([aborts, fine])
    assert failure.cause is Cause.CANNOT_TELL
    assert answer.output_sets == Reference("litert", 60).run([fine])[0].output_sets


def test_a_run_records_its_reference(tmp_path):
    words = ["--op", "MAX_POOL_2D", "--shard", "1/8", "--jobs", "1", "--reference", "tflite-runtime"]
    assert opconform("run", *words, "--out", tmp_path).returncode == 0
    assert {record["reference"] for record in records(tmp_path)} == {"tflite-runtime"}
    assert read_info(tmp_path).versions["tflite-runtime"] == "2.14.0"


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("tflite-runtim", "did you mean tflite-runtime"),
        ("litert@", "is not a release"),
        ("litert@new", "is not a release"),
        ("tflite-micro@1", "only litert takes @VERSION"),
    ],
)
def test_wrong_names(typed, message):
    with pytest.raises(UsageError, match=message):
        reference_name(typed)
