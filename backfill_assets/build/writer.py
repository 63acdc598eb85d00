"""Turning computed rows into versions: write-once Parquet, a file for each large day and one for the rest."""

import json
import re
import secrets
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

from backfill_assets import sql
from backfill_assets.build import fingerprints
from backfill_assets.core.logic import Logic
from backfill_assets.core.versions import Detail, Shape, Version, Versions
from backfill_assets.ledger.database import now
from backfill_assets.store import views
from backfill_assets.store.engine import QueryEngine

_AS_TEXT = re.compile(r"\b(INTERVAL|TIME WITH TIME ZONE)\b(?!\")")
"""Parquet's intervals have no sign and no microseconds, and its times no offset."""
_SMALL_DAY = 5000


@dataclass(frozen=True)
class Output:
    """Rows that have been computed and not yet stored."""

    query: str
    """Selects the columns to store, and each row's partition as `_day`."""
    shape: Shape
    details: Mapping[date, Detail] = field(default_factory=dict)
    in_force: Mapping[date, int] | None = None
    """For a dimension: a digest of the rows in force on each day."""


def new_version(logic: Logic, day: date, inputs: str, content: str, rows: int, shape: Shape, detail: Detail) -> Version:
    return Version(
        secrets.token_hex(8), logic.table, day, logic.version, inputs, content, content, rows,
        json.dumps(shape), json.dumps({key: value for key, value in detail.items() if value}, sort_keys=True), now(),
    )  # fmt: skip


def write(
    engine: QueryEngine,
    logic: Logic,
    output: Output,
    keys: Mapping[date, str],
    earlier: Versions,
    primary_key: Sequence[str],
) -> dict[date, Version]:
    """Store the days in `keys`. A day with the same rows as its `earlier` version shares that one's file."""
    shape, dialect = output.shape, fingerprints.dialect(engine)
    measured = _measure(engine, output, keys, primary_key)
    contents: dict[date, str] = {}
    details: dict[date, Detail] = {}
    unstored = {}
    for day in keys:
        stored, total, _, detail = measured.get(day, (0, None, 0, Detail()))
        contents[day] = fingerprints.fingerprint(dialect, shape, stored, total)
        details[day] = detail | output.details.get(day, Detail())
        if (old := earlier.get(day)) and _content_in(dialect, engine, old) == contents[day]:
            contents[day] = old.content
            if old.detail.get("trace") == detail.get("trace"):
                details[day]["files"] = old.detail.get("files", {})
                continue
        if stored:
            unstored[day] = stored
    for day, files in _store(engine, logic.table, _storable(output.query, shape), unstored).items():
        details[day]["files"] = files

    versions = {}
    for day, key in keys.items():
        rows = measured[day][2] if day in measured else 0
        versions[day] = new_version(logic, day, key, contents[day], rows, shape, details[day])
        if output.in_force is not None:
            seen = fingerprints.fingerprint(dialect, shape, output.in_force[day])
            versions[day] = versions[day]._replace(fingerprint=seen)
    return versions


def _measure(
    engine: QueryEngine, output: Output, days: Collection[date], primary_key: Sequence[str]
) -> dict[date, tuple[int, int | None, int, Detail]]:
    """For each day with rows: how many are stored, their hashes' sum, how many readers see, and what checks need."""
    shape = output.shape
    dimension = shape.layout == "dimension"
    names = [name for name, _ in shape.columns if not (dimension and name == "valid_to")]
    seen = " FILTER (NOT _deleted)" if dimension else ""
    zone = next((name for name in primary_key if name in names), None)
    key = f"{sql.name(zone)}::VARCHAR" if zone else "NULL"
    trace = "NULL" if shape.layout == "model" else f"sum({sql.format_1_hash(['_batch', '_row'])})::VARCHAR"
    measures = {}
    for day, stored, total, rows, low, high, traced, *filled in engine.db.execute(f"""
        SELECT _day, count(*), sum({fingerprints.row_hash(shape)}), count(*){seen}, min({key}), max({key}), {trace},
               {", ".join(f"count({sql.name(name)}){seen}" for name in names)}
        FROM ({output.query}) WHERE _day BETWEEN {sql.literal(min(days))} AND {sql.literal(max(days))}
        GROUP BY _day""").fetchall():
        detail = Detail(nulls={name: rows - n for name, n in zip(names, filled, strict=True) if n < rows})
        if zone and low is not None:
            detail["zone"] = [zone, low, high]
        if traced:
            detail["trace"] = traced
        measures[day] = (stored, total, rows, detail)
    return measures


def content_now(engine: QueryEngine, version: Version) -> str:
    """A version's fingerprint as this DuckDB would make it."""
    return _content_in(fingerprints.dialect(engine), engine, version)


def _content_in(dialect: str, engine: QueryEngine, version: Version) -> str:
    if version.content.startswith(f"{dialect}-"):
        return version.content
    return fingerprints.fingerprint(
        dialect, version.shape, *_total(engine, version, fingerprints.row_hash(version.shape))
    )


def has_content(engine: QueryEngine, version: Version, content: str) -> bool:
    """Whether a version just built has this fingerprint, which may be format 1's."""
    if not fingerprints.is_format_1(content):
        return version.content == content
    total = _total(engine, version, fingerprints.format_1_hash(version.shape))
    return fingerprints.fingerprint(content.partition("-")[0], version.shape, *total) == content


def _total(engine: QueryEngine, version: Version, row_hash: str) -> tuple[object, ...]:
    """How many rows a version's files hold, and the sum of their hashes."""
    if not (scan := views.files_of(engine.store, [version])):
        return 0, None
    # Parquet gives some types back as others, which hash differently.
    rows = _cast(f"FROM {scan}", fingerprints.stored_columns(version.shape))
    return engine.db.execute(f"SELECT count(*), sum({row_hash}) FROM ({rows})").fetchall()[0]


def _storable(query: str, shape: Shape) -> str:
    return _cast(query, {name: _AS_TEXT.sub("VARCHAR", kind) for name, kind in shape.columns if _AS_TEXT.search(kind)})


def _cast(query: str, types: Mapping[str, str]) -> str:
    casts = ", ".join(f"{sql.name(name)}::{kind} AS {sql.name(name)}" for name, kind in types.items())
    return f"SELECT * REPLACE ({casts}) FROM ({query})" if casts else query


def _store(engine: QueryEngine, table: str, query: str, rows: Mapping[date, int]) -> dict[date, dict[str, str]]:
    """Write the days in `rows`, and return each one's files."""
    small = [day for day, n in rows.items() if n < _SMALL_DAY]
    shared = set(small) if len(small) > 1 else set()
    written: dict[Path, Collection[date]] = {}
    if shared:
        path = engine.store.new(f"tables/{table}", views.SHARED)
        engine.db.execute(f"""
            COPY (SELECT * EXCLUDE (_day), {views.first_piece(path.name)} + {sql.ordinal("_day")} AS _piece
                  FROM ({query}) WHERE _day IN ({sql.members(shared, "DATE")}) ORDER BY _day)
            TO {sql.literal(path)} ({sql.PARQUET}, USE_TMP_FILE false)""")
        written[path] = shared
    if own := rows.keys() - shared:
        folder = engine.store.new(f"tables/{table}")
        engine.db.execute(f"""
            COPY (FROM ({query}) WHERE _day IN ({", ".join(map(sql.literal, own))}))
            TO {sql.literal(folder)} ({sql.PARQUET}, PARTITION_BY (_day))""")
        for path in sorted(folder.glob("*/*")):
            written[path] = [date.fromisoformat(path.parent.name.removeprefix("_day="))]
    files: dict[date, dict[str, str]] = {day: {} for day in rows}
    for (name, sha256), days in zip(engine.store.keep(list(written)).items(), written.values(), strict=True):
        for day in days:
            files[day][name] = sha256
    return files
