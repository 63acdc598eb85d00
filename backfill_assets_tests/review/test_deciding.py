"""The inbox and the decisions, with typed names."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from backfill_assets.review import tasks
from backfill_assets_tests.review.people import Person

pytestmark = pytest.mark.thorough

B2 = "/backfills/b2"


def logged(shop, action):
    return shop.rows(f"SELECT actor, note FROM ops.audit_log WHERE action = '{action}' ORDER BY id")


def test_the_inbox_asks_for_a_name_and_then_puts_that_persons_holds_first(held, visitor):
    held.deliver(("bad", 10, ""))
    held.run(code=1)
    inbox = visitor.open("/")
    assert "Names are unverified" in inbox.text and "Waiting for you" not in inbox.text

    text = visitor.press(inbox, "Show what waits for me", by="Finance").text
    mine, stopped = text.split("Waiting for you")[1].split("Failed or not finished")
    assert "A lost order held b2, from ana, just now. Waits for finance" in mine
    assert "revenue, largest move: 2025-01-02 200.00 → 700.00 +250.00%" in mine
    assert "1 delivered file failed b3" in stopped and "1 row with no usd" in stopped

    other = Person(visitor.url)
    text = other.press(other.open("/"), "Show what waits for me", by="growth").text
    assert "Nothing waits for you. Waiting for others A lost order" in text


@pytest.mark.quick
def test_an_approval_publishes_and_the_report_says_that_the_name_was_typed(held, visitor):
    page = visitor.press(visitor.open(B2), "Approve", by="finance", note="matches the bank")
    assert "Backfill b2 is published as release 2." in page.text and "Approve" not in page.buttons
    assert "(typed name, not verified): matches the bank" in page.text
    assert (held.revenue(2), logged(held, "approved")) == (700, [("finance", "matches the bank")])


@pytest.mark.quick
def test_a_rejection_declines_the_rows(held, visitor):
    page = visitor.press(visitor.open(B2), "Reject", by="finance", note="a test order")
    assert "Backfill b2 was rejected." in page.text
    assert (held.run()["status"], held.revenue(2)) == ("unchanged", 200)
    assert logged(held, "rejected") == [("finance", "a test order")]


def test_a_name_that_owns_no_hold_is_told_so_and_a_slip_keeps_its_note(held, visitor):
    assert "growth owns none of the holds" in visitor.press(visitor.open(B2), "Approve", by="growth").text
    page = visitor.press(visitor.open(B2), "Approve", by="finanse", note="checked twice")
    assert "Did you mean finance?" in page.text and "checked twice</textarea>" in page.html
    assert visitor.press(page, "Approve", by=" ").status == 400
    assert held.revenue(2) == 200


def test_double_clicks_and_two_approvers_at_once_make_one_signature_and_one_release(held, visitor):
    held.configure(owners={"finance": ["fia", "flo"]})
    other = Person(visitor.url)
    clicks = [(visitor, visitor.open(B2), "fia")] * 2 + [(other, other.open(B2), "flo")] * 2
    with ThreadPoolExecutor(4) as pool:
        pages = list(pool.map(lambda click: click[0].press(click[1], "Approve", by=click[2]), clicks))
    assert all("is published as release 2" in page.text for page in pages)
    assert (len(logged(held, "approved")), held.value("SELECT max(release) FROM ops.releases")) == (1, 2)


def test_of_an_approval_and_a_rejection_at_once_only_one_is_recorded(held, visitor):
    page = visitor.open(B2)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda button: visitor.press(page, button, by="finance"), ["Approve", "Reject"]))
    outcome = len(logged(held, "approved")), len(logged(held, "rejected")), held.revenue(2)
    assert outcome in {(1, 0, 700), (0, 1, 200)}


def test_an_owner_who_sends_an_old_page_again_signs_once_and_does_not_undo_the_others_page(stocked, serve):
    stocked.configure(metrics={"orders": {"model": "mart.daily", "value": "sum(orders)", "owner": "growth"}})
    stocked.deliver(("big", 2, 500))
    stocked.run(code=3)
    someone = Person(serve(stocked))
    first, second, growths = (someone.open(B2) for _ in range(3))
    assert "is held for the approval of growth" in someone.press(first, "Approve", by="finance").text
    assert "finance has already approved b2" in someone.press(second, "Approve", by="finance").text
    assert "is published as release 2" in someone.press(growths, "Approve", by="growth").text
    assert [actor for actor, _ in logged(stocked, "approved")] == ["finance", "growth"]


@pytest.mark.quick
def test_if_its_figures_changed_meanwhile_nothing_is_signed_and_the_page_says_what_changed(held, visitor):
    page = visitor.open(B2)
    held.deliver(("small", 2, 3))
    assert held.run(code=3)["release"] == 2

    page = visitor.press(page, "Approve", by="finance", note="as discussed")
    assert "has changed since it was shown, so nothing was signed" in page.text
    changes = page.text.split("What changed")[1]
    assert "from 200.00 to 700.00" in changes and "to 703.00" in changes
    assert (logged(held, "approved"), held.revenue(2)) == ([], 203)

    assert "as discussed</textarea>" in page.html
    assert "is published as release 3" in visitor.press(page, "Approve", by="finance").text
    assert held.revenue(2) == 703


def test_a_new_day_that_was_published_meanwhile_changes_nothing_that_is_signed(held, visitor):
    page = visitor.open(B2)
    held.next_day()
    held.deliver(("eu11", 11, 100))
    assert held.run(code=3)["release"] == 2
    assert "is published as release 3" in visitor.press(page, "Approve", by="finance").text
    assert (held.revenue(2), held.revenue(11)) == (700, 100)


def test_a_form_that_does_not_say_what_was_shown_signs_nothing(held, visitor):
    path, fields = visitor.open(B2).form("Approve")
    del fields["shown"]
    assert "nothing was signed" in visitor.post(path, fields | {"by": "finance"}).text
    assert held.revenue(2) == 200


def test_only_the_projects_own_check_can_be_waived_and_that_needs_a_reason(stocked, serve):
    check = {"kind": "sql", "table": "mart.orders", "sql": "FROM mart.orders WHERE usd < 0"}
    stocked.configure(checks={"no_refunds": check})
    stocked.deliver(("refund", 10, -5))
    stocked.run(code=1)
    someone = Person(serve(stocked))
    page = someone.open(B2)
    assert page.buttons == ["Waive no_refunds", "Reject"]
    assert "needs a reason" in someone.press(page, "Waive no_refunds", by="ana").text
    assert "is published" in someone.press(page, "Waive no_refunds", by="ana", note="a real refund").text
    assert stocked.revenue(10) == 195


def test_long_work_shows_its_progress_and_a_reload_starts_nothing(held, visitor, monkeypatch):
    page = visitor.open(B2)
    monkeypatch.setattr(tasks, "PATIENCE", 0.05)
    path, fields = page.form("Approve")
    with held.open() as ws, ws.ledger.lock("backfill-2"):
        waiting = visitor.session.post(visitor.url + path, fields | {"by": "finance"})
        again = visitor.session.get(waiting.url)
        assert (waiting.status_code, again.status_code) == (202, 202)
        assert "<progress" in again.text and 'http-equiv="refresh"' in again.text
        assert "Carrying out" not in Person(visitor.url).open(waiting.url).text
    assert "is published as release 2" in visitor.open(waiting.url).text
    assert len(logged(held, "approved")) == 1


def test_a_candidate_whose_evidence_cannot_be_read_can_only_be_rejected(held, serve):
    for file in (held.root / ".backfill/store").rglob("*.parquet"):
        file.unlink()
    page = Person(serve(held)).open(B2)
    assert "Its figures cannot be shown" in page.text and page.buttons == ["Reject"]


@pytest.mark.parametrize("path", ["/backfills/b99", "/backfills/2", "/backfills/x%27", "/releases/1/rollback", "/no"])
def test_what_does_not_exist_has_a_page_that_says_so(visitor, path):
    page = visitor.open(path)
    assert page.status == 404 and "Go to the inbox" in page.text


def test_a_mistake_in_the_project_is_named_and_the_app_recovers_once_it_is_mended(held, visitor):
    held.configure(tolerance=1)
    page = visitor.open("/")
    assert page.status == 503 and "backfill.yaml" in page.text and "tolerance" in page.text
    held.configure(tolerance=None)
    assert visitor.open("/").status == 200


def test_two_versions_of_shared_python_never_mix_between_threads():
    from backfill_assets.build.modules import importable

    def value(text):
        with importable({"fees.py": text}):
            started.set()
            other_has_run.wait(0.2)
            return __import__("fees").RATE

    started, other_has_run = threading.Event(), threading.Event()
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(value, "RATE = 1")
        started.wait()
        second = pool.submit(value, "RATE = 2")
    assert (first.result(), second.result()) == (1, 2)


def test_a_new_formula_is_not_signed_once_the_rows_under_it_have_changed(stocked, serve):
    stocked.deliver(("large", 2, 9000))
    stocked.run_and_approve()
    stocked.configure(metrics={"revenue": {"value": "2 * sum(revenue)"}})
    id = stocked.run("--kind", "correction", code=3)["backfill"]
    someone = Person(serve(stocked))
    page = someone.open(f"/backfills/{id}")
    stocked.deliver(("small", 5, 1))
    stocked.run()
    page = someone.press(page, "Approve", by="finance")
    assert "nothing was signed" in page.text and "11,000.00 → 22,000.00 11,001.00 → 22,002.00" in page.text


def test_a_page_that_is_opened_after_a_release_has_the_figures_of_now_and_one_click_signs_them(held, visitor):
    held.deliver(("small", 2, 3))
    held.run(code=3)
    assert "if it is approved +500.00" in visitor.open("/figures/revenue?period=2025-01").text
    page = visitor.open(B2)
    assert "2,003.00 2,503.00" in page.text and held.revenue(2) == 203
    assert "is published" in visitor.press(page, "Approve", by="finance").text


def test_a_hold_on_days_that_may_move_freely_still_has_its_figure_in_the_inbox(stocked, serve):
    stocked.deliver(("big", 10, 500))
    stocked.run("2025-01-10", "2025-01-10", "--hold", code=3)
    assert "2025-01-10 200.00 → 700.00" in Person(serve(stocked)).open("/").text


@pytest.mark.parametrize("first", ["approve", "reject"])
def test_a_note_comes_back_if_someone_else_decided_first(held, visitor, first):
    page = visitor.open(B2)
    held.do(first, "b2", "--by", "finance")
    page = visitor.press(page, "Approve", by="finance", note="my reasons")
    assert "Your note was not recorded. You wrote: my reasons" in page.text and "`backfill" not in page.text
