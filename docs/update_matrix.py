"""Writes docs/SUPPORTED_OPS.md and docs/matrix.png from a run of `nightly`: update_matrix.py RUN..."""

import shutil
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from opconform.reports.report import load_report
from opconform.reports.write import write_reports

DOCS = Path(__file__).parent
SHOWN = """CONV_2D DEPTHWISE_CONV_2D TRANSPOSE_CONV FULLY_CONNECTED AVERAGE_POOL_2D MAX_POOL_2D ADD MUL MEAN
    SOFTMAX LOGISTIC TANH QUANTIZE RESIZE_BILINEAR CONCATENATION RESHAPE PAD GATHER"""
KEEP_ROWS = """names => {
    const rows = [...document.querySelectorAll("#matrix tbody tr")];
    const hidden = rows.filter(row => !names.includes(row.firstChild.textContent));
    hidden.forEach(row => row.remove());
    document.querySelector("#matrix").after(quiet(`and ${hidden.length} more rows`));
    document.querySelector("#filters").remove();
}"""


def photograph(page_file: Path, picture: Path) -> None:
    with sync_playwright() as playwright:
        chromium = shutil.which("chromium")
        browser = playwright.chromium.launch(
            executable_path=chromium, args=["--disable-background-networking"]
        )
        page = browser.new_page(viewport={"width": 1200, "height": 600})
        page.goto(page_file.as_uri())
        page.wait_for_selector("#matrix")
        page.evaluate(KEEP_ROWS, SHOWN.split())
        page.add_style_tag(content="main { padding-bottom: 0 }")
        page.screenshot(path=picture, full_page=True)


if __name__ == "__main__":
    report = load_report(map(Path, sys.argv[1:]))
    if report.runs.gaps or not report.sheets:
        sys.exit(" ".join(report.runs.gaps) or __doc__)
    write_reports(report, DOCS, ["md"])
    with tempfile.TemporaryDirectory() as folder:
        write_reports(report, Path(folder), ["html"])
        photograph(Path(folder, "index.html"), DOCS / "matrix.png")
