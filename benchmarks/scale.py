"""How the product alone grows with history, rows, days and models."""

import os
import shutil
import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from datetime import date
from functools import partial
from pathlib import Path
from statistics import median

from backfill_assets import sql
from benchmarks import stages
from benchmarks.dbt_project import dbt_project
from benchmarks.erasure import erasure
from benchmarks.floors import floors
from benchmarks.iceberg import iceberg
from benchmarks.review import review_app
from benchmarks.spellings import spellings
from benchmarks.tenants import tenants
from benchmarks.tenfold import tenfold
from benchmarks.timing import Clock
from benchmarks.tools import Backfill
from benchmarks.ui import click_to_published

RETAIL = Path(__file__).parents[2] / "shared/data"


def scale(work: Path, parts: Iterable[str]) -> Iterator[str]:
    yield "| Measurement | Result |\n| --- | --- |"
    for part in parts:
        yield from (f"| {what} | {result} |" for what, result in PARTS[part](work))


def _growth(work: Path, sizes: Iterable[tuple[int, int]], limit: str | None = None) -> Iterator[tuple[str, str]]:
    for days, per_day in sizes:
        first, day = _build(work, days, per_day, limit)
        size = f"{days:,} days of {per_day:,} orders" + (f", with `memory_limit: {limit}`" if limit else "")
        yield f"{size}: first build; then a new day", f"{first}; {day}"


def _memory_limit(work: Path) -> Iterator[tuple[str, str]]:
    tool = Backfill(work, "scale")
    source = stages.generate(work / "stages/full", 365, 10_000)
    shutil.copytree(source, tool.landing, copy_function=os.link)  # a copy, as `_small_change` adds a file
    tool.last = stages.last_day(source)
    tool.configure(engine={"memory_limit": "300MB"})
    tool.do("first", clock := Clock())
    assert not stages.wrong_days(tool.warehouse, source)
    yield "The year of 10,000 orders a day, with `memory_limit: 300MB`", str(clock)
    yield from _small_change(tool)


def _build(work: Path, days: int, per_day: int, limit: str | None) -> tuple[Clock, Clock]:
    """The first build, of all but three days; and the median of those three, delivered one by one."""
    source = stages.generate(work / f"stages/{days}x{per_day}", days, per_day)
    tool = Backfill(work, "scale")
    shutil.copytree(source, tool.landing, copy_function=os.link)
    if limit:
        tool.configure(engine={"memory_limit": limit})
    newest = sorted((tool.landing / "order_events").iterdir())[-3:]
    for folder in newest:
        folder.rename(tool.folder / folder.name)
    clocks = []
    for folder in (None, *newest):
        if folder:
            (tool.folder / folder.name).rename(folder)
        tool.last = stages.last_day(tool.landing)
        tool.do("day", clock := Clock())
        clocks.append(clock)
    assert not stages.wrong_days(tool.warehouse, source)  # for ten years, the oracle takes five minutes the first time
    return clocks[0], sorted(clocks[1:], key=lambda each: each.seconds)[1]


def _small_change(tool: Backfill) -> Iterator[tuple[str, str]]:
    def size() -> tuple[int, int]:
        with closing(sqlite3.connect(tool.folder / ".backfill/ledger.sqlite")) as ledger:
            tables = ledger.execute("SELECT name FROM sqlite_schema WHERE type = 'table'").fetchall()
            rows = sum(ledger.execute(f"SELECT count(*) FROM {name}").fetchone()[0] for (name,) in tables)
        return sum(file.stat().st_size for file in (tool.folder / ".backfill/store").rglob("*") if file.is_file()), rows

    before = size()
    rows = [f"x{n},x{n},c1,cancelled,1.00,USD,2025-0{n}-10 10:00:00,2025-0{n}-10 11:00:00\n" for n in (2, 5, 9)]
    header = "event_id,order_id,customer_id,status,amount,currency,ordered_at,event_time\n"
    (tool.landing / "order_events/three.csv").write_text(header + "".join(rows))
    tool.do("late", Clock())
    after = size()
    added = f"{(after[0] - before[0]) / 1e6:.2f} MB to {before[0] / 1e6:,.0f}"
    added += f", and {after[1] - before[1]} ledger rows to {before[1]:,}"
    yield "A release that changes 3 days adds", added


def _dashboard(work: Path) -> Iterator[tuple[str, str]]:
    """Each day of the large tables has its own file from the first build, as it would after a year of daily runs."""
    source, tool = stages.generate(work / "stages/full", 365, 10_000), Backfill(work, "scale")
    for release, days in enumerate(range(12, -1, -1), 1):
        tool.deliver(stages.without_last(source, days))
        tool.command(clock := Clock(), "run", with_history=False)
        if release == 7:
            yield "The daily run that first compacts the year", str(clock)
        if release in {1, 7, 13}:
            yield from ((f"Release {release}: {what}", result) for what, result in _queries(tool))
    assert not tool.wrong_days()


def _queries(tool: Backfill) -> Iterator[tuple[str, str]]:
    queries = {
        "mart.daily_revenue": "SELECT date_trunc('month', day), region, sum(revenue_usd) FROM {} GROUP BY ALL",
        "mart.orders": "SELECT region, status, sum(amount_usd) FROM {} WHERE day >= '2025-10-01' GROUP BY ALL",
    }
    with sql.connect() as db:
        db.execute(f"ATTACH {sql.literal(tool.warehouse)} AS warehouse (READ_ONLY)")
        db.execute(f"ATTACH {sql.literal(tool.folder / 'native.duckdb')} AS native")
        for table, query in queries.items():
            db.execute(f"CREATE OR REPLACE TABLE native.copy AS FROM warehouse.{table} ORDER BY day; CHECKPOINT native")
            view, native = (_milliseconds(db, query.format(name)) for name in (f"warehouse.{table}", "native.copy"))
            yield (
                f"a dashboard query on {table}, as published; on a native table",
                f"{view:.1f} ms; {native:.1f} ms",
            )


def _many_models(work: Path) -> Iterator[tuple[str, str]]:
    tool = Backfill(work, "scale")
    tool.deliver(stages.generate(work / "stages/1095x10", 1095, 10))
    for n in range(47):
        upstream = f"mart.m{n - 1}" if n % 5 else "mart.daily_revenue"
        (tool.folder / f"models/mart/m{n}.sql").write_text(
            f"SELECT day, region, sum(orders) + {n} AS orders FROM {upstream} GROUP BY ALL"
        )
    tool.configure(engine={"chunk_days": 365})
    tool.last = date.fromordinal(tool.last.toordinal() - 1)
    tool.do("first", first := Clock())
    tool.last = stages.last_day(tool.landing)
    yield "50 models, 3 years: first build", str(first)
    for command in ("plan", "status"):
        tool.command(clock := Clock(), command)
        yield f"50 models, 3 years, a day pending: `{command}`", str(clock)


def _retail(work: Path) -> Iterator[tuple[str, str]]:
    if not RETAIL.is_dir():
        yield "The retail project", "skipped: its public data is not in ../shared"
        return
    tool = Backfill(work, "scale")
    shutil.rmtree(tool.folder)
    shutil.copytree(RETAIL / "retail-project", tool.folder, copy_function=shutil.copyfile)
    tool.folder.chmod(0o755)
    shutil.copytree(RETAIL / "retail", tool.landing / "invoice_lines", copy_function=shutil.copyfile)
    tool.last = date(2011, 12, 9)
    tool.do("first", clock := Clock())
    yield "The retail project: 374 days, 305 small files", str(clock)


def _milliseconds(db: sql.Connection, query: str) -> float:
    def once() -> float:
        began = time.perf_counter()
        db.execute(query).fetchall()
        return (time.perf_counter() - began) * 1000

    return median(once() for _ in range(21))


PARTS = {
    "dashboard": _dashboard,
    "dbt": dbt_project,
    "erasure": erasure,
    "floors": floors,
    "history": partial(_growth, sizes=[(365, 1000), (3650, 1000)]),
    "iceberg": iceberg,
    "tight": partial(_growth, sizes=[(3650, 1000)], limit="150MB"),
    "rows": partial(_growth, sizes=[(62, 100_000)]),
    "memory": _memory_limit,
    "models": _many_models,
    "retail": _retail,
    "review": review_app,
    "spellings": spellings,
    "tenants": tenants,
    "tenfold": tenfold,
    "ui": click_to_published,
}
