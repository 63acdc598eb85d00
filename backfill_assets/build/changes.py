"""The order of a key's versions, and the row that they add up to.

Versions are ordered by authority, then by file, then by position in the file. Among versions of equal authority, a
file that brings nothing new is a replay, and takes no place in that order.
"""

from collections.abc import Collection, Iterable
from datetime import date

from backfill_assets import sql
from backfill_assets.core.catalog import Catalog
from backfill_assets.core.reading import Reading
from backfill_assets.store.tombstones import is_left_out_sql, is_tombstone_sql

_PLACE = "((_batch::BIGINT << 32) | _row)"


def judge(db: sql.Connection, source: Catalog, landed: str, ids: Collection[int], zone: str) -> None:
    """Fill `judged` with the distinct versions in the slices `ids`, which the query `landed` reads."""
    reading, kept = source.reading, source.reading.stored(zone)
    identity = _exact(reading, reading.identity, zone)
    seen, landed_at = f"min({_PLACE})", "min(_landed_at)"
    if asserted := [id for id, batch in source.batches.items() if batch.is_freshest]:
        among = f"FILTER (_batch IN ({', '.join(map(str, asserted))}))"
        seen, landed_at = f"coalesce(max({_PLACE}) {among}, {seen})", f"coalesce(max(_landed_at) {among}, {landed_at})"
    # Rows with no key are no versions of one another. They all stay, for the key check to find.
    db.execute(f"""
        CREATE OR REPLACE TEMP TABLE judged AS
        SELECT *, (_seen >> 32)::INTEGER AS _batch, _seen & 4294967295 AS _row, {_is_keyless(identity)} AS _wins,
               {is_tombstone_sql(reading)} AS _deleted, false AS _is_replay
        FROM (SELECT _day, {sql.names(kept)}, count(*) AS _copies, max(_batch) AS _last_batch,
                     min({_PLACE}) AS _first, {seen} AS _seen, {landed_at} AS _landed_at
              FROM ({landed}) GROUP BY ALL)""")
    if _find_ties(db, reading, zone):
        by_first_sight = {slice.batch for slice in source.among(ids) if slice.edition == 1}
        _order_ties(db, reading, zone, landed, asserted, by_first_sight)
    db.execute(f"""
        UPDATE judged SET _wins = true WHERE _seen IN (
            SELECT first(_seen ORDER BY {_newest_first(reading, zone)}) FROM judged GROUP BY {", ".join(identity)})""")


def merge(db: sql.Connection, reading: Reading, zone: str) -> None:
    """Fill `merged` with a row for each key in `judged` that is alive: each field as it was last set.

    A tombstone forgets all but the day. `_stands_for` is the version that gave the row its day, and is counted as kept.
    """
    identity = _exact(reading, reading.identity, zone)
    key = ", ".join([*identity, f"CASE WHEN {_is_keyless(identity)} THEN _seen END"])
    fields = [
        f"arg_min_null({sql.name(name)}, _age) FILTER (_is_current AND NOT {is_left_out_sql(reading, name)})"
        f" AS {sql.name(name)}"
        for name in reading.types
        if name != reading.day
    ]
    from_newest = [*reading.instants(zone).values(), "_batch", "_row", "_landed_at"]
    fields += [f"arg_min_null({sql.name(name)}, _age) AS {sql.name(name)}" for name in from_newest]
    gives_day = "NOT _deleted" + (f" AND {sql.name(reading.day)} IS NOT NULL" if reading.day else "")
    if reading.day:
        fields.append(f"arg_min({sql.name(reading.day)}, _age) FILTER ({gives_day}) AS {sql.name(reading.day)}")
    db.execute(f"""
        CREATE OR REPLACE TEMP TABLE merged AS
        SELECT arg_min(_day, _age) FILTER ({gives_day}) AS _day, {", ".join(fields)},
               arg_min(_seen, _age) FILTER ({gives_day}) AS _stands_for
        FROM (SELECT *, row_number() OVER newer AS _age, NOT bool_or(_deleted) OVER newer AS _is_current FROM judged
              WINDOW newer AS (PARTITION BY {key} ORDER BY {_newest_first(reading, zone)}))
        GROUP BY {key} HAVING bool_or(_is_current) AND bool_or({gives_day})""")


def replays(db: sql.Connection, reading: Reading, zone: str) -> list[tuple[date, list[int]]]:
    """By day, the batches that brought back a value after another of equal authority had replaced it."""
    tied = " AND ".join(f"old.{name} IS NOT DISTINCT FROM new.{name}" for name in _rank(reading, zone))
    return db.execute(f"""
        SELECT old._day, list(DISTINCT old._last_batch) FROM judged old JOIN judged new ON {tied}
        WHERE (old._copies > 1 OR old._is_replay) AND NOT old._wins AND new._wins AND old._last_batch > new._last_batch
        GROUP BY 1""").fetchall()


def _find_ties(db: sql.Connection, reading: Reading, zone: str) -> bool:
    """Fill `ties` with each key and authority that has several versions, of which one may have come twice."""
    rank = _rank(reading, zone)
    is_repeated = "_copies > 1"
    if reading.day and reading.may_lack_day:  # Its copies may have been placed on different days.
        is_repeated += f" OR {sql.name(reading.day)}::DATE IS DISTINCT FROM _day"
    digest = f"hash({', '.join(rank)})"
    db.execute(f"""
        CREATE OR REPLACE TEMP TABLE ties AS
        SELECT {digest} AS _digest FROM judged WHERE {digest} IN (SELECT {digest} FROM judged WHERE {is_repeated})
        GROUP BY 1 HAVING count(*) > 1""")
    return bool(sql.value(db, "SELECT count(*) FROM ties"))


def _order_ties(
    db: sql.Connection, reading: Reading, zone: str, landed: str, asserted: Iterable[int], by_first_sight: Iterable[int]
) -> None:
    """Give each tied version its last place in a file that is no replay.

    A file has news if it has a version more often than any earlier file, counted both in rows and in unbroken runs.
    No part of an earlier file can have that, even with its rows reordered or each one doubled.
    """
    rank = _rank(reading, zone)
    db.execute(f"""
        WITH tied AS (
            SELECT {_packed(rank)} AS _tie, {_packed(map(sql.name, reading.stored(zone)))} AS _version,
                   _day, _batch, {_PLACE} AS _place, _landed_at
            FROM ({landed}) WHERE hash({", ".join(rank)}) IN (FROM ties)),
        marked AS (
            SELECT *, _version IS DISTINCT FROM lag(_version) OVER (PARTITION BY _tie, _batch ORDER BY _place) AS begins
            FROM tied),
        by_file AS (
            SELECT _tie, _version, _day, _batch, _landed_at, count(*) AS copies, count(*) FILTER (begins) AS runs,
                   min(_place) AS first, max(_place) AS last, max(_place) FILTER (begins) AS last_run
            FROM marked GROUP BY _tie, _version, _day, _batch, _landed_at),
        compared AS (
            SELECT *, coalesce(copies > max(copies) OVER earlier AND runs > max(runs) OVER earlier, true) AS is_news,
                   count(*) OVER earlier = 0 AS is_first
            FROM by_file
            WINDOW earlier AS (PARTITION BY _version ORDER BY _batch ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)),
        placed AS (
            SELECT *, CASE WHEN _batch IN ({sql.members(asserted, "INTEGER")}) THEN last
                           WHEN _batch IN ({sql.members(by_first_sight, "INTEGER")}) THEN if(is_first, first, NULL)
                           WHEN bool_or(is_news) OVER (PARTITION BY _tie, _batch) THEN last_run END AS place
            FROM compared),
        turns AS (
            SELECT min(first) AS first, max(place) IS NULL AS is_replay, coalesce(max(place), min(first)) AS place,
                   coalesce(arg_max(_landed_at, place), min(_landed_at)) AS landed_at
            FROM placed GROUP BY _version, _day)
        UPDATE judged SET _seen = turns.place, _batch = turns.place >> 32, _row = turns.place & 4294967295,
                          _landed_at = turns.landed_at, _is_replay = turns.is_replay
        FROM turns WHERE judged._first = turns.first""")


def _exact(reading: Reading, names: Iterable[str], zone: str) -> list[str]:
    twins = reading.instants(zone)
    return [sql.name(twins.get(name, name)) for name in names]


def _rank(reading: Reading, zone: str) -> list[str]:
    return _exact(reading, (*reading.identity, *reading.authority), zone)


def _newest_first(reading: Reading, zone: str) -> str:
    by_authority = [f"{name} DESC NULLS LAST" for name in _exact(reading, reading.authority, zone)]
    return ", ".join([*by_authority, "_is_replay", "_seen DESC"])


def _is_keyless(identity: Iterable[str]) -> str:
    return " OR ".join(f"{name} IS NULL" for name in identity)


def _packed(columns: Iterable[str]) -> str:
    return f"struct_pack({', '.join(f'c{n} := {name}' for n, name in enumerate(columns))})"
