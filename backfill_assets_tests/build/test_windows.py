"""What a model sees of other days, and what a late row then rebuilds."""

import re

import pytest
import yaml

from backfill_assets_tests.sandbox import findings, january

AROUND = "SELECT d.day, sum(s.amount) AS amount FROM days d JOIN staging.sales s ON {} GROUP BY 1"
WINDOWS = {
    "back": (2, "d.day - s.day BETWEEN 0 AND 2", range(7, 10)),
    "ahead": ({"ahead": 2}, "s.day - d.day BETWEEN 0 AND 2", range(5, 8)),
    "week": ("week", "week(d.day) = week(s.day)", range(6, 11)),
    "history": ({"back": "all"}, "s.day <= d.day", range(7, 11)),
}


def test_a_late_row_reaches_exactly_the_days_whose_windows_hold_it(till):
    till.configure(engine={"chunk_days": 4})
    for name, (window, join, _) in WINDOWS.items():
        till.declare(f"mart.{name}", AROUND.format(join), inputs={"staging.sales": window})
    till.run()
    till.sell({7: 700})

    plan, changed = till.do("plan")["tables"], till.run()["changed"]

    for name, (_, join, reached) in WINDOWS.items():
        assert plan[f"mart.{name}"]["days"] == changed[f"mart.{name}"] == [january(day) for day in reached]
        one_shot = f"WITH days AS (SELECT day FROM staging.sales) {AROUND.format(join)} ORDER BY 1"
        assert till.rows(f"FROM mart.{name} ORDER BY 1") == till.rows(one_shot)


def test_a_monthly_table_has_a_row_for_the_open_month_which_grows_without_a_hold(till):
    text = "SELECT date_trunc('month', day) AS day, sum(amount) AS amount FROM staging.sales GROUP BY 1"
    till.declare("mart.monthly", text, inputs={"staging.sales": "month"})
    till.configure(history={"settle_days": 3}, metrics={"sold": {"model": "mart.monthly", "value": "sum(amount)"}})
    till.run()
    assert till.by_day("mart.monthly") == {1: 55}
    till.sell({31: 31, 32: 32})
    till.next_day(22)
    till.run()
    assert till.by_day("mart.monthly") == {1: 86, 32: 32}


@pytest.mark.parametrize(("before_start", "opening"), [("wait", 0), ("opening", 500)])
def test_rows_before_the_start_wait_or_open_the_balance(till, before_start, opening):
    till.configure(sources={"sales": {"before_start": before_start}})
    till.declare("mart.balance", AROUND.format("s.day <= d.day"), lookback="all")
    till.sell({-30: 500})
    till.run()
    assert till.by_day("mart.balance")[10] == 55 + opening


def test_a_whole_model_passes_on_only_the_days_that_changed(till):
    till.declare("mart.peak", "SELECT day, max(amount) OVER (ORDER BY day) AS amount FROM staging.sales", build="whole")
    till.model("mart.report", "FROM mart.peak")
    till.run()
    till.sell({4: 6})
    assert till.run()["changed"]["mart.peak"] == [january(4), january(5)]
    rebuilt = till.rows("SELECT day(day) FROM ops.partitions WHERE table_name = 'mart.report' AND release = 2")
    assert sorted(rebuilt) == [(4,), (5,)]


@pytest.mark.parametrize(
    ("text", "declared"),
    [
        ("SELECT day, amount - lag(amount) OVER (ORDER BY day) AS amount FROM staging.sales", {}),
        ("SELECT day, amount / sum(amount) OVER () AS amount FROM staging.sales", {}),
        (AROUND.format("s.day - d.day BETWEEN -2 AND 2"), {"lookback": 2}),
        (AROUND.format("s.day = d.day + 3 "), {"inputs": {"staging.sales": {"ahead": 1}}}),
        ("SELECT day + 1 AS day, amount FROM staging.sales", {}),
    ],
    ids=["lag", "share of all", "one side declared", "too short", "shifted"],
)
def test_a_chunk_dependent_model_is_refused_with_a_setting_that_fixes_it(till, text, declared):
    till.declare("mart.odd", text, **declared)
    failed = till.run("--kind", "coverage", code=1)
    [message] = [each["message"] for each in failed["findings"] if each["check"] == "window"]

    till.configure(models={"mart.odd": None}, engine={"chunk_days": 3})
    till.configure(models={"mart.odd": yaml.safe_load(re.search("`(.+?)`", message)[1])})
    till.run()

    one_shot = f"WITH days AS (SELECT day FROM staging.sales) FROM ({text}) WHERE day < '2025-01-11' ORDER BY 1"
    assert till.rows("FROM mart.odd ORDER BY 1") == till.rows(one_shot)


def test_one_rare_late_row_is_enough_to_show_that_a_window_is_too_short(till):
    till.declare("mart.odd", AROUND.format("s.day = d.day + 3 AND s.id = 's7'"), inputs={"staging.sales": {"ahead": 1}})
    till.configure(engine={"chunk_days": 5})
    assert findings(till.run("--kind", "coverage", code=1), "fail") == {"window"}


def test_a_running_total_that_starts_with_one_day_is_caught_on_the_second(till):
    till.model("mart.total", "SELECT day, sum(amount) OVER (ORDER BY day) AS amount FROM staging.sales")
    till.next_day(-9)
    till.run()
    till.next_day()
    assert "window" in findings(till.run(code=1), "fail")
    assert till.by_day("mart.total") == {1: 1}


@pytest.mark.parametrize("changes_on", [2, 9], ids=["long ago", "lately"])
def test_a_join_to_a_dimensions_newest_rows_fails_when_the_first_of_them_ends(shop, monkeypatch, changes_on):
    monkeypatch.setattr("backfill_assets.build.probe.ENOUGH_DAYS", 4)
    shop.model("mart.now", "SELECT day, amount * rate AS usd FROM staging.orders, staging.rates WHERE valid_to IS NULL")
    shop.stock()
    shop.write("landing/rates/new.csv", f"currency,valid_from,rate\nEUR,{january(changes_on)},1.001\n")

    assert findings(shop.run(code=1), "fail") == {"window"}
    assert shop.value("SELECT sum(usd) FROM mart.now") == 2000


def test_a_join_on_valid_to_is_tried_again_after_an_end_that_it_did_not_read(shop, monkeypatch):
    monkeypatch.setattr("backfill_assets.build.probe.ENOUGH_DAYS", 4)
    shop.model("mart.orders", "SELECT day, id, region, amount AS usd FROM staging.orders")
    joined = "FROM staging.orders, staging.rates WHERE valid_to IS NULL AND currency = 'EUR'"
    shop.model("mart.now", f"SELECT day, amount * rate AS usd {joined}")
    shop.write("landing/rates/yen.csv", f"currency,valid_from,rate\nJPY,{january(1)},1\nJPY,{january(9)},2\n")
    shop.stock()
    shop.write("landing/rates/new.csv", f"currency,valid_from,rate\nEUR,{january(5)},1.001\n")

    assert findings(shop.run(code=1), "fail") == {"window"}


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("join", "window", "right_until", "cure"),
    [
        ("s.day BETWEEN d.day - 89 AND d.day", 60, 61, "back: all"),
        ("s.day BETWEEN d.day AND d.day + 89", {"ahead": 60}, 61, "ahead: all"),
        ("s.day IN (d.day, d.day - INTERVAL 20 WEEK)", 7, 140, "back: all"),
        ("s.day IN (d.day, d.day - 70)", 0, 70, "back: all"),
    ],
    ids=["trailing", "leading", "far past its window", "with no window"],
)
def test_a_window_is_tried_again_once_history_is_long_enough_to_disprove_it(till, join, window, right_until, cure):
    till.declare("mart.sum", AROUND.format(join), inputs={"staging.sales": window})
    till.configure(history={"settle_days": 400})
    till.sell(dict.fromkeys(range(1, right_until + 2), 100))
    for days in (35, right_until - 45):
        till.next_day(days)
        till.run()
    till.next_day()

    failed = till.run(code=1)

    [message] = [found["message"] for found in failed["findings"] if found["check"] == "window"]
    assert cure in message and max(till.by_day("mart.sum")) == right_until


def test_a_window_that_is_long_enough_passes_as_history_grows_past_it(till):
    till.declare("mart.sum", AROUND.format("s.day BETWEEN d.day - 89 AND d.day"), lookback=89)
    till.sell(dict.fromkeys(range(1, 141), 100))
    for days in (35, 46, 49):
        till.next_day(days)
        till.run()
    assert till.by_day("mart.sum")[140] == 9000
