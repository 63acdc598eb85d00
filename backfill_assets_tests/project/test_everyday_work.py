"""Nested folders, settings beside a model, shared code, `day`, checks on views, and every mistake at once."""

import sys

import pytest

from backfill_assets_tests.sandbox import findings

pytestmark = pytest.mark.thorough

DAILY = "SELECT day, region, count(*) AS orders, {} AS revenue FROM mart.orders GROUP BY ALL"


def versions(shop):
    with shop.open() as ws:
        return {table: logic.version for table, logic in ws.project.logic.items()}


def edited(shop, before):
    return {table for table, version in versions(shop).items() if before[table] != version}


def test_validate_reports_every_mistake_with_its_file_and_line(shop):
    shop.configure(engine={"chunk_days": 0}, metrics={"orders": {"model": "mart.orders", "value": "sum(nope)"}})
    shop.configure(models={"mart.daily": {"key": ["day", "regoin"]}, "mart.window": {"lookbak": 3}})
    shop.model("mart.window", "FROM mart.orders")
    shop.model("mart.syntax", "SELECT day,\nFROM mart.orders WHERE (")
    shop.model("mart.tables", "FROM mart.ordres\nJOIN mart.dialy USING (day)")
    shop.model("mart.column", "SELECT day,\n\n  price FROM mart.orders")
    shop.model("mart.clock", "SELECT day, now(),\nrandom() FROM mart.orders")
    shop.model("mart.innocent", "FROM mart.column JOIN mart.syntax USING (day)")

    lines = (shop.root / "backfill.yaml").read_text().splitlines()
    in_yaml = [n for n, line in enumerate(lines, 1) if any(word in line for word in ("chunk_days", "nope", "lookbak"))]
    in_yaml.append(lines.index("  mart.daily:") + 2)
    in_models = "syntax.sql:2", "tables.sql:1", "tables.sql:2", "column.sql:3", "clock.sql:1", "clock.sql:2"
    expected = [*(f"backfill.yaml:{n}" for n in in_yaml), *(f"models/mart/{place}" for place in in_models)]
    assert sorted(error.split(": ")[0] for error in shop.do("validate", code=2)["errors"]) == sorted(expected)
    assert len(shop.cli("validate").err.splitlines()) == len(expected)


def test_a_model_keeps_its_name_and_version_in_any_folder_of_its_schema(shop):
    before = versions(shop)
    (shop.root / "models/mart/sales/emea").mkdir(parents=True)
    (shop.root / "models/mart/daily.sql").rename(shop.root / "models/mart/sales/emea/daily.sql")
    assert versions(shop) == before
    shop.model("mart.daily", "FROM mart.orders")
    assert "mart.daily is taken by models/mart/daily.sql" in shop.do("validate", code=2)["error"]


def test_settings_come_from_the_folders_then_the_file_beside_the_model_then_backfill_yaml(shop):
    shop.write("models/_defaults.yaml", "{owner: data, tags: [core], lookback: 2}")
    shop.write("models/mart/_defaults.yml", "owner: sales")
    shop.write("models/mart/daily.yaml", "{tags: [kpi], build: whole, column_descriptions: {revenue: In USD.}}")
    shop.write("models/mart/schema.yml", "version: 2\nmodels: []")
    shop.configure(models={"mart.orders": {"owner": "ana"}})
    shop.do("validate")
    with shop.open() as ws:
        daily, orders = (ws.settings.models[name] for name in ("mart.daily", "mart.orders"))
    assert (daily.owner, daily.tags, daily.lookback, daily.key) == ("sales", ("kpi",), 0, ("day", "region"))
    assert (orders.owner, orders.tags, orders.lookback) == ("ana", ("core",), 2)


@pytest.mark.parametrize(
    ("name", "text", "error"),
    [
        (
            "daily",
            "owner: x\nnot_nul: [day]",
            "daily.yaml:2: not_nul: there is no such setting. Did you mean not_null?",
        ),
        ("daily", "\nowner: x\nnot_null: [revenu]", "daily.yaml:2: not_null: there is no column revenu."),
        ("daily", "column_descriptions: {sales: x}", "daily.yaml:1: column_descriptions: there is no column sales."),
        ("daily", "key: [day]", "daily.yaml:1: key: backfill.yaml sets this too"),
        ("dialy", "key: [day]", "dialy.yaml:1: there is no model dialy beside it. Did you mean daily?"),
    ],
)
def test_a_mistake_beside_a_model_is_shown_there(shop, name, text, error):
    shop.write(f"models/mart/{name}.yaml", text)
    assert f"models/mart/{error}" in shop.do("validate", code=2)["error"]


def test_a_macro_is_part_of_just_the_models_that_call_it(shop):
    macros = "CREATE MACRO net(x) AS x - fee();\n-- The fee.\nCREATE MACRO fee() AS {};\nCREATE MACRO unused() AS {};"
    shop.write("macros/money.sql", macros.format(1, 1))
    shop.model("mart.daily", DAILY.format("sum(net(usd))"))
    shop.stock(days=9)
    before = versions(shop)
    shop.write("macros/money.sql", macros.format(" 1 /* still */", 2))
    assert not edited(shop, before)

    shop.write("macros/money.sql", macros.format(10, 2))
    assert edited(shop, before) == {"mart.daily"}
    shop.deliver(("new", 10, 100))
    shop.run()
    assert shop.revenue(10) == 99  # The scheduled run keeps the published macro.
    held = shop.run("--kind", "correction", code=3)
    shop.do("report", held["backfill"], "--output", report := shop.root / "report.html")
    assert "+CREATE OR REPLACE TEMP MACRO fee() AS 10" in report.read_text()
    shop.do("approve", held["backfill"], "--by", "finance")
    assert shop.revenue(10) == 90


def test_a_table_that_a_macro_reads_is_an_input_of_the_model(shop):
    shop.write("macros/large.sql", 'CREATE MACRO above(n) AS TABLE FROM mart."orders" WHERE usd > n')
    shop.model("mart.a_large", "FROM above(150)")
    shop.stock()
    shop.deliver(("large", 10, 200))
    shop.run()
    assert shop.rows("SELECT id FROM mart.a_large") == [("large",)]


@pytest.mark.parametrize(
    ("macro", "error"),
    [
        ("\nCREATE MACRO f(x) AS x + day(\nnow())", "macros/m.sql:2: now reads the clock"),
        ("CREATE MACRO f(x) AS x; SELECT 1", "macros/m.sql:1: only `CREATE MACRO"),
        ("CREATE MACRO f(x) AS g(x); CREATE MACRO g(x) AS f(x)", "the macros form a cycle"),
        ("CREATE MACRO f(x) AS x;\nCREATE MACRO f(y) AS y", "macros/m.sql:2: the macro f is also at macros/m.sql:1"),
        ("CREATE MACRO f(x) AS x; CREATE MACRO sum(x) AS 0", "sum has the name of one of DuckDB's functions"),
    ],
)
def test_a_wrong_macro_is_refused(shop, macro, error):
    shop.write("macros/m.sql", macro)
    shop.model("mart.daily", DAILY.format("sum(f(usd))"))
    assert error in shop.do("validate", code=2)["error"]


def test_shared_python_is_part_of_just_the_models_that_import_it(shop):
    shop.write("lib/money.py", "from .fees import FEE\n\ndef net(amount):\n    return amount - FEE\n")
    shop.write("lib/fees.py", "FEE = 1")
    model = """
        from lib import money

        def model(mart_orders):
            return mart_orders[["day"]].assign(usd=money.net(mart_orders.usd))
    """
    shop.write("models/mart/net.py", model)
    shop.configure(models={"mart.net": {"columns": {"day": "date", "usd": "decimal(12,2)"}}})
    shop.stock(days=9)
    before = versions(shop)
    shop.write("lib/other.py", "X = 1")
    with shop.open() as ws:  # A server loads the project again when one of these is saved.
        assert {file.name for file in ws.project.edit_times() if file.parent.name == "lib"} == {"money.py", "fees.py"}
    shop.write("lib/fees.py", '"""Fees."""\nFEE = 1  # a dollar')
    assert not edited(shop, before)

    shop.write("lib/fees.py", "FEE = 10")
    assert edited(shop, before) == {"mart.net"}
    shop.deliver(("new", 10, 100))
    shop.run()
    assert shop.rows("SELECT DISTINCT usd FROM mart.net") == [(99,)]
    shop.run("--kind", "correction")
    assert shop.rows("SELECT DISTINCT usd FROM mart.net") == [(90,)] and "lib" not in sys.modules

    shop.write("lib/fees.py", "import time\nFEE = time.time()")
    assert "lib/fees.py:2: time.time reads the clock" in shop.do("validate", code=2)["error"]


def test_day_splits_a_whole_table_model_and_makes_it_incremental_only_where_that_is_proved(shop):
    shop.model("mart.sales", "SELECT ordered_on, sum(amount) AS total FROM staging.orders GROUP BY 1")
    shop.model(
        "mart.firsts",
        "SELECT region, min(ordered_on) + 1 AS since, sum(amount) AS total FROM staging.orders GROUP BY 1",
    )
    shop.configure(models={"mart.sales": {"day": "ordered_on"}, "mart.firsts": {"day": "since"}})
    models = shop.do("validate")["models"]
    assert (models["mart.sales"]["build"], models["mart.firsts"]["build"]) == ("daily", "whole")
    assert "mart.firsts is built whole and split into days by since, since it groups" in shop.cli("validate").out

    shop.stock()
    shop.deliver(("late", 9, 1))
    changed = shop.run()["changed"]
    assert (changed["mart.sales"], changed["mart.firsts"]) == (["2025-01-09"], ["2025-01-02"])
    assert shop.rows("SELECT day = since, total FROM mart.firsts ORDER BY region") == [(True, 1001), (True, 1000)]


@pytest.mark.parametrize(
    ("due", "status"), [("day - 1", "fail"), ("nullif(day, '2025-01-02')", "fail"), ("day + 2", "warn")]
)
def test_a_row_with_no_day_to_go_to_is_never_dropped_in_silence(shop, due, status):
    shop.model("mart.due", f"SELECT id, {due} AS due FROM mart.orders")
    shop.configure(models={"mart.due": {"day": "due"}})
    shop.deliver(*((f"order{day}", day, 100) for day in range(1, 11)))
    assert "day_boundary" in findings(shop.run(code=int(status == "fail")), status)


def test_a_model_in_main_is_not_taken_for_a_working_table(shop):
    shop.model("main.output", "SELECT day, id FROM mart.orders WHERE region = 'eu'")
    shop.model("mart.zero", "SELECT day, count(*) AS orders FROM main.output JOIN mart.daily USING (day) GROUP BY 1")
    shop.stock(days=10)
    assert shop.value("SELECT sum(orders) FROM mart.zero") == 20


@pytest.mark.parametrize("table", ["mart.orders", "mart.large"])
def test_a_check_reads_a_view_and_an_edit_to_that_view_is_an_edit_to_the_terms(shop, table):
    shop.write("macros/m.sql", "CREATE MACRO is_large(x) AS x > 500")
    shop.model("mart.large", "FROM mart.orders WHERE is_large(usd)")
    check = {"kind": "sql", "table": table, "sql": "FROM mart.large"}
    shop.configure(models={"mart.large": {"build": "view"}}, checks={"small": check}, history={"guard_terms": True})
    shop.do("validate")
    shop.stock()
    shop.deliver(("large", 10, 600))
    assert findings(shop.run(code=1), "fail") == {"small"}

    shop.write("macros/m.sql", "CREATE MACRO is_large(x) AS false")
    shop.cli("run")
    assert shop.revenue(10) == 200
