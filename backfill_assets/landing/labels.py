"""Labelling each change with the scopes that it belongs to.

That is its own, and the one that its key had before it. A tombstone, or a change that names no scope, belongs only to
the one before. Later batches are never looked at, so reading a batch again gives the same labels.
"""

from collections.abc import Iterable

from backfill_assets import sql
from backfill_assets.core.deliveries import Contents
from backfill_assets.core.reading import Reading
from backfill_assets.landing.moves import landed_with_keys
from backfill_assets.store.engine import QueryEngine
from backfill_assets.store.parts import LABEL, digest_sql, text_sql
from backfill_assets.store.tombstones import is_tombstone_sql


def with_labels(engine: QueryEngine, reading: Reading, timezone: str, earlier: Iterable[Contents]) -> str:
    """The rows of `sliced`, each with its label."""
    db, key, scope = engine.db, sql.names(reading.key), sql.names(reading.scope)
    own = _scope_sql(reading)
    if set(reading.scope) <= set(reading.key):  # no key can move
        return f"(SELECT *, {own} AS {LABEL} FROM sliced)"
    stored = sql.names(reading.stored(timezone))
    versions = f"SELECT {stored}, _batch, _row, true AS _is_new FROM arriving"
    if landed := landed_with_keys(engine, reading, earlier, "arriving"):
        versions += f" UNION ALL SELECT {stored}, _batch, _row, false FROM {landed} SEMI JOIN arriving USING ({key})"
    twins = reading.instants(timezone)
    rank = ", ".join(f"{sql.name(twins.get(name, name))}, 'ASC NULLS FIRST'" for name in reading.authority)
    # Only the few keys that have had two scopes are followed. A copy of a change is not the one before it.
    db.execute(f"""
        CREATE OR REPLACE TEMP TABLE labels AS
        WITH versions AS (
            SELECT {key}, _batch, _row, _is_new, {own} AS _own, hash({stored}) AS _said,
                   create_sort_key({rank + ", " if rank else ""}_batch, 'ASC NULLS FIRST', _row, 'ASC NULLS FIRST',
                                   '', 'ASC NULLS FIRST') AS _turn,
                   NOT ({_is_silent_sql(db, reading)}) AS _tells
            FROM ({versions})
            WHERE hash({key}) IN (
                SELECT hash({key}) FROM ({versions}) GROUP BY 1 HAVING min(hash({scope})) <> max(hash({scope}))))
        SELECT change._batch, change._row, change._tells,
               first(known._own ORDER BY known._turn < change._turn DESC, known._turn DESC) AS _before
        FROM versions change JOIN versions known USING ({key})
        WHERE change._is_new AND known._tells AND known._batch <= change._batch AND known._said <> change._said
            AND (known._turn < change._turn OR NOT change._tells)
        GROUP BY ALL""")
    label = """
        CASE WHEN _before IS NULL THEN _own WHEN _before = _own OR NOT _tells THEN _before
             ELSE least(_own, _before) || ' ' || greatest(_own, _before) END"""
    return f"""(
        SELECT * EXCLUDE (_own, _before, _tells), {label} AS {LABEL}
        FROM (SELECT *, {own} AS _own FROM sliced) LEFT JOIN labels USING (_batch, _row))"""


def _scope_sql(reading: Reading) -> str:
    return " || ',' || ".join(digest_sql(text_sql([column])) for column in reading.scope)


def _is_silent_sql(db: sql.Connection, reading: Reading) -> str:
    """The condition that a change does not say which scope its key is in."""
    lacks_it = " AND ".join(f"{sql.name(column)} IS NULL" for column in reading.scope)
    try:
        sql.value(db, f"SELECT bool_or({is_tombstone_sql(reading)}) FROM incoming")
    except sql.mistakes():
        return lacks_it  # `deleted_when` is at fault, which building staging reports.
    return f"({lacks_it}) OR {is_tombstone_sql(reading)}"
