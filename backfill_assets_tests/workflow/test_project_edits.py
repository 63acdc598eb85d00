"""Edits that a project meets over its life, and what must survive each."""

import pytest

from backfill_assets_tests.sandbox import findings

pytestmark = pytest.mark.thorough

ANA = "--by", "ana"


@pytest.fixture
def visits(sandbox):
    """Timestamps near midnight, so that another time zone puts them on other days."""
    columns = {"id": "text", "at": "timestamptz", "amount": "integer"}
    sandbox.configure(
        name="visits",
        start="2025-01-01",
        sources={"visits": {"kind": "changes", "path": "in", "key": ["id"], "day": "at", "columns": columns}},
        metrics={"takings": {"model": "staging.visits", "value": "sum(amount)", "tolerance": "2%"}},
    )
    sandbox.write("in/1.csv", "id,at,amount\n" + "".join(f"a{n},2025-01-0{n} 10:00:00Z,100\n" for n in range(1, 10)))
    sandbox.first_run()
    return sandbox


def takings(project):
    return project.value("SELECT sum(amount) FROM staging.visits")


@pytest.mark.parametrize(("path", "is_seen_first"), [("pos/sales", False), ("pos/sales", True), ("pos", True)])
def test_an_extract_corrected_after_its_folder_has_moved_replaces_itself(shop, path, is_seen_first):
    sales = {"kind": "extracts", "path": "sales", "day": "on", "columns": {"on": "date", "amount": "integer"}}
    shop.configure(sources={"sales": sales})
    shop.write("sales/2025-01-09.csv", "on,amount\n2025-01-09,100\n")
    shop.stock()
    (shop.root / "pos").mkdir()
    (shop.root / "sales").rename(shop.root / "pos/sales")
    shop.configure(sources={"sales": {"path": path}})
    if is_seen_first:
        shop.run()

    shop.write("pos/sales/2025-01-09.csv", "on,amount\n2025-01-09,101\n")
    shop.run()

    assert shop.rows("SELECT amount FROM staging.sales") == [(101,)]


@pytest.mark.parametrize("days", [("2024-12-01", "2024-12-10"), ("2025-01-10", "2025-01-10")])
def test_an_earlier_start_costs_a_window_no_published_day(shop, days):
    totals = "SELECT d.day, sum(revenue) AS total FROM days d JOIN mart.daily o ON o.day {} GROUP BY 1"
    shop.model("mart.so_far", totals.format("<= d.day"))
    shop.model("mart.recent", totals.format("IN (d.day, d.day - 3)"))
    shop.configure(models={"mart.so_far": {"lookback": "all"}, "mart.recent": {"lookback": 3}})
    shop.stock()

    shop.configure(start="2024-12-01")
    shop.deliver(("new", 10, 1))
    shop.run(*days)

    for table in ("mart.so_far", "mart.recent"):
        assert shop.value(f"SELECT count(*) FROM {table} WHERE day >= '2025-01-01'") == 10
    shop.do("verify", "--rebuild")
    shop.run()
    assert shop.value("SELECT max(total) FROM mart.so_far") == 2001


def test_a_rollback_across_a_change_of_time_zone_sticks(visits):
    visits.configure(timezone="Asia/Tokyo")
    visits.run_and_approve("--kind", "correction")
    visits.write("in/2.csv", "id,at,amount\nbad,2025-01-08 20:00:00Z,99999\n")
    visits.run()

    visits.do("rollback", "--to", 1, "--reason", "a bad file", *ANA)
    visits.run()

    assert takings(visits) == 900


def test_a_time_zone_that_moves_rejected_rows_to_another_day_is_held(visits):
    visits.write("in/2.csv", "id,at,amount\ngood,2025-01-08 10:00:00Z,1\nbad,2025-01-03 20:00:00Z,99999\n")
    visits.do("reject", visits.run(code=3)["backfill"], *ANA)

    visits.configure(timezone="Asia/Tokyo")

    assert findings(visits.run("--kind", "correction", code=3), "hold") == {"declined"}
    assert takings(visits) == 901


@pytest.mark.parametrize("text", ["SELECT nothing FROM mart.daily", "SELECT day, 1 AS id FROM mart.daily"])
def test_a_new_model_that_fails_and_is_deleted_is_forgotten(stocked, text):
    stocked.model("mart.draft", text)
    stocked.configure(models={"mart.draft": {"key": ["id"]}})
    assert stocked.cli("run").code in {1, 2}

    (stocked.root / "models/mart/draft.sql").unlink()
    stocked.configure(models={"mart.draft": None})

    assert stocked.run()["status"] == "unchanged"
    assert stocked.do("status")["waiting"] == []


def test_a_renamed_source_holds_new_days_until_the_edit_is_released(stocked):
    file = stocked.root / "backfill.yaml"
    file.write_text(file.read_text().replace("  orders:\n", "  sales:\n"))
    model = stocked.root / "models/mart/orders.sql"
    model.write_text(model.read_text().replace("staging.orders", "staging.sales"))
    stocked.deliver(("eu11", 11, 100))
    stocked.next_day()

    assert findings(stocked.run(code=3), "hold") == {"source"}

    stocked.run_and_approve("--kind", "correction")
    assert (stocked.revenue(11), stocked.run()["status"]) == (100, "unchanged")


def test_renaming_a_metric_does_not_lift_its_freeze(stocked):
    stocked.do("freeze", "revenue", "--reason", "audit", *ANA)
    stocked.configure(metrics={"revenue": None, "sales": {"model": "mart.daily", "value": "sum(revenue)"}})
    stocked.deliver(("large", 10, 5000))
    assert (findings(stocked.run(code=3), "hold"), stocked.revenue()) == ({"frozen"}, 2000)


def test_a_wider_window_that_would_drop_days_published_since_is_held_again(shop):
    shop.model("mart.recent", "SELECT d.day, count(*) AS n FROM days d JOIN mart.daily USING (day) GROUP BY 1")
    shop.configure(models={"mart.count": {"build": "unpartitioned"}})
    shop.model("mart.count", "SELECT count(*) AS days FROM mart.recent")
    shop.deliver(*((f"a{day}", day, 100) for day in range(1, 11)))
    shop.run("2025-01-01", "2025-01-03")
    shop.configure(models={"mart.recent": {"lookback": 2}})
    held = shop.run("2025-01-01", "2025-01-03", "--hold", code=3)["backfill"]
    shop.configure(models={"mart.recent": None})
    shop.run("2025-01-09", "2025-01-10")

    assert "row_count" in findings(shop.do("approve", held, *ANA), "hold")
    assert shop.value("FROM mart.count") == 5

    shop.do("approve", held, *ANA)
    assert shop.value("FROM mart.count") == shop.value("SELECT count(*) FROM mart.recent") == 3


@pytest.mark.parametrize("has_late_rows", [False, True])
def test_a_range_that_only_adds_a_model_says_why_it_is_called_a_correction(stocked, has_late_rows):
    stocked.model("mart.counts", "SELECT day, count(*) AS n FROM mart.orders GROUP BY day")
    if has_late_rows:
        stocked.deliver(("late", 9, 5))
    assert ("only adds tables" in stocked.cli("run", "2025-01-01", "2025-01-10").out) != has_late_rows
