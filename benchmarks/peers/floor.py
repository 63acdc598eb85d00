"""The least that a first build takes with this product's promises: each as one bare statement over the whole year.

It has no ledger, row numbers, checkpoints, window probe or Dagster, and so could not be used.
"""

import hashlib
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb

landing, work = Path(os.environ["LANDING"]), Path(os.environ["WORKDIR"])
MODELS = Path(__file__).parents[1] / "workload/project/models/mart"
PARQUET = "FORMAT parquet, PARQUET_VERSION v2, DICTIONARY_SIZE_LIMIT 1000"
SOURCES = f"""
    CREATE SCHEMA raw; CREATE SCHEMA staging; CREATE SCHEMA mart;
    CREATE TABLE staging.customers AS FROM 'landing/customers/customers.csv';
    CREATE TABLE staging.fx_rates AS
    FROM read_csv('landing/fx_rates/fx_rates.csv', types = {{usd_rate: 'DECIMAL(18,6)'}});
    COPY (SELECT file_index AS batch, * REPLACE (
              if(regexp_full_match(amount, '-?\\d+(\\.\\d\\d?)?'), amount::DECIMAL(18, 2), NULL) AS amount,
              if(ordered_at LIKE '____-__-__ __:__:__', ordered_at::TIMESTAMP, NULL) AS ordered_at,
              if(event_time LIKE '____-__-__ __:__:__', event_time::TIMESTAMP, NULL) AS event_time)
          FROM read_csv('landing/order_events/*/*.csv', all_varchar = true, hive_partitioning = false))
    TO 'raw.parquet' ({PARQUET});
    CREATE VIEW raw.orders AS SELECT ordered_at::DATE AS day, * FROM 'raw.parquet';
    CREATE TABLE staging.orders AS FROM raw.orders
    QUALIFY row_number() OVER (PARTITION BY order_id ORDER BY event_time DESC, batch DESC) = 1;
    CREATE TABLE days AS SELECT DISTINCT day FROM staging.orders"""


def keep(file: Path) -> str:
    with file.open("rb") as kept:
        os.fsync(kept.fileno())
        return hashlib.file_digest(kept, "sha256").hexdigest()


def copy(file: Path) -> str:
    (kept := work / f"original-{file.parent.name}-{file.name}").write_bytes(file.read_bytes())
    return keep(kept)


os.chdir(work)
Path("landing").symlink_to(landing)
settings = {"autoinstall_known_extensions": False, "preserve_insertion_order": False, "memory_limit": "2GB"}
with ThreadPoolExecutor(4) as pool, duckdb.connect(config=settings) as db:
    list(pool.map(copy, landing.rglob("*.csv")))
    db.execute(SOURCES)
    # What each delivery says of each day, and the keys that are on two days.
    db.sql("SELECT batch, day, sum(hash(*COLUMNS(*))) FROM raw.orders GROUP BY ALL").fetchall()
    db.sql("SELECT hash(order_id) FROM raw.orders GROUP BY 1 HAVING min(day) < max(day)").fetchall()
    for model in ("orders", "daily_revenue", "daily_customers"):
        db.execute(f"CREATE TABLE mart.{model} AS {(MODELS / f'{model}.sql').read_text()}")
    for table in ("staging.orders", "mart.orders"):
        db.sql(f"SELECT count(*) - count(DISTINCT hash(order_id)) FROM {table}").fetchall()
    for table in ("staging.orders", "mart.orders", "mart.daily_revenue", "mart.daily_customers"):
        db.sql(f"SELECT day, sum(hash(*COLUMNS(*))) FROM {table} GROUP BY day").fetchall()
        db.execute(f"COPY {table} TO '{table}.parquet' ({PARQUET}{', PARTITION_BY (day)' * table.endswith('orders')})")
    list(pool.map(keep, filter(Path.is_file, work.rglob("*.parquet"))))
