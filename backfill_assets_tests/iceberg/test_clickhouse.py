"""ClickHouse, which shares no code with PyIceberg, reads the orders example. Only SQLite and JSON lead it there."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import date
from decimal import Decimal
from pathlib import Path

import pytest

from backfill_assets import sql
from benchmarks.workload import oracle

pytestmark = pytest.mark.slow

_RUN = "import chdb, sys; [chdb.query(query) for query in sys.argv[1:]]"
"""In a process of its own, as it brings its own copies of the libraries that DuckDB and Arrow load."""


def scan(project, name, tag=None):
    with closing(sqlite3.connect(project.root / "lake/catalog.db")) as catalog:
        found = "SELECT metadata_location FROM iceberg_tables WHERE table_namespace = ? AND table_name = ?"
        file = Path(catalog.execute(found, name.split(".")).fetchone()[0].removeprefix("file://"))
    query = (
        f"SELECT * FROM icebergLocal('{file.parents[1]}', SETTINGS iceberg_metadata_file_path = 'metadata/{file.name}')"
    )
    if not tag:
        return query
    return f"{query} SETTINGS iceberg_snapshot_id = {json.loads(file.read_text())['refs'][tag]['snapshot-id']}"


def copy_out(project, tables, tag=None):
    """A DuckDB file with the rows that ClickHouse reads."""
    folder = project.root.with_name("read")
    folder.mkdir(exist_ok=True)
    (copy := folder / "copy.duckdb").unlink(missing_ok=True)
    queries = [f"{scan(project, name, tag)} INTO OUTFILE '{folder / name}' TRUNCATE FORMAT Parquet" for name in tables]
    subprocess.run([sys.executable, "-c", _RUN, *queries], cwd=folder.parent, check=True)
    with sql.connect(database=str(copy)) as db:
        for name in tables:
            db.execute(f"CREATE SCHEMA IF NOT EXISTS {name.partition('.')[0]}")
            db.execute(f"CREATE TABLE {name} AS FROM read_parquet('{folder / name}')")
    return copy


def test_clickhouse_agrees_with_the_oracle_after_each_kind_of_release(sandbox):
    def check(release, landing):
        with sql.connect(database=str(copy_out(sandbox, ["ops.releases"]))) as db:
            assert sql.value(db, "SELECT release FROM ops.releases WHERE is_live") == release
        for tag in (f"release-{release}", None):
            copy = copy_out(sandbox, oracle.TABLES, tag)
            differences = oracle.differences(landing, copy, date(2025, 1, 1), date(2025, 3, 31))
            assert set(differences.values()) == {(0, 0)}
        with sql.connect(database=str(copy)) as db:
            return db.sql("FROM mart.orders").columns, sql.value(db, "SELECT sum(revenue_usd) FROM mart.daily_revenue")

    sandbox.do("init", sandbox.root)
    sandbox.next_day(100)
    sandbox.configure(publish={"iceberg": {"path": "lake"}})
    sandbox.run()
    landing = sandbox.root / "landing"
    first_landing = shutil.copytree(landing, sandbox.root.with_name("first"))
    columns, revenue = check(1, landing)

    sandbox.write(
        "landing/order_events/late.csv",
        """
        event_id,order_id,customer_id,status,amount,currency,ordered_at,event_time
        late-1,late,c1095,paid,5000.00,USD,2025-01-14 10:00:00,2025-03-30 10:00:00
        late-2,o213,c1095,paid,243.97,USD,2025-02-02 17:41:37,2025-03-30 10:00:00
        """,
    )
    corrected = sandbox.run_and_approve("2025-01-01", "2025-03-31")["release"]
    assert check(corrected, landing) == (columns, revenue + Decimal("5243.97"))

    model = sandbox.root / "models/mart/orders.sql"
    model.write_text(model.read_text().replace("c.region,", "c.region, o.currency,"))
    widened = sandbox.run_and_approve("--kind", "correction")["release"]
    assert set(check(widened, landing)[0]) == {*columns, "currency"}

    restored = sandbox.do("rollback", "--to", 1, "--by", "ana", "--reason", "undo")["release"]
    assert check(restored, first_landing) == (columns, revenue)
