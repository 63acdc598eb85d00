"""The least that a first build takes if every delivery and every day is kept: no checks, ledger, index or Dagster."""

import hashlib
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb

landing, work = Path(os.environ["LANDING"]), Path(os.environ["WORKDIR"])
PARQUET = "FORMAT parquet, PARQUET_VERSION v2, DICTIONARY_SIZE_LIMIT 1000"


def keep(file: Path) -> str:
    content = file.read_bytes()
    with (work / f"original-{file.parent.name}-{file.name}").open("wb") as copy:
        copy.write(content)
        os.fsync(copy.fileno())
    return hashlib.sha256(content).hexdigest()


with ThreadPoolExecutor(4) as pool:
    list(pool.map(keep, landing.rglob("*.csv")))

script = Path(__file__).with_name("recompute.sql").read_text().replace("$fx_factor", "1")
schemas, events, *rest = script.replace("$landing", str(landing).replace("'", "''")).split("\nCREATE TABLE ")
os.chdir(work)
with duckdb.connect(config={"autoinstall_known_extensions": False, "preserve_insertion_order": False}) as db:
    db.execute(f"{schemas} COPY ({events.partition(' AS')[2].strip(';')}) TO 'raw.parquet' ({PARQUET})")
    db.execute("CREATE VIEW raw.order_events AS FROM 'raw.parquet'")
    for statement in rest:
        db.execute(f"CREATE TABLE {statement.partition(';')[0]}")
    for table in ("staging.orders", "mart.orders", "mart.daily_revenue", "mart.daily_customers"):
        db.execute(f"COPY {table} TO '{table}' ({PARQUET}, PARTITION_BY (day))")
