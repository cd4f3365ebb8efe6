"""CPU time and memory of `opconform report` and `diff` as runs grow, against only parsing the same file.

    python benchmarks/reports.py RUN [SIZE...]

The records of RUN are repeated under new ids on six NPUs, as `nightly` has them, until there are SIZE
(default: 10,000, 100,000 and 1,000,000). Up to 100,000, the page is timed too where Chromium is installed.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from itertools import count, islice
from pathlib import Path

from msgspec.structs import replace

from opconform.harness.npus import U55_U65
from opconform.harness.result import Outcome
from opconform.harness.run_folder import RunWriter, encode_results, read_info, read_results

PARSE_ONLY = "import json, sys\nfor line in open(sys.argv[1]): json.loads(line)"
LARGEST_PAGE = 100_000
VIEWS = ("view=operator&op=CONV_2D", "view=cases", "view=cases&q=conv+stride_w%3D4", "view=failures")


def grow(source: Path, folder: Path, size: int, *, spoil: bool) -> Path:
    """With `spoil`, the int16 passes of one operator turn wrong, so that a diff has work to do."""
    info = read_info(source)
    setup = info.setups[0]
    setups = [replace(setup, npu=npu) for npu in U55_U65]
    rounds = (
        replace(result, case=f"{result.case}{turn}")
        for turn in count()
        for result in read_results(source)
        if (result.compiler, result.npu, result.confirms) == (setup.compiler, setup.npu, None)
    )
    cases = size // len(setups)
    with RunWriter(folder, replace(info, setups=setups, cases=cases, shard=(1, 1), complete=True)) as writer:
        for result in islice(rounds, cases):
            if spoil and result.outcome is Outcome.PASS and (result.ops[0], result.dtype) == ("ADD", "int16"):
                result = replace(result, outcome=Outcome.MISMATCH, max_diff=1, reason="1 element differs")
            writer.append(encode_results(replace(result, npu=npu) for npu in U55_U65))
    return folder


def cost(*arguments: object) -> tuple[float, float]:
    """CPU seconds and peak megabytes of a Python command."""
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) in (0, 1)
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def time_page(page_file: Path, chromium: str) -> str:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium, args=["--disable-background-networking"]
        )
        page = browser.new_page()
        page.goto(page_file.as_uri())
        page.wait_for_selector("#matrix", timeout=120_000)
        opening = page.evaluate("performance.now()")
        timer = """view => {
            const start = performance.now();
            location.hash = view;
            draw();
            document.body.offsetHeight;
            return performance.now() - start;
        }"""
        slowest = max(page.evaluate(timer, view) for view in VIEWS)
    megabytes = page_file.stat().st_size / 1e6
    return f"{megabytes:.1f} MB, opens in {opening:.0f} ms, slowest view {slowest:.0f} ms (wall time)"


def measure(source: Path, size: int, scratch: Path) -> None:
    old, new = (grow(source, scratch / name, size, spoil=name == "new") for name in ("old", "new"))
    floor, _ = cost("-c", PARSE_ONLY, new / "results.jsonl")
    print(f"{size:,} results; json.loads of each line takes {floor:.2f} s")
    for name, folders in (("report", [new]), ("diff", [old, new])):
        seconds, megabytes = cost("-m", "opconform", name, *folders)
        each = f"{seconds / size * 1e6:.0f} us a result"
        print(
            f"  {name}: {seconds:.2f} s, {each}, {seconds / floor:.1f} times that, {megabytes:.0f} MB",
            flush=True,
        )
    if size <= LARGEST_PAGE and (chromium := shutil.which("chromium")):
        print(f"  index.html: {time_page(new / 'index.html', chromium)}", flush=True)


if __name__ == "__main__":
    for size in map(int, sys.argv[2:] or (10_000, 100_000, 1_000_000)):
        with tempfile.TemporaryDirectory() as folder:
            measure(Path(sys.argv[1]), size, Path(folder))
