"""The report, its short form and the note lead with the period that was reported."""

import pytest

from backfill_assets.explain import report
from backfill_assets.explain.comparison import Comparison
from backfill_assets.explain.document import Facts, TableBlock, Text
from backfill_assets.ledger import backfills
from backfill_assets_tests.explain.conftest import DOUBLED
from backfill_assets_tests.explain.test_report import short_form

pytestmark = pytest.mark.thorough


def evidence(shop, id):
    with shop.open() as ws:
        backfill = backfills.get(ws.ledger, id)
        return list(report.evidence(Comparison.of(ws, backfill), backfill))


def overview(shop, id, metric="revenue"):
    """Each line's period, before, after and share."""
    table = next(block for block in evidence(shop, id) if isinstance(block, TableBlock))
    rows = (dict(zip(table.header, row, strict=True)) for row in table.rows)
    return [(row["over"], row["before"], row["after"], row.get("%", "")) for row in rows if row["metric"] == metric]


def tiles(shop, id):
    return [[value for _, value in block.pairs] for block in evidence(shop, id) if isinstance(block, Facts)]


def stock(shop, days):
    shop.next_day(days - 10)
    shop.stock(days)


def test_the_month_leads_everywhere_and_the_days_follow(shop):
    stock(shop, 31)
    shop.deliver(("a", 2, 50), ("b", 5, 12))
    held = shop.run(code=3)["backfill"]
    assert overview(shop, held) == [
        ("2025-01", "6,200.00", "6,262.00", "+1.00%"),
        ("2 days in 2025-01-02..2025-01-05", "400.00", "462.00", "+15.50%"),
    ]
    assert tiles(shop, held) == [["6,200.00", "+62.00", "0", "6,262.00"]]
    days = "Where it moves: 2 days in 2025-01-02..2025-01-05 goes from 400.00 to 462.00 (+15.50%)."
    assert Text(days) in evidence(shop, held)
    assert "|\n| revenue | 2025-01 | 6,200.00 | 6,262.00 | +62.00 | +1.00% | data |" in short_form(shop, held)
    assert "Revenue for January 2025: 62.00 higher (+1.00%). For 2 January" in shop.do("note", held)["markdown"]
    figures = shop.do("diff", held)["metrics"]["revenue"]
    assert (figures["overall"]["before"], figures["overall"]["after"]) == (400, 462)
    assert [(month["period"], month["before"], month["after"]) for month in figures["reported"]] == [
        ("2025-01", 6200, 6262)
    ]


def test_months_that_cancel_are_each_told_and_one_that_is_partly_published_says_so(shop):
    stock(shop, 69)
    shop.deliver(("eu2", 60, 100, "eu", 2))
    held = shop.run(code=3)["backfill"]
    assert overview(shop, held)[:2] == [
        ("2025-01", "6,200.00", "6,100.00", "-1.61%"),
        ("2025-03 (10 of 31 days)", "2,000.00", "2,100.00", "+5.00%"),
    ]
    assert [row[-1] for row in tiles(shop, held)] == ["6,100.00", "2,100.00"]
    said = "Revenue for January 2025: 100.00 lower (-1.61%); for 1 to 10 March 2025: 100.00 higher (+5.00%)."
    assert said in shop.do("note", held)["markdown"]


def test_many_months_are_told_as_one_and_then_those_that_move_most(shop):
    stock(shop, 212)
    shop.deliver(*((f"late{n}", 15 + 30 * n, 10 * (n + 1)) for n in range(7)))
    held = shop.run(code=3)["backfill"]
    lines = overview(shop, held)
    assert lines[0] == ("7 months in 2025-01..2025-07", "42,400.00", "42,680.00", "+0.66%")
    assert [line[0] for line in lines[1:4]] == ["2025-05", "2025-06", "2025-07"]
    assert tiles(shop, held) == [["42,400.00", "+280.00", "0", "42,680.00"]]
    assert "Revenue for January to July 2025: 280.00 higher (+0.66%)." in shop.do("note", held)["markdown"]


def test_a_new_day_does_not_pass_for_a_restatement(shop):
    shop.configure(metrics={"monthly": {"model": "mart.daily", "value": "sum(revenue)", "grain": "month"}})
    shop.stock()
    shop.next_day()
    shop.deliver(("late", 2, 50), ("new", 11, 300))
    held = shop.run("2025-01-01", "2025-01-11", code=3)["backfill"]
    restated = ("2025-01 (10 of 31 days)", "2,000.00", "2,050.00", "+2.50%")
    assert overview(shop, held) == [
        restated,
        ("2025-01-02", "200.00", "250.00", "+25.00%"),
        ("2025-01-11 (new)", "none", "300.00", ""),
    ]
    assert overview(shop, held, "monthly") == [
        restated,
        ("2025-01 (with 1 new day)", "2,000.00", "2,350.00", "+17.50%"),
    ]
    note = shop.do("note", held)["markdown"]
    assert "Revenue for 1 to 10 January 2025: 50.00 higher (+2.50%)." in note
    assert "| 1 to 10 January 2025 | 2,000.00 | 2,050.00 |" in note
    assert "| January 2025, with the new records | 2,000.00 | 2,350.00 |" in note


def test_a_run_that_only_adds_a_day_restates_no_month(stocked):
    stocked.next_day()
    stocked.deliver(("new", 11, 300))
    assert overview(stocked, stocked.run()["backfill"]) == [("2025-01-11", "none", "300.00", "")]


def test_a_rollback_says_that_the_month_loses_a_day(stocked):
    stocked.next_day()
    stocked.deliver(("new", 11, 300))
    stocked.run()
    undone = stocked.do("rollback", "--by", "ana", "--reason", "wrong")["backfill"]
    assert overview(stocked, undone)[0] == (
        "2025-01 (11 of 31 days, 1 day taken out)",
        "2,300.00",
        "2,000.00",
        "-13.04%",
    )


def test_a_weekly_ratio_is_computed_over_the_month_and_not_added_up(shop):
    basket = {"model": "mart.daily", "value": "sum(revenue) / sum(orders)", "grain": "week"}
    shop.configure(metrics={"basket": basket})
    stock(shop, 31)
    shop.deliver(("late", 7, 730))
    assert overview(shop, shop.run(code=3)["backfill"], "basket") == [
        ("2025-01", "100", "110", "+10.00%"),
        ("2025-W02", "100", "142", "+42.00%"),
    ]


@pytest.mark.parametrize(
    ("grain", "line"),
    [
        ("fiscal", ("P1", "1,000.00", "1,050.00", "+5.00%")),
        ("quarter", ("2025-Q1 (10 of 90 days)", "2,000.00", "2,050.00", "+2.50%")),
    ],
)
def test_a_longer_grain_or_a_calendar_keeps_its_own_periods(shop, grain, line):
    calendar = {"periods": {"P1": "2025-01-01", "P2": "2025-01-06"}, "end": "2025-01-31"}
    shop.configure(calendars={"fiscal": calendar}, metrics={"revenue": {"grain": grain}})
    shop.stock()
    shop.deliver(("late", 2, 50))
    assert overview(shop, shop.run(code=3)["backfill"]) == [line]


def test_an_unpartitioned_table_has_one_figure(shop):
    shop.model("mart.total", "SELECT sum(usd) AS usd FROM mart.orders")
    shop.configure(
        models={"mart.total": {"build": "unpartitioned"}},
        metrics={"total": {"model": "mart.total", "value": "sum(usd)"}},
    )
    shop.stock()
    shop.deliver(("late", 2, 50))
    assert overview(shop, shop.run(code=3)["backfill"], "total") == [("all", "2,000.00", "2,050.00", "+2.50%")]


def test_a_trial_of_one_day_says_nothing_of_its_month(stocked):
    stocked.model("mart.orders", DOUBLED)
    trial = stocked.run("2025-01-02", "2025-01-05", "--kind", "correction", "--trial", code=3)["backfill"]
    assert overview(stocked, trial) == [("2025-01-02", "200.00", "400.00", "+100.00%")]
