"""A case is a value, and its id is the whole of it."""

import os
import shlex
import subprocess
import sys

import pytest

from opconform.generators.build import build_case
from opconform.generators.spec import CaseSpec, parse_case_id
from opconform.harness.errors import UsageError

DIGEST = """
import hashlib
from opconform.generators.build import build_case
from opconform.generators.spec import parse_case_id
from opconform.plans import load_plan, select_cases
ids = select_cases(load_plan("smoke"))
cases = [build_case(parse_case_id(text)) for text in ids[::10][::{order}]][::{order}]
print(hashlib.sha256(repr((ids, [(case.model, case.input_sets) for case in cases])).encode()).hexdigest())
"""


def test_ids_round_trip_and_need_no_quoting(nightly, nightly_specs):
    assert [spec.id for spec in nightly_specs] == nightly
    assert all(shlex.quote(text) == text for text in nightly)


def test_a_parsed_case_builds_as_one_made_from_its_nodes(nightly_specs):
    for spec in nightly_specs[-20_000::100]:
        assert build_case(spec) == build_case(CaseSpec(spec.nodes, spec.seed, spec.options))


def test_cases_do_not_depend_on_the_hash_seed_or_the_order_of_building():
    digests = [
        subprocess.check_output(
            [sys.executable, "-c", DIGEST.format(order=order)], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed, order in (("1", 1), ("2", -1))
    ]
    assert digests[0] == digests[1]


def test_the_seed_changes_the_data_and_not_the_shapes():
    first, second = (build_case(parse_case_id(f"CONV_2D@{seed}")) for seed in (1, 2))
    assert first.params == second.params
    assert first.model != second.model
    assert first.input_sets != second.input_sets


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        (" conv_2d:Stride_W=2,PADDING=valid\r\n", "CONV_2D:padding=VALID,stride_w=2@0"),
        ("ADD:dtype=int8+relu:from=0@007", "ADD+RELU@7"),
        ("SOFTMAX:beta=5e-1@1,optimise=Size", "SOFTMAX:beta=0.5@1,optimise=Size"),
    ],
)
def test_ids_as_people_type_them(typed, meant):
    assert parse_case_id(typed).id == meant


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "unknown operator"),
        ("CONV2D", "did you mean CONV_2D"),
        ("CONV_2D:strid_w=2", "did you mean stride_w"),
        ("CONV_2D:stride_w=0", "stride_w must be a whole number from 1"),
        ("CONV_2D:stride_w", "expected name=value"),
        ("CONV_2D:depth=3,depth=4", "given twice"),
        ("CONV_2D:groups=3", "groups must divide"),
        ("CONV_2D:dtype=int16,zero_point=min", "has no effect"),
        ("SOFTMAX:beta=nan", "beta must be a number"),
        ("ADD@x", "must be a whole number"),
        ("ADD@1,optimise=a;b", "cannot be part of"),
        ("ADD+RELU:from=1", "does not come before"),
        ("ADD+RELU:from=0.3", "has no output 3"),
        ("RESHAPE+CONV_2D", "no input of rank 2"),
        ("ADD:height=60000,width=60000", "past the limit"),
        ("CONV_2D:kernel_h=100000,kernel_w=100000", "past the limit"),
        ("+".join(["ABS"] * 65), "1 to 64 nodes"),
        ("ABS+" * 10_000, "at most 32,768 characters"),
    ],
    ids=lambda text: text[:40],
)
def test_a_bad_id_is_one_line(text, cause):
    with pytest.raises(UsageError, match=cause) as raised:
        build_case(parse_case_id(text))
    assert "\n" not in str(raised.value)
