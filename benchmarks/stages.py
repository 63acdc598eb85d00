"""The landing folder as each job finds it, and what the tables must then hold."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable
from datetime import date, timedelta
from pathlib import Path

from backfill_assets import sql
from benchmarks.workload import oracle

FIRST = date(2025, 1, 1)
RESTATED = date(2025, 6, 1), date(2025, 6, 30)
LATE_DAYS = date(2025, 2, 10), date(2025, 5, 15), date(2025, 9, 20)
COMPARED = {  # the peers build no churn column
    "staging.orders": "day, order_id, customer_id, status, amount::DECIMAL(18, 2), currency",
    "mart.orders": "day, order_id, customer_id, status, region, amount_usd::DECIMAL(18, 2)",
    "mart.daily_revenue": "day, region, orders, paid_orders, revenue_usd::DECIMAL(18, 2), refunds_usd::DECIMAL(18, 2)",
    "mart.daily_customers": "day, active_customers::BIGINT",
}


def generate(folder: Path, days: int, orders_per_day: int) -> Path:
    if not folder.exists():
        script, partial = Path(__file__).parent / "workload/generate.py", folder.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        subprocess.run(
            [sys.executable, script, partial, f"--days={days}", f"--orders-per-day={orders_per_day}"], check=True
        )
        partial.rename(folder)
    return folder


def prepare(work: Path) -> dict[str, Path]:
    """Each stage builds on the one before: base (364 days), full, restated (June again), late (one more file)."""
    stages = {name: work / "stages" / name for name in ("base", "full", "restated", "late")}
    generate(stages["full"], 365, 10_000)
    _derive(stages["base"], stages["full"], _hold_back)
    _derive(stages["restated"], stages["full"], _restate)
    _derive(stages["late"], stages["restated"], _add_late)
    return stages


def without_last(source: Path, days: int) -> Path:
    """A landing folder as it was some days earlier."""
    if not days:
        return source
    return _derive(source.with_name(f"{source.name}-{days}"), without_last(source, days - 1), _hold_back)


def final_orders(work: Path) -> Path:
    """Two months in which each order is delivered once, on its own day, and never changes."""
    return _derive(work / "stages/final", generate(work / "stages/62x10000", 62, 10_000), _keep_final)


def _derive(stage: Path, source: Path, change: Callable[[Path, Path], None]) -> Path:
    if not stage.exists():
        partial = stage.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        shutil.copytree(source, partial, copy_function=os.link)
        change(source, partial)
        partial.rename(stage)
    return stage


def last_day(stage: Path) -> date:
    return date.fromisoformat(max((stage / "order_events").iterdir()).name.removeprefix("dt="))


def wrong_days(warehouse: Path, stage: Path, tables: Iterable[str] = COMPARED) -> dict[str, int]:
    """For each table that differs from the oracle's, on how many days it does."""
    kept = stage.with_suffix(".truth.json")
    if not kept.exists():
        with sql.connect() as db:
            db.execute(oracle.EXPECTED.format(landing=str(stage).replace("'", "''"), first=FIRST, last=last_day(stage)))
            kept.write_text(json.dumps({table: _digests(db, table.replace(".", "_"), table) for table in COMPARED}))
    truth = json.loads(kept.read_text())
    with sql.connect() as db:
        db.execute(f"ATTACH {sql.literal(warehouse)} AS warehouse (READ_ONLY); USE warehouse")
        found = {table: _digests(db, table, table) for table in tables}
    wrong = {table: {day for day, _ in truth[table].items() ^ found[table].items()} for table in found}
    return {table: len(days) for table, days in wrong.items() if days}


def _digests(db: sql.Connection, name: str, table: str) -> dict[str, str]:
    query = f"SELECT day::TEXT, count(*) || ':' || sum(hash(hash({COMPARED[table]}))) FROM {name} GROUP BY day"
    return dict(db.execute(query).fetchall())


def _events(stage: Path, days: list[date]) -> str:
    files = [file for day in days for file in stage.glob(f"order_events/dt={day}/*.csv")]
    return f"read_csv({sql.files(files)}, hive_partitioning = false, types = {{amount: 'DECIMAL(18,2)'}})"


def _hold_back(_: Path, stage: Path) -> None:
    shutil.rmtree(stage / f"order_events/dt={last_day(stage)}")


def _keep_final(source: Path, stage: Path) -> None:
    days = [FIRST + timedelta(n) for n in range((last_day(source) - FIRST).days + 1)]
    shutil.rmtree(stage / "order_events")
    with sql.connect() as db:
        db.execute(f"""
            COPY (SELECT *, ordered_at::DATE AS dt FROM {_events(source, days)}
                  QUALIFY row_number() OVER (PARTITION BY order_id ORDER BY event_time DESC) = 1)
            TO {sql.literal(stage / "order_events")} (FORMAT csv, PARTITION_BY dt)""")


def _restate(source: Path, stage: Path) -> None:
    """EUR amounts rise by 1, and one order in 50 was never paid. Events also delivered in May or July stay."""
    first, last = RESTATED
    around = [day + timedelta(n) for day, steps in ((first, range(-10, 0)), (last, range(1, 11))) for n in steps]
    with sql.connect() as db:
        db.execute(f"CREATE TABLE elsewhere AS SELECT event_id FROM {_events(source, around)}")
        for day in (first + timedelta(n) for n in range((last - first).days + 1)):
            folder = stage / f"order_events/dt={day}"
            shutil.rmtree(folder)
            folder.mkdir()
            db.execute(f"""
                COPY (SELECT * EXCLUDE (fix) REPLACE (
                          amount + (fix AND currency = 'EUR')::INT AS amount,
                          if(fix AND status = 'paid' AND order_id[2:]::INT % 50 = 0, 'cancelled', status) AS status)
                      FROM (SELECT *, event_id NOT IN (FROM elsewhere) AS fix FROM {_events(source, [day])}))
                TO {sql.literal(folder / "events_0.csv")}""")


def _add_late(source: Path, stage: Path) -> None:
    """On each of three old days, 100 refunds and 100 cancellations. Ten orders move from the second to the first."""
    last, days = last_day(stage), ", ".join(map(sql.literal, LATE_DAYS))
    with sql.connect() as db:
        db.execute(f"""
            COPY (SELECT 'late' || event_id AS event_id, order_id, customer_id,
                         if(n % 2 = 0, 'refunded', 'cancelled') AS status,
                         amount, currency,
                         if(ordered_at::DATE = '{LATE_DAYS[1]}' AND n <= 10,
                            DATE '{LATE_DAYS[0]}' + ordered_at::TIME, ordered_at) AS ordered_at,
                         TIMESTAMP '{last} 23:59:59' AS event_time
                  FROM (SELECT *, row_number() OVER (PARTITION BY ordered_at::DATE ORDER BY order_id) AS n
                        FROM (SELECT DISTINCT * FROM {_events(source, list(LATE_DAYS))}
                              WHERE status = 'paid' AND ordered_at::DATE IN ({days})))
                  WHERE n <= 200)
            TO {sql.literal(stage / f"order_events/dt={last}/late.csv")}""")
