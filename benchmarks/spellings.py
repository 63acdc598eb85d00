"""The same sales, saved in several ways. Each whole run is compared with that of a clean CSV file of as many bytes."""

import shutil
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import fastexcel
import xlsxwriter
import yaml

from backfill_assets import sql
from backfill_assets.core.reading import Reading
from backfill_assets.landing import paths
from backfill_assets.landing.formats.reader import read
from backfill_assets.landing.formats.table import DeliveredFile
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
    "A JSON document": Saved(options="FORMAT json, ARRAY true", suffix="json", rows=ROWS * 46 // 107),
}
WORKBOOK = Saved(suffix="xlsx", rows=ROWS // 5)


def spellings(work: Path) -> Iterator[tuple[str, str]]:
    clean, size = _run(work, Saved())
    yield f"A clean CSV file of {ROWS:,} rows", _shown(clean, size)
    for what, saved in WAYS.items():
        clock, own = _run(work, saved)
        yield what, f"{_shown(clock, own)}; {clock.cpu_seconds / clean.cpu_seconds:.1f} times the CPU"
    yield f"A workbook of {WORKBOOK.rows:,} rows", _shown(*_run(work, WORKBOOK))
    yield "Reading that workbook, and nothing more", _beside_bare_read(work / "runs/spellings/in/sales.xlsx")


def _beside_bare_read(file: Path) -> str:
    """fastexcel was the fastest of the libraries. Both reads end with typed columns in memory."""
    delivery = DeliveredFile(1, file, file.name, paths.facts(file.name, ""))
    ours, bare = [], []
    with sql.connect() as db:
        for _ in range(3):
            began = time.process_time()
            assert not read(db, [delivery], Reading(kind="extracts", columns=COLUMNS), "UTC")
            between = time.process_time()
            rows = fastexcel.read_excel(file).load_sheet(0).to_arrow().num_rows
            ours.append(between - began)
            bare.append(time.process_time() - between)
            assert rows == sql.value(db, "SELECT count(*) FROM incoming")
    return f"{min(ours):.1f} s of CPU; {min(ours) / min(bare):.1f} times fastexcel's bare read ({min(bare):.1f} s)"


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
            FROM range({saved.rows}) t(n)""")
        (_save_workbook if saved.suffix == "xlsx" else _save_text)(db, saved, file)
        command = sys.executable, "-m", "backfill_assets.cli", "--project", root, "--today", "2025-02-01"
        clock.run(*command, "run", env={"BACKFILL_DAGSTER_HISTORY": "off"})
        sql.use_published(db, root / "warehouse.duckdb", "published")
        sides = "FROM memory.sales", f"SELECT {sql.names(COLUMNS)} FROM staging.sales"
        assert not any(
            db.execute(f"{one} EXCEPT ALL {other} LIMIT 1").fetchall() for one, other in (sides, sides[::-1])
        )
    return clock, file.stat().st_size


def _save_text(db: sql.Connection, saved: Saved, file: Path) -> None:
    db.execute(f"""
        COPY (SELECT * REPLACE ({saved.amount} AS amount, {saved.sold_at} AS sold_at) FROM sales)
        TO {sql.literal(file)} ({saved.options})""")
    file.write_text(saved.above + file.read_text() + saved.below)


def _save_workbook(db: sql.Connection, saved: Saved, file: Path) -> None:
    """With shared strings and serial dates, as Excel saves it."""
    with xlsxwriter.Workbook(file, {"default_date_format": "yyyy-mm-dd hh:mm:ss"}) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([list(COLUMNS), *db.execute("FROM sales").fetchall()]):
            sheet.write_row(number, 0, row)


def _shown(clock: Clock, size: int) -> str:
    return f"{size / 1e6:.0f} MB: {clock.seconds:.1f} s, {clock.cpu_seconds:.1f} s of CPU, {clock.megabytes:,.0f} MB"
