"""Each input that can grow, at a usual size and at ten times that. CPU seconds hold up on a machine that is shared."""

import csv
import json
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date, timedelta
from pathlib import Path

import openpyxl
import yaml

from backfill_assets import sql
from benchmarks.timing import Clock

TODAY = date(2026, 1, 1)


@dataclass(frozen=True)
class Job:
    rows: int = 1
    """In each file."""
    files: int = 1
    days: int = 1
    columns: int = 3
    models: int = 1
    saved_as: str = "csv"


USUAL = {
    "Rows in a CSV file": ("rows", Job(rows=300_000, days=10)),
    "Rows in a Windows-1252 CSV file with local dates": ("rows", Job(rows=50_000, days=10, saved_as="local.csv")),
    "Rows in a JSON Lines file": ("rows", Job(rows=50_000, days=10, saved_as="jsonl")),
    "Rows in a JSON document": ("rows", Job(rows=50_000, days=10, saved_as="json")),
    "Rows in a workbook": ("rows", Job(rows=10_000, days=10, saved_as="xlsx")),
    "Columns": ("columns", Job(rows=10_000, columns=50)),
    "Files": ("files", Job(rows=10, files=400, days=10)),
    "Days": ("days", Job(rows=10_000, days=730)),
    "Models": ("models", Job(rows=1_000, days=30, models=20)),
}


def tenfold(work: Path) -> Iterator[tuple[str, str]]:
    least = _first_run(work, Job())
    yield "One row: what every run costs", _shown(least)
    for what, (size, job) in USUAL.items():
        n = getattr(job, size)
        usual, large = _first_run(work, job), _first_run(work, replace(job, **{size: 10 * n}))
        growth = f"{large.cpu_seconds / usual.cpu_seconds:.1f} and {large.megabytes / usual.megabytes:.1f} times"
        yield f"{what}: {n:,}; {10 * n:,}", f"{_shown(usual)}; {_shown(large)}; {growth}"
        assert large.cpu_seconds <= 10 * usual.cpu_seconds and large.megabytes <= 10 * usual.megabytes, what


def _first_run(work: Path, job: Job) -> Clock:
    root = work / "runs/tenfold"
    shutil.rmtree(root, ignore_errors=True)
    _write_project(root, job)
    clock, command = Clock(), (sys.executable, "-m", "backfill_assets.cli", "--project", root, "--today", TODAY)
    clock.run(*command, "run", env={"BACKFILL_DAGSTER_HISTORY": "off"})
    with sql.connect() as db:
        sql.use_published(db, root / "warehouse.duckdb", "published")
        assert sql.value(db, f"SELECT sum(amount) FROM mart.m{job.models - 1}") == 2 * job.rows * job.files
    return clock


def _write_project(root: Path, job: Job) -> None:
    columns = {"id": "bigint", "sold_on": "date", "amount": "decimal(18,2)"}
    columns |= {f"note_{n}": "text" for n in range(max(job.columns - 3, 1))}
    source = {"kind": "changes", "path": "in", "key": ["id"], "day": "sold_on", "columns": columns}
    for folder in ("in", "models/mart"):
        (root / folder).mkdir(parents=True)
    settings = {"name": "tenfold", "start": TODAY - timedelta(job.days), "sources": {"sales": source}}
    (root / "backfill.yaml").write_text(yaml.safe_dump(settings, sort_keys=False))
    for n in range(job.models):
        upstream = f"mart.m{n - 1}" if n % 5 else "staging.sales"
        (root / f"models/mart/m{n}.sql").write_text(f"SELECT day, sum(amount) AS amount FROM {upstream} GROUP BY day")
    spelling = "%d.%m.%Y" if job.saved_as == "local.csv" else "%Y-%m-%d"
    days, notes = [f"{TODAY - timedelta(n + 1):{spelling}}" for n in range(job.days)], ["Zoë"] * (len(columns) - 3)
    for file in range(job.files):
        rows = ([id, days[id % job.days], 2, *notes] for id in range(file * job.rows, (file + 1) * job.rows))
        _save(root / f"in/{file}.{job.saved_as}", list(columns), rows)


def _save(file: Path, header: list[str], rows: Iterator[list[object]]) -> None:
    if file.suffix == ".xlsx":
        book = openpyxl.Workbook(write_only=True)
        sheet = book.create_sheet()
        for row in (header, *rows):
            sheet.append(row)
        book.save(file)
    elif file.suffix == ".csv":
        with file.open("w", encoding="cp1252" if "local" in file.name else "utf-8", newline="") as stream:
            csv.writer(stream).writerows([header, *rows])
    else:
        lines = (json.dumps(dict(zip(header, row, strict=True))) for row in rows)
        file.write_text("\n".join(lines) if file.suffix == ".jsonl" else f"[{','.join(lines)}]")


def _shown(clock: Clock) -> str:
    return f"{clock.cpu_seconds:.1f} s, {clock.megabytes:,.0f} MB"
