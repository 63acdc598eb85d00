"""How events get into Dagster: yielded by a step, like anyone's. `private/recorder.py` is the same in bulk."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import dagster as dg

from backfill_assets.defs.instance import uses_private_api

AssetEvent = dg.AssetMaterialization | dg.AssetObservation | dg.AssetCheckEvaluation
StepContext = dg.AssetExecutionContext | dg.OpExecutionContext
QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
"""The config of a run that only adds to the history."""


@dataclass(frozen=True)
class FinishedRun:
    """Work that was done outside Dagster, or that another run cannot show."""

    job_name: str
    events: Iterable[AssetEvent]
    summary: str
    succeeded: bool
    tags: Mapping[str, str]
    started: float
    step: str = "command_line"


class Recorder:
    """Uses only what Dagster exports, and so works with any version and any storage."""

    def record(self, context: StepContext, events: Iterable[AssetEvent]) -> Iterator[Any]:
        """Record events under the running step, which must yield whatever this does."""
        yield from events

    def unblock_downstream(self, context: dg.AssetExecutionContext, keys: Sequence[dg.AssetKey]) -> Iterator[Any]:
        """Let later steps of the run read these assets, which come upstream first."""
        for key in keys:
            is_partitioned = context.assets_def.specs_by_key[key].partitions_def is not None
            ours = latest_materializations(context.instance, key, context.partition_keys if is_partitioned else [None])
            # A step needs a result, but that stamps one data version on all days. So each day's own is said again.
            yield dg.MaterializeResult(asset_key=key)
            yield from (record.asset_materialization for record in ours.values())

    def end_step(self, context: StepContext) -> None:
        """Called however a step ends."""

    def failure(self, message: str, metadata: Mapping[str, Any] | None = None) -> dg.Failure:
        """What a step raises when it is stopped by the gate or by a wrong request."""
        return dg.Failure(message, metadata, allow_retries=False)

    def explain_backfill(self, instance: dg.DagsterInstance, backfill_id: str, message: str) -> None:
        """Say on the page of a Dagster backfill why it has failed. Public API cannot."""

    def add_run(self, instance: dg.DagsterInstance, run: FinishedRun) -> None:
        @dg.op(name=run.step, out={})
        def report(context: dg.OpExecutionContext) -> Iterator[AssetEvent]:
            yield from run.events
            context.log.info(run.summary)
            if not run.succeeded:
                raise self.failure(run.summary)

        job = dg.GraphDefinition(run.job_name, node_defs=[report]).to_job()
        result = job.execute_in_process(QUIET, instance, raise_on_error=False, tags=run.tags)
        for event in result.get_step_failure_events():
            if not event.step_failure_data.user_failure_data:  # It is not the failure above, so events are missing.
                raise RuntimeError(event.step_failure_data.error_display_string)


def get_recorder() -> Recorder:
    if not uses_private_api():
        return Recorder()
    from backfill_assets.defs.private.recorder import BulkRecorder

    return BulkRecorder()


def latest_materializations(
    instance: dg.DagsterInstance, key: dg.AssetKey, partitions: Iterable[str | None]
) -> dict[str | None, dg.EventLogRecord]:
    """The newest materialization of each partition that has one. `None` stands for an unpartitioned asset."""
    latest: dict[str | None, dg.EventLogRecord] = {}
    missing = set(partitions)
    while missing:
        wanted = dg.AssetRecordsFilter(key, asset_partitions=sorted(filter(None, missing)) or None)
        records = instance.fetch_materializations(wanted, limit=min(len(missing), 1000)).records
        newest = {record.partition_key: record for record in reversed(records) if record.partition_key in missing}
        if not newest:
            break
        latest |= newest
        missing -= newest.keys()
    return latest
