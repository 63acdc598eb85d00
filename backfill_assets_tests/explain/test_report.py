import base64
import re
import shutil
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from backfill_assets.explain import brief, document
from backfill_assets.ledger import backfills
from backfill_assets_tests.explain.conftest import DOUBLED

HOSTILE = "<img src=x onerror=alert(1)> **b** [l](http://x) `c` | # &amp; \x1b[31m"


def short_form(shop, id, **options):
    with shop.open() as ws:
        return brief.brief(ws, backfills.get(ws.ledger, id)).markdown(**options)


def test_the_short_form_leads_with_who_must_approve_and_builds_nothing(stocked):
    stocked.deliver(("late", 2, 50))
    stocked.model("mart.orders", DOUBLED)
    held = stocked.run("--kind", "correction", code=3)["backfill"]
    stored = sorted((stocked.root / ".backfill/store").rglob("*"))
    text = short_form(stocked, held)
    assert text.startswith(f"**Backfill {held} is held for the approval of finance.**")
    assert "| 2,000.00 | 4,100.00 | +2,100.00 | +105.00% | data and logic |" in text
    [image] = re.findall(r"data:image/svg\+xml;base64,([\w+/=]+)", text)
    labels = {element.text for element in ElementTree.fromstring(base64.b64decode(image)).iter()}
    assert {"before", "after", "tolerance 2%"} <= labels
    assert sorted((stocked.root / ".backfill/store").rglob("*")) == stored
    assert "data:image" not in short_form(stocked, "b1")  # a routine release has no chart


def test_a_backfill_that_is_not_built_yet_has_a_report(stocked):
    stocked.configure(backfills={"approve_over_days": 2})
    stocked.model("mart.orders", DOUBLED)
    held = stocked.run("--kind", "correction", code=3)["backfill"]
    assert "It has not been built" in short_form(stocked, held)
    assert "It has not been built" in (stocked.root / stocked.do("report", held)["path"]).read_text()


@pytest.mark.parametrize("text", [HOSTILE[:-6], "# a", "- a", "1. a", "---", "+ a", "_a_ b_c", "> a", "![a](b)", "a\\"])
def test_markdown_shows_users_text_as_it_is(text):
    parser = MarkdownIt("commonmark").enable("table")
    html = parser.render(document.markdown([document.Text(text), document.TableBlock(["h"], [[text]])]))
    page = ElementTree.fromstring(f"<body>{html}</body>")
    assert [(element.text, len(element)) for element in (page.find("p"), page.find(".//td"))] == [(text, 0)] * 2


@pytest.mark.slow
def test_an_approver_can_decide_from_the_page_in_a_browser(shop):
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    shop.configure(metrics={"revenue": {"by": ["region"]}})
    shop.deliver(("odd", 2, 100, "<script>&"))
    shop.stock()
    shop.deliver(("late", 2, 50, "<script>&"))
    shop.model("mart.orders", f"{DOUBLED} -- </pre><script>alert(1)</script>")
    held = shop.run("--kind", "correction", "--reason", HOSTILE, code=3)["backfill"]
    address = (shop.root / shop.do("report", held)["path"]).as_uri()

    with sync_playwright() as playwright:
        page, requests = playwright.chromium.launch(executable_path=chromium).new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address)
        verdict = page.locator("main > :first-child").inner_text()
        assert verdict.startswith(f"Backfill {held} is held for the approval of finance.")
        assert f"backfill approve {held} --by finance" in verdict
        assert page.locator(".tiles dd").all_inner_texts() == ["2,100.00", "+50.00", "+2,150.00", "4,300.00"]
        assert page.evaluate("[...document.images].map(each => each.naturalWidth > 0)") == [True, True]
        assert page.locator(".calendar div .objected").all_inner_texts() == list("1234567")
        assert HOSTILE.replace("\x1b", r"\x1b") in page.locator(".facts").inner_text()
        assert page.locator("script").count() == 0
        assert [url for url in requests if not url.startswith("data:")] == [address]
