"""The recorder that writes in bulk, and can say what Dagster's public API has no words for."""

import logging
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from itertools import islice
from typing import Any

import dagster as dg
from dagster._core.definitions.asset_checks.asset_check_evaluation import (
    AssetCheckEvaluationTargetMaterializationData as Target,
)
from dagster._core.events import AssetObservationData, StepMaterializationData
from dagster._core.execution.api import create_execution_plan
from dagster._core.execution.plan.objects import StepFailureData, StepSuccessData
from dagster._core.execution.plan.outputs import StepOutputData, StepOutputHandle
from dagster._core.storage.event_log.schema import AssetCheckExecutionsTable
from dagster._core.storage.event_log.sql_event_log import SqlEventLogStorage
from dagster_shared.record import replace

from backfill_assets.defs.private import bulk, failures
from backfill_assets.defs.recorder import (
    AssetEvent,
    FinishedRun,
    Recorder,
    StepContext,
    latest_materializations,
)


class BulkRecorder(Recorder):
    def record(self, context: StepContext, events: Iterable[AssetEvent]) -> Iterator[Any]:
        if not bulk.is_possible(context.instance.event_log_storage):
            return super().record(context, events)
        write_events(context.instance, context.run, context.get_step_execution_context().step.key, events)
        return iter(())

    def unblock_downstream(self, context: dg.AssetExecutionContext, keys: Sequence[dg.AssetKey]) -> Iterator[Any]:
        """Outputs alone, without the materializations that come with a result."""
        step_context = context.get_step_execution_context()
        for key in keys:
            handle = StepOutputHandle(step_context.step.key, context.assets_def.get_output_name_for_asset_key(key))
            yield dg.DagsterEvent.step_output_event(step_context, StepOutputData(handle))

    def end_step(self, context: StepContext) -> None:
        """Forget the checks that the run was expected to evaluate and did not, or each day would show as skipped."""
        storage, table = context.instance.event_log_storage, AssetCheckExecutionsTable
        if isinstance(storage, SqlEventLogStorage):
            unused = table.delete().where(table.c.run_id == context.run.run_id, table.c.execution_status == "PLANNED")
            with storage.index_transaction() as connection:
                connection.execute(unused)

    def failure(self, message: str, metadata: Mapping[str, Any] | None = None) -> dg.Failure:
        return failures.PlainFailure(message, metadata or {})

    def explain_backfill(self, instance: dg.DagsterInstance, backfill_id: str, message: str) -> None:
        failures.explain_backfill(instance, backfill_id, message)

    def add_run(self, instance: dg.DagsterInstance, run: FinishedRun) -> None:
        """Nothing is executed. The run has its final status from the first, so it never holds a slot in the queue."""
        if not bulk.is_possible(instance.event_log_storage):
            return super().add_run(instance, run)
        graph = dg.GraphDefinition(run.job_name, node_defs=[dg.op(name=run.step)(lambda: None)])
        job = graph.to_job(executor_def=dg.in_process_executor)  # The UI needs a job to draw a run.
        status = dg.DagsterRunStatus.SUCCESS if run.succeeded else dg.DagsterRunStatus.FAILURE
        stored = instance.create_run_for_job(job, create_execution_plan(job), status=status, tags=run.tags)

        def report(kind: str, message: str, data: Any = None, at: float | None = None) -> None:
            step_key = run.step if kind.startswith("STEP") else None
            instance.handle_new_event(_entry(stored, step_key, kind, message, data, at))

        start = _entry(stored, None, "RUN_START", "Started.", at=run.started)
        instance.event_log_storage.store_event(start)  # In the log only, so the status stays final.
        report("STEP_START", "Started.", at=run.started)
        write_events(instance, stored, run.step, run.events)
        if run.succeeded:
            took = StepSuccessData((time.time() - run.started) * 1000)  # type: ignore[no-untyped-call]
            report("STEP_SUCCESS", "Finished.", took)
        else:
            no_error = StepFailureData(None, None)  # type: ignore[no-untyped-call]
            report("STEP_FAILURE", run.summary, no_error)
        started_at = datetime.fromtimestamp(run.started, UTC)
        instance.run_storage.handle_run_event(stored.run_id, start.get_dagster_event(), started_at)
        return report("RUN_SUCCESS" if run.succeeded else "RUN_FAILURE", run.summary)


def write_events(instance: dg.DagsterInstance, run: dg.DagsterRun, step_key: str, events: Iterable[AssetEvent]) -> None:
    """Each check points at its partition's latest materialization, or the UI's Partitions tab ignores it."""
    storage: Any = instance.event_log_storage
    targets: dict[tuple[dg.AssetKey, str | None], Target] = {}
    events = iter(events)
    while chunk := list(islice(events, bulk.CHUNK)):  # Ten years of them at once would take half a gigabyte.
        checks = [event for event in chunk if isinstance(event, dg.AssetCheckEvaluation)]
        entries = [
            _asset_entry(run, step_key, event) for event in chunk if not isinstance(event, dg.AssetCheckEvaluation)
        ]
        for entry, id in zip(entries, bulk.store(storage, entries), strict=True):
            if made := entry.asset_materialization:
                targets[made.asset_key, made.partition] = Target(
                    storage_id=id, run_id=run.run_id, timestamp=entry.timestamp
                )
        for key in {check.asset_key for check in checks}:
            older = {
                check.partition for check in checks if check.asset_key == key and (key, check.partition) not in targets
            }
            for partition, record in latest_materializations(instance, key, older).items():
                targets[key, partition] = Target(
                    storage_id=record.storage_id, run_id=record.run_id, timestamp=record.timestamp
                )
        aimed = (
            replace(check, target_materialization_data=targets.get((check.asset_key, check.partition)))
            for check in checks
        )
        bulk.store(storage, [_asset_entry(run, step_key, check) for check in aimed])


def _asset_entry(run: dg.DagsterRun, step_key: str, event: AssetEvent) -> dg.EventLogEntry:
    subject = " ".join(filter(None, [event.asset_key.to_user_string(), event.partition]))
    if isinstance(event, dg.AssetMaterialization):
        return _entry(
            run, step_key, "ASSET_MATERIALIZATION", f"Materialized {subject}.", StepMaterializationData(event)
        )
    if isinstance(event, dg.AssetObservation):
        return _entry(run, step_key, "ASSET_OBSERVATION", f"Observed {subject}.", AssetObservationData(event))
    message = f"Check {event.check_name} {'passed' if event.passed else 'did not pass'} on {subject}."
    return _entry(run, step_key, "ASSET_CHECK_EVALUATION", message, event)


def _entry(
    run: dg.DagsterRun, step_key: str | None, kind: str, message: str, data: Any = None, at: float | None = None
) -> dg.EventLogEntry:
    event_type = dg.DagsterEventType[kind].value
    event = dg.DagsterEvent(event_type, run.job_name, event_specific_data=data, message=message, step_key=step_key)
    level = logging.DEBUG if kind.startswith("ASSET") else logging.INFO
    return dg.EventLogEntry(None, level, "", run.run_id, at or time.time(), step_key, run.job_name, event)  # type: ignore[no-untyped-call]
