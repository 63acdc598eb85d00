"""Slicing a child's rows by the day that their parent has when they land.

A late line can then be held or declined apart from the new day's lines in the same file. That is bookkeeping only:
`build/children.py` gives each row its day from the release. Later batches are never looked at, so reading a batch
again gives the same slices.
"""

from collections.abc import Sequence

from backfill_assets import sql
from backfill_assets.core.catalog import Catalog
from backfill_assets.core.days import UNPARTITIONED
from backfill_assets.store import landed
from backfill_assets.store.engine import QueryEngine


def find_parent_days(engine: QueryEngine, child: Catalog, ancestors: Sequence[Catalog], zone: str) -> None:
    """Fill `hosts` with the day of each row of `incoming` whose parent is known, and whether that has ever moved."""
    db, reading = engine.db, child.reading
    is_named = " AND ".join(f"{sql.name(name)} IS NOT NULL" for name in reading.parent_columns)
    # A tombstone or a partial update may name no parent, so its key's other versions are asked.
    db.execute(f"""
        CREATE OR REPLACE TEMP TABLE hosts AS
        SELECT _batch, _row, false AS _has_moved, {landed.as_keys(reading.key)} FROM incoming WHERE NOT ({is_named})""")
    columns = sql.names([*reading.types, "_batch", "_row"])
    earlier = landed.with_keys(engine, child, child.slices.keys(), "hosts", zone)
    _go_up(db, child, f"(SELECT {columns} FROM incoming UNION ALL SELECT {columns} FROM {earlier})")
    db.execute(f"""
        INSERT INTO hosts
        SELECT _batch, _row, false, {sql.names(reading.parent_columns)} FROM incoming WHERE {is_named}""")
    for source in ancestors:
        rows = landed.with_keys(engine, source, source.slices.keys(), "hosts", zone)
        _go_up(
            db, source, rows if source.reading.parent else f"(FROM {rows} WHERE _day > {sql.literal(UNPARTITIONED)})"
        )
    db.execute("ALTER TABLE hosts RENAME _key_0 TO _host")


def set_apart_followers(db: sql.Connection) -> None:
    """Rows whose parent has moved join `moved`: the move may be held, and they then change the day that it left."""
    db.execute("INSERT INTO moved SELECT _batch, _row FROM hosts WHERE _has_moved EXCEPT FROM moved")


def _go_up(db: sql.Connection, source: Catalog, versions: str) -> None:
    """Replace each key of this source in `hosts` by what its newest version names: its parent's key, or its day."""
    reading = source.reading
    named = [f"known.{sql.name(name)}" for name in reading.parent_columns or ["_day"]]
    newest = ", ".join(f"known.{sql.name(name)} DESC NULLS LAST" for name in (*reading.authority, "_batch", "_row"))
    db.execute(f"""
        CREATE OR REPLACE TEMP TABLE hosts AS
        SELECT hosts._batch, hosts._row,
               bool_or(_has_moved) OR {" OR ".join(f"min({name}) <> max({name})" for name in named)} AS _has_moved,
               {", ".join(f"first({name} ORDER BY {newest}) AS _key_{n}" for n, name in enumerate(named))}
        FROM hosts JOIN {versions} known ON {landed.matches(reading.key)} AND known._batch <= hosts._batch
        WHERE {" AND ".join(f"{name} IS NOT NULL" for name in named)}
        GROUP BY hosts._batch, hosts._row""")
