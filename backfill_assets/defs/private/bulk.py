"""Writes many asset events at once, and leaves what Dagster's `store_event` would have left one by one.

Stock storage spends several connections and commits on each event, about 25 ms, and a year has over ten thousand.
"""

from collections.abc import Sequence
from typing import Any

import dagster as dg
import sqlalchemy as sa
from dagster._core.storage.event_log.schema import AssetCheckExecutionsTable, SqlEventLogStorageTable
from dagster._core.storage.event_log.sql_event_log import SqlEventLogStorage

_Row = dict[str, Any]

CHUNK = 2_000  # Events per transaction, so that SQLite's one write lock is never held for long.


def is_possible(storage: object) -> bool:
    if not isinstance(storage, SqlEventLogStorage):
        return False
    with storage.index_connection() as connection:
        return connection.dialect.insert_returning  # Not so on MySQL.


def store(storage: SqlEventLogStorage, entries: Sequence[dg.EventLogEntry]) -> list[int]:
    """Store one run's asset and check events, and return their storage ids."""
    return [id for start in range(0, len(entries), CHUNK) for id in _store(storage, entries[start : start + CHUNK])]


def _store(storage: SqlEventLogStorage, entries: Sequence[dg.EventLogEntry]) -> list[int]:
    events = SqlEventLogStorageTable
    rows = [storage._event_to_row(entry) for entry in entries]
    if storage.is_run_sharded:
        with storage.run_connection(entries[0].run_id) as connection:
            connection.execute(events.insert(), rows)

    with storage.index_transaction() as connection:
        # Ids rise in the order of the rows, though RETURNING may list them in any order.
        ids: list[int] = sorted(connection.execute(events.insert().returning(events.c.id), rows).scalars())
        of_assets, executions = [], []
        for entry, id, row in zip(entries, ids, rows, strict=True):
            if row["dagster_event_type"].startswith("ASSET_CHECK"):
                executions += _executions(entry, id, row)
            else:
                of_assets.append((entry, id))
        storage._store_asset_event_tags(connection, [entry for entry, _ in of_assets], [id for _, id in of_assets])
        _summarize_assets(storage, connection, of_assets)
        _store_checks(connection, executions)
    return ids


def _summarize_assets(
    storage: SqlEventLogStorage, connection: sa.Connection, stored: list[tuple[dg.EventLogEntry, int]]
) -> None:
    """Update `asset_keys`, where only an asset's last event of each type leaves a trace."""
    last = {(entry.get_dagster_event().asset_key, entry.dagster_event_type): (entry, id) for entry, id in stored}
    # One order for every writer, so that two transactions on PostgreSQL cannot deadlock.
    for entry, id in sorted(last.values(), key=lambda pair: (str(pair[0].get_dagster_event().asset_key), pair[1])):
        storage._store_asset_event(connection, entry, id)


def _executions(entry: dg.EventLogEntry, storage_id: int, row: _Row) -> list[_Row]:
    """The rows of `asset_check_executions` for a planned or evaluated check."""
    check: Any = entry.get_dagster_event().event_specific_data
    if isinstance(check, dg.AssetCheckEvaluation):
        status, target = "SUCCEEDED" if check.passed else "FAILED", check.target_materialization_data
        partitions = [check.partition]
    else:
        status, target = "PLANNED", None
        partitions = check.partitions_subset.get_partition_keys() if check.partitions_subset else [None]
    return [
        {
            "asset_key": check.asset_key.to_string(),
            "check_name": check.check_name,
            "partition": partition,
            "run_id": entry.run_id,
            "execution_status": status,
            "evaluation_event": row["event"],
            "evaluation_event_timestamp": row["timestamp"],
            "evaluation_event_storage_id": storage_id,
            "materialization_event_storage_id": target.storage_id if target else None,
        }
        for partition in partitions
    ]


def _store_checks(connection: sa.Connection, rows: list[_Row]) -> None:
    """A run has one row for each check and partition, so an evaluation takes the place of the planned row."""
    if not rows:
        return
    table = AssetCheckExecutionsTable
    newest = {(row["asset_key"], row["check_name"], row["partition"]): row for row in rows}
    planned = connection.execute(
        sa.select(table.c.id, table.c.asset_key, table.c.check_name, table.c.partition).where(
            table.c.asset_key.in_({asset for asset, _, _ in newest}),  # These two let the index be used.
            table.c.check_name.in_({name for _, name, _ in newest}),
            table.c.run_id == rows[0]["run_id"],
        )
    )
    updates = [
        newest.pop((asset, name, partition)) | {"row_id": row_id}
        for row_id, asset, name, partition in planned
        if (asset, name, partition) in newest
    ]
    if updates:
        connection.execute(table.update().where(table.c.id == sa.bindparam("row_id")), updates)
    if newest:
        connection.execute(table.insert(), list(newest.values()))
