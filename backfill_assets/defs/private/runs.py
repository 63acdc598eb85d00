"""Runs and backfills as the instance keeps them."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any

import dagster as dg
from dagster._core.definitions.partitions.subset import TimeWindowPartitionsSubset
from dagster._core.execution.api import create_execution_plan
from dagster._core.execution.backfill import BULK_ACTION_TERMINAL_STATUSES
from dagster._core.execution.plan.objects import StepFailureData, StepSuccessData
from dagster._core.execution.plan.outputs import StepOutputData, StepOutputHandle
from dagster._core.instance.ref import InstanceRef
from dagster._core.storage import tags

from backfill_assets.defs.private.events import AssetEvent, RunLog

BACKFILL_TAG = tags.BACKFILL_ID_TAG
PRIORITY_TAG = tags.PRIORITY_TAG
LAZY_MODULES = (
    "backfill_assets.defs.private.storage",
    "dagster._core.definitions.external_asset",
    "dagster._core.storage.fs_io_manager",
    "dagster._core.storage.legacy_storage",
    "dagster._core.storage.sqlite_storage",
    "dagster._utils.log",
)
"""What Dagster imports only once it opens an instance or starts a run. A process that waits can do that ahead."""


def instance_at(home: Path, overrides: Mapping[str, Any], file: str = "dagster.yaml") -> dg.DagsterInstance:
    """The instance in `home`, with some sections of its settings file replaced."""
    return dg.DagsterInstance.from_ref(InstanceRef.from_dir(str(home), config_filename=file, overrides=overrides))


def add_finished_run(
    instance: dg.DagsterInstance,
    job_name: str,
    *events: Iterable[AssetEvent],
    message: Callable[[], str],
    succeeded: bool,
    run_tags: Mapping[str, str],
    started: float | None = None,
) -> str:
    """Record work that was done outside Dagster as one run of one step, and return its id. Nothing is executed."""
    started, step = started or time.time(), "command_line"

    @dg.job(name=job_name, executor_def=dg.in_process_executor)
    def job() -> None:
        """A command of `backfill`. The UI needs a job to draw its run."""
        dg.op(name=step)(lambda: None)()

    # It is stored with its final status, so that a crash here leaves no run that holds a slot in the queue.
    status = dg.DagsterRunStatus.SUCCESS if succeeded else dg.DagsterRunStatus.FAILURE
    run_id = instance.create_run_for_job(job, create_execution_plan(job), status=status, tags=run_tags).run_id

    def report(kind: str, text: str, data: Any = None, at: float | None = None) -> None:
        key = step if kind.startswith("STEP") else None
        event = dg.DagsterEvent(
            dg.DagsterEventType[kind].value, job_name, event_specific_data=data, message=text, step_key=key
        )
        instance.report_dagster_event(event, run_id, timestamp=at)

    start = dg.DagsterEvent(dg.DagsterEventType.RUN_START.value, job_name, message="Started.")
    logged = dg.EventLogEntry(None, logging.INFO, "", run_id, started, None, job_name, start)  # type: ignore[no-untyped-call]
    instance.event_log_storage.store_event(logged)  # In the log only, so the status stays final.
    report("STEP_START", "Started from the command line.", at=started)
    for part in events:
        RunLog(instance, run_id, job_name, step).write(part)
    if succeeded:
        took = StepSuccessData((time.time() - started) * 1000)  # type: ignore[no-untyped-call]
        report("STEP_SUCCESS", "Finished.", took)
    else:
        no_error = StepFailureData(None, None)  # type: ignore[no-untyped-call]
        report("STEP_FAILURE", "Something is held or has failed.", no_error)
    instance.run_storage.handle_run_event(run_id, start, datetime.fromtimestamp(started, UTC))
    report("RUN_SUCCESS" if succeeded else "RUN_FAILURE", message())
    return run_id


def step_log(context: dg.AssetExecutionContext | dg.OpExecutionContext) -> RunLog:
    """The log of the running step. The backfill daemon counts what is written here as the run's own."""
    step_key = context.get_step_execution_context().step.key
    return RunLog(context.instance, context.run.run_id, context.job_name, step_key)


def unblock_downstream(context: dg.AssetExecutionContext, keys: Iterable[dg.AssetKey]) -> Iterator[dg.DagsterEvent]:
    """Let later steps of the run read these assets. An ordinary output would stamp one version on all their days."""
    step_context = context.get_step_execution_context()
    if len(step_context.execution_plan.step_keys_to_execute) > 1:
        for key in keys:
            handle = StepOutputHandle(step_context.step.key, context.assets_def.get_output_name_for_asset_key(key))
            yield dg.DagsterEvent.step_output_event(step_context, StepOutputData(handle))


@dataclass(frozen=True)
class UiBackfill:
    """A backfill as it was first launched in Dagster. Its re-executions only repeat a part of it."""

    id: str
    days: dict[dg.AssetKey, list[date]]
    """What it asks of each daily asset."""
    title: str | None
    description: str | None
    status: str
    finished: bool


def ui_backfill(instance: dg.DagsterInstance, backfill_id: str) -> UiBackfill | None:
    """The first launch behind an asset backfill, with the status of `backfill_id` itself."""
    if not (asked := instance.get_backfill(backfill_id)):
        return None
    root = instance.get_backfill(asked.tags.get(tags.ROOT_BACKFILL_ID_TAG, backfill_id)) or asked
    if not root.asset_backfill_data:
        return None
    return UiBackfill(
        id=root.backfill_id,
        days={
            key: sorted(map(date.fromisoformat, subset.get_partition_keys()))
            for key, subset in root.asset_backfill_data.target_subset.partitions_subsets_by_asset_key.items()
            if isinstance(subset, TimeWindowPartitionsSubset) and subset.partitions_def.fmt == "%Y-%m-%d"
        },
        title=root.title,
        description=root.description,
        status=asked.status.value,
        finished=asked.status in BULK_ACTION_TERMINAL_STATUSES,
    )
