"""Copying Dagster's history from its SQLite files to PostgreSQL, table by table, with the ids that tie it together."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import dagster as dg
import sqlalchemy as sa
from dagster._core.storage.event_log.schema import SqlEventLogStorageMetadata, SqlEventLogStorageTable
from dagster._core.storage.runs.schema import RunsTable, RunStorageSqlMetadata
from dagster._core.storage.schedules.schema import ScheduleStorageSqlMetadata

from backfill_assets.errors import UsageError

_FILES = {
    "history/runs.db": RunStorageSqlMetadata,
    "history/runs/index.db": SqlEventLogStorageMetadata,
    "schedules/schedules.db": ScheduleStorageSqlMetadata,
}
_OF_THE_DATABASE = {"secondary_indexes", "instance_info", "daemon_heartbeats"}


def copy_history(home: Path, instance: dg.DagsterInstance) -> int:
    """Copy all in one transaction, unless that was done before. Returns how many runs were copied."""
    runs = [row["run_id"] for rows in _rows(home / "history/runs.db", RunsTable) for row in rows]
    if not runs or instance.has_run(runs[0]):
        return 0
    if instance.get_runs_count():
        raise UsageError(
            "The project has moved, but not its Dagster history: that database already has runs. To keep the history, "
            "point `dagster.postgres_url_env` at an empty database, and run this again."
        )
    storage: Any = instance.event_log_storage
    with storage.index_transaction() as target:
        for file, metadata in _FILES.items():
            for table in metadata.sorted_tables:
                if table.name not in _OF_THE_DATABASE:
                    _copy(home / file, table, target)
        # SQLite keeps each run's log in a file of its own, and only some of it in the index.
        events = SqlEventLogStorageTable
        for run in runs:
            indexed = set(target.scalars(sa.select(events.c.event).where(events.c.run_id == run)))
            for rows in _rows(home / f"history/runs/{run}.db", events):
                unindexed = [row for row in rows if row["event"] not in indexed]
                if unindexed:
                    target.execute(events.insert(), [{k: v for k, v in row.items() if k != "id"} for row in unindexed])
    return len(runs)


def _copy(file: Path, table: sa.Table, target: sa.Connection) -> None:
    target.execute(table.delete())  # With no runs, it has at most what an idle daemon left.
    for rows in _rows(file, table):
        target.execute(table.insert(), rows)
    if "id" in table.c:
        following = sa.func.coalesce(sa.func.max(table.c.id), 0) + 1
        target.execute(sa.select(sa.func.setval(sa.func.pg_get_serial_sequence(table.name, "id"), following, False)))


def _rows(file: Path, table: sa.Table) -> Iterator[list[Mapping[str, Any]]]:
    if file.exists():
        with sa.create_engine(sa.URL.create("sqlite", database=str(file)), poolclass=sa.NullPool).connect() as source:
            for rows in source.execute(sa.select(table).order_by(*table.primary_key)).mappings().partitions(2000):
                yield [dict(row) for row in rows]
