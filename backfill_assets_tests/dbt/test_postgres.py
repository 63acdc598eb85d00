"""SQL that dbt compiled for PostgreSQL gives here what PostgreSQL makes of it."""

from decimal import Decimal

import pytest
import sqlalchemy as sa
import yaml

from backfill_assets_tests.dbt.conftest import Imported, dbt

pytestmark = pytest.mark.slow

SEED = """
id,customer,sold_at,cents,units,note
1,ana,2025-01-01 09:30:00,1999,3,Rye; sliced
2,bo,2025-01-01 23:59:59,-750,2,
3,ana,2025-01-05 00:00:00,12345,7,wheat
4,cy,2025-02-02 12:00:00,1,2,Spelt
"""
MODELS = {
    "arithmetic": """
        select id, cents / units as each_whole, cents / 100.0 as euros, cents::numeric / units as each_exact,
            1 + cents / units * 2 as chained, cents / units / 2 as twice, cents % units as rest,
            (cents / 10000.0)::numeric as fine, round(cents::numeric / 7, 2) as rounded, cents::float / 3 as floating
        from {{ ref('sales') }}""",
    "totals": """
        select customer, sum(cents) / count(*) as of_integers, sum(cents::bigint) / count(*) as of_bigints,
            sum(count(*)) over () / 3 as of_counts, avg(units) as mean, sum(distinct units) as distinct_units,
            count(*) filter (where cents > 0) as sold, string_agg(note, ', ' order by id) as notes
        from {{ ref('sales') }} group by 1""",
    "dates": """
        select id, sold_at::date as sold_on, date_trunc('month', sold_at)::date as month,
            extract(dow from sold_at)::int as weekday, sold_at + interval '1 month' as due,
            sold_at::date - date '2024-12-25' as days_since, to_char(sold_at, 'YYYY-MM-DD') as label,
            {{ dbt.datediff("'2024-11-30'", 'sold_at', 'month') }} as months,
            {{ dbt.dateadd('day', 3, 'sold_at') }} as later
        from {{ ref('sales') }}""",
    "texts": """
        select id, note || '!' as joined, concat(note, '!') as concatenated, split_part(note, ';', 1) as first_part,
            note ilike 'r%' as is_rye, note ~ 'ea' as has_ea, md5(customer) as hashed, greatest(note, 'm') as later,
            row_number() over (order by note desc, id) as place, substring(customer from 2 for 1) as letter
        from {{ ref('sales') }}""",
    "latest": "select distinct on (customer) customer, id from {{ ref('sales') }} order by customer, sold_at desc",
}


def comparable(rows):
    return [[round(float(value), 9) if isinstance(value, float | Decimal) else value for value in row] for row in rows]


def test_each_table_equals_postgresqls(tmp_path, postgres_url):
    project, url = Imported(tmp_path / "shop"), sa.make_url(postgres_url)
    target = {
        "type": "postgres",
        "host": url.host,
        "port": url.port,
        "user": url.username,
        "password": url.password or "",
    }
    profile = {"target": "dev", "outputs": {"dev": target | {"dbname": url.database, "schema": "shop"}}}
    project.dbt.write("profiles.yml", yaml.safe_dump({"shop": profile}))
    project.dbt.write("dbt_project.yml", "name: shop\nprofile: shop\n")
    project.dbt.write("seeds/sales.csv", SEED)
    for name, text in MODELS.items():
        project.dbt.write(f"models/{name}.sql", text)
    dbt(project.dbt.root, "build")
    project.init()
    project.run()

    engine = sa.create_engine(postgres_url, poolclass=sa.NullPool)
    with engine.connect() as server:
        for table in ["sales", *MODELS]:
            query = f"SELECT * FROM shop.{table} ORDER BY 1"
            assert comparable(project.rows(query)) == comparable(server.execute(sa.text(query))), table
