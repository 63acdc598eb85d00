"""The figures under "What limits scale" in docs/deployment.md: python -m benchmarks.team"""

import os
import resource
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import date
from pathlib import Path

import dagster as dg

from backfill_assets import sql
from backfill_assets.core.days import span
from backfill_assets.defs.instance import open_instance
from backfill_assets.defs.recorder import FinishedRun, get_recorder
from backfill_assets.ledger import versions
from backfill_assets.ledger.database import Ledger, now
from backfill_assets_tests.sandbox import Shop
from backfill_assets_tests.servers import Postgres, execute

YEAR = span(date(2025, 1, 1), date(2025, 12, 31))


@contextmanager
def timed(what):
    wall, cpu = time.monotonic(), time.process_time()
    yield
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    print(
        f"{what}: {time.monotonic() - wall:.1f} s, {time.process_time() - cpu:.1f} s of client CPU, "
        f"peak so far {peak} MB, load {os.getloadavg()[0]:.0f}",
        flush=True,
    )


def ledger_writes(postgres, folder, writers, chunks=200):
    def write(chunk):
        rows = [
            versions.Version(
                f"{chunk}.{day}", "mart.t", day, "l", f"{chunk}.{day}", "f", "c", 1, "s" * 300, "d" * 300, now()
            )
            for day in YEAR[:31]
        ]
        versions.add_versions(ledger, rows)

    with closing(Ledger(folder, postgres.new_database())) as ledger, ThreadPoolExecutor(writers) as pool:  # noqa: SIM117
        with timed(f"{chunks} checkpoints of 31 days, {writers} writers"):
            list(pool.map(write, range(chunks)))


def dagster_events(postgres, folder):
    os.environ["MEASURE_URL"] = url = postgres.new_database()
    key = dg.AssetKey("table")
    events = [dg.AssetMaterialization(key, partition=str(day), metadata={"rows": 1}) for day in YEAR]
    events += [dg.AssetCheckEvaluation(key, name, True, partition=str(day)) for day in YEAR for name in "abcd"]
    size = "SELECT pg_database_size(current_database()) >> 10"
    with open_instance(folder, "MEASURE_URL") as instance:
        [(before,)] = execute(url, size)
        with timed(f"{len(events)} Dagster events: a year of one table with four checks"):
            get_recorder().add_run(instance, FinishedRun("measure", events, "", True, {}, time.time()))
        print(f"They take {execute(url, size)[0][0] - before} kB.")


def one_day(postgres, folder, rows):
    shop = Shop(folder / f"shop-{rows}", today="2025-01-02")
    file = shop.write("landing/orders/day.csv", "")
    with sql.connect() as db:
        db.execute(f"""
            COPY (SELECT 'o' || i AS id, DATE '2025-01-01' AS ordered_on, i % 500 AS amount, 'r' || i % 4 AS region,
                         1 AS version FROM range({rows}) t(i)) TO {sql.literal(file)}""")
    with timed(f"Land, build and check one day of {rows} rows"):
        shop.run()
    os.environ["MEASURE_URL"] = postgres.new_database()
    shop.configure(team={"publish_url_env": "MEASURE_URL"})
    with timed(f"Publish it to PostgreSQL: two keyed tables of {rows} rows"):
        shop.do("team", "sync")


def main():
    os.environ["BACKFILL_DAGSTER_HISTORY"] = "off"
    os.environ.pop("DAGSTER_HOME", None)
    with Postgres() as postgres, tempfile.TemporaryDirectory() as folder:
        for writers in (1, 4):
            ledger_writes(postgres, Path(folder), writers)
        dagster_events(postgres, Path(folder))
        for rows in (100_000, 1_000_000):
            one_day(postgres, Path(folder), rows)


if __name__ == "__main__":
    main()
