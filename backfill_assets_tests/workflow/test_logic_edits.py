"""A logic change restates history, applies from a date, or starts a new series. It is never silent."""

import pytest

from backfill_assets_tests.sandbox import findings, january

NET = "SELECT day, region, count(*) AS orders, sum(usd) - 10 AS revenue FROM mart.orders GROUP BY ALL"


@pytest.fixture
def edited(stocked):
    stocked.model("mart.daily", NET)
    return stocked


def test_the_daily_run_keeps_published_logic_and_says_that_an_edit_waits(edited):
    edited.next_day()
    edited.deliver(("x", 11, 100))
    outcome = edited.run()
    assert "An edit to mart.daily is waiting" in outcome["notes"][0]
    assert edited.revenue(11) == 100
    assert edited.do("status")["edits"] == ["mart.daily"]


def test_checks_written_for_a_waiting_edit_do_not_stop_the_daily_run(stocked):
    stocked.model("mart.daily", "SELECT day, region, sum(usd) AS net FROM mart.orders GROUP BY ALL")
    stocked.configure(models={"mart.daily": {"not_null": ["net"]}}, metrics={"revenue": {"value": "sum(net)"}})
    stocked.deliver(("big", 2, 500))
    assert findings(stocked.run(code=3), "hold") == {"tolerance"}  # judged by the published formula


def test_a_launched_backfill_restates_all_history_whatever_its_range(edited):
    plan = edited.do("plan", january(10), january(10))
    assert plan["logic"] == {"mart.daily": "uses its edited logic for all history (a correction)"}
    assert len(plan["tables"]["mart.daily"]["reasons"]["logic"]) == 10
    held = edited.run(january(10), january(10), code=3)
    assert edited.revenue() == 2000
    edited.do("approve", held["backfill"], "--by", "finance")
    assert edited.revenue() == 1800
    assert edited.do("status")["edits"] == []


def test_logic_from_a_date_needs_the_owner_and_earlier_days_keep_the_old_logic_when_rebuilt(edited):
    held = edited.run("--from", january(9), "--reason", "net of fees", code=3)
    assert (findings(held, "hold"), held["waits_for"]) == ({"definition"}, ["finance"])
    edited.do("approve", held["backfill"], "--by", "finance")
    edited.deliver(("a", 8, 5), ("b", 9, 5))
    assert edited.run()["notes"] == []
    assert (edited.revenue(8), edited.revenue(9)) == (205, 185)
    assert edited.rows("SELECT metric, from_date::TEXT, reason, approved_by FROM ops.definitions") == [
        ("revenue", january(9), "net of fees", ["finance"])
    ]


def test_a_migration_publishes_a_new_series_beside_the_old_and_keeps_both_up_to_date(stocked):
    stocked.model("mart.orders", "SELECT day, id, region, (amount / 2)::DECIMAL(12, 2) AS usd FROM staging.orders")
    held = stocked.run("--kind", "migration", "--series", "net", code=3)
    assert (findings(held, "hold"), held["waits_for"]) == ({"definition"}, ["finance"])
    changed = stocked.do("approve", held["backfill"], "--by", "finance")["changed"]
    assert set(changed) == {"mart.orders_net", "mart.daily_net"}

    stocked.next_day()
    stocked.deliver(("x", 11, 100))
    assert stocked.run()["notes"] == []
    assert (stocked.revenue(), stocked.value("SELECT sum(revenue) FROM mart.daily_net")) == (2100, 1050)
    reported = "SELECT metric, sum(value) FROM ops.metric_history WHERE is_live GROUP BY 1 ORDER BY 1"
    assert stocked.rows(reported) == [("revenue", 2100), ("revenue_net", 1050)]

    stocked.model("mart.daily", NET)  # the project's files now describe the new series
    assert set(stocked.run_and_approve("--kind", "correction")["changed"]) == {"mart.daily_net"}


@pytest.mark.parametrize("options", [("--kind", "migration"), ("--from", "2025-01-05")])
def test_a_definition_change_needs_an_edit(stocked, options):
    result = stocked.cli("run", *options)
    assert (result.code, "needs an edited model" in result.err) == (2, True)


def test_a_new_table_just_starts(stocked):
    stocked.model("mart.total", "SELECT day, sum(revenue) AS revenue FROM mart.daily GROUP BY day")
    assert list(stocked.run()["changed"]) == ["mart.total"]


def test_a_new_table_that_fails_does_not_stop_the_new_day(stocked):
    stocked.configure(models={"mart.copy": {"key": ["region"]}})
    stocked.model("mart.copy", "FROM mart.daily")
    stocked.next_day()
    stocked.deliver(("x", 11, 100))
    assert findings(stocked.run(code=1), "fail") == {"key_unique"}
    assert stocked.revenue(11) == 100
    stocked.configure(models={"mart.copy": {"key": ["day", "region"]}})
    assert list(stocked.run()["changed"]) == ["mart.copy"]
    assert stocked.do("status")["waiting"] == []


def test_rejected_logic_stays_out_until_it_is_readmitted(edited):
    held = edited.run("--kind", "correction", code=3)["backfill"]
    edited.do("reject", held, "--by", "finance")
    again = edited.run(january(1), january(10))
    assert (again["status"], "was declined" in again["notes"][0]) == ("unchanged", True)
    edited.do("readmit", held, "--by", "finance")
    edited.run_and_approve("--kind", "correction")
    assert edited.revenue() == 1800


def test_a_newer_edit_supersedes_a_held_one(edited):
    first = edited.run("--kind", "correction", code=3)["backfill"]
    edited.model("mart.daily", NET.replace("10", "20"))
    second = edited.run("--kind", "correction", code=3)["backfill"]
    assert [each["backfill"] for each in edited.do("status")["waiting"]] == [second]
    result = edited.cli("approve", first, "--by", "finance")
    assert (result.code, f"Superseded by {second}" in result.err) == (2, True)


def test_an_approval_publishes_the_logic_that_was_shown_not_the_file_as_it_is_now(edited):
    held = edited.run("--kind", "correction", code=3)["backfill"]
    edited.model("mart.daily", NET.replace("10", "99"))
    edited.do("approve", held, "--by", "finance")
    assert edited.revenue() == 1800


def test_a_held_edit_does_not_keep_the_new_day_back_nor_take_it_along_when_rejected(edited):
    edited.next_day(2)
    edited.deliver(("x", 11, 100))
    held = edited.run("--kind", "correction", code=3)["backfill"]
    edited.run()
    assert edited.revenue(11) == 100

    edited.next_day()
    edited.deliver(("y", 13, 100))
    held = edited.run("--kind", "correction", code=3)["backfill"]
    edited.do("reject", held, "--by", "finance")
    edited.run()
    assert edited.revenue(13) == 100


@pytest.mark.parametrize("undo", ["reject", "rollback"])
def test_a_declined_migration_does_not_return_as_a_correction(stocked, undo):
    stocked.model("mart.daily", NET.replace("10", "1"))
    held = stocked.run("--kind", "migration", code=3)["backfill"]
    if undo == "reject":
        stocked.do("reject", held, "--by", "finance")
    else:
        stocked.do("approve", held, "--by", "finance")
        stocked.do("rollback", "--by", "finance", "--reason", "too soon")
    assert "was declined" in stocked.run(january(10), january(10))["notes"][0]
    assert stocked.revenue() == 2000


def test_an_edit_rejected_for_all_history_can_be_offered_from_a_date(edited):
    edited.do("reject", edited.run("--kind", "correction", code=3)["backfill"], "--by", "finance")
    published = edited.run_and_approve("--from", january(9))
    assert (edited.revenue(8), edited.revenue(9)) == (200, 180)
    assert edited.do("show", published["backfill"])["kind"] == "definition"


def test_a_later_correction_needs_the_owner_to_erase_a_break_in_the_series(stocked):
    stocked.model("mart.daily", NET.replace("10", "1"))
    stocked.run_and_approve("--from", january(9))
    stocked.model("mart.daily", NET.replace("10", "1").replace("day, region,", "day, region, 1 AS one,"))
    held = stocked.run(january(10), january(10), code=3)
    assert (findings(held, "hold"), held["waits_for"], stocked.revenue(2)) == ({"definition"}, ["finance"], 200)


@pytest.mark.parametrize("is_migrated", [False, True])
def test_published_logic_keeps_its_own_key(stocked, is_migrated):
    stocked.model("mart.daily", "SELECT day, sum(usd) AS revenue FROM mart.orders GROUP BY ALL")
    stocked.configure(models={"mart.daily": {"key": ["day"]}})
    if is_migrated:
        stocked.run_and_approve("--kind", "migration")
    for day in (11, 12):
        stocked.next_day()
        stocked.deliver((f"eu{day}", day, 100, "eu"), (f"us{day}", day, 100, "us"))
        stocked.run()
    assert stocked.revenue() == 2400


def test_a_new_model_waits_with_the_edit_that_it_reads(stocked):
    stocked.model("mart.daily", NET.replace("AS revenue", "AS revenue, 1 AS added"))
    stocked.model("mart.reader", "SELECT day, added FROM mart.daily")
    assert "mart.daily, mart.reader is waiting" in stocked.run()["notes"][0]


def test_after_a_migration_names_mean_the_new_series_and_the_old_can_be_retired(stocked):
    orders = "SELECT day, id, region, (amount * {})::DECIMAL(12, 2) AS usd FROM staging.orders"
    stocked.model("mart.orders", orders.format(2))
    stocked.run_and_approve("--kind", "migration")
    stocked.model("mart.orders", orders.format(2.02))
    preview = stocked.run(january(1), january(10), "--select", "mart.daily")["backfill"]
    assert "mart.daily_v2" in stocked.do("show", preview)["changed"]
    held = stocked.run(january(1), january(10), "--expect", "revenue unchanged", code=3)
    assert findings(held, "hold") == {"expected"}
    stocked.do("approve", held["backfill"], "--by", "finance")

    stocked.configure(sources={"rates": None})
    assert "list it under `retired`" in stocked.run("--kind", "correction")["notes"][0]
    stocked.configure(retired=["mart.orders"])
    stocked.run("--kind", "correction")
    assert stocked.rows("SELECT DISTINCT table_name FROM ops.partitions ORDER BY 1") == [
        (name,) for name in ("mart.daily_v2", "mart.orders_v2", "raw.orders", "staging.orders")
    ]


def test_a_start_moved_past_published_days_says_that_they_stay(stocked):
    stocked.configure(start=january(5))
    assert "2025-01-01..2025-01-04" in stocked.run()["notes"][0]


def test_mending_a_new_model_closes_its_failed_backfill(stocked):
    stocked.model("mart.total", "SELECT day, no_such_column FROM mart.daily")
    stocked.run(code=2)
    stocked.model("mart.total", "SELECT day, revenue FROM mart.daily")
    assert (list(stocked.run()["changed"]), stocked.do("status")["waiting"]) == (["mart.total"], [])


PRICED = """
    SELECT o.day, o.id, o.region, (o.amount * r.rate)::DECIMAL(12, 2) AS usd, {}
    FROM staging.orders o ASOF LEFT JOIN staging.rates r ON o.day >= r.valid_from"""


def test_a_type_that_changes_from_a_date_does_not_reach_back(shop):
    shop.model("mart.orders", PRICED.format("101 AS grams"))
    shop.model("mart.packs", "SELECT day, id, grams // 2 AS packs FROM mart.orders")
    shop.model("mart.everything", "FROM mart.orders")
    shop.stock()
    shop.model("mart.orders", PRICED.format("101::DOUBLE AS grams, 'web' AS channel"))
    shop.run_and_approve("--from", "2025-01-08")

    shop.deliver(("late", 2, 1), ("later", 9, 1))
    shop.run()

    packs = "SELECT DISTINCT day >= '2025-01-08', packs FROM mart.packs ORDER BY 1"
    assert shop.rows(packs) == [(False, 50), (True, 50.5)]
    shop.do("verify", "--rebuild")


def test_older_logic_still_compiles_after_a_from_date_and_newer_logic_supplies_what_earlier_days_lack(shop):
    daily = "SELECT day, region, count(*) AS orders, sum(usd) AS revenue FROM mart.orders WHERE {} GROUP BY ALL"
    shop.model("mart.orders", PRICED.format("1 AS tier"))
    shop.model("mart.daily", daily.format("tier > 0"))
    shop.stock()
    shop.model("mart.orders", PRICED.format("'gold' AS tier, 'web' AS channel"))
    shop.model("mart.daily", daily.format("tier <> 'test'"))
    shop.run_and_approve("--from", "2025-01-08")

    shop.deliver(("late", 2, 1))
    channels = "SELECT day, channel, count(*) AS orders FROM {} GROUP BY ALL"
    shop.model("mart.channels", channels.format("mart.orders"))
    assert "a from-date has given mart.orders other columns" in shop.cli("run").out
    padded = "(FROM mart.orders UNION ALL BY NAME SELECT NULL::TEXT AS channel WHERE false)"
    shop.model("mart.channels", channels.format(padded))
    shop.run()

    assert shop.revenue() == 2001
    assert shop.rows("SELECT channel, sum(orders) FROM mart.channels GROUP BY 1 ORDER BY 1") == [("web", 6), (None, 15)]
    shop.do("verify", "--rebuild")


def test_a_formula_cannot_change_from_a_date(stocked):
    stocked.model("mart.orders", PRICED.format("1 AS tier"))
    stocked.configure(metrics={"revenue": {"value": "sum(revenue) * 1.01"}})
    assert "formula of revenue" in stocked.do("run", "--from", "2025-01-08", code=2)["error"]


def test_another_key_for_a_frozen_dimension_is_held(shop):
    columns = {"region": "text", "since": "date", "name": "text"}
    heads = {"kind": "dimension", "path": "heads", "key": ["region"], "valid_from": "since", "columns": columns}
    shop.configure(sources={"heads": heads})
    shop.write("heads/1.csv", "region,since,name\neu,2025-01-01,a\neu,2025-01-04,b\n")
    shop.stock()
    shop.do("freeze", "staging.heads", "--by", "ana", "--reason", "audit")

    shop.configure(sources={"heads": {"key": ["region", "name"]}})

    assert [each["check"] for each in shop.run("--kind", "correction", code=3)["findings"]] == ["frozen"]


def test_logic_from_a_date_that_has_not_come_must_compile(stocked):
    stocked.model("mart.daily", "SELECT day, region, sum(misspelt) AS revenue FROM mart.orders GROUP BY ALL")

    assert "misspelt" in stocked.run("--from", stocked.today, code=2)["error"]
    assert stocked.do("status")["waiting"] == []
