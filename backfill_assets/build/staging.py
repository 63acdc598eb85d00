"""A source's tables: raw, which is its admitted rows, and staging, which is the rows that win."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date

from backfill_assets import sql
from backfill_assets.build import changes, fingerprints
from backfill_assets.build.writer import Output, new_version
from backfill_assets.core import extracts
from backfill_assets.core.catalog import Catalog
from backfill_assets.core.days import UNPARTITIONED
from backfill_assets.core.deliveries import Slice, ids_of
from backfill_assets.core.logic import Logic
from backfill_assets.core.values import digest
from backfill_assets.core.versions import Detail, Shape, Version
from backfill_assets.store import parts
from backfill_assets.store.engine import QueryEngine
from backfill_assets.store.landed import scan

Slices = Mapping[date, Sequence[Slice]]


def columns(source: Catalog) -> dict[str, str]:
    reading = source.reading
    return ({"day": "DATE"} if reading.has_days else {}) | reading.types


def slice_ids(slices: Slices) -> set[int]:
    return {id for on_day in slices.values() for id in ids_of(on_day)}


def can_go_on_from(version: Version, logic: Logic) -> bool:
    """Whether a build may take a version's rows as its own. Format 1 could take changed rows for unchanged ones."""
    return version.logic == logic.version and not fingerprints.is_format_1(version.fingerprint)


def raw_version(logic: Logic, source: Catalog, day: date, slices: Sequence[Slice], inputs: str) -> Version:
    shown = ({"day": "DATE"} if logic.is_partitioned else {}) | source.reading.types
    shape = Shape(tuple(shown.items()), "raw")
    filled = [slice for slice in slices if slice.rows]
    detail = Detail(files=source.files(slice.id for slice in filled), slices=ids_of(filled))
    if any(slice.marks for slice in filled):
        detail["label"] = list(parts.label_columns(source.reading))
    content = digest(shape.columns, [(slice.id, slice.digest) for slice in filled])
    return new_version(logic, day, inputs, content, sum(slice.rows for slice in filled), shape, detail)


def stage(
    engine: QueryEngine, logic: Logic, source: Catalog, slices: Slices, linked: Iterable[int], start: date
) -> Output:
    """Staging for the days in `slices`. `linked` are the admitted slices elsewhere that share keys with them."""
    return output(logic, source, winners(source), judge(engine, logic, source, slices, linked, start))


def winners(source: Catalog) -> str:
    """A query for the rows that `judge` has kept."""
    return "FROM merged" if source.reading.partial_updates else "FROM judged WHERE _wins AND NOT _deleted"


def output(logic: Logic, source: Catalog, rows: str, details: Mapping[date, Detail]) -> Output:
    shown, hidden = columns(source), tuple(source.reading.instants(logic.timezone).values())
    stored = ["_day AS day" if name == "day" else sql.name(name) for name in (*shown, *hidden)]
    query = f"SELECT _day, {', '.join(stored)}, _batch, _row, _landed_at FROM ({rows})"
    return Output(query, Shape(tuple(shown.items()), "staging", (), hidden), details)


def judge(
    engine: QueryEngine,
    logic: Logic,
    source: Catalog,
    slices: Slices,
    linked: Iterable[int],
    start: date,
    where: str = "true",
) -> dict[date, Detail]:
    """Fill `judged` with these days' rows, marked `_wins` and `_deleted`. Returns the account of each day's rows.

    A child's rows are judged before they have a day, so its `slices` are all under `UNPARTITIONED`.
    """
    reading = source.reading
    ids = sorted(slice_ids(slices).union(linked))
    kept = reading.stored(logic.timezone)
    rows = f"{scan(engine, source, ids, logic.timezone)} WHERE {where}"
    day = f"greatest(_day, {sql.literal(start)})" if source.opens_early and reading.dated_by else "_day"
    if reading.parent:
        day = sql.literal(UNPARTITIONED)
    landed = f"SELECT _slice, {day} AS _day, {sql.names(kept)}, _batch, _row, _landed_at FROM {rows}"
    if reading.replaces:
        engine.db.execute(_latest_extract(source, landed, slices))
    else:
        changes.judge(engine.db, source, landed, ids, logic.timezone)
    is_superseded, elsewhere = "NOT _wins", f"_day NOT IN ({sql.members(slices, 'DATE')})"
    if reading.partial_updates:
        changes.merge(engine.db, reading, logic.timezone)
        engine.db.execute(f"DELETE FROM merged WHERE {elsewhere}")
        is_superseded = "NOT (_wins AND _deleted) AND _seen NOT IN (SELECT _stands_for FROM merged)"
    engine.db.execute(f"DELETE FROM judged WHERE {elsewhere}")

    details = {day: Detail(slices=ids_of(slice for slice in on_day if slice.rows)) for day, on_day in slices.items()}
    for on, superseded, duplicate, deleted in engine.db.execute(f"""
        SELECT _day, count(*) FILTER ({is_superseded}), sum(_copies - 1), count(*) FILTER (_wins AND _deleted)
        FROM judged GROUP BY _day""").fetchall():
        details[on]["account"] = {"superseded": superseded, "duplicate": duplicate, "deleted": deleted}
    if not reading.replaces:
        for on, replayed in changes.replays(engine.db, reading, logic.timezone):
            details[on]["replayed"] = sorted(replayed)
    return details


def _latest_extract(source: Catalog, landed: str, slices: Slices) -> str:
    rivals: dict[date, list[Slice]] = {}
    for on_day in slices.values():
        for slice in on_day:
            rivals.setdefault(slice.day, []).append(slice)  # opening rows share a partition, but not their days
    truth = [f"{id}:{scope}" for on_day in rivals.values() for id, scope in extracts.winners(on_day, source.batches)]
    if source.reading.scope:
        wins = (
            f"_slice || ':' || {parts.text_sql(source.reading.scope)} IN ({', '.join(map(sql.literal, [*truth, '']))})"
        )
    else:
        wins = f"_slice IN ({sql.members((int(winner[:-1]) for winner in truth), 'BIGINT')})"
    marks = f"{wins} AS _wins, false AS _deleted, 1 AS _copies"
    return f"CREATE OR REPLACE TEMP TABLE judged AS SELECT *, {marks} FROM ({landed})"
