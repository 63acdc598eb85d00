"""The subscriptions example, against one SQL calculation straight from its files."""

import re
import shutil
from datetime import date

import pytest
import yaml

from backfill_assets import sql
from backfill_assets.core.days import DAY, span
from backfill_assets.examples import templates
from backfill_assets_tests.sandbox import Sandbox

pytestmark = pytest.mark.slow

FILES = """
    CREATE MACRO files(name) AS TABLE
        FROM read_csv(getvariable('landing') || name, all_varchar = true, filename = true);
    CREATE TABLE calendar AS SELECT unnest(generate_series($start, $last, INTERVAL 1 DAY))::DATE AS day;
    CREATE TABLE invoices AS
        SELECT invoice_id, customer_id, issued_on::DATE AS issued_on, greatest(issued_on::DATE, $start) AS day,
               amount::DECIMAL(12, 2) AS amount
        FROM files('/invoices/*') QUALIFY filename = max(filename) OVER (PARTITION BY invoice_id);
    CREATE TABLE sold AS
        SELECT day, product, l.amount::DECIMAL(12, 2) AS amount
        FROM invoices JOIN files('/invoice_lines/*') l USING (invoice_id)
        WHERE issued_on >= $start QUALIFY filename = max(filename) OVER (PARTITION BY invoice_id, line);
    CREATE TABLE settled AS
        SELECT i.day, invoice_id, customer_id, issued_on, i.amount, coalesce(sum(p.amount::DECIMAL(12, 2)), 0) AS paid,
               max(paid_on::DATE) AS last_paid_on
        FROM invoices i LEFT JOIN files('/payments/*') p USING (invoice_id) GROUP BY ALL;
    CREATE TABLE prices AS
        SELECT plan, tier, unnest(['monthly', 'annual']) AS billing, unnest([monthly, annual])::DECIMAL(8, 2) AS price
        FROM files('/plans.csv');
    CREATE TABLE active AS
        WITH changes AS (FROM files('/subscriptions/*') QUALIFY lsn::INT = max(lsn::INT) OVER (PARTITION BY change_id))
        SELECT day, customer_id, tier, seats::INT * price AS mrr
        FROM calendar JOIN changes ON effective_at::TIMESTAMP::DATE <= day JOIN prices USING (plan, billing)
        QUALIFY effective_at = max(effective_at) OVER (PARTITION BY day, subscription_id) AND op <> 'delete'"""
EXPECTED = {
    "mart.prices": "FROM prices",
    "mart.mrr": "SELECT day, tier, count(*), sum(mrr) FROM active GROUP BY ALL",
    "mart.invoices": "FROM settled",
    "mart.collections": """
        SELECT day, count(*), sum(amount - paid), median(last_paid_on - issued_on) FROM settled GROUP BY day""",
    "mart.revenue": "SELECT day, product, sum(amount) FROM sold GROUP BY ALL",
    "mart.month_to_date": """
        SELECT day, sum(coalesce(sum(amount), 0)) OVER (PARTITION BY month(day) ORDER BY day)
        FROM calendar LEFT JOIN sold USING (day) GROUP BY day""",
    "mart.cumulative": "SELECT day, (SELECT sum(amount) FROM invoices WHERE issued_on <= c.day) FROM calendar c",
    "mart.cohorts": """
        SELECT day, date_trunc('month', first)::DATE, count(DISTINCT customer_id), sum(amount)
        FROM invoices JOIN (SELECT customer_id, min(issued_on) AS first FROM invoices GROUP BY 1) USING (customer_id)
        WHERE issued_on >= $start GROUP BY ALL""",
    "mart.board": """
        SELECT a, b, (SELECT sum(mrr) FROM active WHERE day = b),
               (SELECT coalesce(sum(amount), 0) FROM sold WHERE day BETWEEN a AND b)
        FROM (SELECT min(day) AS a, max(day) AS b FROM calendar GROUP BY month(day))""",
    "mart.customers": """
        SELECT customer_id, country,
               (SELECT coalesce(sum(mrr), 0) FROM active a WHERE a.customer_id = c.customer_id AND day = $last),
               (SELECT coalesce(sum(amount - paid), 0) FROM settled s WHERE s.customer_id = c.customer_id)
        FROM files('/customers/*') c QUALIFY filename = max(filename) OVER ()""",
}


def assert_equals_one_shot(project, start="2025-01-01"):
    last = min(project.today - DAY, date(2025, 3, 15))

    def dated(query):
        return query.replace("$start", f"DATE '{start}'").replace("$last", sql.literal(last))

    with sql.connect() as db:
        db.execute(f"SET VARIABLE landing = {sql.literal(project.root / 'landing')}; {dated(FILES)}")
        for table, query in EXPECTED.items():
            expected = db.execute(f"FROM ({dated(query)}) ORDER BY ALL").fetchall()
            assert expected and project.rows(f"FROM {table} ORDER BY ALL") == expected, table


@pytest.fixture
def example(tmp_path):
    project = Sandbox(tmp_path / "example", today="2025-03-16")
    templates.copy("subscriptions", project.root)
    return project


def test_built_at_once_and_after_late_corrections(example):
    example.run()
    assert_equals_one_shot(example)
    kept = b"".join(file.read_bytes() for file in (example.root / ".backfill").rglob("*") if file.is_file())
    assert b"billing@" not in kept

    [(unpaid, amount)] = example.rows(
        "SELECT invoice_id, amount FROM mart.invoices WHERE paid = 0 AND day BETWEEN '2025-02-01' AND '2025-02-20' "
        "ORDER BY 1 LIMIT 1"
    )
    [change] = example.rows(
        "SELECT change_id, subscription_id, customer_id, plan, billing, seats FROM staging.subscriptions "
        "WHERE op = 'insert' AND valid_from > '2025-02-10' ORDER BY valid_from LIMIT 1"
    )
    late = {
        "payments": f"p-late,{unpaid},2025-03-01,{amount}",
        "invoices": f"i-late,{change[2]},2025-01-09,700.00",  # which moves the customer to another cohort
        "invoice_lines": "i-late,1,training,700.00",
        "subscriptions": f"99999,insert,{','.join(map(str, change))},2025-01-20 00:00:00",
    }
    for source, row in late.items():
        header = (example.root / f"landing/{source}/2024-12-31.csv").read_text().splitlines()[0]
        example.write(f"landing/{source}/late.csv", f"{header}\n{row}\n")
    assert example.run(code=3)["waits_for"] == ["finance"]
    example.run_and_approve()
    assert_equals_one_shot(example)

    plans = example.root / "landing/plans.csv"
    plans.write_text(plans.read_text().replace("team,self-serve,24.00", "team,sales-led,25.00"))
    example.run_and_approve()
    assert_equals_one_shot(example)


def test_built_day_by_day_as_the_files_arrive(example, tmp_path):
    example.configure(start="2025-01-27")
    waiting = shutil.move(example.root / "landing", tmp_path / "waiting")
    shutil.copytree(waiting, example.root / "landing", ignore=shutil.ignore_patterns("2025-*"))
    for day in span(date(2025, 1, 1), date(2025, 2, 5)):
        for file in waiting.glob(f"*/{day}.csv"):
            shutil.copy(file, example.root / "landing" / file.parent.name)
        example.today = day + DAY
        if day >= date(2025, 1, 27):
            assert example.run()["status"] == "published"
    assert_equals_one_shot(example, start="2025-01-27")


def test_each_model_is_refused_without_its_window_and_is_right_with_the_setting_it_is_told(example):
    undeclared = {
        "mart.invoices": "inputs",
        "mart.month_to_date": "lookback",
        "mart.cumulative": "lookback",
        "mart.cohorts": "build",
        "mart.board": "inputs",
    }
    example.configure(models={name: {setting: None} for name, setting in undeclared.items()})

    failed = example.run("--kind", "coverage", code=1)

    told = {
        each["table"]: yaml.safe_load(re.search("`(.+?)`", each["message"])[1])
        for each in failed["findings"]
        if each["check"] == "window"
    }
    assert failed["release"] is None and told.keys() == undeclared.keys()
    assert told["mart.invoices"] == {"inputs": {"staging.payments": {"ahead": "all"}}}
    assert told["mart.board"]["inputs"]["mart.mrr"] == {"back": "month", "ahead": "month"}
    example.configure(models=told, engine={"chunk_days": 20})
    example.run()
    assert_equals_one_shot(example)
