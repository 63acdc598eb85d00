"""Figures, releases, rollback and the export for auditors."""

import csv
import hashlib
import io
import json
import zipfile

import pytest

from backfill_assets_tests.review.people import Person

pytestmark = pytest.mark.thorough

HOSTILE = '=HYPERLINK("x") <img src=x onerror=alert(1)> \'"><script>{{ 7*7 }}'


@pytest.fixture
def revised(held):
    """Release 2 adds 500 to 2 January by data, and release 3 doubles all by logic."""
    held.do("approve", "b2", "--by", "finance")
    held.model("mart.daily", "SELECT day, region, count(*) orders, 2 * sum(usd) revenue FROM mart.orders GROUP BY ALL")
    held.run_and_approve("--kind", "correction", "--reason", "gross of tax")
    return held


def table(content):
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"))))


def test_a_figure_has_what_was_first_reported_and_each_revision_with_its_signer_and_note(revised, serve):
    someone = Person(serve(revised))
    assert "/figures/revenue?period=2025-01" in someone.open("/figures").html
    page = someone.open("/figures/revenue?period=2025-01-02")
    tiles = "first reported, in release 1 200.00 due to data +500.00 due to logic +700.00 now (+600.00%) 1,400.00"
    assert tiles in page.text and "data:image/svg+xml" in page.html
    assert "700.00 +500.00 +500.00 0 a lost order Note finance typed" in page.text
    assert "Restatement of revenue" in someone.open("/backfills/b2/note").text

    rows = table(someone.open("/figures/revenue/history.csv?period=2025-01&where=region=us").response.content)
    assert [(row["release"], row["after"], row["due_to_logic"], row["verified"]) for row in rows] == [
        ("1", "1000.00", "", ""),
        ("3", "2000.00", "1000.00", "False"),
    ]


def test_first_reported_is_the_whole_periods_figure_and_not_its_first_days(shop, serve):
    shop.next_day(-9)
    for day in range(1, 18):
        shop.deliver((f"eu{day}", day, 100))
        shop.run()
        shop.next_day()
    shop.deliver(("late", 2, 50))
    shop.run(code=3)
    someone = Person(serve(shop))
    text = someone.open("/figures/revenue?period=2025-01-01..2025-01-04").text
    assert "first reported, in release 4 400.00" in text and "held if it is approved 450.00" in text
    text = someone.open("/figures/revenue?period=2025-01").text
    assert "now, for a part of the period 1,700.00" in text and "first reported" not in text


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("/figures/revenu", "Did you mean revenue?"),
        ("/figures/revenue?period=January", "is not a date or a period"),
        ("/figures/revenue?where=regio=eu", "Did you mean region?"),
        ("/figures/revenue?where=eu", "has no value"),
        ("/figures/revenue?where==eu", "no column"),
        ("/export?period=0001-01-01..9999-01-01", "more than the limit"),
    ],
)
def test_a_wrong_question_gets_its_cause(visitor, path, cause):
    page = visitor.open(path)
    assert page.status == 400 and cause in page.text


def test_a_rollback_shows_what_it_undoes_and_happens_once(revised, serve):
    someone = Person(serve(revised))
    assert "/releases/1/rollback" in someone.open("/releases").html
    preview, other_tab = (someone.open("/releases/1/rollback") for _ in range(2))
    assert "It undoes 2 releases. Release 3: gross of tax, signed by finance Release 2: a lost order" in preview.text
    assert "5,000.00 2,000.00" in preview.text and "002.csv" in preview.text and revised.revenue() == 5000

    assert "needs a reason" in someone.press(preview, "Roll back to release 1", by="ana").text
    for page in (preview, preview, other_tab):
        assert "Release 1 is restored" in someone.press(page, "Roll back to release 1", by="ana", note="wrong").text
    assert (revised.revenue(), revised.value("SELECT max(release) FROM ops.releases")) == (2000, 4)


def test_a_rollback_or_a_close_does_nothing_if_a_release_came_after_its_page(revised, serve):
    someone = Person(serve(revised))
    preview, releases = someone.open("/releases/2/rollback"), someone.open("/releases")
    revised.deliver(("new", 10, 1))
    revised.run()
    page = someone.press(preview, "Roll back to release 2", by="ana", note="wrong")
    assert "Release 4 was published after this was shown" in page.text and "It undoes 2 releases" in page.text
    assert "nothing was done" in someone.press(releases, "Close the period", by="ana", period="2025-01-02").text
    assert (revised.revenue(), revised.do("status")["closed"]) == (5002, [])


def test_a_closed_period_holds_the_smallest_change(stocked, serve):
    someone = Person(serve(stocked))
    assert (
        "Close it once" in someone.press(someone.open("/releases"), "Close the period", by="ana", period="2025-01").text
    )
    page = someone.press(someone.open("/releases"), "Close the period", by="ana", period="2025-W01", name="week-1")
    assert "2025-W01 is closed as release 1 has it, named week-1" in page.text
    assert "closed 2025-W01 (release 1) ana typed" in someone.open("/audit").text
    stocked.deliver(("cent", 2, 0.01))
    stocked.run(code=3)


def test_the_export_has_each_restatement_of_the_period_and_no_other(held, serve):
    held.do("approve", "b2", "--by", "finance")
    held.deliver(("other-week", 8, 1))
    held.run()
    held.deliver(("within-tolerance", 3, 1))
    held.run()
    held.do("rollback", "--by", "ana", "--reason", "undo")
    someone = Person(serve(held))
    assert "is ready" in someone.open("/export?period=2025-W01").text
    archive = zipfile.ZipFile(io.BytesIO(someone.open("/export.zip?period=2025-W01").response.content))

    evidence = [f"release-{n}/{name}" for n in (2, 4, 5) for name in ("note.html", "report.html", "manifest.json")]
    assert archive.namelist() == ["index.html", "figures.csv", "audit-log.csv", *evidence, "SHA256SUMS"]
    assert [row["after"] for row in table(archive.read("figures.csv"))] == ["1000.00", "1500.00", "1501.00", "1500.00"]
    assert json.loads(archive.read("release-2/manifest.json"))["sha256"] == held.do("manifest", "2")["sha256"]
    sums = dict(line.split()[::-1] for line in archive.read("SHA256SUMS").decode().splitlines())
    assert sums == {name: hashlib.sha256(archive.read(name)).hexdigest() for name in archive.namelist()[:-1]}


def test_markup_and_formulas_stay_text_on_every_page_and_in_every_file(stocked, serve):
    stocked.configure(name=HOSTILE, metrics={"revenue": {"by": ["region"], "description": HOSTILE}})
    stocked.deliver(("big", 2, 500, "<img src=x>"), name="<img src=x>.csv")
    stocked.run("--by", HOSTILE, "--reason", HOSTILE, code=3)
    someone = Person(serve(stocked))
    pages = [someone.open("/"), someone.open("/backfills/b2")]
    pages.append(
        someone.press(pages[1], "Approve", by=HOSTILE, note=HOSTILE, shown="", summary=json.dumps({HOSTILE: HOSTILE}))
    )
    pages.append(someone.press(pages[1], "Approve", by="finance", note=HOSTILE))
    paths = ["/backfills/b2/note", "/figures", "/figures/revenue", "/releases", "/releases/1/rollback", "/audit"]
    pages += [someone.open(path) for path in paths]
    pages += [someone.open("/figures/revenue", params={field: HOSTILE}) for field in ("period", "where")]
    for page in pages:
        assert HOSTILE in page.text and "<img src=x" not in page.html and "<script" not in page.html

    archive = zipfile.ZipFile(io.BytesIO(someone.open("/export.zip?period=2025-01").response.content))
    assert not any(b"<script" in archive.read(name) for name in archive.namelist() if name.endswith(".html"))
    downloads = [someone.open(path).response.content for path in ("/audit.csv", "/figures/revenue/history.csv")]
    for content in (*downloads, archive.read("figures.csv"), archive.read("audit-log.csv")):
        cells = [cell for row in table(content) for cell in row.values()]
        assert f"'{HOSTILE}" in cells and not any(cell.startswith("=") for cell in cells)


def test_a_renamed_metric_keeps_its_history_also_through_a_rollback(held, serve):
    held.do("approve", "b2", "--by", "finance")
    same = {"model": "mart.daily", "value": "sum(revenue)", "tolerance": "2%", "owner": "finance"}
    held.configure(metrics={"revenue": None, "sales": same})
    held.deliver(("more", 3, 300))
    held.run_and_approve()
    someone = Person(serve(held))
    assert "in release 1 1,000.00 due to data +800.00" in someone.open("/figures/sales?period=2025-W01").text
    held.do("rollback", "--by", "ana", "--reason", "undo", "--to", "2")
    archive = zipfile.ZipFile(io.BytesIO(someone.open("/export.zip?period=2025-W01").response.content))
    rows = table(archive.read("figures.csv"))
    assert [row["change"] for row in rows] == ["", "500.00", "300.00", "-300.00"]
    assert (rows[-1]["signed_by"], rows[-1]["verified"]) == ("ana", "False")


def test_a_segment_that_appears_in_a_restatement_was_first_reported_as_nothing(stocked, serve):
    stocked.deliver(("new", 2, 500, "asia"))
    stocked.run_and_approve()
    text = Person(serve(stocked)).open("/figures/revenue?period=2025-01-02&where=region=asia").text
    assert "first reported, in release 1 none" in text and "now 500.00" in text


def test_a_rollbacks_preview_has_the_newer_metric_that_it_will_restate(stocked, serve):
    stocked.configure(metrics={"orders": {"model": "mart.daily", "value": "sum(orders)"}})
    stocked.deliver(("new", 10, 1))
    stocked.run()
    text = Person(serve(stocked)).open("/releases/1/rollback").text
    assert "no longer reported" not in text and "21 20 -1" in text


def test_an_emergency_rollback_is_flagged_in_the_inbox_and_for_auditors(company, person):
    fia = person("fia")
    fia.press(fia.open("/backfills/b2"), "Approve")
    company.do("rollback", "--by", "fia@example.org", "--reason", "undo")
    assert "Emergency rollback" in fia.open("/").text
    archive = zipfile.ZipFile(io.BytesIO(fia.open("/export.zip?period=2025-01").response.content))
    assert b"(typed name, not verified): an emergency rollback" in archive.read("index.html")
    last = table(archive.read("audit-log.csv"))[-1]
    assert (last["action"], last["verified"], last["emergency"]) == ("rolled back", "False", "True")
