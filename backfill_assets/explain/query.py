"""Querying any release, or a candidate, as its readers would. A query can change nothing."""

import glob
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, date, datetime, time
from pathlib import Path
from zoneinfo import ZoneInfo

from backfill_assets import sql
from backfill_assets.core.releases import Snapshot
from backfill_assets.errors import UsageError
from backfill_assets.explain import reading_only
from backfill_assets.ledger import backfills, releases
from backfill_assets.ledger.names import release_number
from backfill_assets.ledger.releases import StoredRelease
from backfill_assets.publish import ops
from backfill_assets.publish.former_names import with_former_names
from backfill_assets.store import orphans, views
from backfill_assets.store.temporary import temporary_folder
from backfill_assets.workspace import Workspace

_FORMULA = r"^[=+\-@\t\r]"
_NUMBER = r"[+\-][0-9]+(\.[0-9]+)?"


def choose(
    ws: Workspace, release: str | None = None, as_of: str | None = None, backfill: str | None = None
) -> tuple[Snapshot, StoredRelease]:
    """The tables to query, and the release that they are or were built on."""
    if sum(option is not None for option in (release, as_of, backfill)) > 1:
        raise UsageError("Give only one of --release, --as-of and --backfill.")
    if backfill is not None:
        candidate = backfills.get(ws.ledger, backfill)
        if candidate.change is None:
            raise UsageError(f"{candidate.id} has no candidate yet. Build it: backfill resume {candidate.id}")
        built_on = StoredRelease(ws.ledger, candidate.release or candidate.change.base)
        return releases.snapshot_of(ws.ledger, candidate.change), built_on
    number = ws.ledger.head()[0] if release is None else release_number(ws.ledger, release)
    if as_of is not None and not (number := releases.live_at(ws.ledger, _moment(as_of, ws.settings.timezone))):
        raise UsageError(f"Nothing had been published by {as_of}. `backfill releases` shows when each release was.")
    chosen = StoredRelease(ws.ledger, number)
    return chosen.snapshot, chosen


def run(
    ws: Workspace, text: str, snapshot: Snapshot, release: StoredRelease
) -> tuple[list[str], list[tuple[object, ...]]]:
    """A query's column names and rows."""
    with _reader(ws, text, snapshot, release) as db:
        result = db.execute(text)
        columns, limits = [column[0] for column in result.description], ws.settings.limits
        if len(rows := result.fetchmany(limits.query_rows + 1)) > limits.query_rows:
            raise UsageError(
                f"The query has more rows than the limit of {limits.describe('query_rows')}. "
                "Add a LIMIT, or write the rows to a file with --output."
            )
        return columns, rows


def export(ws: Workspace, text: str, snapshot: Snapshot, release: StoredRelease, path: Path) -> int:
    """Write a query's rows as CSV or Parquet. Returns how many. A query that fails part way leaves `path` as it was."""
    with temporary_folder("query") as folder:
        with _reader(ws, text, snapshot, release, aside := folder / f"rows{path.suffix}") as db:
            db.register("result", db.sql(text))
            described = db.execute("DESCRIBE result").fetchall()
            columns = ", ".join(_cell(name, str(kind), path.suffix) for name, kind, *_ in described)
            rows = sql.value(db, f"COPY (SELECT {columns} FROM result) TO {sql.literal(aside)} (USE_TMP_FILE false)")
        shutil.move(aside, path)
    return int(rows)


@contextmanager
def _reader(
    ws: Workspace, text: str, snapshot: Snapshot, release: StoredRelease, output: Path | None = None
) -> Iterator[sql.Connection]:
    with ws.engine.connect() as db:
        views.create(db, ws.store, with_former_names(ws.project, ws.ledger, ws.today, snapshot, release.number).named)
        ops.create(ws.ledger, db, release, snapshot.recipe)
        ops.create_quarantine(ws.ledger, ws.store, db, snapshot.recipe)
        orphans.create(db, ws.store, snapshot)
        folders = (sql.literal(folder) for root in map(str, ws.store.roots) for folder in (root, glob.escape(root)))
        db.execute(f"""
            SET allowed_directories = [{", ".join(folders)}];
            SET allowed_paths = [{sql.literal(output) if output else ""}];
            SET enable_external_access = false; SET lock_configuration = true""")
        try:
            reading_only.require(db, text)
            yield db
        except sql.mistakes() as error:
            empty = "" if snapshot.tables else " Nothing is published yet: start with `backfill run`."
            raise UsageError(f"The query failed: {sql.cause(error)}{empty}") from None


def _cell(name: str, kind: str, suffix: str) -> str:
    column = sql.name(name)
    if suffix == ".csv" and kind == "VARCHAR":
        # A spreadsheet would run such text as a formula.
        risky = f"regexp_matches({column}, '{_FORMULA}') AND NOT regexp_full_match({column}, '{_NUMBER}')"
        return f"CASE WHEN {risky} THEN '''' || {column} ELSE {column} END AS {column}"
    exact = sql.without_hugeint(kind, "DECIMAL(38, 0)")
    return column if exact == kind else f"{column}::{exact} AS {column}"


def _moment(text: str, timezone: str) -> str:
    """A time as the ledger writes it. A bare date means the end of that day; no offset means the project's zone."""
    try:
        is_date = len(text) <= 10
        moment = datetime.combine(date.fromisoformat(text), time.max) if is_date else datetime.fromisoformat(text)
        moment = moment.replace(tzinfo=moment.tzinfo or ZoneInfo(timezone)).astimezone(UTC)
    except (ValueError, OverflowError):
        raise UsageError(f"{text!r} is not a time. Write it as 2025-03-31 or 2025-03-31T18:00.") from None
    return moment.isoformat(timespec="microseconds")
