"""index.html: one file that works offline. Results reach it only as data, never as markup."""

import base64
import hashlib
import zlib
from html import escape
from importlib.resources import files
from string import Template

import msgspec

from opconform.reports.page.data import page_data
from opconform.reports.report import Report
from opconform.reports.text import one_line

SIGNATURE = '<meta name="generator" content="opconform">'
_SCRIPTS = ("elements.js", "results.js", "matrix.js", "operator.js", "cases.js", "findings.js", "main.js")


def page(report: Report) -> bytes:
    script = "".join(map(_asset, _SCRIPTS))
    data = zlib.compress(msgspec.json.encode(page_data(report)), level=3)
    gaps = escape(one_line(" ".join(report.runs.gaps)))
    html = Template(_asset("page.html")).substitute(
        signature=SIGNATURE,
        gaps=f'<p id="gaps" role="alert"><b>INCOMPLETE.</b> {gaps}</p>' if gaps else "",
        style=_asset("page.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data=base64.b64encode(data).decode(),
    )
    return html.encode()


def _asset(name: str) -> str:
    return files(__name__).joinpath(name).read_text("utf-8")
