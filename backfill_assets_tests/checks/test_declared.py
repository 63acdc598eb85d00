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
