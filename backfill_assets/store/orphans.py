"""Orphans: the rows of a child source that are on no day, because their parent is on none."""

from backfill_assets import sql
from backfill_assets.core.logic import Logic
from backfill_assets.core.releases import Snapshot
from backfill_assets.store import views
from backfill_assets.store.files import Store
from backfill_assets.store.tombstones import is_tombstone_sql


def select(logic: Logic, landed: str, staged: str) -> str:
    """The newest version of each key in `landed` that is neither in `staged` nor deleted."""
    assert logic.reading is not None
    reading, twins = logic.reading, logic.reading.instants(logic.timezone)
    key, stored = sql.names(reading.key), sql.names(reading.stored(logic.timezone))
    newest = [f"{sql.name(twins.get(name, name))} DESC NULLS LAST" for name in (*reading.authority, "_batch", "_row")]
    return f"""
        SELECT {sql.names(reading.types)}, _batch, _row, _landed_at FROM (
            FROM {landed} ANTI JOIN {staged} USING ({key})
            QUALIFY row_number() OVER (PARTITION BY {stored} ORDER BY _batch, _row) = 1)
        QUALIFY row_number() OVER (PARTITION BY {key} ORDER BY {", ".join(newest)}) = 1
            AND NOT {is_tombstone_sql(reading)}"""


def create(db: sql.Connection, store: Store, snapshot: Snapshot) -> None:
    """`ops.NAME_orphans` for each child, in a database that has the release's tables."""
    for table, versions in snapshot.tables.items():
        if versions and (logic := snapshot.recipe.newest(table)).is_staged_child:
            assert logic.reading is not None
            (raw,) = snapshot.tables[f"raw.{logic.source}"].values()
            landed = f"({views.nothing([*logic.reading.stored(logic.timezone).items(), *views.TRACE])})"
            if files := views.files_of(store, [raw]):
                landed = f"(FROM {files} WHERE {views.admitted_sql([raw])})"
            views.define(db, f"ops.{logic.source}_orphans", select(logic, landed, sql.table(table)))
