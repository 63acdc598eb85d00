"""The open day is published with a mark, which only a release sets or lifts."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from backfill_assets.workspace import Workspace
from backfill_assets_tests.open_day.marks import marked
from backfill_assets_tests.sandbox import findings, january

pytestmark = pytest.mark.thorough

BY = ("--by", "ana", "--reason", "a test")


@pytest.mark.quick
def test_every_reader_is_told_whatever_its_clock_says(live):
    live.deliver(("us11", 11, 50, "us"))
    assert "Incomplete: 2025-01-11" in live.cli("run").out
    again = live.run()
    assert (again["status"], again["release"], again["incomplete"]) == ("unchanged", 2, [january(11)])
    live.next_day(5)
    assert (marked(live), live.revenue(11)) == ([11], 150)
    for command in (["status"], ["why", "revenue", "2025-01"], ["diff"], ["show", "b2"]):
        assert live.do(*command)["incomplete"] == [january(11)], command
    assert live.do("why", "revenue", january(10))["incomplete"] == []
    assert "Incomplete" in live.cli("status").out and "Incomplete" in live.cli("why", "revenue").out
    note = live.cli("note").out
    assert "are incomplete" in note and "corrected" not in note
    live.do("report", "b2")
    assert "Incomplete: 2025-01-11" in (live.root / "report-b2.html").read_text()


def test_the_mark_goes_with_no_row_changed_and_comes_back_with_a_rollback(live):
    live.next_day()
    assert "still published as incomplete" in live.do("close", "2025-01-11", "--by", "ana", code=2)["error"]
    outcome = live.run(january(11), january(11))
    assert (outcome["status"], outcome["changed"], marked(live)) == ("published", {}, [])
    assert live.do("rollback", *BY)["incomplete"] == [january(11)]
    assert live.do("query", "FROM ops.incomplete_days", "--release", "2") == []
    outcome = live.run()
    assert (findings(outcome), marked(live), live.revenue(12)) == (set(), [12], None)
    live.do("close", "2025-01-11", "--by", "ana")
    live.next_day(-1)
    assert (live.run()["status"], marked(live)) == ("unchanged", [12])


def test_a_day_is_not_settled_until_it_has_ended_however_late_that_is(live):
    live.configure(history={"settle_days": 0})
    live.deliver(("us11", 11, 900, "us"))
    live.next_day(9)
    live.run("--kind", "coverage")
    assert (live.revenue(11), marked(live)) == (1000, [20])
    live.deliver(("late", 11, 500))
    assert findings(live.run(code=3), "hold") == {"tolerance"}


def test_a_rollback_to_the_open_day_does_not_free_a_figure_that_had_settled(live):
    live.configure(history={"guard_terms": True})
    live.next_day(9)
    live.run()
    live.do("rollback", *BY)
    live.deliver(("late", 11, 500))
    assert findings(live.run(code=3), "hold") == {"returning"}
    assert (live.revenue(11), marked(live)) == (100, [11, 20])


def test_a_day_whose_last_rows_are_undone_stays_incomplete_until_someone_asks(live):
    live.deliver(("us11", 11, 50, "us"))
    live.next_day()
    live.run()
    live.do("rollback", *BY)
    assert "backfill run 2025-01-11 2025-01-11" in " ".join(live.run()["notes"])
    assert marked(live) == [11, 12]
    live.run(january(11), january(11))
    assert (marked(live), live.revenue(11)) == ([12], 100)


def test_a_delivery_that_was_retracted_during_the_day_does_not_stop_its_end(live):
    wrong = live.deliver(("typo", 11, 9999))
    live.run()
    live.do("retract", wrong, *BY)
    live.deliver(("us11", 11, 50, "us"))
    live.next_day()
    live.run()
    assert (marked(live), live.revenue(11)) == ([12], 150)


def test_a_backfill_from_before_midnight_neither_ends_a_day_nor_opens_it_again(live):
    live.next_day()
    live.deliver(("eu12", 12, 70))
    held = live.run(january(12), january(12), "--canary", code=3)["backfill"]
    assert (marked(live), marked(live, "canary.duckdb")) == ([11], [11, 12])
    live.next_day()
    live.run(code=3)
    live.do("approve", held, "--by", "ana")
    assert (marked(live), live.revenue(12)) == ([12, 13], 70)
    live.run()
    assert marked(live) == [13]


def test_removing_the_setting_loses_nothing(live):
    live.configure(end=None)
    live.deliver(("us11", 11, 50, "us"))
    live.run()
    assert (marked(live), live.revenue(11)) == ([11], 100)
    live.next_day()
    live.run()
    assert (marked(live), live.revenue(11), live.do("status")["days"][-1]) == ([], 150, january(11))


def test_a_project_can_start_today_and_its_windows_and_rates_follow_the_open_day(shop):
    shop.configure(start=january(11), end="today", models={"mart.month": {"inputs": {"mart.daily": "month"}}})
    shop.model("mart.month", "SELECT min(day) AS day, sum(revenue) AS revenue FROM mart.daily GROUP BY month(day)")
    shop.configure(metrics={"monthly": {"model": "mart.month", "value": "sum(revenue)"}})
    (shop.root / "landing/orders").mkdir()
    assert findings(shop.run()) == set()
    shop.deliver(("a", 11, 100), ("b", 12, 100))
    shop.next_day()
    shop.write("landing/rates/noon.csv", "currency,valid_from,rate\nEUR,2025-01-12,2\n")
    shop.run()
    assert shop.value("SELECT revenue FROM mart.month") == 300
    assert shop.do("why", "monthly", january(11))["incomplete"] == [january(12)]
    shop.do("verify", "--rebuild")


@pytest.mark.parametrize("zone", ["Pacific/Kiritimati", "Pacific/Pago_Pago"])
def test_the_open_day_is_that_of_the_projects_zone(shop, zone):
    shop.configure(end="today", timezone=zone)
    before = datetime.now(ZoneInfo(zone)).date()
    with Workspace.open(shop.root) as ws:
        assert ws.last_day in {before, datetime.now(ZoneInfo(zone)).date()}


def test_another_word_for_end_is_refused(shop):
    shop.configure(end="now")
    assert "end: 'now' is not a valid date. Write one such as 2025-03-31, or `today`." in shop.cli("run").err
