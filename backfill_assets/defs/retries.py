"""Trying again: a step after an outage, and a run whose retry Dagster has lost."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg
import sqlalchemy as sa

from backfill_assets.defs.backfills import BACKFILL_TAG, is_going
from backfill_assets.errors import UnavailableError
from backfill_assets.project.settings import Settings

NO_RETRIES = {"dagster/max_retries": "0"}
WILL_RETRY_TAG = "dagster/will_retry"
_STALE_AFTER_SECONDS = 24 * 3600
"""Outside a backfill, nothing waits for an older run, and to start it would surprise."""
_MOST_REPORTS = 4
"""After these the daemon has seen the run and cannot retry it. The run's log says why."""


@contextmanager
def retried_in_outages(settings: Settings) -> Iterator[None]:
    """Around a step that is safe to repeat. It starts again when a server was away, and reuses what it had built."""
    try:
        yield
    except Exception as error:
        if not settings.team.ledger_url_env:
            raise
        from dagster_postgres.utils import DagsterPostgresException

        outages = (UnavailableError, DagsterPostgresException, sa.exc.OperationalError, sa.exc.InterfaceError)
        # `workspace_for` words the engine's errors as failures.
        if isinstance(error.__context__ if isinstance(error, dg.Failure) else error, outages):
            raise dg.RetryRequested(max_retries=8, seconds_to_wait=5) from error
        raise


def waiting_for_retry(instance: dg.DagsterInstance) -> Iterator[dg.DagsterRun]:
    """The failed runs that Dagster means to retry, and has not.

    It stores a run's failure event, its status and its `will_retry` tag in three commits. Its retry daemon reads each
    event once, and passes over a run that is not yet marked as failed, which then waits for ever. A second failure
    event makes the daemon look again, so it stays the only starter of retries.
    """
    failed = dg.RunsFilter(statuses=[dg.DagsterRunStatus.FAILURE], tags={WILL_RETRY_TAG: "true"})
    for record in instance.get_run_records(failed) if instance.run_retries_enabled else ():
        run = record.dagster_run
        if BACKFILL_TAG in run.tags:
            is_wanted = is_going(instance, run.tags[BACKFILL_TAG])
        else:
            is_wanted = (record.end_time or 0) > time.time() - _STALE_AFTER_SECONDS
        if is_wanted and "dagster/auto_retry_run_id" not in run.tags:
            failures = instance.get_records_for_run(run.run_id, of_type=dg.DagsterEventType.RUN_FAILURE)
            if len(failures.records) < _MOST_REPORTS:
                yield run
