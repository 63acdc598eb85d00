import pytest

from backfill_assets_tests.explain.conftest import DOUBLED
from backfill_assets_tests.sandbox import january

pytestmark = pytest.mark.thorough


def counts(table):
    return {kind: table[kind] for kind in ("added", "removed", "changed", "moved", "duplicated") if table[kind]}


def test_swapped_amounts_leave_the_month_equal_and_both_rows_show(shop):
    shop.configure(metrics={"revenue": {"grain": "month"}})
    shop.deliver(("a", 2, 70), ("b", 5, 30))
    shop.stock()
    shop.deliver(("a", 2, 30, "eu", 2), ("b", 5, 70, "eu", 2))
    assert shop.run()["status"] == "published"

    diff = shop.do("diff")
    [month] = diff["metrics"]["revenue"]["figures"]
    assert (month["before"], month["after"]) == (2100, 2100)
    assert diff["metrics"]["revenue"]["days"] == [january(2), january(5)]
    orders = diff["tables"]["mart.orders"]
    rows = [
        (sample["after"][0]["id"], sample["before"][0]["usd"], sample["after"][0]["usd"])
        for sample in orders["samples"]
    ]
    assert rows == [("a", "70.00", "30.00"), ("b", "30.00", "70.00")]
    assert orders["columns"] == {"usd": {"rows": 2, "up": 40, "down": -40, "offsets": True}}
    text = shop.cli("diff").out
    for said in ("revenue holds at 2,100.00 over 2025-01", "70.00 → 30.00", "30.00 → 70.00"):
        assert said in text


@pytest.mark.quick
def test_rows_added_removed_changed_and_moved_with_their_profile(stocked):
    stocked.deliver(("new", 2, 5, ""), ("eu3", 3, 100, "deleted", 2), ("eu4", 4, 90, "eu", 2), ("eu5", 6, 100, "eu", 2))
    stocked.configure(models={"mart.daily": {"key": []}})
    held = stocked.run("--hold", code=3)["backfill"]
    orders = stocked.do("diff", held)["tables"]["mart.orders"]
    assert counts(orders) == {"added": 1, "removed": 1, "changed": 1, "moved": 1}
    assert [(side["rows"], side["keys"], side["nulls"]["region"]) for side in (orders["before"], orders["after"])] == [
        (10, 10, 0),
        (10, 10, 1),
    ]
    assert "0% → 10%" in stocked.cli("diff", held).out


def test_any_two_releases_either_way_with_samples_from_both_edges(restated):
    back = restated.do("diff", 2, 1, "--samples", 1, "--select", "mart.orders")
    assert list(back["tables"]) == ["mart.orders"]
    orders = back["tables"]["mart.orders"]
    assert counts(orders) == {"removed": 1, "changed": 20}
    edges = [sample["after"][0]["day"] for sample in orders["samples"] if sample["kind"] == "changed"]
    assert edges == [january(1), january(10)]
    overall = restated.do("diff", 2, 1)["metrics"]["revenue"]["overall"]
    assert [overall[name] for name in ("before", "data", "logic", "after")] == [4100, -100, -2000, 2000]
    assert restated.do("diff", 2, 2)["tables"] == {}
    assert restated.do("diff", 2) == restated.do("diff", "b2") == restated.do("diff", 1, 2)


def test_many_moves_are_shown_by_month_and_then_the_largest(restated):
    text = " ".join(restated.cli("diff").out.split())
    assert "2025-01 (10 of 31 days) (total) 2,000.00 4,100.00 +2,100.00 +105.00% +50.00 +2,050.00" in text
    assert "2025-01-02 eu 100.00 300.00 +200.00 +200.00% +50.00 +150.00 over 2%" in text
    assert "The 12 largest of 30 moves." in text
    assert "largest" not in restated.cli("diff", "--all").out


def test_duplicate_keys_are_never_a_match_even_across_days(stocked):
    twice = "SELECT day, if(id = 'eu3', 'eu2', id) AS id, region, amount::DECIMAL(12, 2) AS usd FROM staging.orders"
    stocked.model("mart.orders", twice)
    failed = stocked.run("--kind", "correction", code=1)["backfill"]
    orders = stocked.do("diff", failed)["tables"]["mart.orders"]
    assert counts(orders) == {"duplicated": 1, "removed": 1}
    assert (orders["after"]["rows"], orders["after"]["keys"]) == (20, 19)
    assert [row["day"] for row in orders["samples"][0]["after"]] == [january(2), january(3)]
    assert "Duplicate keys." in stocked.cli("diff", failed).out


def test_keyless_unpartitioned_and_dimension_tables(shop):
    shop.configure(
        models={"mart.regions": {"build": "unpartitioned", "key": ["region"]}},
        metrics={"top": {"model": "mart.regions", "value": "max(n)", "tolerance": "100%"}},
    )
    shop.model("mart.regions", "SELECT region, count(*) AS n FROM staging.orders GROUP BY ALL")
    shop.model("mart.lines", "SELECT day, region, 1 AS _key FROM staging.orders")
    shop.stock()
    shop.deliver(("a", 9, 1), ("b", 9, 2))
    shop.write("landing/rates/later.csv", "currency,valid_from,rate\nEUR,2025-01-09,2\n")
    shop.run_and_approve()
    diff = shop.do("diff")
    lines, regions, rates = (diff["tables"][name] for name in ("mart.lines", "mart.regions", "staging.rates"))
    assert (lines["key"], counts(lines)) == ([], {"added": 2})
    assert lines["samples"][0]["after"] == [{"day": january(9), "region": "eu", "_key": "1"}]
    assert (regions["days"], counts(regions)) == (["all"], {"changed": 1})
    assert (rates["key"], counts(rates)) == (["currency", "valid_from"], {"added": 1, "changed": 1})
    assert rates["columns"].keys() == {"valid_to"}
    assert [revision["after"] for revision in shop.do("why", "top")["revisions"]] == [10, 12]
    assert [shop.cli(command).code for command in ("diff", "report", "note")] == [0, 0, 0]


def test_columns_may_be_added_dropped_and_retyped(stocked):
    stocked.model("mart.orders", "SELECT day, id, region, amount::DECIMAL(14, 4) AS usd, 1 AS one FROM staging.orders")
    stocked.model("mart.daily", "SELECT day, region, sum(usd)::DOUBLE AS revenue FROM mart.orders GROUP BY ALL")
    stocked.run_and_approve("--kind", "correction")
    tables = stocked.do("diff")["tables"]
    assert tables["mart.orders"]["schema"] == {
        "usd": {"before": "DECIMAL(12,2)", "after": "DECIMAL(14,4)"},
        "one": {"before": None, "after": "INTEGER"},
    }
    assert tables["mart.daily"]["schema"]["orders"] == {"before": "BIGINT", "after": None}
    assert counts(tables["mart.orders"]) == counts(tables["mart.daily"]) == {}
    assert "No figure moves" in stocked.cli("diff").out


def test_a_day_that_failed_to_build_has_not_lost_its_rows(stocked):
    stocked.model("mart.orders", DOUBLED.replace("amount * 2", "if(id = 'eu3', error('no'), amount * 2)"))
    failed = stocked.run("--kind", "correction", code=1)["backfill"]
    diff = stocked.do("diff", failed)
    assert (diff["complete"], counts(diff["tables"]["mart.orders"])) == (False, {"changed": 18})
    assert [stocked.cli(command, failed).code for command in ("report", "note")] == [0, 0]


def test_a_preview_is_narrowed_and_says_so(stocked):
    stocked.model("mart.orders", DOUBLED)
    preview = stocked.run("--kind", "correction", "--where", "region=eu", code=3)["backfill"]
    diff = stocked.do("diff", preview)
    assert (diff["status"], diff["where"]) == ("preview", {"region": "eu"})
    assert counts(diff["tables"]["mart.orders"]) == {"changed": 10}
    assert diff["metrics"]["revenue"]["overall"]["after"] == 2000
    page = (stocked.root / stocked.do("report", preview)["path"]).read_text()
    for text in (stocked.cli("diff", preview).out, page):
        assert "Preview." in text
        assert "rows where region = eu" in text


def test_a_scratch_run_prints_markdown_for_a_pull_request(stocked):
    stocked.model("mart.orders", DOUBLED)
    stocked.deliver(("a|<b>", 1, 50))
    text = stocked.cli("run", "--scratch").out
    assert "**It would be held for finance.** It was built against release 1; nothing was published." in text
    assert "| 2,000.00 | 4,100.00 | +2,100.00 | +105.00% | +50.00 | +2,050.00 |" in text
    assert r"a\|\<b\>" in text
    assert len(stocked.do("releases")) == 1


def test_wrong_calls_say_what_to_do(restated):
    for arguments, advice in [
        (["diff", "b9"], "There is no backfill b9"),
        (["diff", "1", "9"], "There is no release 9"),
        (["diff", "--select", "mart.order"], "Did you mean mart.orders?"),
        (["report", "-o", restated.root / "backfill.yaml"], "must end in .html"),
        (["note", "-o", restated.root / "no/such.md"], "Choose a folder that exists"),
    ]:
        result = restated.cli(*arguments)
        assert (result.code, advice in result.err) == (2, True), result.text


def test_a_division_by_zero_in_a_changed_row_is_left_out_of_the_sums(shop):
    shop.model(
        "mart.ratios", "SELECT day, id, (usd - 100) / (usd - 100) AS nan, 1 / (usd - 100) AS inf FROM mart.orders"
    )
    shop.configure(models={"mart.ratios": {"key": ["id"]}})
    shop.stock()
    shop.deliver(("eu2", 2, 102, "eu", 2), ("new", 3, 100))
    shop.run_and_approve("--kind", "correction")

    columns = shop.do("diff")["tables"]["mart.ratios"]["columns"]

    assert {name: (column["rows"], column["up"], column["down"]) for name, column in columns.items()} == {
        "nan": (1, 1, None),
        "inf": (1, 0.5, None),
    }
    assert shop.cli("diff").code == shop.cli("report").code == 0
