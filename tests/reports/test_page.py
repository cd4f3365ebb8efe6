"""index.html in a real browser."""

import re

import pytest
from playwright.sync_api import expect, sync_playwright
from support import tool

from opconform.harness.result import ClaimVerdict
from opconform.reports.report import load_report
from opconform.reports.write import write_reports

HOSTILE = "</script><img src=x onerror='document.title=1'><b>bold</b>"


@pytest.fixture(scope="module")
def browser():
    flags = [
        "--disable-gpu",
        "--disable-quic",
        "--disable-background-networking",
        "--disable-component-update",
    ]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=tool("chromium"), args=flags)


@pytest.fixture
def show(browser, imaginary):
    """Opens the page of some results. It must raise no error, and ask for nothing but itself."""
    page, complaints = browser.new_page(), []
    page.on("pageerror", lambda error: complaints.append(error))
    page.on("console", lambda message: complaints.append(message.text))
    page.on("request", lambda request: "index.html" in request.url or complaints.append(request.url))

    def open_page(results, view="", **fields):
        folder = imaginary.run(results, **fields)
        write_reports(load_report([folder]), folder, ["html"])
        page.goto((folder / "index.html").as_uri() + view)
        page.wait_for_selector("#tabs a")
        return page

    yield open_page
    page.close()
    assert not complaints


@pytest.fixture
def results(imaginary):
    def behave(node):
        if node["op"] == "CONV_2D" and node["stride_w"] > 4:
            return imaginary.on_cpu("Too wide")
        return (node["op"], node["dtype"], node["depth"]) == ("CONV_2D", "int8", 17) and imaginary.wrong()

    return imaginary.sweep(behave, ("CONV_2D", "ADD"), claims={"vendor": ClaimVerdict(True)})


def test_from_the_matrix_to_a_failure_and_back_by_its_link(show, results):
    page = show(results)
    symbols = [text[0] for text in page.locator("#matrix .cell").all_inner_texts()]
    assert symbols == ["✓", "✓", "✓", "✕", "◐", "◐"]
    page.click("#matrix .wrong")
    expect(page.locator("main")).to_contain_text("stride width 1 to 4")
    page.select_option("[name=x]", "depth")
    expect(page).to_have_url(re.compile("x=depth"))
    page.select_option("[name=y]", "padding")
    expect(page.locator("#grid tbody th")).to_have_text(["SAME", "VALID"])
    expect(page.locator("#grid thead th")).to_have_text(["1", "2", "8", "17"])
    page.locator("#grid .wrong").first.click()
    inside = [r for r in results if r.case.startswith("CONV_2D,int8,SAME") and r.params[0]["depth"] == 17]
    expect(page.locator("#cases tbody tr")).to_have_count(len(inside))
    page.locator("#cases tbody a").first.click()

    page.wait_for_selector("dialog[open]")
    page.reload()
    smallest = min((result for result in inside if result.failed), key=lambda r: (r.size, r.case))
    expect(page.locator("dialog code")).to_have_text(f"opconform replay {smallest.case}")
    expect(page.locator("dialog td")).to_have_text(["0", "[0, 1, 2, 0]", "5", "12"])
    expect(page.locator("dialog .parameters")).to_contain_text("depth 17")
    page.keyboard.press("Escape")
    expect(page.locator("dialog")).to_be_hidden()
    expect(page.locator("#cases tbody tr")).to_have_count(len(inside))


def test_search_and_filters(show, results):
    page = show(results, "#view=cases")
    count = page.locator("#cases b").first
    page.fill("[name=q]", "conv stride_w=3")
    matching = [r for r in results if r.ops == ["CONV_2D"] and r.params[0]["stride_w"] == 3]
    expect(count).to_have_text(f"{len(matching)} cases")
    page.select_option("[name=outcome]", "wrong")
    expect(count).to_have_text(f"{sum(result.failed for result in matching)} cases")
    page.go_back()
    expect(count).to_have_text(f"{len(matching)} cases")


def test_failures_and_the_audit_lead_to_their_cases(show, results):
    page = show(results, "#view=failures")
    expect(page.locator(".finding b")).to_have_text("CONV_2D with int8, input depth 17")
    page.click("#tabs >> text=Claims")
    page.click(".tile >> text=Claimed but left on the CPU")
    expect(page.locator(".finding blockquote")).to_have_text("Too wide")
    page.click(".finding a")
    fallbacks = sum(result.outcome == "fallback" for result in results)
    expect(page.locator("#cases b").first).to_have_text(f"{fallbacks} cases")


def test_both_targets_of_a_disagreement_are_shown(show, imaginary):
    rerun = imaginary.result({"op": "ADD"}, target="fvp", confirms="sim", **imaginary.wrong())
    page = show([imaginary.result({"op": "ADD"}), rerun], "#view=confirmation")
    page.click("text=the smallest")
    expect(page.locator("dialog .badge")).to_have_text(["✕ mismatch", "✓ pass"])
    expect(page.locator("dialog code").first).to_contain_text("--target fvp")


def test_other_peoples_text_stays_text_in_every_view(show, imaginary):
    claims = {HOSTILE: ClaimVerdict(True)}
    crash = imaginary.result({"op": HOSTILE, "padding": HOSTILE}, claims=claims, **imaginary.crash(HOSTILE))
    page = show([crash], complete=False, stopped=HOSTILE)
    expect(page.locator("body > :first-child")).to_contain_text(HOSTILE)
    for step in (
        "#matrix .cell",
        "#tabs >> text=Failures",
        "#tabs >> text=Claims",
        ".finding a",
        "#cases td a",
    ):
        address = page.url
        page.click(step)
        expect(page).not_to_have_url(address)
        expect(page.locator("main")).to_contain_text(HOSTILE)
        expect(page.locator("img")).to_have_count(0)
    expect(page.locator("dialog blockquote")).to_have_text(HOSTILE)


def test_a_mangled_link_still_shows_something(show, results):
    page = show(results, "#view=constructor&setup=9-length&finding=map&outcome=toString&case=x&page=-3")
    expect(page.locator("#matrix")).to_be_visible()
