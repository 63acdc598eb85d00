"""The `ops` tables: the ledger, as readers can query it beside their own tables."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import date
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from pydantic_core import from_json, to_json

from backfill_assets import sql
from backfill_assets.core.catalog import raw_logic
from backfill_assets.core.days import UNPARTITIONED
from backfill_assets.core.deliveries import batch_of
from backfill_assets.core.recipes import Recipe
from backfill_assets.ledger import backfills, batches, events, schema
from backfill_assets.ledger.database import Ledger
from backfill_assets.ledger.releases import StoredRelease
from backfill_assets.store import views
from backfill_assets.store.files import Store
from backfill_assets.store.temporary import temporary_folder

Placed = list[tuple[str, date, int]]
"""Tables and days, each with the release that placed its version."""
EARLIER = sql.name("earlier file")  # a name that no schema can have
COLUMNS = {
    "backfill_runs": """backfill TEXT, status TEXT, kind TEXT, first_day DATE, last_day DATE, from_date DATE,
        reason TEXT, requested_by TEXT, requested_at TIMESTAMPTZ, changed_days INTEGER, changed_tables TEXT[],
        waits_for TEXT[], approved_by TEXT[], redefines TEXT[], release INTEGER, seconds DOUBLE, launch TEXT""",
    "releases": """release INTEGER, published_at TIMESTAMPTZ, is_live BOOLEAN, names TEXT[], backfill TEXT, kind TEXT,
        reason TEXT, requested_by TEXT, approved_by TEXT[], restores INTEGER, git_revision TEXT""",
    "partitions": """table_name TEXT, day DATE, rows BIGINT, data_version TEXT, code_version TEXT, batches INTEGER[],
        built_at TIMESTAMPTZ, release INTEGER, backfill TEXT""",
    "incomplete_days": "day DATE",
    "logic": "code_version TEXT, table_name TEXT, file TEXT, text TEXT",
    "figures": """metric TEXT, period TEXT, first_day DATE, last_day DATE, segment TEXT, value DECIMAL(38,10),
        since_release INTEGER, until_release INTEGER""",
    "definitions": """metric TEXT, release INTEGER, backfill TEXT, from_date DATE, reason TEXT, approved_by TEXT[],
        is_undone BOOLEAN""",
    "audit_log": """id INTEGER, logged_at TIMESTAMPTZ, action TEXT, actor TEXT, backfill TEXT, release INTEGER,
        subject TEXT, note TEXT, actor_issuer TEXT, actor_subject TEXT""",
    "freezes": "subject TEXT, frozen_at TIMESTAMPTZ, frozen_by TEXT, reason TEXT, release INTEGER",
    "batches": """batch INTEGER, source TEXT, path TEXT, sha256 TEXT, size BIGINT, landed_at TIMESTAMPTZ,
        repeats INTEGER, reasserts INTEGER""",
}
METRIC_HISTORY = """
    SELECT r.release, r.published_at, r.is_live, f.metric, f.period, f.first_day, f.last_day, f.segment, f.value,
           f.since_release
    FROM ops.figures f JOIN ops.releases r
      ON f.since_release <= r.release AND r.release < coalesce(f.until_release, r.release + 1)"""


def create(
    ledger: Ledger,
    db: sql.Connection,
    release: StoredRelease,
    shown: Recipe,
    *,
    as_live: bool = False,
    earlier: int = 0,
    with_partitions: bool = True,
) -> None:
    """Create the `ops` schema in a database. `ops.partitions` describes `release`; the rest is the whole ledger.

    `shown` is the recipe of the tables beside it: the release's, or a candidate's.
    With `as_live`, a release that is published meanwhile stays out of `ops.releases`, as its tables are not there.
    `earlier` is the release of a database attached as `EARLIER`, whose unchanged partitions are copied.
    Without `with_partitions`, that table is left empty, for `fill_partitions`.
    """
    db.execute("CREATE SCHEMA IF NOT EXISTS ops")
    placed = release.placed_since(earlier) if with_partitions else []
    with temporary_folder("ops") as folder:
        for table, rows in _rows(ledger, release, shown, placed).items():
            db.execute(f"CREATE TABLE ops.{table} AS FROM {_scan(table, rows, folder)}")
        _create_figures(ledger, db, Path(folder, "figures"))
    if earlier:
        ended = sql.literal(",".join(f"{table} {day}" for table, day in release.ended_since(earlier)))
        db.execute(f"""
            INSERT INTO ops.partitions FROM {EARLIER}.ops.partitions
            WHERE table_name || ' ' || coalesce(day, '{UNPARTITIONED}') NOT IN (SELECT unnest(split({ended}, ',')))""")
    if as_live:
        db.execute(f"DELETE FROM ops.releases WHERE release > {release.number}")
        db.execute(f"UPDATE ops.releases SET is_live = (release = {release.number})")
    db.execute(f"CREATE VIEW ops.metric_history AS {METRIC_HISTORY}")


def fill_partitions(db: sql.Connection, release: StoredRelease, placed: Placed, made_by: Mapping[int, str]) -> None:
    """Have `ops.partitions` describe just these days of a release. `made_by` has each release's backfill."""
    with temporary_folder("ops") as folder:
        scan = _scan("partitions", _partitions(release, placed, made_by), folder)
        db.execute(f"CREATE OR REPLACE TABLE ops.partitions AS FROM {scan}")


def create_quarantine(ledger: Ledger, store: Store, db: sql.Connection, recipe: Recipe) -> None:
    """`quarantine.NAME`: the bad rows of each source that allows some."""
    for logic in raw_logic(recipe.logic):
        if logic.reading and logic.reading.bad_rows != "0":
            files = {
                contents.quarantine["file"]
                for contents in batches.contents_of(ledger, logic.version).values()
                if contents.quarantine
            }
            empty = [
                ("_batch", "INTEGER"),
                ("line", "BIGINT"),
                *((name, "VARCHAR") for name in ("column_name", "value", "reason")),
                ("record", "JSON"),
            ]
            query = f"FROM {sql.parquet(store.paths(sorted(files)))}" if files else views.nothing(empty)
            views.define(db, f"quarantine.{logic.source}", query)


def _scan(table: str, rows: Iterable[dict[str, Any]], folder: Path) -> str:
    (file := folder / table).write_bytes(to_json(list(rows)))
    types = dict(column.split() for column in " ".join(COLUMNS[table].split()).split(", "))
    columns = ", ".join(f"{sql.literal(name)}: {sql.literal(kind)}" for name, kind in types.items())
    return f"read_json({sql.files([file])}, format = 'array', columns = {{{columns}}})"


def _rows(ledger: Ledger, release: StoredRelease, shown: Recipe, placed: Placed) -> dict[str, Iterable[dict[str, Any]]]:
    runs = backfills.headlines(ledger)
    published = {run["release"]: run for run in runs if run["release"]}
    releases = list(_releases(ledger, published))
    return {
        "backfill_runs": runs,
        "releases": releases,
        "partitions": _partitions(release, placed, {number: run["backfill"] for number, run in published.items()}),
        "incomplete_days": ({"day": day} for day in sorted(shown.incomplete)),
        "logic": _logic(ledger),
        "definitions": _definitions(releases),
        "audit_log": (
            {
                **event._asdict(),
                "logged_at": event.at,
                "actor": event.by,
                "actor_issuer": event.identity and event.identity.issuer,
                "actor_subject": event.identity and event.identity.subject,
                "backfill": event.backfill and f"b{event.backfill}",
                "data": None,
            }
            for event in events.log(ledger)
        ),
        "freezes": (
            {
                "subject": name,
                "frozen_at": event.at,
                "frozen_by": event.by,
                "reason": event.note,
                "release": event.release,
            }
            for name, event in events.decisions(ledger).frozen.items()
        ),
        "batches": ({**batch._asdict(), "batch": id} for id, batch in batches.all_batches(ledger).items()),
    }


def _releases(ledger: Ledger, published: dict[int, dict[str, Any]]) -> Iterator[dict[str, Any]]:
    names = events.release_names(ledger)
    for number, _, published_at, body in ledger.read(sa.select(schema.releases).order_by("number")):
        if number in published:
            summary = from_json(body)
            yield published[number] | {
                "published_at": published_at,
                "is_live": number == max(published),
                "names": [name for name, named in names.items() if named == number],
                "restores": summary.get("restores"),
                "git_revision": summary.get("revision"),
            }


def _definitions(releases: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """A release stands if the live one descends from it. A rollback descends from the release that it restores."""
    standing = {len(releases)}
    for release in reversed(releases):
        if release["release"] in standing:
            standing.add(release["restores"] or release["release"] - 1)
    for release in releases:
        yield from (
            release | {"metric": name, "is_undone": release["release"] not in standing} for name in release["redefines"]
        )


def _partitions(release: StoredRelease, placed: Placed, made_by: Mapping[int, str]) -> Iterator[dict[str, Any]]:
    for table, day, since in placed:
        version = release.tables[table][day]
        yield {
            "table_name": table,
            "day": None if day == UNPARTITIONED else day,
            "rows": version.rows,
            "data_version": version.fingerprint,
            "code_version": version.logic,
            "batches": sorted(set(map(batch_of, version.detail.get("slices", ())))),
            "built_at": version.built_at,
            "release": since,
            "backfill": made_by[since],
        }


def _logic(ledger: Ledger) -> Iterator[dict[str, Any]]:
    """What each code version is: a model's code, or a source's settings as JSON."""
    for version, body in ledger.read(sa.select(schema.logic)):
        logic = from_json(body)
        yield {
            "code_version": version,
            "table_name": logic["table"],
            "file": logic.get("file", "backfill.yaml"),
            "text": logic.get("text") or to_json(logic.get("reading")).decode(),
        }


def _create_figures(ledger: Ledger, db: sql.Connection, file: Path) -> None:
    """DuckDB unpacks the ledger's JSON: a row for each period and tenant of all history is slow to make in Python."""
    periods = [
        b'{"entry": %b, "body": %b}\n' % (to_json(entry), text.encode())
        for *entry, text in ledger.read(sa.select(schema.figures))
    ]
    file.write_bytes(b"".join(periods))
    columns = """{entry: 'TEXT[]', body: 'STRUCT("first" DATE, "last" DATE, "values" TEXT[][])'}"""
    segment = "[coalesce(nullif(part, ''), '(null)') FOR part IN figure[1]::JSON::TEXT[]]"
    room = max([1 << 24, *map(len, periods)])
    db.execute(f"""
        CREATE TABLE ops.figures ({COLUMNS["figures"]});
        INSERT INTO ops.figures
        SELECT entry[1], entry[2], first_day, if(first_day IS NULL, NULL, last_day),
               nullif(array_to_string({segment}, ', '), ''), figure[2],
               entry[3], nullif(entry[4]::INTEGER, {schema.OPEN})
        FROM (SELECT entry, nullif(body."first", {sql.literal(UNPARTITIONED)}) AS first_day, body."last" AS last_day,
                     unnest(body."values") AS figure
              FROM read_json({sql.files([file])}, format = 'newline_delimited', columns = {columns},
                             maximum_object_size = {room}))""")
