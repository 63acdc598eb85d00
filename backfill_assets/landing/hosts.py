"""Finding a day for the changes that have none.

Such a change is placed on the day that its key has when it lands, so it is admitted, judged and declined like any
other change to that day. That is bookkeeping only: links let it meet its key's versions wherever they are.
"""

from collections.abc import Iterable

from backfill_assets import sql
from backfill_assets.core.deliveries import Contents
from backfill_assets.core.reading import Reading
from backfill_assets.landing.moves import landed_with_keys
from backfill_assets.store.engine import QueryEngine
from backfill_assets.store.tombstones import is_tombstone_sql

_ZERO = "DATE '1970-01-01'"
"""Databases fill the columns of a deleted row with zeros, which read as this day or an earlier one."""


def find_hosts(engine: QueryEngine, reading: Reading, earlier: Iterable[Contents]) -> bool:
    """Fill `hosts` with a day for each row of `incoming` that needs one and whose key is known. False if none does."""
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
