"""Finding the landed rows that an erasure concerns."""

from collections import defaultdict
from dataclasses import dataclass, field

from backfill_assets import sql
from backfill_assets.core.catalog import Catalog
from backfill_assets.core.days import UNPARTITIONED
from backfill_assets.core.erasures import Erasure
from backfill_assets.core.reading import Reading
from backfill_assets.landing.formats import erased
from backfill_assets.store.tombstones import is_tombstone_sql
from backfill_assets.workspace import Workspace


@dataclass
class Found:
    rows: dict[int, dict[int, bool]] = field(default_factory=lambda: defaultdict(dict))
    """By batch, each row's number, and whether someone else has had its key too."""
    other_versions: int = 0
    """Of the same keys, with another value. They stay."""


def landed_rows(ws: Workspace, source: Catalog, erasure: Erasure) -> Found:
    found, reading = Found(), source.reading
    if not (files := source.files(source.slices)):
        return found
    rows = sql.parquet(ws.store.paths(files))
    if not erasure.column:
        query = f"SELECT _batch, _row, false FROM {rows} WHERE {_is_due_sql(erasure, reading)}"
    elif names := erased.declared_as(erasure.column, erasure, reading):
        _find_named(ws, rows, names[0], erasure, reading)
        query = f"SELECT _batch, _row, false FROM {rows} WHERE {sql.name(names[0])} IN (FROM named)"
        if reading.key and reading.kind != "extracts" and names[0] not in reading.key:
            found.other_versions = _follow_keys(ws.engine.db, rows, sql.name(names[0]), reading)
            query += " UNION ALL SELECT _batch, _row, _is_shared FROM of_named_keys WHERE _goes"
    else:
        return found  # The files that newer settings found are searched.
    for batch, number, is_shared in ws.engine.db.execute(query).fetchall():
        found.rows[batch][number] = is_shared or found.rows[batch].get(number, False)
    return found


def _find_named(ws: Workspace, rows: str, name: str, erasure: Erasure, reading: Reading) -> None:
    """Fill `named` with the values that the erasure has the hashes of."""
    salt = sql.literal(ws.ledger.salt())
    pseudonym = "value" if reading.columns[name].personal else f"sha256({salt} || value::VARCHAR)"
    ws.engine.db.execute(
        f"""CREATE OR REPLACE TEMP TABLE named AS FROM (SELECT DISTINCT {sql.name(name)} AS value FROM {rows})
            WHERE sha256({salt} || 'erased' || {pseudonym}) IN (SELECT unnest(?::VARCHAR[]))""",
        [list(erasure.hashes)],
    )


def _follow_keys(db: sql.Connection, rows: str, column: str, reading: Reading) -> int:
    """Fill `of_named_keys` with all versions of the keys that had such a value. Returns how many have another.

    One that names no one is of whoever had the key then. A shared key's tombstone stays, or the key would come back.
    """
    keys, is_tombstone = sql.names(reading.key), is_tombstone_sql(reading)
    try:
        db.execute(f"SELECT {is_tombstone} FROM {rows} LIMIT 0")
    except sql.mistakes():
        is_tombstone = "false"  # `deleted_when` is at fault, so nothing was built with these settings.
    order = [*filter(None, [reading.valid_from]), *reading.authority, "_batch", "_row"]
    turns = f"PARTITION BY {keys} ORDER BY {', '.join(f'{sql.name(name)} NULLS FIRST' for name in order)}"
    db.execute(f"""
        CREATE OR REPLACE TEMP TABLE of_named_keys AS
        SELECT _batch, _row, _is_other, _is_shared, _whose IN (FROM named) AND NOT (_is_shared AND _ends) AS _goes
        FROM (SELECT *, bool_or(_is_other) OVER (PARTITION BY {keys}) AS _is_shared,
                     coalesce(last({column} IGNORE NULLS) OVER ({turns} ROWS UNBOUNDED PRECEDING),
                              first({column} IGNORE NULLS)
                              OVER ({turns} ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING)) AS _whose
              FROM (SELECT *, coalesce({column} NOT IN (FROM named), false) AS _is_other,
                           {column} IS NULL AND {is_tombstone} AS _ends
                    FROM {rows}
                    SEMI JOIN (SELECT DISTINCT {keys} FROM {rows} WHERE {column} IN (FROM named)) USING ({keys})))""")
    return int(sql.value(db, "SELECT count(*) FROM of_named_keys WHERE _is_other"))


def _is_due_sql(erasure: Erasure, reading: Reading) -> str:
    if not erasure.before:
        return "true"
    names = [name for own in erasure.emptied for name in erased.declared_as(own, erasure, reading)]
    filled = [f"{sql.name(name)} IS NOT NULL" for name in names] or ["_extra IS NOT NULL"]
    day = f"coalesce(nullif(_day, {sql.literal(UNPARTITIONED)}), _landed_at::DATE)"
    return f"({' OR '.join(filled)}) AND {day} < {sql.literal(erasure.before)}"
