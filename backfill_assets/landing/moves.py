"""Following keys across days: those that appear on more than one, and changes that have no day.

Which version of such a key wins depends on rows from each of its days, so their slices are linked.
"""

from collections import defaultdict
from collections.abc import Iterable

from backfill_assets import sql
from backfill_assets.core.deliveries import Contents
from backfill_assets.core.reading import Reading
from backfill_assets.ledger.batches import slice_id_sql
from backfill_assets.store.engine import QueryEngine
from backfill_assets.store.key_ranges import may_hold
from backfill_assets.store.tombstones import is_tombstone_sql

_ZERO = "DATE '1970-01-01'"
"""Databases fill the columns of a deleted row with zeros, which read as this day or an earlier one."""


def can_move(reading: Reading) -> bool:
    return (
        bool(reading.dated_by or reading.parent) and not reading.replaces and reading.dated_by not in reading.identity
    )


def find_moves(engine: QueryEngine, reading: Reading, earlier: Iterable[Contents]) -> dict[int, list[int]]:
    """Fill `moved` with the rows of `arriving` that take a key from another day. Returns each new slice's links."""
    db = engine.db
    key = f"hash({sql.names(reading.identity)})"  # a collision only adds a needless link
    has_key = _has_key(reading)
    sightings = f"SELECT {key} AS key, _day, _batch, _row, NULL::BIGINT AS slice FROM arriving WHERE {has_key}"
    wanderers = "SELECT key FROM days WHERE first <> last"
    days = f"SELECT key, min(_day) AS first, max(_day) AS last FROM ({sightings}) GROUP BY key"
    if scan := landed_with_keys(engine, reading, earlier, "arriving"):
        landed = f"SELECT {key} AS key, _day, _batch, _row, _slice FROM {scan}"
        sightings += f" UNION ALL {landed}"
        wanderers += f" UNION ALL SELECT key FROM ({landed}) JOIN days USING (key) WHERE _day <> first"
    db.execute(f"CREATE OR REPLACE TEMP TABLE wanderers AS WITH days AS MATERIALIZED ({days}) {wanderers}")
    if not sql.value(db, "SELECT count(*) FROM wanderers"):
        return {}
    db.execute(f"""
        CREATE OR REPLACE TEMP TABLE wandering AS
        WITH judged AS (
            SELECT *, coalesce(min(_day) OVER before <> _day OR max(_day) OVER before <> _day, false) AS is_moved
            FROM ({sightings}) WHERE key IN (FROM wanderers)
            WINDOW before AS (PARTITION BY key ORDER BY _batch, _row ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING))
        SELECT key, _day, _batch, _row, is_moved, slice IS NULL AS is_new,
               coalesce(slice, {slice_id_sql("_day", "_batch", "is_moved")}) AS slice
        FROM judged;
        INSERT INTO moved SELECT _batch, _row FROM wandering WHERE is_new AND is_moved""")
    links = defaultdict(list)
    for new, other in db.execute("""
        WITH once AS (SELECT DISTINCT key, _day, slice, is_new FROM wandering)
        SELECT DISTINCT a.slice, b.slice FROM once a JOIN once b ON a.key = b.key AND a._day <> b._day
        WHERE a.is_new AND (NOT b.is_new OR b.slice < a.slice) ORDER BY ALL""").fetchall():
        links[new].append(other)
    return links


def landed_with_keys(engine: QueryEngine, reading: Reading, earlier: Iterable[Contents], table: str) -> str | None:
    """A scan of the earlier slices that may share a key with a table's rows, if any may."""
    first, rows = f"{sql.name(reading.identity[0])}::VARCHAR", f"{table} WHERE {_has_key(reading)}"
    own = engine.db.execute(f"SELECT min({first}), max({first}) FROM {rows} GROUP BY _day, _batch").fetchall()
    zones = {
        (part.id, str(contents.file)): (part.low, part.high)
        for contents in earlier
        for part in contents.slices
        if part.low is not None and part.high is not None
    }
    if not (files := dict(may_hold(engine.db, zones, own, f"SELECT {first} FROM {rows}"))):
        return None
    paths = engine.store.paths(dict.fromkeys(files.values()))
    return f"(FROM {sql.parquet(paths)} WHERE _slice IN ({sql.members(files, 'BIGINT')}))"


def _has_key(reading: Reading) -> str:
    return " AND ".join(f"{sql.name(column)} IS NOT NULL" for column in reading.identity)


def find_hosts(engine: QueryEngine, reading: Reading, earlier: Iterable[Contents]) -> bool:
    """Fill `hosts` with a day for each row of `incoming` that needs one and whose key is known. False if none does.

    Such a change is placed on the day that its key has when it lands, so it is admitted, judged and declined like any
    other change to that day. That is bookkeeping only: links let it meet its key's versions wherever they are.
    """
    assert reading.day is not None
    db, day, key = engine.db, f"{sql.name(reading.day)}::DATE", sql.names(reading.key)
    try:
        db.execute(f"""
            CREATE OR REPLACE TEMP TABLE guests AS
            SELECT {key}, _batch, _row, {day} AS _day FROM incoming
            WHERE CASE WHEN {day} <= {_ZERO} THEN {is_tombstone_sql(reading)} ELSE {day} IS NULL END""")
    except sql.mistakes():
        return False  # `deleted_when` is at fault, which building staging reports.
    if not sql.value(db, "SELECT count(*) FROM guests"):
        return False
    columns = sql.names(dict.fromkeys([*reading.key, *reading.authority, reading.day, "_batch", "_row"]))
    versions = f"SELECT {columns} FROM incoming"
    if landed := landed_with_keys(engine, reading, earlier, "guests"):
        versions += f" UNION ALL SELECT {columns} FROM {landed}"
    same_key = " AND ".join(f"guest.{sql.name(name)} = known.{sql.name(name)}" for name in reading.key)
    newest = ", ".join(f"known.{sql.name(name)} DESC NULLS LAST" for name in (*reading.authority, "_batch", "_row"))
    # Later batches are not looked at, so the answer is the same however batches are grouped for reading.
    db.execute(f"""
        CREATE OR REPLACE TEMP TABLE hosts AS
        SELECT guest._batch, guest._row, first(known.{day} ORDER BY {newest}) AS _host
        FROM guests guest JOIN (FROM ({versions}) WHERE {day} > {_ZERO}) known
            ON {same_key} AND known._batch <= guest._batch
        GROUP BY guest._batch, guest._row""")
    return True
