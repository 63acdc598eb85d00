"""Writes many asset events at once, and leaves what Dagster's `store_event` would have left one by one.

Stock storage spends several connections and commits on each event, about 25 ms, and a year has over ten thousand.
"""

import logging
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import dagster as dg
import sqlalchemy as sa
from dagster._core.definitions.asset_checks.asset_check_evaluation import (
    AssetCheckEvaluationTargetMaterializationData as Target,
)
from dagster._core.definitions.data_version import (
    CODE_VERSION_TAG,
    DATA_VERSION_TAG,
    NULL_EVENT_POINTER,
    get_input_data_version_tag,
    get_input_event_pointer_tag,
)
from dagster._core.events import AssetObservationData, StepMaterializationData
from dagster._core.storage.event_log.schema import AssetCheckExecutionsTable, SqlEventLogStorageTable
from dagster._core.storage.event_log.sql_event_log import SqlEventLogStorage
from dagster_shared.record import replace

AssetEvent = dg.AssetMaterialization | dg.AssetObservation | dg.AssetCheckEvaluation
_Partition = tuple[dg.AssetKey, str | None]
_Row = dict[str, Any]

_CHUNK = 2_000  # Events per transaction, so that SQLite's one write lock is never held for long.


@dataclass(frozen=True)
class RunLog:
    """The event log of one run."""

    instance: dg.DagsterInstance
    run_id: str
    job_name: str
    step_key: str | None = None

    def write(self, events: Iterable[AssetEvent]) -> None:
        """Record the events. Each check points at its partition's latest materialization, or the UI ignores it."""
        targets: dict[_Partition, Target] = {}
        events = iter(events)
        while chunk := list(islice(events, _CHUNK)):  # Ten years of them at once would take half a gigabyte.
            self._write(chunk, targets)

    def _write(self, events: Iterable[AssetEvent], targets: dict[_Partition, Target]) -> None:
        checks: list[dg.AssetCheckEvaluation] = []
        others: list[dg.EventLogEntry] = []
        for event in events:
            if isinstance(event, dg.AssetCheckEvaluation):
                checks.append(event)
            else:
                others.append(self._entry(event))

        storage = self.instance.event_log_storage
        for entry, storage_id in zip(others, store(storage, others), strict=True):
            if storage_id is not None and (made := entry.asset_materialization):
                targets[made.asset_key, made.partition] = Target(
                    storage_id=storage_id, run_id=self.run_id, timestamp=entry.timestamp
                )
        targets |= self._latest({(check.asset_key, check.partition) for check in checks} - targets.keys())
        aimed = (replace(c, target_materialization_data=targets.get((c.asset_key, c.partition))) for c in checks)
        store(storage, [self._entry(check) for check in aimed])

    def withdraw_planned_checks(self) -> None:
        """Forget the checks that the run was expected to evaluate and did not, or each day would show as skipped."""
        storage, table = self.instance.event_log_storage, AssetCheckExecutionsTable
        if isinstance(storage, SqlEventLogStorage):
            with storage.index_transaction() as connection:
                unused = table.delete().where(table.c.run_id == self.run_id, table.c.execution_status == "PLANNED")
                connection.execute(unused)

    def _latest(self, partitions: set[_Partition]) -> dict[_Partition, Target]:
        wanted: dict[dg.AssetKey, set[str | None]] = defaultdict(set)
        for key, partition in partitions:
            wanted[key].add(partition)
        return {
            (key, record.partition_key): Target(
                storage_id=record.storage_id, run_id=record.run_id, timestamp=record.timestamp
            )
            for key, names in wanted.items()
            for record in _latest_materializations(self.instance, key, names)
        }

    def _entry(self, event: AssetEvent) -> dg.EventLogEntry:
        subject = " ".join(filter(None, [event.asset_key.to_user_string(), event.partition]))
        data: Any
        if isinstance(event, dg.AssetMaterialization):
            kind, data = dg.DagsterEventType.ASSET_MATERIALIZATION, StepMaterializationData(event)
            message = f"Materialized {subject}."
        elif isinstance(event, dg.AssetObservation):
            kind, data = dg.DagsterEventType.ASSET_OBSERVATION, AssetObservationData(event)
            message = f"Observed {subject}."
        else:
            kind, data = dg.DagsterEventType.ASSET_CHECK_EVALUATION, event
            message = f"Check {event.check_name} {'passed' if event.passed else 'did not pass'} on {subject}."
        return dg.EventLogEntry(  # type: ignore[no-untyped-call]
            error_info=None,
            level=logging.DEBUG,
            user_message="",
            run_id=self.run_id,
            timestamp=time.time(),
            step_key=self.step_key,
            job_name=self.job_name,
            dagster_event=dg.DagsterEvent(
                kind.value, self.job_name, event_specific_data=data, message=message, step_key=self.step_key
            ),
        )


def shown_versions(
    instance: dg.DagsterInstance, key: dg.AssetKey, partitions: set[str | None]
) -> dict[str | None, str]:
    """The data version that Dagster shows for each of these partitions that has one."""
    if None in partitions:
        latest = instance.get_latest_materialization_event(key)
        made = latest and latest.asset_materialization
        version = made and made.tags and made.tags.get(DATA_VERSION_TAG)
        return {None: version} if version else {}
    tags = instance.event_log_storage.get_latest_tags_by_partition(
        key, dg.DagsterEventType.ASSET_MATERIALIZATION, [DATA_VERSION_TAG], [name for name in partitions if name]
    )
    return {name: found[DATA_VERSION_TAG] for name, found in tags.items()}


def version_tags(data: str, code: str, inputs: Mapping[dg.AssetKey, str]) -> dict[str, str]:
    """The tags from which Dagster tells whether a materialization is in step with its code and inputs."""
    tags = {DATA_VERSION_TAG: data, CODE_VERSION_TAG: code}
    for key, version in inputs.items():
        tags[get_input_data_version_tag(key)] = version
        tags[get_input_event_pointer_tag(key)] = NULL_EVENT_POINTER
    return tags


def _latest_materializations(
    instance: dg.DagsterInstance, key: dg.AssetKey, partitions: set[str | None]
) -> list[dg.EventLogRecord]:
    """The newest materialization of each partition that has one. `{None}` asks for an unpartitioned asset's."""
    if None in partitions:
        return list(instance.fetch_materializations(key, limit=1).records)
    newest = instance.get_latest_storage_id_by_partition(
        key, dg.DagsterEventType.ASSET_MATERIALIZATION, {name for name in partitions if name}
    )
    ids = sorted(newest.values())
    return [
        record
        for start in range(0, len(ids), _CHUNK)
        for record in instance.fetch_materializations(
            dg.AssetRecordsFilter(key, storage_ids=ids[start : start + _CHUNK]), limit=_CHUNK
        ).records
    ]


def store(storage: Any, entries: Sequence[dg.EventLogEntry]) -> list[int | None]:
    """Store one run's asset and check events, and return their storage ids where those are known."""
    if not _takes_bulk_writes(storage):
        for entry in entries:
            storage.store_event(entry)
        return [None] * len(entries)
    return [n for start in range(0, len(entries), _CHUNK) for n in _store(storage, entries[start : start + _CHUNK])]


def _takes_bulk_writes(storage: Any) -> bool:
    if not isinstance(storage, SqlEventLogStorage):
        return False
    with storage.index_connection() as connection:
        return connection.dialect.insert_returning  # Not so on MySQL.


def _store(storage: SqlEventLogStorage, entries: Sequence[dg.EventLogEntry]) -> list[int]:
    events = SqlEventLogStorageTable
    rows = [storage._event_to_row(entry) for entry in entries]
    if storage.is_run_sharded:
        with storage.run_connection(entries[0].run_id) as connection:
            connection.execute(events.insert(), rows)

    with storage.index_transaction() as connection:
        # Ids rise in the order of the rows, though RETURNING may list them in any order.
        ids: list[int] = sorted(connection.execute(events.insert().returning(events.c.id), rows).scalars())
        of_assets = [(entry, n) for entry, n, row in zip(entries, ids, rows, strict=True) if _is_of_asset(row)]
        storage._store_asset_event_tags(connection, [entry for entry, _ in of_assets], [n for _, n in of_assets])
        _summarize_assets(storage, connection, of_assets)
        _store_checks(
            connection,
            [
                execution
                for entry, n, row in zip(entries, ids, rows, strict=True)
                if not _is_of_asset(row)
                for execution in _executions(entry, n, row)
            ],
        )
    return ids


def _is_of_asset(row: _Row) -> bool:
    return not row["dagster_event_type"].startswith("ASSET_CHECK")


def _summarize_assets(
    storage: SqlEventLogStorage, connection: sa.Connection, stored: list[tuple[dg.EventLogEntry, int]]
) -> None:
    """Update `asset_keys`, where only an asset's last event of each type leaves a trace."""
    last = {(entry.get_dagster_event().asset_key, entry.dagster_event_type): (entry, n) for entry, n in stored}
    # One order for every writer, so that two transactions on PostgreSQL cannot deadlock.
    for entry, n in sorted(last.values(), key=lambda pair: (str(pair[0].get_dagster_event().asset_key), pair[1])):
        storage._store_asset_event(connection, entry, n)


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
