"""Which SQL is proved to keep its days apart. Each proof is checked against the rows."""

import pytest

from backfill_assets import sql
from backfill_assets.project.incremental import trace_days

TABLES = {"a.orders": ["sold_at"], "a.refunds": ["paid_on"], "a.shops": None, "a.rates": []}
PROVED = {
    "SELECT * FROM a.orders WHERE amount > 1": "sold_at",
    "SELECT o.sold_at::DATE AS d, sum(amount) FROM a.orders o GROUP BY 1 HAVING count(*) > 1": "d",
    "SELECT date_trunc('hour', sold_at) AS h, count(*) FROM a.orders GROUP BY ALL": "h",
    "SELECT DISTINCT sold_at, shop FROM a.orders": "sold_at",
    "SELECT o.*, s.name FROM a.orders o LEFT JOIN a.shops s USING (shop)": "sold_at",
    "SELECT name, sold_at FROM a.shops JOIN a.orders USING (shop)": "sold_at",
    "SELECT sold_at, r.id FROM a.orders o LEFT JOIN a.refunds r ON r.id < o.id AND paid_on = sold_at::DATE": "sold_at",
    "SELECT sold_at, rank() OVER (PARTITION BY shop, sold_at::DATE ORDER BY id) FROM a.orders": "sold_at",
    "SELECT sold_at FROM a.orders WHERE shop IN (SELECT max(shop) FROM a.shops)": "sold_at",
    "SELECT id, sold_at AS t FROM a.orders UNION ALL SELECT id, paid_on FROM a.refunds": "t",
    "WITH x AS (FROM a.view), unread AS (SELECT max(id) FROM a.orders) SELECT * EXCLUDE (id) FROM (FROM x)": "d",
}
NOT_PROVED = {
    "SELECT shop, sum(amount) FROM a.orders GROUP BY 1": "groups rows of several days",
    "SELECT max(sold_at) AS sold_at FROM a.orders": "does not return its input's date column",
    "SELECT date_trunc('month', sold_at) AS sold_at FROM a.orders": "does not return",
    "SELECT sold_at + INTERVAL 1 HOUR AS sold_at FROM a.orders": "does not return",
    "SELECT * REPLACE (sold_at - INTERVAL 1 DAY AS sold_at) FROM a.orders": "does not return",
    "SELECT DATE '2025-01-01' AS sold_at, * FROM a.orders": "does not return",
    "SELECT sold_at, count(*) FROM a.orders GROUP BY ROLLUP (sold_at)": "totals",
    "SELECT sold_at, sum(amount) OVER (PARTITION BY shop) FROM a.orders": "window function",
    "SELECT * FROM a.orders QUALIFY row_number() OVER (PARTITION BY id ORDER BY sold_at) = 1": "window function",
    "SELECT sold_at, sum(amount) OVER w FROM a.orders WINDOW w AS ()": "named WINDOW",
    "SELECT DISTINCT ON (shop) * FROM a.orders": "DISTINCT ON",
    "FROM (FROM a.orders ORDER BY id LIMIT 3)": "LIMIT",
    "SELECT sold_at FROM a.orders JOIN a.refunds USING (id)": "joins refunds across days",
    "SELECT sold_at FROM a.orders o JOIN a.refunds r ON paid_on = sold_at OR r.id = o.id": "joins r across",
    "SELECT sold_at FROM a.shops LEFT JOIN a.orders USING (shop)": "joins orders across",
    "SELECT sold_at FROM a.orders FULL JOIN a.shops USING (shop)": "joins shops across",
    "SELECT paid_on FROM a.orders LEFT JOIN a.refunds ON paid_on = sold_at": "does not return",
    "SELECT sold_at FROM a.orders ASOF JOIN a.refunds ON sold_at >= paid_on": "joins refunds across",
    "SELECT sold_at, amount / (SELECT sum(amount) FROM a.orders) FROM a.orders": "subquery",
    "FROM a.orders o WHERE NOT EXISTS (FROM a.refunds r WHERE r.id = o.id)": "subquery",
    "SELECT sold_at FROM a.orders, LATERAL (SELECT count(*) FROM a.refunds)": "LATERAL",
    "SELECT sold_at FROM a.orders UNION ALL SELECT DATE '2025-01-01'": "UNION",
    "SELECT sold_at FROM a.orders EXCEPT SELECT paid_on FROM a.refunds": "EXCEPT",
    "SELECT sold_at FROM a.orders t(sold_at, id)": "renames columns",
    "SELECT sold_at FROM a.orders, a.rates": "reads a.rates",
    "FROM a.shops": "reads no table with days",
}
VIEWS = {"a.view": "SELECT id, (sold_at)::DATE AS d FROM a.orders"}


def rows(query, days):
    with sql.connect() as db:
        db.execute(f"""
            CREATE SCHEMA a;
            CREATE TABLE a.shops AS SELECT n AS shop, 'shop ' || n AS name FROM range(1, 4) t(n);
            CREATE TABLE a.orders AS
                SELECT n AS id, TIMESTAMP '2025-01-01' + INTERVAL (n * 7) HOUR AS sold_at, n % 4 AS shop,
                    n % 5 AS amount
                FROM range(10) t(n) WHERE day(sold_at) IN {days};
            CREATE TABLE a.refunds AS
                SELECT n AS id, DATE '2025-01-01' + n::INT % 3 AS paid_on
                FROM range(6) t(n) WHERE day(paid_on) IN {days};
            CREATE VIEW a.view AS {VIEWS["a.view"]}""")
        return db.execute(query).fetchall()


@pytest.mark.parametrize(("query", "column"), PROVED.items())
def test_what_is_proved_gives_the_same_rows_day_by_day(query, column):
    assert trace_days(query, VIEWS, TABLES, []) == ([column], None)
    dated = f"SELECT day({column}), * FROM ({query})"
    apart = [row for day in (1, 2, 3) for row in rows(dated, [day]) if row[0] == day]
    assert apart and sorted(apart, key=str) == sorted(rows(dated, [1, 2, 3]), key=str)


@pytest.mark.parametrize(("query", "reason"), NOT_PROVED.items())
def test_the_rest_is_not_proved_and_the_reason_names_the_step(query, reason):
    columns, why_not = trace_days(query, VIEWS, TABLES, [])
    assert columns == [] and reason in why_not
