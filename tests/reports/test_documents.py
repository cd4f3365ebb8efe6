import csv
import io
import json
import os
import random
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from rich.console import Console
from support import opconform

from opconform.cli import main
from opconform.harness.interfaces import Build, Tolerance
from opconform.harness.result import ClaimVerdict, Outcome
from opconform.harness.run_folder import KnownFaultNote
from opconform.reports import junit
from opconform.reports.report import load_report
from opconform.reports.terminal import print_summary
from opconform.reports.write import DOCUMENTS

HOSTILE = (
    "=cmd|' /c x'!A1 <img src=x onerror=alert(1)> ]]> [a](http://b) **c** `d` [red]\x1b[2J\x00\n# e &amp;"
)


def documents(*folders):
    report = load_report(folders)
    terminal = Console(file=io.StringIO(), width=200)
    print_summary(report, terminal)
    rendered = {kind: document.render(report).decode() for kind, document in DOCUMENTS.items()}
    return rendered | {"terminal": terminal.file.getvalue()}


def cells(found):
    return {(c["operator"], c["type"]): c for c in json.loads(found["json"])["setups"][0]["cells"]}


def mixed(imaginary, **fields):
    def behave(node):
        return (
            imaginary.on_cpu("Too wide")
            if node["stride_w"] > 4
            else node["depth"] == 17 and imaginary.wrong()
        )

    return imaginary.sweep(behave, ("CONV_2D", "ADD"), **fields)


def test_one_wrong_result_among_passes_is_never_supported(imaginary):
    known = imaginary.result(
        {"op": "CONV_2D", "depth": 3}, **imaginary.wrong(), known=True, known_fault="old"
    )
    found = documents(imaginary.run([*imaginary.sweep(), known]))
    assert [cell["status"] for cell in cells(found).values()] == ["wrong", "supported", "supported"]
    assert "[CONV_2D](#conv_2d) | ❌" in found["md"]
    assert "\nwrong,CONV_2D,int8," in found["csv"]
    (skipped,) = ElementTree.fromstring(found["junit"]).iter("skipped")
    assert skipped.get("message").startswith("known fault old: mismatch")


def test_an_operator_that_fails_only_in_sequences_is_not_supported(imaginary):
    chains = [imaginary.result({"op": "ADD"}, node) for node in imaginary.nodes("ADD", 30)]
    chains += [
        imaginary.result({"op": "ADD"}, {"op": "CONV_2D", "depth": depth}, **imaginary.wrong())
        for depth in (1, 2)
    ]
    found = cells(documents(imaginary.run(imaginary.sweep(ops=("CONV_2D", "ADD")) + chains)))
    assert (found["CONV_2D", "int8"]["status"], found["CONV_2D", "int8"]["text"]) == ("wrong", "in sequences")
    assert found["ADD", "int8"]["status"] == "supported"


def test_compiling_alone_supports_nothing(imaginary):
    found = documents(
        imaginary.run(imaginary.sweep(outcome=Outcome.UNCHECKED, target="none", reason="compiled only"))
    )
    assert {cell["status"] for cell in cells(found).values()} == {"unverified"}


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"complete": False, "stopped": "interrupted"}, "did not finish"),
        ({"cases": 9999}, "of 9,999 results"),
        ({"shard": (2, 3)}, "Shards 1 and 3 of 3 are missing"),
    ],
)
def test_every_report_opens_by_saying_what_is_missing(imaginary, fields, words):
    found = documents(imaginary.run(imaginary.sweep(), **fields))
    found["html"] = found["html"].partition("<body>")[2]
    for kind, text in found.items():
        assert words in text[:500], kind
    assert ElementTree.fromstring(found["junit"]).get("errors") == "1"


def test_merged_shards_in_any_order_give_the_bytes_of_one_run(imaginary):
    results = mixed(imaginary, claims={"vendor": ClaimVerdict(True)})
    whole = documents(imaginary.run(results, started="today"))
    random.Random(0).shuffle(results)
    shards = [imaginary.run(results[index::3], shard=(index + 1, 3)) for index in (2, 0, 1)]
    assert documents(*shards) == whole
    assert documents(*shards, shards[0], imaginary.run(results)) == whole


def test_the_hash_seed_changes_no_byte(imaginary, tmp_path):
    folder = imaginary.run(mixed(imaginary, claims={"vendor": ClaimVerdict(True)}))
    for seed in "12":
        opconform("report", folder, "--out", tmp_path / seed, env=os.environ | {"PYTHONHASHSEED": seed})
    for document in DOCUMENTS.values():
        assert (tmp_path / "1" / document.name).read_bytes() == (tmp_path / "2" / document.name).read_bytes()


def test_identical_columns_merge_and_others_do_not(imaginary):
    same = [result for npu in ("ethos-u55-128", "ethos-u55-32") for result in mixed(imaginary, npu=npu)]
    text = documents(imaginary.run(same), imaginary.run(imaginary.sweep(compiler="other")))["md"]
    summary = text.partition("## Summary")[2].partition("\n## ")[0]
    assert [line for line in summary.splitlines() if line.startswith("**")] == [
        "**other 1.0**, ethos-u55-128 on sim",
        "**vela 1.0**, ethos-u55-32/128 on sim",
    ]


def test_supported_ops_names_no_path_of_the_machine(imaginary):
    name = "vela@/home/someone/vela"
    results = mixed(imaginary, compiler=name, options={"config": "/home/someone/my.ini"})
    builds = {name: Build("vela-regor", "5.3", {"source": "checkout", "commit": "abcdef0123456"})}
    text = documents(imaginary.run(results, builds=builds, plan="/home/someone/plan.toml"))["md"]
    assert "someone" not in text
    assert "vela 5.3 at abcdef0123" in text


def test_other_peoples_text_stays_text(imaginary):
    results = [
        imaginary.result({"op": HOSTILE}, case=HOSTILE, compiler=HOSTILE, **imaginary.crash(HOSTILE)),
        imaginary.result({"op": "ADD"}, compiler=HOSTILE, **imaginary.on_cpu(HOSTILE)),
    ]
    found = documents(imaginary.run(results, complete=False, stopped=HOSTILE))

    html = MarkdownIt("commonmark").enable("table").render(found["md"])
    for markup in ("<img", "<strong>c", "<code>d", 'href="http', "<h1>e"):
        assert markup not in html
    assert "&lt;img src=x onerror=alert(1)&gt; ]]&gt; [a](http://b) **c** `d`" in html
    assert "<img" not in found["html"]
    assert "<img src=x" in next(ElementTree.fromstring(found["junit"]).iter("failure")).get("message")
    values = [value for row in csv.reader(io.StringIO(found["csv"])) for value in row]
    assert not any(value.startswith("=") for value in values)
    assert any(value.startswith("'=cmd|") for value in values)
    assert "[red]" in found["terminal"]
    assert not any("\x1b" in text or "\x00" in text for text in found.values())


def test_passes_within_a_tolerance_are_shown_apart(imaginary):
    results = imaginary.sweep(
        lambda n: n["dtype"] == "int8" and {"max_diff": 1, "differing": 2}, placement="cpu"
    )
    found = documents(imaginary.run(results, tolerances={"vela": Tolerance(1, "it computes in float")}))
    assert [cell["text"].endswith("≈") for cell in cells(found).values()] == [True, False, False]
    assert "exact   within tolerance" in found["terminal"]
    assert "may differ by 1 step (it computes in float)" in found["md"]
    assert "on the NPU" not in found["md"]


def test_the_audit_has_four_verdicts_each_with_its_rule_and_smallest_case(imaginary):
    results = mixed(imaginary)
    for result in results:
        broken = ["types: int8 and uint8 only"] * (result.dtype == "int16")
        result.claims = {"vendor": ClaimVerdict(not broken, broken)}
    found = documents(imaginary.run(results))
    wrong, on_cpu, unclaimed, right = json.loads(found["json"])["audits"][0]["sections"]
    assert [f["title"] for f in wrong["findings"]] == ["ADD and CONV_2D with input depth 17"]
    assert [(f["title"], f["quote"]) for f in on_cpu["findings"]] == [
        ("ADD and CONV_2D with stride width 6 or 8", "Too wide")
    ]
    (surprise,) = unclaimed["findings"]
    working = [r for r in results if r.outcome == "pass" and r.dtype == "int16"]
    assert surprise["quote"] == "types: int8 and uint8 only"
    assert surprise["smallest"] == min(working, key=lambda r: (r.size, r.case)).case
    assert right["summary"] == f"{sum(r.outcome == 'pass' for r in results) - len(working)} cases"
    for kind in ("md", "terminal", "junit", "csv"):
        assert "not claimed yet working" in found[kind].lower()


@pytest.mark.parametrize(
    ("first", "target", "second", "status"),
    [
        ("mismatch", "fvp", "pass", "supported"),
        ("pass", "fvp", "mismatch", "wrong"),
        ("unchecked", "fvp", "pass", "supported"),
        ("mismatch", "fvp", "unchecked", "wrong"),
        ("mismatch", "qemu", "pass", "wrong"),
        ("pass", "qemu", "mismatch", "wrong"),
    ],
)
def test_an_fvp_decides_the_cell_and_qemu_does_not(imaginary, first, target, second, status):
    fields = {"mismatch": imaginary.wrong(), "pass": {}, "unchecked": {"outcome": Outcome.UNCHECKED}}
    rerun = imaginary.result({"op": "ADD"}, target=target, confirms="sim", **fields[second])
    found = documents(imaginary.run([imaginary.result({"op": "ADD"}, **fields[first]), rerun]))
    assert cells(found)["ADD", "int8"]["status"] == status
    for kind in ("md", "terminal", "junit", "json"):
        assert (f"{first} on sim, {second} on {target}" in found[kind]) == (
            "unchecked" not in (first, second)
        )
        assert f"1 of 1 result ran again on {target}" in found[kind]
        assert "not hardware" in found[kind]


def test_a_known_fault_that_no_longer_matches_is_reported(imaginary):
    notes = {"mended": KnownFaultNote("why", reached=True), "elsewhere": KnownFaultNote("why")}
    found = documents(imaginary.run(imaginary.sweep(), known_faults=notes))
    for kind in ("md", "terminal", "junit", "json"):
        assert "mended" in found[kind]
        assert "elsewhere" not in found[kind]


def test_junit_has_a_test_for_each_result_until_they_are_too_many(imaginary, monkeypatch):
    results = mixed(imaginary)
    folder, failing = imaginary.run(results), sum(result.failed for result in results)
    root = ElementTree.fromstring(documents(folder)["junit"])
    assert (int(root.get("tests")), int(root.get("failures"))) == (len(results), failing)
    assert "opconform replay " in next(root.iter("failure")).text
    monkeypatch.setattr(junit, "MOST_TEST_CASES", 100)
    root = ElementTree.fromstring(documents(folder)["junit"])
    assert (int(root.get("tests")), int(root.get("failures"))) == (failing + 12, failing)


def test_check_fails_only_when_the_committed_copy_is_stale(imaginary, tmp_path, capsys):
    folder, docs = str(imaginary.run(mixed(imaginary))), tmp_path / "docs"
    check = ["report", folder, "--out", str(docs), "--check"]
    assert main(check) == 1
    assert main(["report", folder, "--out", str(docs), "--only", "MD"]) == 0
    (committed,) = docs.iterdir()
    committed.write_bytes(b"\xef\xbb\xbf" + committed.read_bytes().replace(b"\n", b"\r\n"))
    assert main(check) == 0
    check[1] = str(imaginary.run(mixed(imaginary), version="1.1"))
    assert main(check) == 1
    assert "is stale" in capsys.readouterr().out


@pytest.mark.parametrize("name", [document.name for document in DOCUMENTS.values()])
def test_a_file_of_the_users_is_never_overwritten(imaginary, tmp_path, name, capsys):
    out = tmp_path / "out"
    out.mkdir()
    (out / name).write_text("mine")
    command = ["report", str(imaginary.run(imaginary.sweep()[:5])), "--out", str(out)]
    assert main(command) == 2
    assert "was not written by opconform" in capsys.readouterr().err
    assert [(path.name, path.read_text()) for path in out.iterdir()] == [(name, "mine")]
    (out / name).unlink()
    assert main(command) == main(command) == 0


def test_another_runs_reports_are_not_overwritten(imaginary):
    first, second = (str(imaginary.run(imaginary.sweep()[:5])) for _ in range(2))
    assert main(["report", first, second, "--out", second]) == 2
    assert main(["report", second]) == 0


def test_gate_and_bad_input(imaginary, tmp_path, capsys):
    def gate(results, **fields):
        return main(["report", str(imaginary.run(results, **fields)), "--gate", "--markdown"])

    assert [gate(imaginary.sweep()), gate(mixed(imaginary)), gate(mixed(imaginary), shard=(1, 2))] == [
        0,
        1,
        3,
    ]
    assert gate([], complete=False) == gate([]) == 3
    assert main(["report", str(tmp_path / "nothing")]) == 2
    assert "is not a run folder" in capsys.readouterr().err


def test_npus_that_barely_differ_share_a_table_by_their_worst_results(imaginary):
    large = imaginary.sweep()
    small = imaginary.sweep(npu="ethos-u55-32")
    small[0] = imaginary.result(*small[0].params, npu="ethos-u55-32", **imaginary.wrong())
    found = documents(imaginary.run(large + small))
    summary = found["md"].partition("## Summary")[2].partition("\n## ")[0]
    assert summary.count("| Operator |") == 1
    assert "❌ **1 of " in summary
    assert "These NPUs differ in 1 case" in summary
    assert "ethos-u55-32 on sim" in found["md"].partition("## Wrong results")[2]


def test_an_operator_that_is_never_placed_takes_one_line(imaginary):
    results = imaginary.sweep(lambda node: imaginary.on_cpu("Unknown operator"), ("DIV",))
    text = documents(imaginary.run(results + imaginary.sweep()))["md"]
    assert "Always left on the CPU: DIV." in text
    assert "### DIV" not in text
    assert "| Unknown operator |" in text


def test_many_operators_fit_on_a_narrow_screen_with_whole_names(imaginary):
    names = [f"UNIDIRECTIONAL_SEQUENCE_{number}" for number in range(60)]
    results = [imaginary.result({"op": name}) for name in names]
    results.append(imaginary.result({"op": "ADD"}, **imaginary.wrong()))
    terminal = Console(file=io.StringIO(), width=80)
    print_summary(load_report([imaginary.run(results)]), terminal)
    text = terminal.file.getvalue()
    assert set(names) <= set(text.replace(",", " ").split())
    assert "ADD(1)" in text
    assert len(text.splitlines()) < 50


def test_a_known_fault_is_one_finding_under_its_own_words(imaginary):
    def behave(node):
        symptom = {1: imaginary.wrong(), 2: imaginary.crash("died")}.get(node["depth"])
        return symptom and symptom | {"known": True, "known_fault": "thin"}

    notes = {"thin": KnownFaultNote("Thin inputs are misread.", reached=True)}
    found = documents(imaginary.run(imaginary.sweep(behave), known_faults=notes))
    (finding,) = json.loads(found["json"])["failures"]
    assert (finding["title"], finding["label"]) == ("Thin inputs are misread", "known mismatch or crash")
    assert finding["details"][0] == "CONV_2D with input depth 1 or 2"
    assert "known as thin" in finding["details"]


def test_many_failing_sequences_with_nothing_in_common_are_one_group(imaginary):
    chains = [imaginary.result({"op": f"A{n}"}, {"op": f"B{n}"}, **imaginary.wrong()) for n in range(25)]
    (finding,) = json.loads(documents(imaginary.run(chains))["json"])["failures"]
    assert finding["title"] == "sequences with nothing found in common"


def test_the_audit_of_a_run_without_a_target_calls_nothing_working(imaginary):
    claims = {"vendor": ClaimVerdict(False, ["types: none"])}
    results = imaginary.sweep(outcome=Outcome.UNCHECKED, target="none", reason="compiled", claims=claims)
    sections = json.loads(documents(imaginary.run(results))["json"])["audits"][0]["sections"]
    assert {section["title"]: section["summary"] for section in sections if section["findings"]} == {
        "Not claimed yet placed, outputs not judged": f"{len(results)} cases"
    }
