"""A wrong project file gets a short message with its file, its line and the next step."""

import pytest

from backfill_assets.project.loader import load


def edit(shop, old, new):
    file = shop.root / "backfill.yaml"
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new, 1))


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (
            "authority:",
            "athority:",
            "backfill.yaml:9: sources.orders.athority: there is no such setting. Did you mean authority?",
        ),
        (
            "tolerance:",
            "tolerence:",
            "backfill.yaml:23: metrics.revenue.tolerence: there is no such setting. Did you mean tolerance?",
        ),
        ("history:", "schedule: 99 25 * * *\nhistory:", "backfill.yaml:21: schedule: '99 25 * * *' is not cron"),
        ("history:", "checks: {a: {kind: not_null}}\nhistory:", "checks.a: not_null is not a kind."),
        ("history:", "histroy:", "backfill.yaml:21: histroy: there is no such setting. Did you mean history?"),
        (
            "kind: changes",
            "kind: change",
            "backfill.yaml:5: sources.orders.kind: input should be 'changes', 'extracts'",
        ),
        ("    key: [id]\n", "", "backfill.yaml:4: sources.orders: a source of kind changes needs `key`. Add it."),
        ("day: ordered_on", "day: ordered", "`day` names ordered, which is not a column. Did you mean ordered_on?"),
        ("day: ordered_on", "day: region", "region gives the day, so declare it as date or timestamp"),
        ('"decimal(12,2)"', "decimal(12,2)", 'Write it in quotes, as "decimal(18,2)"'),
        (
            "version: integer",
            "version: intger",
            "backfill.yaml:11: sources.orders.columns.version: intger is not a column type. Did you mean integer?",
        ),
        (
            "start: 2025-01-01",
            "start: 2025-01-01\ntimezone: Mars/Base",
            "backfill.yaml:3: timezone: Mars/Base is not a time zone",
        ),
        ("start: 2025-01-01", "start: 2025-01-01\nend: 2024-01-01", "`end` (2024-01-01) is before `start`"),
        ("start: 2025-01-01", "start: 2025-02-30", "backfill.yaml:2:"),
        ("start: 2025-01-01", "start: 2025-01-01\nstart: 2025-02-01", "backfill.yaml:3: start is given twice"),
        ("start: 2025-01-01", "start: 2025-01-01\nschedule: every night", "backfill.yaml:3: schedule:"),
        ("    path: landing/orders", "   path: landing/orders", "backfill.yaml:6:"),
        (
            "model: mart.daily",
            "model: mart.dayly",
            "backfill.yaml:23: metrics.revenue.model: there is no stored table mart.dayly. Did you mean mart.daily?",
        ),
        ("tolerance: 2%", "tolerance: 2%, grain: montly", "montly is not a grain. Did you mean month?"),
        ("tolerance: 2%", "tolerance: lots", "'lots' is not an amount"),
        ("  mart.daily:", "  mart.dayly:", "backfill.yaml:20: models.mart.dayly: there is no models/mart/dayly.sql"),
    ],
)
def test_a_wrong_setting_is_refused_with_its_line(stocked, old, new, expected):
    edit(stocked, old, new)
    result = stocked.cli("run")
    assert result.code == 2
    assert expected in result.err
    assert len(result.text.splitlines()) == 1
    assert stocked.revenue() == 2000


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "SELECT day\nFROM staging.ordres",
            "daily.sql:2: there is no table staging.ordres. Did you mean staging.orders?",
        ),
        ("SELECT day\nFROM mart.orders\nWHERE (usd > 1", "daily.sql:3: the SQL cannot be parsed"),
        ("SELECT 'day FROM mart.orders", "daily.sql:1: the SQL has a quote or comment that never ends"),
        ("SELECT day\nFROM mart.daily", "daily.sql:2: the models form a cycle: mart.daily reads mart.daily"),
        ("DELETE FROM mart.orders", "daily.sql:1: a model is one SELECT"),
        ("SELECT 1; SELECT 2", "daily.sql:1: a model is one SELECT"),
        ("SELECT day,\n now() AS at FROM mart.orders", "daily.sql:2: now reads the clock"),
        ("SELECT day FROM mart.orders\nWHERE day < CURRENT_DATE", "daily.sql:2: current_date reads the clock"),
        ("SELECT day, random() AS r FROM mart.orders", "daily.sql:1: random gives random values"),
        ("SELECT day, uuid() AS r FROM mart.orders", "daily.sql:1: uuid gives random values"),
        ("SELECT day FROM mart.orders USING SAMPLE 10%", "gives random values"),
        ("SELECT * FROM read_csv('x.csv')", "daily.sql:1: read_csv reads data that is not versioned"),
        ("SELECT * FROM 'x.csv'", "daily.sql:1: there is no table x.csv"),
    ],
)
def test_wrong_sql_is_refused_with_its_line(shop, text, expected):
    shop.model("mart.daily", text)
    result = shop.cli("run")
    assert (result.code, expected in result.err) == (2, True), result.text
    assert not (shop.root / "warehouse.duckdb").exists()


def test_a_cycle_names_every_model_in_it(shop):
    shop.model("mart.orders", "SELECT * FROM mart.daily")
    result = shop.cli("plan")
    assert result.code == 2
    assert (
        "cycle" in result.err
        and "mart.orders reads mart.daily" in result.err
        and "mart.daily reads mart.orders" in result.err
    )


@pytest.mark.parametrize("command", [["validate"], ["run", "--kind", "correction"]])
def test_an_unknown_column_is_found_with_its_line(stocked, command):
    stocked.model("mart.daily", "SELECT day, region,\n  sum(dollars) AS revenue\nFROM mart.orders GROUP BY ALL")
    result = stocked.cli(*command)
    assert result.code == 2
    assert "models/mart/daily.sql:2:" in result.text and "dollars" in result.text
    assert stocked.revenue() == 2000


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("sum(revenue)", "sum(revenu)", "backfill.yaml:23: metrics.revenue"),
        ("sum(revenue)", "revenue", "backfill.yaml:23: metrics.revenue"),
        ("not_null: [usd]", "not_null: [eur]", "backfill.yaml:19: models.mart.orders.not_null: there is no column eur"),
        ("region = 'deleted'", "gone", "gone"),
    ],
)
def test_sql_in_the_settings_is_checked_by_validate_and_by_run(shop, old, new, expected):
    shop.deliver(("a", 1, 100))
    edit(shop, old, new)
    for command in ("validate", "run"):
        result = shop.cli(command)
        assert (result.code, expected in result.text) == (2, True), result.text
    assert not (shop.root / "warehouse.duckdb").exists()


def test_validate_reads_no_data_and_stores_nothing(shop):
    assert shop.do("validate")["tables"]["mart.orders"]["usd"] == "DECIMAL(12,2)"
    assert not (shop.root / ".backfill").exists()


def test_comments_layout_and_keyword_case_leave_the_code_version_alone(shop):
    def version(text):
        shop.model("mart.daily", text)
        return load(shop.root).logic["mart.daily"].version

    plain = version("SELECT day, 'eu' AS region FROM mart.orders GROUP BY ALL")
    assert version("-- a note\nselect day,\n   'eu' as region /* why */\nfrom mart.orders group\nby all;\n") == plain
    assert version("SELECT day, 'EU' AS region FROM mart.orders GROUP BY ALL") != plain
    shop.configure(models={"mart.daily": {"description": "Words.", "not_null": ["region"]}})
    assert version("SELECT day, 'eu' AS region FROM mart.orders GROUP BY ALL") == plain
    shop.configure(models={"mart.daily": {"lookback": 2}})
    assert version("SELECT day, 'eu' AS region FROM mart.orders GROUP BY ALL") != plain


def test_a_cte_or_a_column_named_like_the_clock_is_fine(shop):
    shop.model(
        "mart.daily", "WITH orders AS (SELECT *, 'now()' AS today FROM mart.orders) SELECT day, today FROM orders"
    )
    assert list(load(shop.root).logic["mart.daily"].inputs) == ["mart.orders"]
