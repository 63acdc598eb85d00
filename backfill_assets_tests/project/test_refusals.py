"""Code that cannot be repeated, and settings that would do nothing, are refused with their cause."""

import pytest

IMPORTS = (
    "import time\nimport numpy as np\nimport pandas as pd\nfrom random import choice\nfrom time import time as t\n"
)
REGIONS = "(SELECT day, region FROM staging.orders)"


def python_model(shop, value):
    shop.write("models/mart/odd.py", f"{IMPORTS}WHEN = 'today'\ndef model(days):\n    return days.assign(x={value})\n")
    shop.configure(models={"mart.odd": {"columns": {"day": "date", "x": "text"}}})


def refusal(shop):
    error = shop.do("validate", code=2)["error"]
    assert shop.run(code=2)["error"] == error
    return error


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("SELECT day,\n age(day::TIMESTAMP) AS x FROM days", "odd.sql:2: age with one argument reads the clock"),
        ("SELECT day, (day::TIMESTAMP).age() AS x FROM days", "as age(day, born)"),
        ('SELECT day, "now"() AS x FROM days', "now reads the clock"),
        ("SELECT day, pg_postmaster_start_time() AS x FROM days", "reads the clock"),
        ("SELECT day, txid_current() AS x FROM days", "depends on the process"),
        (f"PIVOT {REGIONS} ON region USING count(*) GROUP BY day", "`ON region IN ('a', 'b')`"),
        (f"FROM (PIVOT {REGIONS} ON region IN (SELECT region FROM staging.orders) GROUP BY day)", "no list of values"),
    ],
)
def test_sql_that_a_rebuild_would_not_repeat(shop, text, told):
    shop.model("mart.odd", text)
    assert told in refusal(shop)


@pytest.mark.parametrize(
    "value",
    [
        "pd.Timestamp('now')",
        "pd.to_datetime('today')",
        "pd.to_datetime(arg=['NOW'])[0]",
        "pd.Timestamp(WHEN)",
        "pd.Timestamp('09:00')",
        "np.datetime64('today')",
        "len(pd.date_range('2025-01-01', end='today'))",
        "days.day < 'today'",
        "time.strftime('%Y')",
        "t()",
        "(pd.Timestamp.now, 1)[0]()",
        "choice('ab')",
    ],
)
def test_python_that_a_rebuild_would_not_repeat(shop, value):
    python_model(shop, value)
    assert "odd.py:8: " in (error := refusal(shop)) and "a rebuild would give other rows" in error


@pytest.mark.parametrize(
    "value", ["'today'", "pd.to_datetime(days.day)", "pd.Timestamp('09:00').time()", "time.gmtime(0).tm_year"]
)
def test_python_that_only_looks_like_the_clock_is_accepted(shop, value):
    python_model(shop, value)
    shop.do("validate")


def test_the_repeatable_forms_are_published(shop):
    shop.model("mart.ages", "SELECT day, age(day::TIMESTAMP, TIMESTAMP '2000-01-01') AS age FROM days")
    shop.model("mart.listed", f"PIVOT {REGIONS} ON region IN ('eu', 'asia') USING count(*) GROUP BY day")
    shop.model("mart.whole", f"PIVOT {REGIONS} ON region USING count(*) GROUP BY day")
    shop.configure(models={"mart.whole": {"build": "whole"}})
    shop.stock(2)
    assert shop.rows("SELECT DISTINCT eu, asia FROM mart.listed") == [(1, 0)]
    assert shop.rows("SELECT DISTINCT eu, us FROM mart.whole") == [(1, 1)]


def test_the_clock_in_a_view_is_refused_where_it_is_written(shop):
    shop.model("shared.ages", "SELECT day, age(day::TIMESTAMP) AS age FROM days")
    shop.model("mart.ages", "FROM shared.ages")
    shop.configure(models={"shared.ages": {"build": "view"}})
    assert refusal(shop).startswith("models/shared/ages.sql:1: ")


VIEW, MAP = {"build": "view"}, {"kind": "extracts", "path": "map", "columns": {"region": "text"}}
PULLED = {"path": None, "pull": {"function": "pull.py:rows", "refresh_days": 1}}


@pytest.mark.parametrize(
    ("block", "name", "settings", "setting"),
    [
        ("models", "mart.daily", {"build": "whole", "lookback": 7}, "lookback"),
        ("models", "mart.daily", {"build": "unpartitioned", "inputs": {"mart.orders": 7}}, "inputs"),
        ("models", "mart.daily", {"lookback": 7, "inputs": {"mart.orders": 1}}, "lookback"),
        ("models", "mart.grid", {"lookback": 7}, "lookback"),
        ("models", "mart.grid", {"inputs": {"staging.map": 7}}, "inputs.staging.map"),
        ("models", "mart.orders", VIEW | {"lookback": 7}, "lookback"),
        ("models", "mart.orders", VIEW | {"inputs": {"staging.orders": 7}}, "inputs"),
        ("models", "mart.orders", VIEW | {"row_tolerance": "1%"}, "row_tolerance"),
        ("models", "mart.orders", VIEW | {"columns": {"day": "date"}}, "columns"),
        ("models", "mart.grid", VIEW | {"key": "day"}, "key"),
        ("sources", "rates", {"snapshots": True, "authority": "rate"}, "authority"),
        ("sources", "rates", {"snapshots": True, "deleted_when": "rate = 0"}, "deleted_when"),
        ("sources", "rates", {"snapshots": True, "row_id": "rate"}, "row_id"),
        ("sources", "map", {"covers": "all"}, "covers"),
        ("sources", "map", {"before_start": "opening"}, "before_start"),
        ("sources", "map", {"format": {"decimal": ","}}, "format.decimal"),
        ("sources", "map", {"format": {"date_order": "dmy"}}, "format.date_order"),
        ("sources", "map", {"format": {"round": True}}, "format.round"),
        ("sources", "map", {"columns": {"region": {"type": "text", "format": "%d"}}}, "columns.region.format"),
        ("sources", "map", {"columns": {"n": {"type": "text", "from_path": "n", "aliases": "m"}}}, "columns.n.aliases"),
        ("sources", "map", PULLED, "pull.refresh_days"),
        ("sources", "orders", {"timezone": "Asia/Tokyo"}, "timezone"),
    ],
)
def test_a_setting_with_no_effect(shop, block, name, settings, setting):
    shop.model("mart.grid", "FROM days, staging.map")
    shop.configure(sources={"map": MAP})
    shop.configure(**{block: {name: settings}})
    assert f"{block}.{name}.{setting}: this has no effect, as " in shop.do("validate", code=2)["error"]
