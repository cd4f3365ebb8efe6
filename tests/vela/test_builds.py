import shutil
import sys

import pytest

from opconform.harness.compilers.vela.installation import find_installation
from opconform.harness.environments import InstallError
from opconform.harness.errors import BenchError, UsageError
from opconform.harness.interfaces import Artifact, Cause
from opconform.harness.isolation import shared_child

BREAKS_SOFTMAX = 'assert b"softmax" not in model'
START_OF_REGOR = "    os.makedirs(output_dir, exist_ok=True)\n"


def as_in_a_new_run():
    find_installation.cache_clear()
    shared_child.cache_clear()


def listing(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def test_a_release_runs_in_its_own_environment_with_either_core(vela, case):
    default, regor = vela("vela@4.5.0"), vela("vela-regor@4.5")
    assert (default.build.core, regor.build.core) == ("vela-legacy", "vela-regor")
    assert (regor.build.version, regor.build.details) == ("4.5.0", {"numpy": "1.26.4"})
    assert vela("vela@4.5.0", "ethos-u85-256").build.core == "vela-regor"
    for compiler in (default, regor):
        (artifact,) = compiler.compile([case("MAX_POOL_2D:stride_h=4,padding=SAME,kernel_h=3")])
        assert "stride" in artifact.cpu_operators[0].reason.lower()
    assert "source" not in vela().build.details


@pytest.mark.parametrize(
    ("name", "npu", "message"),
    [
        ("vela@4.6.0", "ethos-u55-128", r"unknown ethos-u-vela release '4.6.0'; did you mean 4\."),
        ("vela@4.5.O", "ethos-u55-128", "did you mean 4.5.0"),
        ("vela@", "ethos-u55-128", "needs a version or a path"),
        ("vela@no/such/folder", "ethos-u55-128", "neither a Vela release nor a path"),
        (f"vela@{__file__}", "ethos-u55-128", "is not a checkout, a wheel or a Python environment"),
        ("vela-regor@3.9.0", "ethos-u55-128", "only as vela-legacy"),
        ("vela@3.9.0", "ethos-u85-256", "Vela 3.9.0 does not compile for ethos-u85-256"),
    ],
)
def test_a_build_that_cannot_be_had_is_wrong_use(vela, name, npu, message):
    with pytest.raises(UsageError, match=message):
        vela(name, npu)


def test_a_checkout_is_built_again_when_it_changes_and_is_left_alone(
    vela, case, checkout, own_cache, tmp_path
):
    checkout.edit()
    commit = checkout.commit("first")
    name, cases = f"vela@{checkout.folder}", [case("ADD"), case("SOFTMAX")]
    clean = vela(name)
    assert clean.build.details.items() >= {"source": "checkout", "commit": commit, "dirty": "no"}.items()
    assert all(isinstance(answer, Artifact) for answer in clean.compile(cases))

    checkout.edit(BREAKS_SOFTMAX)
    before = listing(checkout.folder)
    as_in_a_new_run()
    edited = vela(name)
    fine, broken = edited.compile(cases)
    assert isinstance(fine, Artifact)
    assert broken.reason == f"AssertionError in fork.py, main: {BREAKS_SOFTMAX}"
    assert edited.build.details["dirty"] == "yes"
    assert edited.build.details["digest"] != clean.build.details["digest"]
    assert vela(f"{name}@HEAD").build == clean.build
    assert listing(checkout.folder) == before
    assert str(tmp_path) not in str(edited.build)

    wheel = shutil.copy(
        next((own_cache / "vela-builds" / edited.build.details["digest"]).glob("*.whl")), tmp_path
    )
    from_wheel = vela(f"vela@{wheel}")
    assert from_wheel.build.details["source"] == "wheel"
    assert from_wheel.compile(cases)[1].reason == broken.reason
    with pytest.raises(UsageError, match="unknown revision 'HEDA'"):
        vela(f"{name}@HEDA")


def test_a_checkout_that_does_not_build_is_a_bench_error(vela, checkout):
    (checkout.folder / "setup.py").write_text("raise SystemExit('no compiler')")
    with pytest.raises(InstallError, match=r"will not install: .*\(see .*uv.log\)"):
        vela(f"vela@{checkout.folder}")


def test_a_change_on_the_python_side_for_a_few_models_is_never_bypassed(vela, case, environment):
    root, change = environment
    unchanged = vela(f"vela@{root}").build
    change(
        "vela.py",
        START_OF_REGOR,
        f"{START_OF_REGOR}    model = open(input_name, 'rb').read()\n    {BREAKS_SOFTMAX}\n",
    )
    before = listing(root)
    as_in_a_new_run()
    compiler = vela(f"vela@{root}/bin/vela")
    # The third case is not among those that are compared with the command.
    answers = compiler.compile([case("ADD"), case("MUL"), case("SOFTMAX")])
    assert [isinstance(answer, Artifact) for answer in answers] == [True, True, False]
    assert compiler.build.details["source"] == unchanged.details["source"] == "environment"
    assert compiler.build.details["digest"] != unchanged.details["digest"]
    assert listing(root) == before


def test_a_wrapper_script_is_always_run(vela, case, environment):
    root, _ = environment
    real = f"{root}/bin/python {sys.executable.rpartition('/')[0]}/vela"
    (root / "bin/vela").write_text(f'#!/bin/sh\ngrep -q softmax "$1" && kill -SEGV $$\nexec {real} "$@"\n')
    fine, broken = vela(f"vela@{root}").compile([case("ADD"), case("SOFTMAX")])
    assert isinstance(fine, Artifact)
    assert (broken.cause, broken.reason) == (Cause.COMPILER_BROKE, "Vela died with SIGSEGV")


def test_the_sample_catches_what_only_the_command_does(vela, case, environment):
    root, change = environment
    only_as_command = (
        "    assert not sys.argv[0].endswith('/vela') or b'softmax' not in open(input_name, 'rb').read()\n"
    )
    change("vela.py", START_OF_REGOR, START_OF_REGOR + only_as_command)
    add, softmax = case("ADD"), case("SOFTMAX")
    assert vela(f"vela@{root}").compile([softmax])[0].cause is Cause.COMPILER_BROKE

    compiler = vela(f"vela@{root}")
    compiler.compile([add] * 3)
    with pytest.raises(BenchError, match="SOFTMAX@0; run again with --option fast_path=false"):
        compiler.compile([softmax])


def test_an_environment_without_vela_is_named(vela, environment):
    root, _ = environment
    shutil.rmtree(next(root.glob("lib/*/site-packages/ethos_u_vela-*")))
    with pytest.raises(BenchError, match="has no `vela` command"):
        vela(f"vela@{root}")


def test_npu_operations_are_unchecked_without_the_api(vela, case, environment):
    root, change = environment
    change("api.py", "def npu_create_driver_payload(", "def _create_driver_payload(")
    operation, model = vela(f"vela@{root}").compile([case("NPU_ADD"), case("ADD")])
    assert operation.cause is Cause.CANNOT_TELL
    assert isinstance(model, Artifact)
