from decimal import ROUND_HALF_UP, Decimal

import pytest

from backfill_assets.explain import why
from backfill_assets_tests.explain.conftest import DOUBLED
from backfill_assets_tests.sandbox import january

pytestmark = pytest.mark.thorough

CONVERTED = """
    SELECT o.day, o.id, o.region, round(o.amount * {rate}, 2)::DECIMAL(12, 2) AS usd
    FROM staging.orders o ASOF LEFT JOIN staging.rates r ON o.day >= r.valid_from
"""


def amounts(revision):
    return [revision[name] for name in ("before", "data", "logic", "after")]


@pytest.mark.quick
def test_a_refund_conversion_fix_and_late_orders_are_split_to_the_cent(shop):
    """Refunds were never converted. One backfill fixes that and brings late orders, a refund among them."""
    orders = [(f"o{day}", day, Decimal("33.37") * day) for day in range(1, 11)]
    orders += [("r3", 3, Decimal("-19.99")), ("r6", 6, Decimal("-45.55"))]
    late = [("l2", 2, Decimal("71.13")), ("lr6", 6, Decimal("-12.34"))]

    def revenue(rows, converts_refunds):
        def usd(day, amount):
            rate = Decimal("1.0837" if day < 5 else "1.1291") if amount > 0 or converts_refunds else 1
            return (amount * rate).quantize(Decimal("0.01"), ROUND_HALF_UP)

        return sum(usd(day, amount) for _, day, amount in rows)

    shop.write("landing/rates/rates.csv", "currency,valid_from,rate\nEUR,2024-12-31,1.0837\nEUR,2025-01-05,1.1291\n")
    shop.model("mart.orders", CONVERTED.format(rate="if(o.amount < 0, 1, r.rate)"))
    shop.deliver(*orders)
    shop.run()
    path = shop.deliver(*late)
    shop.model("mart.orders", CONVERTED.format(rate="r.rate"))
    shop.run_and_approve("--kind", "correction")

    first, second = shop.do("why", "revenue", "2025-01")["revisions"]
    before, halfway, after = revenue(orders, False), revenue(orders + late, False), revenue(orders + late, True)
    assert before != halfway != after
    assert amounts(second) == [before, halfway - before, after - halfway, after]
    assert (first["after"], second["after"]) == (before, shop.revenue())
    assert (second["first_diverging_day"], second["approved_by"]) == ("2025-01-02", ["finance"])
    assert [batch["path"] for batch in second["batches"]] == [path]
    patch = second["logic_changes"][0]["patch"]
    assert "-SELECT o.day, o.id, o.region, round(o.amount * if(" in patch


@pytest.mark.quick
def test_it_names_the_segments_the_approver_and_the_file(restated):
    [_, revision] = restated.do("why", "revenue")["revisions"]
    assert {segment["segment"]["region"]: amounts(segment) for segment in revision["segments"]} == {
        "eu": [1000, 50, 1050, 2100],
        "us": [1000, 0, 1000, 2000],
    }
    text = restated.cli("why", "revenue", "2025-01").out
    assert text.startswith("revenue for 2025-01 is 4,100.00.")
    for said in ("+50.00 is due to data and +2,050.00 to logic", "maria for finance", "late.csv", "all history"):
        assert said in text


def test_a_period_and_a_segment_narrow_the_figure_and_its_files(restated):
    [_, revision] = restated.do("why", "revenue", january(3), "--where", "region=us")["revisions"]
    assert (amounts(revision), revision["batches"]) == ([100, 0, 100, 200], [])


def test_a_ratio_is_split_too_and_an_edited_formula_is_logic(shop):
    shop.configure(metrics={"basket": {"model": "mart.daily", "value": "sum(revenue) / sum(orders)"}})
    shop.stock()
    shop.deliver(("late", 2, 310))
    shop.configure(metrics={"basket": {"value": "sum(revenue) / sum(orders) / 2"}})
    shop.run_and_approve("--kind", "correction")
    assert amounts(shop.do("why", "basket")["revisions"][-1]) == [100, 10, -55, 55]


@pytest.mark.quick
def test_a_held_change_a_rollback_and_a_replay(stocked):
    stocked.deliver(("eu2", 2, 100))  # a replay, which changes no row
    late = stocked.deliver(("late", 2, 50))
    held = stocked.run(code=3)["backfill"]
    story = stocked.do("why", "revenue")
    assert (story["value"], [(revision["backfill"], revision["after"]) for revision in story["waiting"]]) == (
        2000,
        [(held, 2050)],
    )
    assert [batch["path"] for batch in story["waiting"][0]["batches"]] == [late]

    stocked.do("approve", held, "--by", "finance")
    stocked.do("rollback", "--by", "ana", "--reason", "wrong shop")
    *_, undone = stocked.do("why", "revenue")["revisions"]
    assert (undone["kind"], amounts(undone)) == ("rollback", [2050, -50, 0, 2000])
    assert [(batch["path"], batch["withdrawn"]) for batch in undone["batches"]] == [(late, True)]


def test_the_file_that_moves_or_deletes_a_key_explains_the_day_it_left(stocked):
    moved, deleted = stocked.deliver(("eu9", 10, 100, "eu", 2)), stocked.deliver(("us9", 9, 100, "deleted", 2))
    stocked.deliver(("other", 8, 1))
    stocked.run_and_approve()
    *_, revision = stocked.do("why", "revenue", january(9))["revisions"]
    assert [batch["path"] for batch in revision["batches"]] == [moved, deleted]


def test_a_change_is_left_unsplit_if_the_old_logic_fails_on_the_new_data(shop):
    shop.model("mart.orders", "SELECT day, id, region, amount::DECIMAL(5, 2) AS usd FROM staging.orders")
    shop.stock()
    shop.deliver(("big", 2, 5000))
    shop.model("mart.orders", DOUBLED)
    shop.run_and_approve("--kind", "correction")
    assert amounts(shop.do("why", "revenue")["revisions"][-1]) == [2000, None, None, 14000]
    assert "cannot be split" in shop.cli("why", "revenue").out


def test_old_daily_runs_share_a_line_and_the_changes_still_add_up(stocked, monkeypatch):
    monkeypatch.setattr(why, "RECENT", 1)
    for n in range(1, 4):
        stocked.deliver((f"n{n}", 10, n))
        stocked.run()
    folded = stocked.do("why", "revenue")["revisions"]
    assert [(revision["releases"], revision["change"]) for revision in folded] == [([1], 2000), ([2, 3], 3), ([4], 3)]
    assert [revision["change"] for revision in stocked.do("why", "revenue", "--all")["revisions"]] == [2000, 1, 2, 3]


def hints(shop):
    return [hint["kind"] for hint in shop.do("why", "revenue")["revisions"][-1]["hints"]]


def test_a_join_that_fans_out_looks_like_duplicate_keys(shop):
    shop.configure(models={"mart.orders": {"key": []}})
    shop.stock()
    shop.model(
        "mart.orders",
        "SELECT day, id, region, amount AS usd FROM staging.orders, range(2) r WHERE range = 0 OR region = 'eu'",
    )
    shop.run_and_approve("--kind", "correction")
    assert hints(shop) == ["duplicate keys"]


def test_rows_that_all_cross_midnight_look_like_a_time_zone_shift(stocked):
    stocked.deliver(*((f"eu{day}", day + 1, 100, "eu", 2) for day in range(2, 6)))
    stocked.run_and_approve()
    assert hints(stocked) == ["time-zone shift"]


def test_an_ordinary_correction_has_no_hint(stocked):
    stocked.deliver(("a", 2, 11), ("b", 3, 12), ("c", 3, 13), ("eu4", 5, 100, "eu", 2))
    stocked.run_and_approve()
    assert hints(stocked) == []


@pytest.mark.quick
def test_every_version_of_a_key_and_why_the_winner_won(stocked):
    for order in [(9, 120, "eu", 2), (9, 100, "eu", 1), (10, 130, "eu", 2), (9, 120, "eu", 2)]:
        stocked.deliver(("eu9", *order))
    stocked.run()
    stocked.deliver(("eu9", 2, 999, "eu", 3))
    stocked.run(code=3)
    versions = stocked.do("why", "orders", "--key", "eu9")
    assert [(version["values"]["amount"], version["fate"], version["why"]) for version in versions[:5]] == [
        ("100.00", "loses", "a lower version"),
        ("120.00", "loses", "the same version, but first seen before the winner"),
        ("100.00", "repeat", "the same row again, which makes it no fresher"),
        ("130.00", "wins", "it was first seen last among those with the highest version"),
        ("120.00", "repeat", "the same row again, which makes it no fresher"),
    ]
    assert [(version["fate"], version["release"]) for version in (versions[0], versions[-1])] == [
        ("loses", 1),
        ("pending", None),
    ]
    assert stocked.value("SELECT usd FROM mart.orders WHERE id = 'eu9'") == 130
    assert "004.csv wins" in stocked.cli("why", "orders", "--key", "eu9").out
    assert stocked.do("why", "orders", "--key", "eu9", "--release", 1)[0]["fate"] == "wins"
    assert stocked.do("why", "orders", "--key", "o'; --") == []
    assert [version["fate"] for version in stocked.do("why", "rates", "--key", "EUR")] == ["wins"]


def test_a_personal_key_is_found_by_its_plain_value(shop):
    shop.configure(sources={"orders": {"columns": {"id": {"type": "text", "personal": "hash"}}}})
    shop.stock()
    [version] = shop.do("why", "orders", "--key", "eu3")
    assert (version["values"]["ordered_on"], len(version["values"]["id"])) == (january(3), 64)


@pytest.mark.quick
def test_wrong_calls_say_what_to_do(restated):
    for arguments, advice in [
        (["revenu"], "Did you mean revenue?"),
        (["orders"], "add --key VALUE"),
        (["revenue", "January"], "is not a date or a period"),
        (["revenue", "--where", "regio=eu"], "Did you mean region?"),
        (["revenue", "--where", "region=eu", "--where", "region=us"], "no row has two values of region"),
        (["revenue", "2024", "--release", "2"], "Release 2 did not change this figure"),
        (["orders", "--key", "a", "--key", "b"], "The key of orders is id"),
    ]:
        result = restated.cli("why", *arguments)
        assert (result.code, advice in result.err) == (2, True), result.text


def test_a_release_without_the_column_has_no_figure_for_its_segment(stocked):
    rows = "SELECT day, region, count(*) AS orders, sum(usd) AS revenue, region = 'eu' AS near FROM mart.orders"
    stocked.model("mart.daily", f"{rows} GROUP BY ALL")
    stocked.run_and_approve("--kind", "correction")
    story = stocked.do("why", "revenue", "--where", "near=true")
    assert [(revision["release"], revision["before"], revision["after"]) for revision in story["revisions"]] == [
        (2, None, 1000)
    ]


def test_a_metric_that_is_no_longer_reported_says_so(stocked):
    stocked.model("mart.orders", DOUBLED)
    stocked.run_and_approve("--kind", "migration")
    stocked.do("rollback", "--by", "ana", "--reason", "too soon")

    assert stocked.do("why", "revenue_v2")["value"] is None
    assert "was 4,000.00, until release 3 stopped reporting it" in stocked.cli("why", "revenue_v2").out
    assert "We no longer report revenue v2." in stocked.cli("note", "3").out


def test_a_model_that_loses_its_days_is_compared_as_a_whole(stocked):
    stocked.model("mart.daily", "SELECT region, sum(usd) AS revenue FROM mart.orders GROUP BY ALL")
    stocked.configure(models={"mart.daily": {"build": "unpartitioned", "key": ["region"]}})
    held = stocked.run("--kind", "correction", code=3)["backfill"]
    overall = stocked.do("diff", held)["metrics"]["revenue"]["overall"]
    assert (overall["before"], overall["after"]) == (2000, 2000)
    stocked.do("report", held)


def test_a_key_of_snapshots_shows_when_each_row_was_in_force(sandbox):
    columns = {"id": "text", "tier": "text", "listed_on": {"type": "date", "from_path": "date"}}
    source = {"kind": "dimension", "path": "in", "key": "id", "snapshots": True, "valid_from": "listed_on"}
    sandbox.configure(name="club", start=january(1), sources={"members": source | {"columns": columns}})
    for day, row in enumerate(["a,gold", "a,gold", "a,silver", "c,gold"], 1):
        sandbox.write(f"in/{january(day)}.csv", f"id,tier\nb,gold\n{row}\n")
    sandbox.run()

    shown = sandbox.cli("why", "members", "--key", "a").out

    assert [line.split()[0] for line in shown.splitlines() if ".csv" in line] == ["wins", "repeat", "wins"]
    assert f"from {january(3)} until {january(4)}" in shown


def test_a_range_of_periods_has_all_of_its_last(stocked):
    weeks = "2025-W01..2025-W02"
    assert stocked.do("why", "revenue", weeks)["value"] == 2000
    assert stocked.do("why", "revenue", "2024-12..2025-01")["value"] == 2000

    stocked.next_day(2)
    stocked.do("close", weeks, "--by", "ana")
    assert stocked.do("status")["closed"][-1] == january(12)


def test_a_metric_that_returns_is_set_against_what_it_last_reported(shop):
    metric = {"model": "mart.daily", "value": "sum(orders)", "tolerance": "2%"}
    for id, declared in enumerate([metric, None, metric]):
        shop.configure(metrics={"orders": declared})
        shop.deliver((id, 10, 1))
        shop.run_and_approve(*(["--kind", "correction", "--by", "ana"] if id else []))

    _, back = shop.do("why", "orders", "2025-01")["revisions"]

    assert amounts(back) == [1, 2, 0, 3]
    assert (back["release"], back["kind"], back["requested_by"]) == (3, "correction", "ana")
    assert "first reported 1. Since then: +2," in shop.cli("why", "orders", "2025-01").out
