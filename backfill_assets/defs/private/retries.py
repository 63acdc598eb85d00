"""Retries that Dagster has lost.

Dagster stores a run's failure event, its status and its `will_retry` tag in three commits. Its retry daemon reads each
event once, and passes over a run that is not yet marked as failed. That run then waits for ever, and its backfill too.

A second failure event makes the daemon look again. So the daemon stays the only starter of retries, with its own
limits, and never starts two for one run.
"""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

import dagster as dg
from dagster._core.execution.backfill import BULK_ACTION_TERMINAL_STATUSES
from dagster._core.storage import tags

_STALE_AFTER = timedelta(days=1)
"""Outside a backfill, nothing waits for an older run, and to start it would surprise."""
_MOST_REPORTS = 4
"""After these the daemon has seen the run and cannot retry it. The run's log says why."""


def waiting_for_retry(instance: dg.DagsterInstance) -> Iterator[dg.DagsterRun]:
    """The failed runs that Dagster means to retry, and has not."""
    if not instance.run_retries_enabled:
        return
    failed = dg.RunsFilter(statuses=[dg.DagsterRunStatus.FAILURE], tags={tags.WILL_RETRY_TAG: "true"})
    for record in instance.get_run_records(failed):
        run = record.dagster_run
        if tags.AUTO_RETRY_RUN_ID_TAG not in run.tags and _is_still_wanted(instance, record):
            failures = instance.get_records_for_run(run.run_id, of_type=dg.DagsterEventType.RUN_FAILURE)
            if len(failures.records) < _MOST_REPORTS:
                yield run


def ask_for_retry(instance: dg.DagsterInstance, run: dg.DagsterRun) -> None:
    instance.report_run_failed(run, "Its retry has not started, so its failure is reported again.")


def _is_still_wanted(instance: dg.DagsterInstance, record: dg.RunRecord) -> bool:
    if backfill_id := record.dagster_run.tags.get(tags.BACKFILL_ID_TAG):
        backfill = instance.get_backfill(backfill_id)
        return backfill is not None and backfill.status not in BULK_ACTION_TERMINAL_STATUSES
    return (record.end_time or 0) > (datetime.now(UTC) - _STALE_AFTER).timestamp()
