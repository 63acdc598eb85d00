"""The built-in checks fail with the days and sample rows, and readers keep the old release."""

import pytest

from backfill_assets.build import changes
from backfill_assets_tests.sandbox import findings, january

ALL = january(1), january(10)


def failure(outcome, check):
    [found] = [each for each in outcome["findings"] if each["check"] == check and each["status"] == "fail"][:1]
    return found


def test_a_key_must_be_unique_across_the_whole_table_not_only_the_days_built(stocked):
    stocked.model("mart.orders", "SELECT day, lower(id) AS id, region, amount AS usd FROM staging.orders")
    stocked.run("--kind", "correction")
    stocked.deliver(("EU2", 10, 1))
    found = failure(stocked.run(january(10), january(10), code=1), "key_unique")
    assert (found["table"], found["days"]) == ("mart.orders", [january(2), january(10)])
    assert [row["id"] for row in found["samples"]] == ["eu2", "eu2"]
    assert found["daily"] == {"rows sharing a key": [[january(2), 1]]}
    assert stocked.revenue() == 2000


def test_null_keys_fail_and_are_not_merged(stocked):
    stocked.deliver(("", 9, 1), ("", 9, 2), ("", 10, 3))
    found = failure(stocked.run(*ALL, code=1), "key_unique")
    assert (found["table"], found["days"], len(found["samples"])) == ("staging.orders", [january(9), january(10)], 3)
    assert "3 rows with no id" in found["message"]
    assert found["daily"] == {"null keys": [[january(9), 2], [january(10), 1]]}


def test_a_null_in_a_required_column_fails(stocked):
    stocked.deliver(("free", 9, ""))
    found = failure(stocked.run(*ALL, code=1), "not_null")
    assert (found["days"], found["samples"][0]["id"]) == ([january(9)], "free")
    assert "free" in stocked.cli("run", *ALL).out


def test_rows_outside_the_days_being_built_fail(stocked):
    stocked.model(
        "mart.daily",
        "SELECT if(id = 'eu4', NULL, day + (id = 'eu10')::INT) AS day, id AS region, usd AS revenue FROM mart.orders",
    )
    found = failure(stocked.run(*ALL, code=1), "day_boundary")
    assert found["days"] == [january(4), january(10)]


def test_every_landed_row_is_kept_superseded_duplicate_or_deleted(stocked):
    stocked.deliver(("eu9", 9, 100, "eu", 1), ("eu9", 9, 101, "eu", 2), ("us9", 9, 0, "deleted", 2))
    stocked.run()
    with stocked.open() as ws:
        tables = ws.release().tables
        raw, kept = (tables[table][ws.last_day.replace(day=9)] for table in ("raw.orders", "staging.orders"))
    assert (raw.rows, kept.rows, kept.detail["account"]) == (5, 1, {"superseded": 2, "duplicate": 1, "deleted": 1})


def test_the_account_catches_a_staging_query_that_loses_rows(stocked, monkeypatch):
    real = changes.judge

    def judge_and_lose_a_row(db, *given):
        real(db, *given)
        db.execute("DELETE FROM judged WHERE id = 'lost'")

    monkeypatch.setattr(changes, "judge", judge_and_lose_a_row)
    stocked.deliver(("lost", 9, 1))
    assert failure(stocked.run(*ALL, code=1), "row_count")["samples"][0]["landed"] == 3


def test_a_stale_row_cannot_undo_a_tombstone(stocked):
    stocked.deliver(("eu9", 9, 0, "deleted", 5))
    stocked.run()
    stocked.deliver(("eu9", 9, 70, "eu", 4))
    stocked.run()
    assert stocked.revenue(9) == 100


def test_emptying_a_day_is_held_even_while_it_settles(stocked):
    stocked.deliver(("eu10", 10, 0, "deleted", 2), ("us10", 10, 0, "deleted", 2))
    held = stocked.run(code=3)
    assert (findings(held), held["waits_for"], stocked.revenue(10)) == ({"row_count"}, ["anyone"], 200)
    stocked.do("approve", held["backfill"], "--by", "ana")
    assert stocked.revenue(10) is None


def test_emptying_a_column_is_held(stocked):
    stocked.model(
        "mart.daily", "SELECT day, region, NULL::BIGINT AS orders, sum(usd) AS revenue FROM mart.orders GROUP BY ALL"
    )
    [found] = stocked.run(*ALL, code=3)["findings"]
    assert "Every value of orders would vanish" in found["message"]


def test_row_counts_are_held_to_their_tolerance_on_settled_days_only(stocked):
    stocked.configure(models={"mart.orders": {"row_tolerance": "10%"}})
    stocked.deliver(("a", 2, 0), ("b", 10, 0))
    [found] = stocked.run(code=3)["findings"]
    assert found["samples"] == [{"day": january(2), "rows before": 2, "rows after": 3}]
    assert stocked.value("SELECT count(*) FROM mart.orders") == 21


def test_a_model_that_breaks_on_one_days_rows_fails_that_day_alone(shop):
    shop.model("mart.orders", "SELECT day, id, region, amount + id[3:]::INT * 0 AS usd FROM staging.orders")
    shop.deliver(*((f"eu{day}", day, 100) for day in range(1, 11)), ("euro", 6, 1))
    found = failure(shop.run(code=1), "build")
    assert (found["days"], "models/mart/orders.sql:1" in found["message"]) == ([january(6)], True)
    assert shop.revenue() == 900


def test_a_twin_is_found_among_many_days_whose_keys_lie_elsewhere(shop):
    shop.next_day(110)
    shop.configure(models={"mart.codes": {"key": ["code"]}})
    shop.model("mart.codes", "SELECT day, id[:4] AS code FROM staging.orders")
    shop.deliver(*((f"k{day:03}", day, 1) for day in range(1, 121)))
    shop.run()
    shop.deliver(("a", 120, 1), ("k060-twin", 120, 1), ("k070", 120, 1, "eu", 2), ("z", 120, 1))
    [failure] = [each for each in shop.run(code=1)["findings"] if each["status"] == "fail"]
    assert (failure["check"], failure["days"]) == ("key_unique", ["2025-03-01", "2025-04-30"])
    assert "2025-03-11" in shop.do("show", "b2")["changed"]["staging.orders"]  # the day that k070 left


@pytest.mark.parametrize(("day", "status", "code"), [("2025-01-02", "hold", 3), ("2025-01-10", "warn", 0)])
def test_a_few_late_rows_that_replace_a_day_of_an_extract_name_their_file(shop, day, status, code):
    tills = {"kind": "extracts", "path": "tills", "day": "on", "columns": {"on": "date", "amount": "integer"}}
    shop.configure(sources={"tills": tills})
    shop.write("tills/all.csv", "on,amount\n" + f"{day},5\n" * 4)
    shop.stock()
    shop.write("tills/late.csv", f"on,amount\n{day},7\n")

    [found] = shop.run(code=code)["findings"]

    assert (found["check"], found["status"]) == ("row_count", status)
    assert "tills/late.csv replaces them" in found["message"]
