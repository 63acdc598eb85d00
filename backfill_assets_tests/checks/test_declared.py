"""The project's own checks warn or block, and a waiver is recorded with its reason."""

import pytest

from backfill_assets_tests.sandbox import findings, january

CASES = {
    "null_rate": (
        {"table": "staging.orders", "column": "region", "at_most": "40%"},
        [("a", 9, 1, "")],
        [("b", 9, 1, "")],
    ),
    "category_shift": (
        {"table": "mart.orders", "column": "region", "at_most": "20%"},
        [("a", 9, 1)],
        [(x, 9, 1) for x in "bcdefgh"],
    ),
    "known_record": (
        {"table": "mart.orders", "day": january(9), "where": "id = 'eu9'", "expect": "usd = 100"},
        [("a", 9, 1)],
        [("eu9", 9, 99, "eu", 2)],
    ),
    "sql": ({"table": "mart.orders", "sql": "FROM mart.orders WHERE usd < 0"}, [("a", 9, 1)], [("b", 9, -1)]),
    "unmatched": (
        {"table": "mart.orders", "columns": "region", "against": "staging.regions", "against_columns": "code"},
        [("a", 10, 1, "asia")],
        [("b", 9, 1, "asia")],  # asia is in force only from the 10th
    ),
}


@pytest.mark.thorough
@pytest.mark.parametrize("kind", CASES)
def test_each_kind_passes_good_rows_blocks_bad_ones_and_can_warn_instead(shop, kind):
    settings, good, bad = CASES[kind]
    regions = {
        "kind": "dimension",
        "path": "regions",
        "key": "code",
        "valid_from": "since",
        "columns": {"code": "text", "since": "date"},
    }
    shop.configure(
        sources={"regions": regions}, checks={"mine": {"kind": kind, **settings}}, models={"mart.daily": {"key": None}}
    )
    shop.write("regions/all.csv", "code,since\neu,2020-01-01\nus,2020-01-01\nasia,2025-01-10\n")
    assert shop.do("validate")["status"] == "ok"
    shop.stock()
    shop.deliver(*good)
    assert findings(shop.run()) == set()

    shop.deliver(*bad)
    failed = shop.run(code=1)
    [found] = failed["findings"]
    assert (found["check"], found["days"], failed["release"]) == ("mine", [january(9)], 2)
    assert found["samples"]

    shop.configure(checks={"mine": {"severity": "warn"}})
    assert findings(shop.do("resume", failed["backfill"]), "warn") == {"mine", "contract"}
    assert shop.do("status")["release"] == 3


def test_a_new_days_categories_are_compared_with_the_week_before(stocked):
    stocked.configure(
        checks={"mix": {"kind": "category_shift", "table": "mart.orders", "column": "region", "at_most": "20%"}}
    )
    stocked.next_day()
    stocked.deliver(("a", 11, 1), ("b", 11, 1))
    assert findings(stocked.run(code=1)) == {"mix"}


def test_a_mart_is_reconciled_with_its_source_of_truth(stocked):
    books = {
        "kind": "extracts",
        "path": "books",
        "day": "booked",
        "columns": {"booked": "date", "usd": "decimal(12,2)"},
    }
    check = {"table": "mart.daily", "value": "sum(revenue)", "against": "staging.books", "against_value": "sum(usd)"}
    stocked.configure(sources={"books": books}, checks={"books": {"kind": "reconcile", "tolerance": 1, **check}})
    stocked.write("books/jan.csv", "booked,usd\n2025-01-08,200\n2025-01-09,201\n")
    passed = stocked.do("show", stocked.run()["backfill"])["findings"]
    assert [(each["days"], each["numbers"]) for each in passed if each["check"] == "books"] == [
        ([january(8), january(9)], {"delta": -1})
    ]

    stocked.deliver(("x", 8, 30), ("unbooked", 10, 30))
    [found] = stocked.run(code=1)["findings"]
    assert (found["days"], found["numbers"]) == ([january(8)], {"delta": 30})
    assert (stocked.revenue(8), stocked.revenue(10)) == (200, 230)


def test_a_waiver_is_recorded_and_is_for_one_backfill(stocked):
    stocked.configure(
        checks={"positive": {"kind": "sql", "table": "mart.orders", "sql": "FROM mart.orders WHERE usd < 0"}}
    )
    stocked.deliver(("credit", 9, -5))
    failed = stocked.run(code=1)["backfill"]
    assert stocked.do("approve", failed, "--by", "finance", code=1)["status"] == "failed"
    assert (
        stocked.do("waive", failed, "positive", "--by", "ana", "--reason", "a real credit note")["status"]
        == "published"
    )
    assert stocked.rows("SELECT actor, subject, note FROM ops.audit_log WHERE action = 'waived'") == [
        ("ana", "positive", "a real credit note")
    ]
    stocked.deliver(("another", 10, -5))
    stocked.run(code=1)


def test_a_built_in_check_cannot_be_waived(stocked):
    stocked.deliver(("", 9, 5))
    result = stocked.cli("waive", stocked.run(code=1)["backfill"], "key_unique", "--by", "ana", "--reason", "please")
    assert (result.code, "cannot be waived" in result.err) == (2, True)


def test_a_check_added_while_a_candidate_waits_stops_its_approval(stocked):
    stocked.deliver(("big", 2, 5000))
    held = stocked.run(code=3)["backfill"]
    stocked.configure(
        checks={"sane": {"kind": "sql", "table": "mart.orders", "sql": "FROM mart.orders WHERE usd > 1000"}}
    )
    assert findings(stocked.do("approve", held, "--by", "finance", code=1), "fail") == {"sane"}
    assert stocked.revenue() == 2000


def test_a_check_that_does_not_compile_names_its_line(stocked):
    stocked.configure(
        checks={"typo": {"kind": "sql", "table": "mart.orders", "sql": "FROM mart.orders WHERE dollars < 0"}}
    )
    stocked.deliver(("x", 10, 1))
    for command in ("validate", "run"):
        result = stocked.cli(command)
        assert (result.code, "checks.typo" in result.text, "dollars" in result.text) == (2, True, True)


def test_nulls_are_counted_in_raw_too(stocked):
    stocked.configure(checks={"mine": {"kind": "null_rate", "table": "raw.orders", "column": "region", "at_most": 0}})
    stocked.deliver(("a", 9, 1, ""))
    assert "mine" in findings(stocked.run(code=1), "fail")


def test_a_line_lost_from_a_mapping_is_what_fails_and_not_the_next_day(shop):
    regions = {"kind": "extracts", "path": "landing/regions.csv", "columns": {"region": "text"}}
    check = {"kind": "unmatched", "table": "mart.orders", "columns": "region", "against": "staging.regions"}
    shop.configure(sources={"regions": regions}, checks={"mine": check})
    shop.write("landing/regions.csv", "region\neu\nus\napac\n")
    shop.stock()
    shop.write("landing/regions.csv", "region\neu\napac\n")
    assert findings(shop.run(code=1), "fail") == {"mine"}
    assert shop.value("SELECT count(*) FROM staging.regions") == 3


def test_a_reconciliation_with_no_period_in_common_is_refused(stocked):
    stocked.model("mart.total", "SELECT sum(usd) AS usd FROM mart.orders")
    sums = {"value": "sum(usd)", "against_value": "sum(usd)"}
    check = {"kind": "reconcile", "table": "mart.orders", "against": "mart.total", **sums}
    stocked.configure(models={"mart.total": {"build": "unpartitioned"}}, checks={"mine": check})
    assert "share no period" in stocked.cli("run").text


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["compile", "delivery", "scope", "size"])
def test_a_check_is_not_taken_for_the_built_in_one_of_its_name(stocked, name):
    stocked.configure(checks={name: {"kind": "sql", "table": "mart.orders", "sql": "FROM mart.orders WHERE usd < 0"}})
    stocked.deliver(("credit", 9, -5), ("new", 11, 7))
    stocked.next_day()
    failed = stocked.run(code=1)["backfill"]
    assert stocked.revenue(11) == 7
    assert len(stocked.do("resume", failed, code=1)["findings"]) == 1
    stocked.do("reject", failed, "--by", "ana")

    stocked.deliver(("another", 10, -5))
    stocked.do("waive", stocked.run(code=1)["backfill"], name, "--by", "ana", "--reason", "a credit note")
    assert stocked.revenue(10) == 195


@pytest.mark.parametrize("waiting", ["an edit to its model", "its removal"])
def test_a_row_that_breaks_its_query_does_not_switch_a_check_off(shop, waiting):
    query = "FROM mart.daily WHERE revenue::TINYINT < 0"
    shop.configure(history={"guard_terms": True}, checks={"mine": {"kind": "sql", "table": "mart.daily", "sql": query}})
    shop.stock()
    if waiting == "its removal":
        shop.configure(checks=None)
    else:
        shop.model("mart.daily", "SELECT day, region, sum(usd) AS revenue FROM mart.orders GROUP BY ALL")
    shop.deliver(("credit", 9, -5000))

    assert findings(shop.run(code=1), "fail") == {"mine"}
    assert shop.revenue(9) == 200


@pytest.mark.parametrize(
    ("end", "orders"),
    [
        (None, [("a", 11, 6, "asia")]),
        pytest.param(None, [], marks=pytest.mark.thorough),
        pytest.param("today", [], marks=pytest.mark.thorough),
    ],
)
def test_a_known_record_of_an_unpartitioned_table_is_checked_once_its_day_is_covered(shop, end, orders):
    shop.model("mart.first", "SELECT region, min(usd) AS usd FROM mart.orders GROUP BY ALL")
    record = {"day": january(11), "where": "region = 'asia'", "expect": "usd = 5"}
    shop.configure(
        end=end,
        models={"mart.first": {"build": "unpartitioned"}},
        checks={"mine": {"kind": "known_record", "table": "mart.first", **record}},
    )
    shop.stock()
    if orders:
        shop.deliver(*orders)
    shop.next_day()
    assert findings(shop.run(code=1), "fail") == {"mine"}
    shop.deliver(("b", 11, 5, "asia"))
    shop.run()
    assert shop.value("SELECT usd FROM mart.first WHERE region = 'asia'") == 5


def test_join_columns_that_do_not_pair_up_are_named(shop):
    columns = {"columns": ["id", "region"], "against": "staging.orders", "against_columns": "id"}
    shop.configure(checks={"mine": {"kind": "unmatched", "table": "mart.orders", **columns}})
    [found] = shop.stock()["findings"]
    assert found["status"] == "warn" and "checks.mine.against_columns" in found["message"]


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("source", "rows", "wrong_days"),
    [
        ({"kind": "changes", "day": "since"}, "eu,2025-01-09", [9]),
        ({"kind": "dimension", "valid_from": "since"}, "eu,2025-01-09", [9, 10]),
        ({"kind": "changes"}, "eu,2025-01-01", range(1, 11)),
    ],
    ids=["dated", "dimension", "unpartitioned"],
)
def test_a_query_runs_when_only_another_table_that_it_names_changes(shop, source, rows, wrong_days):
    bans = source | {"path": "bans", "key": "code", "columns": {"code": "text", "since": "date"}}
    query = "FROM mart.orders o SEMI JOIN staging.bans ON region = code AND o.day >= since"
    shop.configure(sources={"bans": bans}, checks={"allowed": {"kind": "sql", "table": "mart.orders", "sql": query}})
    shop.write("bans/1.csv", "code,since\nasia,2025-01-01\n")
    shop.stock()
    shop.write("bans/2.csv", f"code,since\n{rows}\n")

    [failure] = [each for each in shop.run(code=1)["findings"] if each["status"] == "fail"]

    assert (failure["check"], failure["days"]) == ("allowed", list(map(january, wrong_days)))
    assert shop.rows("SELECT code FROM staging.bans") == [("asia",)]


def test_a_waived_row_does_not_stop_new_days_that_move_an_unpartitioned_table(shop):
    query = "FROM mart.orders JOIN mart.regions USING (region) WHERE usd < 0"
    shop.model("mart.regions", "SELECT region, count(*) AS orders FROM mart.orders GROUP BY ALL")
    shop.configure(
        models={"mart.regions": {"build": "unpartitioned"}},
        checks={"positive": {"kind": "sql", "table": "mart.orders", "sql": query}},
    )
    shop.stock()
    shop.deliver(("refund", 10, -1))
    shop.do("waive", shop.run(code=1)["backfill"], "positive", "--by", "ana", "--reason", "a refund")
    shop.next_day()
    shop.deliver(("a", 11, 100))

    shop.run()

    assert shop.revenue(11) == 100


def test_a_waiver_does_not_hide_other_rows_that_another_table_makes_wrong(shop):
    bans = {"kind": "changes", "path": "bans", "key": "n", "columns": {"n": "integer", "code": "text"}}
    query = "FROM mart.orders SEMI JOIN staging.bans ON id = code"
    shop.configure(sources={"bans": bans}, checks={"allowed": {"kind": "sql", "table": "mart.orders", "sql": query}})
    shop.write("bans/1.csv", "n,code\n1,none\n")
    shop.stock()
    shop.write("bans/2.csv", "n,code\n1,eu5\n")
    shop.do("waive", shop.run(code=1)["backfill"], "allowed", "--by", "ana", "--reason", "known")
    shop.write("bans/3.csv", "n,code\n2,other\n")
    shop.run()
    shop.write("bans/4.csv", "n,code\n1,us5\n")

    assert findings(shop.run(code=1), "fail") == {"allowed"}
