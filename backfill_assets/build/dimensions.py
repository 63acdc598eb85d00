"""Dimensions: keyed rows that are each in force from their `valid_from` until the key's next row.

A day's version stores the rows that begin on it. `valid_to` is derived on reading, so a new row rewrites no old file.
"""

from collections.abc import Collection, Iterable
from datetime import date

from backfill_assets import sql
from backfill_assets.build import fingerprints, staging
from backfill_assets.build.writer import Output
from backfill_assets.core.catalog import Catalog
from backfill_assets.core.days import DAY
from backfill_assets.core.logic import Logic
from backfill_assets.core.versions import Shape, Version, Versions
from backfill_assets.store import views
from backfill_assets.store.damage import are_intact
from backfill_assets.store.engine import QueryEngine


def built_before(
    engine: QueryEngine, first: date, logic: Logic, days: Iterable[date], versions: Versions
) -> dict[date, Version]:
    """The versions of all the days before `first`, if `stage` can go on from them. A snapshot needs the one before."""
    assert logic.reading is not None
    earlier = {day: versions.get(day) for day in days if day < first}
    built = {day: version for day, version in earlier.items() if version and staging.can_go_on_from(version, logic)}
    can_go_on = len(built) == len(earlier) and not logic.reading.snapshots
    return built if can_go_on and are_intact(engine.store, built.values()) else {}


def stage(
    engine: QueryEngine,
    logic: Logic,
    source: Catalog,
    slices: staging.Slices,
    linked: Iterable[int],
    start: date,
    earlier: Versions,
) -> Output:
    """A dimension's staging. `slices` has every day of the table that comes after the `earlier` ones."""
    reading = source.reading
    assert reading.valid_from is not None
    details = staging.judge(engine, logic, source, slices, linked, start)
    kind = reading.types[reading.valid_from]
    shown = reading.types | {"valid_from": kind, "valid_to": kind}
    shape = Shape(tuple(shown.items()), "dimension", reading.key, ("_deleted", "_order"))
    begins = sql.name(reading.valid_from)
    order = sql.name(reading.instants(logic.timezone).get(reading.valid_from, reading.valid_from))
    others = [name for name in reading.types if name != "valid_from"]
    engine.db.execute(f"""
        CREATE OR REPLACE TEMP TABLE begun AS
        SELECT _day, {sql.names(others)}, {begins} AS valid_from, _deleted, {order} AS _order, _batch, _row, _landed_at
        FROM judged WHERE _wins""")
    if reading.snapshots:
        for day, unchanged in _keep_changes(engine, shape, [name for name in others if name != reading.valid_from]):
            details[day]["account"]["duplicate"] += unchanged
    rows = "begun"
    if scan := views.files_of(engine.store, earlier.values()):
        columns = ", ".join(f"{sql.name(name)}::{shown[name]} AS {sql.name(name)}" for name in [*others, "valid_from"])
        before = f"SELECT {sql.literal(max(earlier))} AS _day, {columns}, _deleted, _order FROM {scan}"
        rows = f"(FROM begun UNION ALL BY NAME {before})"
    engine.db.execute(f"""
        CREATE OR REPLACE TEMP TABLE dated AS
        {_dated(f"(SELECT * EXCLUDE (_batch, _row, _landed_at) FROM {rows})", shape)}""")
    return Output("FROM begun", shape, details, _in_force(engine, shape, slices, start))


def keep_staged(engine: QueryEngine, table: str, versions: Versions) -> None:
    """Say that `stage` has just made these versions, so that `history` need not read a file for each day."""
    staged = sql.name(f"staged {table}")
    engine.db.execute(f"DROP TABLE IF EXISTS temp.{staged}; ALTER TABLE dated RENAME TO {staged}; DROP TABLE begun")
    engine.copies[staged] = _state(versions)


def history(engine: QueryEngine, table: str, versions: Versions) -> str:
    """A table of all the dimension's rows, with `valid_to`, and with `_until`: when the key's next real row begins.

    Every chunk of every model reads all of it, so it is kept for as long as the versions stay the same.
    """
    staged, state = sql.name(f"staged {table}"), _state(versions)
    copy = "memory.main." + sql.name(f"history of {table}")  # in full, so that lanes find it
    if engine.copies.get(copy) != state:
        shape = next(iter(versions.values())).shape
        query = views.nothing([*shape.columns, ("_until", dict(shape.columns)["valid_from"])])
        kept = f"SELECT {sql.names(dict(shape.columns))}, _until"
        if engine.copies.get(staged) == state:
            query = f"{kept} FROM {staged} WHERE NOT _deleted"
        elif scan := views.files_of(engine.store, versions.values()):
            query = f"{kept} FROM ({_dated(scan, shape)}) WHERE NOT _deleted"
        engine.db.execute(f"CREATE OR REPLACE TABLE {copy} AS {query}")
        engine.copies[copy] = state
    return copy


def last_end(engine: QueryEngine, table: str, versions: Versions, first: date, last: date) -> date | None:
    """The latest day after `first`, and up to `last`, on which one of the dimension's rows ends."""
    within = f"valid_to::DATE > {sql.literal(first)} AND valid_to::DATE <= {sql.literal(last)}"
    ended: date | None = sql.value(
        engine.db, f"SELECT max(valid_to::DATE) FROM {history(engine, table, versions)} WHERE {within}"
    )
    return ended


def cut(table: str, shape: Shape, first: date, last: date, start: date) -> str:
    """What a model sees of a `history` between two days: just what those days' fingerprints cover.

    A key's last row stays visible after a tombstone has ended it, so that ASOF gives one answer in any chunk.
    """
    after = sql.literal(last + DAY)
    seen = [
        f"CASE WHEN valid_to < {after} THEN valid_to END AS valid_to" if name == "valid_to" else sql.name(name)
        for name, _ in shape.columns
    ]
    recent = "true" if first <= start else f"(_until IS NULL OR _until > {sql.literal(first)})"
    return f"SELECT {', '.join(seen)} FROM {table} WHERE valid_from < {after} AND {recent}"


def _state(versions: Versions) -> dict[date, tuple[str, str]]:
    return {day: (version.content, version.shape_json) for day, version in versions.items()}


def _dated(rows: str, shape: Shape) -> str:
    return f"""
        SELECT *, lead(valid_from) OVER later AS valid_to,
               lead(CASE WHEN NOT _deleted THEN valid_from END IGNORE NULLS) OVER later AS _until
        FROM {rows} WINDOW later AS (PARTITION BY {sql.names(shape.key)} ORDER BY _order)"""


def _in_force(engine: QueryEngine, shape: Shape, days: Collection[date], start: date) -> dict[date, int]:
    """Each row's hash is added on its first day and taken off after its last, so a running sum covers each day."""
    ends = f"greatest(_until::DATE + (_until > _until::DATE)::INTEGER, {sql.literal(start + DAY)})"
    steps = dict(
        engine.db.execute(f"""
        WITH hashed AS MATERIALIZED (SELECT _day, _until, {fingerprints.row_hash(shape)}::HUGEINT AS hash FROM dated)
        SELECT greatest(day, {sql.literal(min(days))}), sum(hash) FROM (
            SELECT _day AS day, hash FROM hashed UNION ALL SELECT {ends}, -hash FROM hashed WHERE _until IS NOT NULL)
        GROUP BY 1""").fetchall()
    )
    totals, total = {}, 0
    for day in sorted(days):
        total += steps.get(day, 0)
        totals[day] = total
    return totals


def _keep_changes(engine: QueryEngine, shape: Shape, values: list[str]) -> list[tuple[date, int]]:
    """Reduce snapshots to the rows that changed, and a tombstone for each key that left. Counts the rest by day."""

    def same(names: Iterable[str]) -> str:
        return " AND ".join(f"this.{sql.name(name)} IS NOT DISTINCT FROM other.{sql.name(name)}" for name in names)

    engine.db.execute(f"""
        CREATE OR REPLACE TEMP TABLE snapshots AS
        WITH turns AS (
            SELECT _order, row_number() OVER (ORDER BY _order) AS _turn,
                   lead(struct_pack(d := _day, v := valid_from, o := _order)) OVER (ORDER BY _order) AS _next
            FROM (SELECT DISTINCT _day, valid_from, _order FROM begun)),
        listed AS (FROM begun JOIN turns USING (_order))
        SELECT *, EXISTS (FROM listed other WHERE other._turn = this._turn - 1 AND {same(values)}) AS _unchanged,
               _next IS NOT NULL AND NOT EXISTS (
                   FROM listed other WHERE other._turn = this._turn + 1 AND {same(shape.key)}) AS _leaves
        FROM listed this;
        CREATE OR REPLACE TEMP TABLE begun AS
        SELECT * EXCLUDE (_turn, _next, _unchanged, _leaves) FROM snapshots WHERE NOT _unchanged
        UNION ALL BY NAME
        SELECT {sql.names(shape.key)}, _next.d AS _day, _next.v AS valid_from, _next.o AS _order, true AS _deleted
        FROM snapshots WHERE _leaves""")
    return engine.db.execute("SELECT _day, count(*) FROM snapshots WHERE _unchanged GROUP BY _day").fetchall()
