"""An owner at the review app, in Chromium."""

import shutil

import pytest

pytestmark = pytest.mark.slow
PHONE = {"width": 390, "height": 800}
CUT_OFF = """() => [...document.querySelectorAll("td, dd, button, img")]
    .filter(each => each.checkVisibility() && each.getBoundingClientRect().right > innerWidth)
    .map(each => each.outerHTML.slice(0, 80))"""
TWO_LINE_LABELS = """() => [...document.querySelectorAll("td[data-label*=_]")]
    .map(cell => [cell.dataset.label, parseFloat(getComputedStyle(cell, "::before").height) > 20])"""


@pytest.fixture
def page(company, serve):
    """Signed in as fia, who followed a notice's link to the held backfill."""
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    url, complaints = serve(company), []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(base_url=url)
        page.route(lambda address: not address.startswith("http://127.0.0.1:"), lambda route: route.abort())
        page.goto("/backfills/b2")
        page.get_by_role("link", name="Sign in").click()
        page.locator("input[name=sub]").fill("fia")
        page.keyboard.press("Enter")
        page.get_by_role("heading", name="Restatement of revenue").wait_for()
        page.on("console", lambda message: "Security Policy" in message.text and complaints.append(message.text))
        page.on("request", lambda request: request.url.startswith((url, "data:")) or complaints.append(request.url))
        yield page
    assert complaints == []


def test_she_approves_with_a_double_click_and_then_rolls_back(company, page):
    page.get_by_label("Note").fill("matches the bank")
    page.get_by_role("button", name="Approve").dblclick()
    page.get_by_role("status").get_by_text("is published as release 2").wait_for()
    page.reload()
    assert "fia@example.org for finance" in page.locator(".facts").inner_text()
    assert company.revenue(2) == 700

    page.get_by_role("link", name="Releases").click()
    page.get_by_role("link", name="Preview a rollback to release 1").click()
    page.get_by_label("Reason").fill("the bank was wrong")
    assert "2,500.00\t2,000.00" in page.locator("table").first.inner_text() and company.revenue(2) == 700
    page.get_by_role("button", name="Roll back to release 1").click()
    page.get_by_role("heading", name="Release 1 is restored").wait_for()
    assert company.revenue(2) == 200
    assert company.rows("SELECT action FROM ops.audit_log WHERE actor_subject = 'fia' ORDER BY id") == [
        ("approved",),
        ("rolled back",),
    ]
    assert company.do("show", "b3")["findings"] == []


def test_she_rejects_by_keyboard_and_signs_out(company, page):
    page.get_by_label("Note").focus()
    page.keyboard.type("a test order")
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    page.get_by_role("status").get_by_text("b2 was rejected").wait_for()
    assert (company.do("show", "b2")["log"][-1]["note"], company.revenue(2)) == ("a test order", 200)
    page.get_by_role("button", name="Sign out").click()
    page.get_by_role("heading", name="Sign in").wait_for()


def test_on_a_phone_no_figure_is_off_the_screen_and_it_follows_dark_mode_but_not_into_print(company, page):
    page.set_viewport_size(PHONE)
    for path in ("/", "/figures", "/figures/revenue?period=2025-01", "/releases", "/audit", "/backfills/b2"):
        page.goto(path)
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        assert page.evaluate(CUT_OFF) == [], path
    assert page.evaluate("[...document.images].map(each => each.width >= each.naturalWidth)") == [True] * 4

    colours = []
    for media, scheme in (("screen", "light"), ("screen", "dark"), ("print", "dark")):
        page.emulate_media(media=media, color_scheme=scheme)
        colours.append(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert colours[0] == colours[2] != colours[1] and not page.get_by_role("button", name="Approve").is_visible()

    mailed = page.context.browser.new_page(viewport=PHONE)
    mailed.goto((company.root / company.do("report", "b2")["path"]).as_uri())
    assert mailed.evaluate(CUT_OFF) == []


def test_on_a_phone_a_long_column_name_stays_in_one_piece(company, page):
    query = "SELECT day, id, usd AS net_revenue_after_refunds_usd, region FROM mart.orders WHERE id = 'eu1'"
    company.configure(checks={"mine": {"kind": "sql", "table": "mart.orders", "sql": query}})
    company.do("resume", "b2", code=1)
    page.set_viewport_size(PHONE)
    page.reload()
    page.get_by_role("heading", name="Findings").wait_for()
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert dict(page.evaluate(TWO_LINE_LABELS))["net_revenue_after_refunds_usd"] is False
    assert page.evaluate(CUT_OFF) == []
