"""The planner finds what an edit reaches, with no dates typed, and builds nothing else."""

from backfill_assets import sql
from backfill_assets.ledger import backfills
from backfill_assets_tests.sandbox import findings, january


def days(*numbers):
    return [january(n) for n in numbers]


def rolling(shop):
    shop.configure(models={"mart.rolling": {"lookback": 2}})
    shop.model(
        "mart.rolling",
        "SELECT d.day, sum(usd) AS usd FROM days d JOIN mart.orders o ON o.day BETWEEN d.day - 2 AND d.day GROUP BY 1",
    )


def test_late_data_rebuilds_its_day_and_the_days_that_a_window_reaches(shop):
    rolling(shop)
    shop.stock()
    shop.deliver(("late", 4, 1))
    plan = shop.do("plan")["tables"]
    assert plan["mart.daily"]["reasons"] == {"late data": days(4)}
    assert plan["mart.rolling"]["reasons"] == {"late data": days(4), "window": days(5, 6)}
    assert shop.revenue() == 2000

    changed = shop.run()["changed"]
    assert (changed["mart.daily"], changed["mart.rolling"]) == (days(4), days(4, 5, 6))
    assert shop.rows("SELECT usd FROM mart.rolling WHERE day >= '2025-01-03' ORDER BY day LIMIT 5") == [
        (600,),
        (601,),
        (601,),
        (601,),
        (600,),
    ]


def test_a_moved_key_leaves_its_old_day_even_outside_the_range(stocked):
    stocked.deliver(("eu8", 10, 100, "eu", 2))
    assert stocked.do("plan", *days(10, 10))["tables"]["staging.orders"]["reasons"] == {"moved key": days(8, 10)}
    assert stocked.run(*days(10, 10))["changed"]["mart.orders"] == days(8, 10)
    assert (stocked.revenue(8), stocked.revenue(10)) == (100, 300)


def test_a_past_move_does_not_chain_later_changes_to_its_other_day(stocked):
    stocked.deliver(("eu8", 10, 100, "eu", 2))
    stocked.run()
    stocked.deliver(("new", 10, 5))
    assert stocked.do("plan")["tables"]["staging.orders"]["days"] == days(10)


def test_a_stale_version_on_another_day_moves_nothing(stocked):
    stocked.deliver(("eu8", 9, 999, "eu", 0))
    assert stocked.run()["changed"] == {"raw.orders": days(9)}


def test_a_corrected_rate_rebuilds_only_the_days_it_is_in_force(shop):
    shop.write("landing/rates/more.csv", "currency,valid_from,rate\nEUR,2025-01-04,1\nEUR,2025-01-07,1\n")
    shop.stock()
    shop.write("landing/rates/fix.csv", "currency,valid_from,rate\nEUR,2025-01-04,1.01\n")
    assert shop.do("plan")["tables"]["mart.orders"]["reasons"] == {"dimension": days(4, 5, 6)}
    assert shop.run()["changed"]["mart.daily"] == days(4, 5, 6)
    assert shop.rows("SELECT valid_from::TEXT, valid_to::TEXT FROM staging.rates ORDER BY 1") == [
        ("2024-12-31", "2025-01-04"),
        ("2025-01-04", "2025-01-07"),
        ("2025-01-07", None),
    ]


def test_a_new_rate_leaves_earlier_days_alone(stocked):
    stocked.next_day()
    stocked.write("landing/rates/new.csv", "currency,valid_from,rate\nEUR,2025-01-11,2\n")
    stocked.deliver(("x", 11, 10))
    assert stocked.do("plan")["tables"]["mart.orders"]["reasons"] == {"new": days(11)}
    stocked.run()
    assert stocked.revenue(11) == 20


def test_a_range_admits_its_own_slices_and_leaves_the_rest_pending(stocked):
    stocked.deliver(("a", 8, 1), ("b", 10, 2))
    assert stocked.run(*days(8, 9))["changed"]["mart.daily"] == days(8)
    assert [(each["rows"], each["days"]) for each in stocked.do("status")["pending"]] == [(1, days(10))]


def test_a_range_builds_the_unbuilt_days_that_its_window_reads(shop):
    rolling(shop)
    shop.deliver(*((f"o{day}", day, 100) for day in range(1, 11)))
    changed = shop.run(*days(6, 7))["changed"]
    assert (changed["mart.orders"], changed["mart.rolling"]) == (days(4, 5, 6, 7), days(6, 7))
    assert shop.rows("SELECT usd FROM mart.rolling") == [(300,), (300,)]
    shop.run()
    assert shop.value("SELECT count(*) FROM mart.rolling") == 10


def test_an_unchanged_day_stops_the_cascade(stocked):
    stocked.deliver(("eu9", 9, 100, "eu", 2))
    outcome = stocked.run()
    assert set(outcome["changed"]) == {"raw.orders", "staging.orders"}
    with stocked.open() as ws:
        assert backfills.get(ws.ledger, outcome["backfill"]).built_days == 3  # raw, staging and mart.orders


def test_a_plan_shows_reuse_gaps_consumers_and_estimates(stocked):
    stocked.configure(
        consumers={"board": {"reads": ["mart.daily"], "owner": "cfo"}, "fx": {"reads": ["staging.rates"]}}
    )
    stocked.deliver(("a", 9, 1))
    assert stocked.do("plan", *days(8, 10))["consumers"] == {"board": "cfo"}
    stocked.next_day(2)
    plan = stocked.do("plan", *days(8, 12))
    assert plan["tables"]["mart.daily"] == {
        "days": days(9, 11, 12),
        "reasons": {"late data": days(9), "new": days(11, 12)},
        "reused": days(8, 10),
        "rows": 6,
    }
    assert plan["gaps"] == {"orders": days(11, 12)}
    assert plan["estimated_seconds"] > 0
    assert "orders has no data for 2 days" in stocked.cli("plan").out


def test_a_plan_reuses_what_a_held_backfill_built(stocked):
    stocked.deliver(("big", 2, 500))
    held = stocked.run(code=3)["backfill"]
    plan = stocked.do("plan")
    assert plan["tables"]["mart.daily"]["days"] == []
    assert plan["tables"]["mart.daily"]["reused"] == days(2)
    assert plan["notes"] == [f"This is already held, as {held}."]


def test_rows_outside_the_projects_days_are_counted_and_wait(stocked):
    stocked.deliver(("early", -3, 7), ("future", 12, 9))
    assert stocked.run()["status"] == "unchanged"
    assert stocked.do("status")["outside"][0]["rows"] == 2
    stocked.next_day(2)
    assert findings(stocked.run()) == {"empty_days"}
    stocked.configure(start="2024-12-28")
    stocked.write("landing/rates/old.csv", "currency,valid_from,rate\nEUR,2024-12-01,3\n")
    stocked.run()
    assert stocked.revenue() == 2000 + 9 + 7 * 3
    assert stocked.value("SELECT count(*) FROM staging.rates") == stocked.value("SELECT count(*) FROM raw.rates") == 2


def test_a_duckdb_with_another_hash_does_not_make_history_look_changed(stocked, monkeypatch):
    stocked.do("close", "2025-01-01..2025-01-07", "--by", "finance")
    real = sql.row_hash
    monkeypatch.setattr(sql, "row_hash", lambda columns: real([*columns, "'another version'"]))
    stocked.deliver(("eu2", 2, 999, "eu", 0))
    stocked.write("landing/rates/again.csv", "rate,currency,valid_from\n1,EUR,2024-12-31\n")
    assert set(stocked.run()["changed"]) == {"raw.orders", "raw.rates"}
    stocked.deliver(("eu2", 2, 101, "eu", 2))
    assert findings(stocked.run(code=3)) == {"closed"}
