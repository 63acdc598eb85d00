"""Small things in a dbt project that could give other rows here, or stop the import."""

import pytest

from backfill_assets import sql
from backfill_assets_tests.dbt.conftest import Imported, contents, dbt
from backfill_assets_tests.sandbox import findings

pytestmark = pytest.mark.slow

FILES = {
    "dbt_project.yml": "name: shop\nprofile: shop",
    "profiles.yml": "shop: {target: dev, outputs: {dev: {type: duckdb, path: shop.duckdb}}}",
    "seeds/gaps.csv": "label,a,b\nx,1,2\n,,\nTotal,,99\n",
    "seeds/due.csv": "id,due_on,amount\n1,2025-01-02,1\n2,,10\n3,2031-01-01,100\n4,1999-01-01,1000\n",
    "prices.csv": "id,amount,rate\n1,15,0.04\n",
    "models/sources.yml": """
        sources:
          - name: shop
            tables:
              - {name: events, config: {meta: {external_location: events.parquet}}}
              - {name: prices, config: {meta: {external_location: prices.csv}}}
        models:
          - {name: old, columns: [{name: id, data_tests: [unique]}]}
    """,
    "models/old.sql": "{{ config(enabled=false) }} select 1 as id",
    "models/bills.sql": "{{ config(event_time='due_on') }} select * from {{ ref('due') }}",
    "models/billed.sql": "select sum(amount)::bigint as amount from {{ ref('bills') }}",
    "models/logins.sql": "select id, actor['login'] as login, tags[1] as tag from {{ source('shop', 'events') }}",
    "models/tens.sql": "select amount // 10 as tens, md5(rate::varchar) as hashed from {{ source('shop', 'prices') }}",
    "models/asking.sql": "{% do run_query('select 1') %} select 1 as one",
}


def test_each_table_is_dbts_and_a_row_with_no_day_is_in_no_figure(tmp_path, monkeypatch):
    project = Imported(tmp_path / "shop")
    for path, text in FILES.items():
        project.dbt.write(path, text)
    monkeypatch.chdir(project.dbt.root)
    with sql.connect() as db:
        db.execute("COPY (SELECT '12' AS id, {login: 'ana'} AS actor, ['a'] AS tags) TO 'events.parquet'")
    dbt(project.dbt.root, "build")

    assert any(note.startswith("asking: The SQL depends on what dbt's database") for note in project.init()["notes"])
    project.configure(metrics={"billed": {"model": "main.bills", "value": "sum(amount)", "grain": "month"}})
    assert findings(project.run(), "warn") == {"day_boundary"}
    for table in ("gaps", "bills", "billed", "logins", "tens"):
        ours, theirs = project.root / "warehouse.duckdb", project.dbt.root / "shop.duckdb"
        assert contents(ours, f"main.{table}") == contents(theirs, f"main.{table}")
    assert project.do("why", "billed", "2025-01")["value"] == 1

    project.next_day()
    assert project.run()["status"] == "published"
    assert project.value("SELECT count(*) FROM main.bills") == 4
