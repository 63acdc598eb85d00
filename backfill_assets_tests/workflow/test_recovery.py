"""Recovering from a bad release or delivery erases nothing."""

from datetime import UTC, date, datetime

import pytest

from backfill_assets.core.requests import Request
from backfill_assets.workflow import launches
from backfill_assets_tests.sandbox import findings, january

TOTAL = "SELECT sum(revenue) AS n FROM mart.daily"
WHO = "--by", "ana", "--reason", "it was wrong"


def test_a_rollback_is_a_new_release_and_every_earlier_one_can_still_be_queried(stocked):
    before = datetime.now(UTC).isoformat()
    for amount in (1, 2):
        stocked.deliver((f"x{amount}", 10, amount))
        stocked.run()
    undone = stocked.do("rollback", "--to", 1, *WHO)
    assert (undone["release"], undone["changed"]["mart.daily"], stocked.revenue()) == (4, [january(10)], 2000)
    assert [stocked.do("query", TOTAL, "--release", n)[0]["n"] for n in (1, 2, 3, 4)] == [2000, 2001, 2003, 2000]
    assert stocked.do("query", TOTAL, "--as-of", before) == [{"n": 2000}]
    assert stocked.value("SELECT value FROM ops.metric_history WHERE is_live AND period = '2025-01-10'") == 200

    stocked.do("rollback", *WHO)  # and a rollback can be rolled back
    assert (stocked.revenue(), stocked.do("status")["declined"]) == (2003, [])


def test_rolled_back_logic_does_not_return_with_the_next_backfill(stocked):
    stocked.model("mart.daily", "SELECT day, region, sum(usd) + 1 AS revenue FROM mart.orders GROUP BY ALL")
    stocked.run("--kind", "correction")
    stocked.do("rollback", *WHO)
    stocked.deliver(("x", 10, 5))
    stocked.run(january(1), january(10))
    assert stocked.revenue() == 2005


@pytest.mark.parametrize("arguments", [(), ("--to", 1), ("--to", 7), ("--to", "nope")])
def test_a_rollback_needs_an_earlier_release(stocked, arguments):
    assert stocked.cli("rollback", *arguments, *WHO).code == 2


def test_a_retracted_delivery_goes_through_the_gate_keeps_its_bytes_and_can_be_readmitted(stocked):
    path = stocked.deliver(("eu2", 2, 900, "eu", 2))
    stocked.run_and_approve()
    held = stocked.do("retract", path, *WHO, code=3)
    assert stocked.revenue(2) == 1000
    stocked.do("approve", held["backfill"], "--by", "finance")
    assert (stocked.revenue(2), stocked.run()["status"]) == (200, "unchanged")
    assert stocked.do("query", "SELECT max(amount) AS n FROM raw.orders", "--release", 2) == [{"n": 900}]

    (stocked.root / path).unlink()
    stocked.do("readmit", path, "--by", "ana")
    stocked.run_and_approve()
    assert stocked.revenue(2) == 1000


def test_rejecting_a_retraction_leaves_the_delivery_in(stocked):
    held = stocked.do("retract", "001.csv", *WHO, code=3)
    stocked.do("reject", held["backfill"], "--by", "finance")
    assert (stocked.revenue(), stocked.do("status")["declined"]) == (2000, [])


@pytest.mark.parametrize(
    "again", ["currency,valid_from,rate\nEUR,2025-01-10,1.08\n", "rate,currency,valid_from\n1.08,EUR,2025-01-10\n"]
)
def test_delivering_an_old_value_again_is_reported_and_a_person_can_reassert_it(stocked, again):
    for name, rate in (("a", "1.08"), ("b", "1.80")):
        stocked.write(f"landing/rates/{name}.csv", f"currency,valid_from,rate\nEUR,2025-01-10,{rate}\n")
        stocked.run()
    stocked.write("landing/rates/c.csv", again)
    assert "backfill reassert" in stocked.cli("run").out
    assert stocked.revenue(10) == 360
    stocked.do("reassert", "c.csv", *WHO)
    stocked.run()
    assert stocked.revenue(10) == 216

    stocked.write("landing/rates/d.csv", "currency,valid_from,rate\nEUR,2025-01-10,1.5\n")
    stocked.run()
    assert stocked.revenue(10) == 300


@pytest.mark.parametrize("subject", ["revenue", "mart.daily"])
def test_a_freeze_is_visible_to_readers_and_no_approval_lifts_it(stocked, subject):
    stocked.do("freeze", subject, *WHO)
    assert stocked.rows("SELECT subject, frozen_by, reason FROM ops.freezes") == [(subject, "ana", "it was wrong")]
    stocked.next_day()
    stocked.deliver(("x", 11, 5), ("eu9", 9, 100, "eu", 2))
    held = stocked.run(code=3)
    assert (findings(held), held["changed"]["staging.orders"]) == ({"frozen"}, [january(9)])
    assert stocked.do("approve", held["backfill"], "--by", "finance")["status"] == "held"
    stocked.do("unfreeze", subject, "--by", "ana")
    assert (stocked.run()["status"], stocked.revenue(), stocked.rows("FROM ops.freezes")) == ("published", 2005, [])


def test_a_release_name_never_moves(stocked):
    stocked.do("name", 1, "close-2025-01", "--by", "finance")
    stocked.deliver(("x", 10, 1))
    stocked.run()
    assert stocked.cli("name", 2, "close-2025-01", "--by", "finance").code == 2
    stocked.do("rollback", "--to", "close-2025-01", *WHO)
    assert stocked.revenue() == 2000


def test_a_rollback_into_a_closed_period_warns_and_tells_finance(stocked):
    stocked.deliver(("late", 2, 50))
    stocked.run_and_approve()
    stocked.do("close", "2025-01-01..2025-01-05", "--by", "finance", "--reason", "week one")

    [warning] = stocked.do("rollback", "--by", "ana", "--reason", "unsure")["findings"]

    assert (warning["check"], warning["status"], warning["days"]) == ("closed", "warn", ["2025-01-02"])
    assert "That includes 2 January 2025, which had been closed." in stocked.cli("note", "3").out
    assert stocked.do("query", "SELECT sum(revenue) AS n FROM mart.daily", "--release", "b2") == [{"n": 2050}]


def test_retracting_a_file_takes_its_reassertion_along_and_names_its_earlier_bytes(stocked):
    stocked.deliver(("x", 10, 1), name="grows.csv")
    stocked.run()
    path = stocked.deliver(("x", 10, 1), ("y", 10, 2), name="grows.csv")
    stocked.run()
    stocked.do("reassert", path, *WHO)
    stocked.run()

    [note] = stocked.do("retract", path, *WHO)["notes"]

    assert stocked.revenue(10) == 201
    assert "backfill retract 3 " in note


def test_a_from_date_that_was_rolled_back_is_marked_and_readmitted_as_it_was(stocked):
    stocked.model("mart.daily", "SELECT day, region, sum(usd) + 1 AS revenue FROM mart.orders GROUP BY ALL")
    stocked.run_and_approve("--from", january(5))
    undone = stocked.do("rollback", *WHO)["backfill"]
    assert stocked.rows("SELECT release, is_undone FROM ops.definitions") == [(2, True)]

    assert f"run --from {january(5)}" in stocked.do("readmit", undone, "--by", "ana")["notes"][0]
    stocked.do("rollback", "--to", 2, *WHO)
    assert stocked.rows("SELECT release, is_undone FROM ops.definitions") == [(2, False)]


def test_a_range_says_which_rows_it_leaves_out_and_why(stocked):
    stocked.deliver(("x", 10, 1))
    stocked.run()
    stocked.do("rollback", *WHO)
    note = stocked.run(january(9), january(10))["notes"][0]
    assert note.startswith("Rows of orders on 2025-01-10 are left out, because they were rejected, rolled back or")


def test_a_backfill_is_not_resumed_on_the_strength_of_a_file_that_it_lacks(stocked):
    stocked.configure(sources={"orders": {"files_per_day": 2}})
    stocked.next_day()
    stocked.deliver(("a", 11, 100), name="2025-01-11-eu.csv")
    held = stocked.run(january(11), january(11), code=3)["backfill"]
    stocked.deliver(("b", 11, 100, "us"), name="2025-01-11-us.csv")
    stocked.run(code=3)

    assert "Run it again" in str(stocked.do("resume", held, code=3)["findings"])
    assert stocked.revenue(11) is None
    stocked.run(january(11), january(11))
    assert (stocked.revenue(11), stocked.do("status")["waiting"]) == (200, [])


@pytest.mark.thorough
@pytest.mark.parametrize("days", [(), (january(11), january(11))], ids=["daily", "ranged"])
@pytest.mark.parametrize(
    ("path", "text", "revenue"),
    [
        ("orders/us.csv", "id,ordered_on,amount,region,version\nb,2025-01-11,{},us,1\n", 103),
        ("rates/new.csv", "currency,valid_from,rate\nEUR,2025-01-11,{}\n", 300),
    ],
    ids=["feed", "dimension"],
)
def test_nor_without_a_refused_file_that_was_mended_since(stocked, days, path, text, revenue):
    stocked.next_day()
    stocked.deliver(("a", 11, 100))
    stocked.write(f"landing/{path}", text.format("three"))
    failed = stocked.run(*days, code=1)["backfill"]
    stocked.write(f"landing/{path}", text.format(3))
    stocked.do("plan")

    for _ in range(2):
        assert findings(stocked.do("resume", failed, code=1), "fail") == {"delivery"}
    assert stocked.revenue(11) is None
    stocked.run(*days)
    assert (stocked.revenue(11), stocked.do("status")["waiting"]) == (revenue, [])


def test_running_it_again_goes_on_when_the_mended_file_has_no_rows_for_the_range(stocked):
    stocked.next_day()
    stocked.deliver(("a", 11, 100))
    stocked.write("landing/rates/new.csv", "currency,valid_from,rate\nEUR,2025-01-10,three\n")
    stocked.run(january(11), january(11), code=1)
    stocked.write("landing/rates/new.csv", "currency,valid_from,rate\nEUR,2025-01-10,1.00\n")

    stocked.run(january(11), january(11))

    assert (stocked.revenue(11), stocked.do("status")["waiting"]) == (100, [])


def test_a_backfill_is_not_resumed_without_a_refused_file_that_new_settings_read(stocked):
    stocked.next_day()
    stocked.deliver(("a", 11, 100))
    stocked.deliver(("b", 11, 3, "us", 2**40))
    failed = stocked.run(january(11), january(11), code=1)["backfill"]
    stocked.configure(sources={"orders": {"columns": {"version": "bigint"}}})
    stocked.run_and_approve(january(1), january(10))

    assert findings(stocked.do("resume", failed, code=1), "fail") == {"delivery"}
    stocked.run(january(11), january(11))
    assert stocked.revenue(11) == 103


@pytest.mark.parametrize("limit", ["size", "hours"])
def test_a_launch_under_a_limit_is_not_resumed_without_a_mended_file(stocked, limit):
    stocked.next_day(2)
    stocked.deliver(("a", 11, 100), ("c", 12, 100))
    days = frozenset({date(2025, 1, 11), date(2025, 1, 12)})
    with stocked.open() as ws:
        backfill = launches.launch(ws, Request(days=days, mode="launched", by="ana"), "key")
    stocked.deliver(("b", 11, "three", "us"), name="us.csv")
    stocked.do("plan")
    stocked.configure(backfills={"approve_over_days": 1} if limit == "size" else {})
    with stocked.open() as ws:
        assert launches.build_part(ws, backfill, {"mart.daily": days}).status == "failed"
    stocked.deliver(("b", 11, 3, "us"), name="us.csv")
    stocked.do("plan")
    if limit == "hours":
        hour = datetime.now(UTC).hour
        stocked.configure(backfills={"hours": f"{(hour + 2) % 24:02}:00-{(hour + 3) % 24:02}:00"})
    stocked.do("resume", backfill.id, code=3)
    if limit == "hours":
        stocked.configure(backfills=None)
    else:
        stocked.cli("approve", backfill.id, "--by", "ana")

    assert findings(stocked.do("resume", backfill.id, code=1), "fail") == {"delivery"}
    assert stocked.revenue(11) is None


def test_a_backfill_is_not_resumed_without_a_dimension_that_new_settings_read(stocked):
    stocked.next_day()
    stocked.deliver(("a", 11, 100))
    stocked.write("landing/rates/new.csv", "currency,valid_from,rate\nEUR,2025-01-11,20000\n")
    failed = stocked.run(january(11), january(11), code=1)["backfill"]
    stocked.configure(sources={"rates": {"columns": {"rate": "decimal(10,4)"}}})
    stocked.run_and_approve(january(1), january(10))

    assert findings(stocked.do("resume", failed, code=1), "fail") == {"delivery"}
    stocked.run(january(11), january(11))
    assert stocked.revenue(11) == 2_000_000
