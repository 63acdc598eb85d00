"""What needs a whole day waits for the day's end, and is then applied even if no row has changed."""

import pytest

from backfill_assets_tests.build.family import Family
from backfill_assets_tests.open_day.marks import marked
from backfill_assets_tests.sandbox import findings, january

pytestmark = pytest.mark.thorough

TWO_A_DAY = """SELECT day FROM days LEFT JOIN mart.orders USING (day) WHERE day NOT IN (FROM ops.incomplete_days)
               GROUP BY day HAVING count(id) < 2"""
BOOKS = {"value": "sum(usd)", "against": "mart.orders", "against_value": "200 * count(DISTINCT day)"}
WHOLE_DAY_CHECKS = {
    "reconcile": {"kind": "reconcile", **BOOKS},
    "category_shift": {"kind": "category_shift", "column": "region", "at_most": "20%"},
    "known_record": {"kind": "known_record", "day": january(11), "where": "id = 'us11'", "expect": "usd = 100"},
    "sql": {"kind": "sql", "sql": TWO_A_DAY},
}


def open_shop(shop, **settings):
    shop.configure(end="today", **settings)
    shop.deliver(("eu11", 11, 100))
    return shop.stock()


def test_a_partial_day_passes_while_it_is_open_and_fails_when_it_ends(shop):
    checks = {name: {"table": "mart.orders", **check} for name, check in WHOLE_DAY_CHECKS.items()}
    assert findings(open_shop(shop, checks=checks)) == set()
    shop.next_day()
    shop.deliver(("eu12", 12, 100))
    failed = shop.run(code=1)
    assert (findings(failed, "fail"), marked(shop), shop.revenue(12)) == (set(checks), [11, 12], 100)
    again = shop.run(code=1)
    assert (again["backfill"], again["release"]) == (failed["backfill"], failed["release"])
    shop.deliver(("us11", 11, 100, "us"))
    shop.run()
    assert (marked(shop), shop.do("status")["waiting"]) == ([12], [])


def test_a_share_only_warns_on_the_open_day_and_can_be_waived_at_its_end(shop):
    shop.model("mart.notes", "SELECT day, nullif(id, 'eu11') AS note FROM mart.orders")
    check = {"kind": "null_rate", "table": "mart.notes", "column": "note", "at_most": "10%"}
    assert findings(open_shop(shop, checks={"noted": check}), "warn") == {"noted"}
    shop.next_day()
    shop.do("waive", shop.run(code=1)["backfill"], "noted", "--by", "ana", "--reason", "a quiet day")
    assert marked(shop) == [12]


def test_a_wrong_row_fails_at_once_and_its_day_does_not_end_without_it(live):
    live.configure(
        checks={"positive": {"kind": "sql", "table": "mart.orders", "sql": "FROM mart.orders WHERE usd < 0"}}
    )
    live.deliver(("odd", 11, -5))
    live.run(code=1)
    live.next_day()
    live.run(code=1)
    assert (marked(live), live.revenue(11)) == ([11, 12], 100)
    live.deliver(("odd", 11, 5, "eu", 2))
    live.run()
    assert (marked(live), live.revenue(11)) == ([12], 105)


def test_a_day_does_not_end_without_rows_that_are_set_aside_for_another_days_sake(live):
    live.deliver(("us11", 11, 100, "us"), ("moves", 11, 500))
    live.deliver(("moves", 2, 500, "eu", 2))
    live.next_day()
    held = live.run(code=3)["backfill"]
    assert (live.revenue(11), marked(live)) == (100, [11, 12])
    live.do("approve", held, "--by", "finance")
    assert (live.revenue(11), marked(live)) == (200, [12])


def test_a_check_that_the_open_day_cannot_pass_does_not_stop_the_day_before(shop):
    query = "SELECT 1 FROM days ANTI JOIN mart.orders USING (day)"
    open_shop(shop, checks={"busy": {"kind": "sql", "table": "mart.orders", "sql": query}})
    shop.next_day()
    shop.run(code=1)
    assert (marked(shop), shop.do("status")["uncovered"]) == ([], [january(12)])


def test_missing_files_count_only_once_the_day_has_ended(stocked):
    stocked.configure(end="today", sources={"orders": {"files_per_day": 2}})
    assert stocked.do("plan")["gaps"] == {}
    assert (findings(stocked.run()), marked(stocked)) == (set(), [11])
    stocked.next_day()
    held = stocked.run(code=3)
    assert (findings(held), marked(stocked)) == ({"files_per_day", "empty_days"}, [11, 12])
    stocked.deliver(("a", 11, 10), name="2025-01-11-a.csv")
    stocked.deliver(("b", 11, 10), name="2025-01-11-b.csv")
    assert (findings(stocked.run()), marked(stocked), stocked.revenue(11)) == (set(), [12], 20)


def test_an_extract_that_empties_the_open_day_is_held_when_the_day_ends(sandbox):
    source = {"kind": "extracts", "path": "in", "day": "on_day", "covers": "path", "columns": {"on_day": "date"}}
    sandbox.configure(name="tills", start=january(11), end="today", sources={"sales": source})
    for rows in (1, 3, 0):
        sandbox.write("in/2025-01-11.csv", "on_day\n" + "2025-01-11\n" * rows)
        outcome = sandbox.run()
        assert sandbox.value("SELECT count(*) FROM staging.sales") == rows
    assert findings(outcome, "warn") == {"row_count"}
    sandbox.next_day()
    held = sandbox.run(code=3)
    assert (findings(held, "hold"), marked(sandbox)) == ({"row_count"}, [11, 12])
    sandbox.do("approve", held["backfill"], "--by", "ana")
    assert marked(sandbox) == [12]


def test_a_refused_file_keeps_its_day_from_ending(live):
    live.deliver(("us11", 11, "much"))
    live.run(code=1)
    live.next_day()
    live.run(code=1)
    assert 11 in marked(live)


def test_a_check_that_reads_the_mark_and_breaks_on_a_row_fails(shop):
    shop.write("macros/large.sql", "CREATE MACRO is_large(x) AS x > 1000")
    query = "FROM mart.orders WHERE is_large(substr(id, 3)::INT + usd) AND day NOT IN (FROM ops.incomplete_days)"
    open_shop(shop, checks={"cap": {"kind": "sql", "table": "mart.orders", "sql": query}})
    shop.deliver(("eu10x", 10, 5000))
    assert (findings(shop.run(code=2), "fail"), shop.revenue(10)) == ({"compile"}, 200)


def test_a_check_on_an_unpartitioned_table_is_run_when_the_day_ends(shop):
    shop.model("mart.counts", "SELECT day AS sold_on, count(*) AS orders FROM staging.orders GROUP BY 1")
    query = "FROM mart.counts WHERE orders < 2 AND sold_on NOT IN (FROM ops.incomplete_days)"
    check = {"kind": "sql", "table": "mart.counts", "sql": query}
    open_shop(shop, models={"mart.counts": {"build": "unpartitioned"}}, checks={"two": check})
    shop.next_day()
    assert findings(shop.run(code=1), "fail") == {"two"} and 11 in marked(shop)


def test_a_day_does_not_end_while_rows_of_a_child_for_it_have_failed(tmp_path):
    shop, check = (
        Family(tmp_path),
        {"kind": "sql", "table": "staging.lines", "sql": "FROM staging.lines WHERE price > 1000"},
    )
    shop.configure(end="today", checks={"cap": check})
    shop.stock(11)
    shop.send("lines", "eu11b,eu11,5000,1")
    shop.run(code=1)
    shop.next_day()
    assert "empty_days" not in findings(shop.run(code=1))
    assert 11 in marked(shop)
