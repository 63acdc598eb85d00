"""Checking the store against the ledger, and the ledger against itself and against what readers open."""

import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from pathlib import Path

import duckdb
import sqlalchemy as sa

from backfill_assets import sql
from backfill_assets.core.days import count, describe, label
from backfill_assets.core.deliveries import Batch
from backfill_assets.core.drafts import offer_to_rebuild
from backfill_assets.core.findings import Finding, finding
from backfill_assets.ledger import batches, inventory, schema, suspects
from backfill_assets.ledger.inventory import StoredFile
from backfill_assets.ledger.releases import StoredRelease
from backfill_assets.store import views
from backfill_assets.store.temporary import temporary_folder
from backfill_assets.workflow import followers
from backfill_assets.workspace import Workspace

_REPAIR = "Run `backfill verify --repair`."
_RESTORE = "Restore the project from a backup."


def verify(ws: Workspace) -> list[Finding]:
    """A failing finding for each damaged thing, or else a passing one, for the ledger, the files and the warehouse."""
    with ws.writing():
        if wrong := list(check_ledger(ws)):
            return wrong
        sound = finding("ledger", "pass", None, (), f"It is whole, with {count(ws.ledger.head()[0], 'release')}.")
        files = inventory.stored_files(ws.ledger)
        if damage := damaged(ws, files):
            known = batches.all_batches(ws.ledger)
            return [sound, *(_report(files[name], what, known) for name, what in damage.items())]
        intact = finding("file", "pass", None, (), f"All hashes match, over {count(len(files), 'stored file')}.")
        return [sound, intact, *_check_warehouse(ws), *_check_iceberg(ws), *_suspects(ws)]


def _suspects(ws: Workspace) -> Iterator[Finding]:
    """Files that are as they were written may still have the wrong rows."""
    for table, days in suspects.live(ws.ledger, "stale").items():
        yield finding("stale", "warn", table, days, offer_to_rebuild(table, days))
    if suspects.live(ws.ledger, "unchecked"):
        message = "Days built in format 1 may be stale. `backfill verify --rebuild`, or the next run, checks them."
        yield finding("stale", "warn", None, (), message)


def damaged(ws: Workspace, files: dict[str, StoredFile]) -> dict[str, str]:
    """What is wrong with each file that is not as it was written."""

    def problem(file: StoredFile) -> str | None:
        try:
            return None if ws.store.is_intact(file.name, file.sha256) else "has changed"
        except FileNotFoundError:
            return "is missing"
        except OSError as error:
            return f"cannot be read ({error.strerror})"

    damage = {}
    with ThreadPoolExecutor(4) as pool:
        for n, (name, what) in enumerate(zip(files, pool.map(problem, files.values()), strict=True)):
            ws.progress("hashing files", n + 1, len(files))
            if what:
                damage[name] = what
    return damage


def check_ledger(ws: Workspace) -> Iterator[Finding]:
    for problem in _ledger_problems(ws):
        yield finding("ledger", "fail", None, (), f"The ledger is damaged: {problem}. {_RESTORE}")


def warehouse_problem(ws: Workspace) -> str | None:
    """How the warehouse file differs from the release that it claims to be. One that is only behind is not damaged."""
    if not followers.warehouse_file(ws).was_written_here():
        return None
    if not ws.warehouse.exists():
        return "is missing"
    with temporary_folder("verify") as folder, ws.engine.connect() as db:
        copy = shutil.copyfile(ws.warehouse, Path(folder, ws.warehouse.name))  # a reader may have locked the file
        try:
            db.execute(f"ATTACH {sql.literal(copy)} AS shown (READ_ONLY)")
            number = sql.value(db, "SELECT max(release) FROM shown.ops.releases")
            if not number or number > ws.ledger.head()[0]:
                return f"shows release {number}, which the ledger does not have"
            for table, versions in StoredRelease(ws.ledger, number).tables.items():
                if not versions:
                    continue
                shown, stored = f"FROM shown.{sql.table(table)}", views.for_readers(ws.store, versions)
                if sql.count_and_digest(db, shown) != sql.count_and_digest(db, stored):
                    return f"has other rows in {table} than release {number} has"
        except duckdb.Error as error:
            return f"cannot be read ({sql.cause(error)})"
    return None


def _check_warehouse(ws: Workspace) -> Iterator[Finding]:
    name = ws.warehouse.name
    if problem := warehouse_problem(ws):
        yield finding("warehouse", "fail", None, (), f"{name} {problem}. {_REPAIR}")
        return
    behind = followers.behind(ws)
    for note in followers.catch_up(ws):
        yield finding("warehouse", "fail", None, (), note)
    if (number := ws.ledger.head()[0]) and ws.warehouse.exists():
        done = "was behind the ledger or had moved, and now shows" if name in behind else "shows"
        yield finding("warehouse", "pass", None, (), f"{name} {done} release {number}.")


def _check_iceberg(ws: Workspace) -> Iterator[Finding]:
    """That it is behind has been said already."""
    if not (lake := followers.iceberg(ws)) or not ws.ledger.head()[0] or lake.name in followers.behind(ws):
        return
    number, problems = lake.damaged()
    for table, problem in problems.items():
        yield finding("iceberg", "fail", table, (), f"In Iceberg, {table} {problem}. {_REPAIR}")
    if not problems:
        yield finding("iceberg", "pass", None, (), f"Every table in Iceberg has the rows of release {number}.")


def _ledger_problems(ws: Workspace) -> Iterator[str]:
    ledger, placed = ws.ledger, schema.placements.c
    if ledger.is_embedded and (verdict := ledger.read(sa.text("PRAGMA integrity_check(1)"))[0][0]) != "ok":
        yield " ".join(verdict.split())
        return
    live = ledger.head()[0]
    if lost := set(range(1, live + 1)).difference(row[0] for row in ledger.read(sa.select(schema.releases.c.number))):
        yield f"release {min(lost)} is missing"
    unknown = sa.select(placed.name, placed.key).where(placed.value.not_in(sa.select(schema.versions.c.id)))
    for table, day in ledger.read(unknown.limit(5)):
        yield f"a published version of {table} for {label(date.fromisoformat(day))} is missing"


def _report(file: StoredFile, what: str, known: dict[int, Batch]) -> Finding:
    if file.kind == "table":
        table, days = file.versions[0].table, list(file.by_day())
        holds = f"{table} for {describe(days)}"
    else:
        first = known[file.batches[0]]
        table, days = f"raw.{first.source}", []
        others = f" and {count(len(file.batches) - 1, 'other batch')}" if file.batches[1:] else ""
        holds = f"{'the original of' if file.kind == 'original' else 'the rows read from'} {first.path}{others}"
    step = "Put that delivery back at its path and run `backfill verify --repair`, or restore this file from a backup."
    message = f"{file.name} {what}. It holds {holds}. {step if file.kind == 'original' else _REPAIR}"
    return finding("file", "fail", table, days, message)
