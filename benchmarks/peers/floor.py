"""The least that a first build takes with this product's promises: each as one bare statement over the whole year.

It has no ledger, chunks, row lineage, test for exact notation or Dagster, and so could not be used.
"""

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
    # What each delivery says of each day, and the keys that are on two days.
    db.sql("SELECT dt, ordered_at::DATE, sum(hash(*COLUMNS(*))) FROM raw.order_events GROUP BY ALL").fetchall()
    moved = "GROUP BY hash(order_id) HAVING min(ordered_at::DATE) < max(ordered_at::DATE)"
    db.sql(f"SELECT hash(order_id) FROM raw.order_events {moved}").fetchall()
    for statement in rest:
        db.execute(f"CREATE TABLE {statement.partition(';')[0]}")
    for table in ("staging.orders", "mart.orders"):
        db.sql(f"SELECT count(*) - count(DISTINCT hash(order_id)) FROM {table}").fetchall()
    for table in ("staging.orders", "mart.orders", "mart.daily_revenue", "mart.daily_customers"):
        db.sql(f"SELECT day, sum(hash(*COLUMNS(*))) FROM {table} GROUP BY day").fetchall()
        db.execute(f"COPY {table} TO '{table}' ({PARQUET}, PARTITION_BY (day))")
