"""The same sales, saved in several ways. Each whole run is compared with that of a clean CSV file of as many bytes."""

import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import yaml

from backfill_assets import sql
from benchmarks.timing import Clock

ROWS = 1_000_000
COLUMNS = {"id": "text", "customer": "text", "status": "text", "amount": "decimal(18,2)", "sold_at": "timestamp"}


@dataclass(frozen=True)
class Saved:
    amount: str = "amount"
    sold_at: str = "sold_at"
    options: str = "FORMAT csv"
    above: str = ""
    below: str = ""
    suffix: str = "csv"
    rows: int = ROWS


WAYS = {
    "A decimal comma": Saved(amount="replace(amount::TEXT, '.', ',')", options="FORMAT csv, DELIMITER ';'"),
    "Dates as 31/01/2025 10:00:00": Saved(sold_at="strftime(sold_at, '%d/%m/%Y %H:%M:%S')"),
    "A title line": Saved(above="Sales in January\n"),
    "One bad value": Saved(below="x,c1,paid,oops,2025-01-05 10:00:00\n"),
    "One short row": Saved(below="x,c1\n"),
    "JSON Lines": Saved(options="FORMAT json", suffix="jsonl", rows=ROWS * 46 // 105),
}


def spellings(work: Path) -> Iterator[tuple[str, str]]:
    clean, size = _run(work, Saved())
    yield f"A clean CSV file of {ROWS:,} rows", _shown(clean, size)
    for what, saved in WAYS.items():
        clock, own = _run(work, saved)
        yield what, f"{_shown(clock, own)}; {clock.cpu_seconds / clean.cpu_seconds:.1f} times the CPU"


def _run(work: Path, saved: Saved) -> tuple[Clock, int]:
    root = work / "runs/spellings"
    shutil.rmtree(root, ignore_errors=True)
    for folder in ("in", "models/mart"):
        (root / folder).mkdir(parents=True)
    source = {"kind": "changes", "path": "in", "key": ["id"], "day": "sold_at", "columns": COLUMNS, "bad_rows": 1}
    settings = {"name": "spellings", "start": "2025-01-01", "sources": {"sales": source}}
    (root / "backfill.yaml").write_text(yaml.safe_dump(settings, sort_keys=False))
    (root / "models/mart/daily.sql").write_text("SELECT day, sum(amount) AS amount FROM staging.sales GROUP BY day")
    file, clock = root / f"in/sales.{saved.suffix}", Clock()
    with sql.connect() as db:
        db.execute(f"""
            CREATE TABLE sales AS
            SELECT 'o' || n AS id, 'c' || n % 9973 AS customer, 'paid' AS status,
                   (hash(n) % 100000 * 0.01)::DECIMAL(18, 2) AS amount,
                   TIMESTAMP '2025-01-01' + to_seconds(n * 31 * 86400 // {saved.rows}) AS sold_at
            FROM range({saved.rows}) t(n);
            COPY (SELECT * REPLACE ({saved.amount} AS amount, {saved.sold_at} AS sold_at) FROM sales)
            TO {sql.literal(file)} ({saved.options})""")
        file.write_text(saved.above + file.read_text() + saved.below)
        command = sys.executable, "-m", "backfill_assets.cli", "--project", root, "--today", "2025-02-01"
        clock.run(*command, "run", env={"BACKFILL_DAGSTER_HISTORY": "off"})
        sql.use_published(db, root / "warehouse.duckdb", "published")
        sides = "FROM memory.sales", f"SELECT {sql.names(COLUMNS)} FROM staging.sales"
        assert not any(
            db.execute(f"{one} EXCEPT ALL {other} LIMIT 1").fetchall() for one, other in (sides, sides[::-1])
        )
    return clock, file.stat().st_size


def _shown(clock: Clock, size: int) -> str:
    return f"{size / 1e6:.0f} MB: {clock.seconds:.1f} s, {clock.cpu_seconds:.1f} s of CPU, {clock.megabytes:,.0f} MB"
