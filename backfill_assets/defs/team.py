"""What a team adds to Dagster: Celery workers with two queues, retries, and targets that catch up by themselves."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import dagster as dg
import sqlalchemy as sa

from backfill_assets.defs.instance import open_instance, own_home, queue_name
from backfill_assets.defs.jobs import URGENT
from backfill_assets.defs.layout import Layout
from backfill_assets.defs.private.storage import BATCH_SETTING
from backfill_assets.defs.steps import working
from backfill_assets.errors import BackfillError, UnavailableError, UsageError
from backfill_assets.project.loader import Project
from backfill_assets.project.team import require, url_in
from backfill_assets.workflow import followers

_RETRIES, _PAUSE_SECONDS = 8, 5
_CATCH_UP_SECONDS = 300


def work(project: Project, queue: str, slots: int, name: str) -> None:
    """Run a Celery worker in this process, until it is told to stop."""
    settings = project.settings
    if not settings.team.broker_url_env:
        raise UsageError("This project has no queue. Set `team.broker_url_env` in backfill.yaml.")
    require("dagster_celery", "team")
    from backfill_assets.defs.private.celery import run_worker

    broker = url_in(settings.team.broker_url_env, "redis", "rediss")
    with open_instance(project.root, settings.dagster.postgres_url_env, settings) as instance:
        home = instance.root_directory
    os.environ.update(BATCH_SETTING, BACKFILL_PROJECT=str(project.root), DAGSTER_HOME=home)
    run_worker(broker, queue_name(settings, queue), slots, name)


def move_history(project: Project) -> int:
    """Copy the project's own Dagster history from SQLite to PostgreSQL. Returns how many runs were copied."""
    from backfill_assets.defs.private.moving import copy_history

    settings, home = project.settings, own_home(project.root)
    with open_instance(project.root, settings.dagster.postgres_url_env, settings) as instance:
        return copy_history(home, instance) if home.resolve() == Path(instance.root_directory) else 0


@contextmanager
def retried_in_outages(layout: Layout) -> Iterator[None]:
    """Around a step that is safe to repeat. It starts again when a server was away, and reuses what it had built."""
    if not layout.settings.team.ledger_url_env:
        yield
        return
    from dagster_postgres.utils import DagsterPostgresException

    outages = (UnavailableError, DagsterPostgresException, sa.exc.OperationalError, sa.exc.InterfaceError)
    try:
        yield
    except Exception as error:
        # `working` words the engine's errors as failures.
        if isinstance(error.__context__ if isinstance(error, dg.Failure) else error, outages):
            raise dg.RetryRequested(max_retries=_RETRIES, seconds_to_wait=_PAUSE_SECONDS) from error
        raise


def catch_up_definitions(layout: Layout) -> dg.Definitions:
    """A job and its sensor, so that a target which was down does not wait for the next daily run."""
    if not layout.settings.team.publish_url_env:
        return dg.Definitions()

    @dg.op(name=layout.name("sync_step"), out=dg.Out(dg.Nothing))
    def sync(context: dg.OpExecutionContext) -> None:
        with working(context, layout) as ws:
            if notes := followers.catch_up(ws):
                raise BackfillError("\n".join(notes))

    @dg.job(name=layout.name("sync"), run_tags=URGENT, executor_def=dg.in_process_executor)
    def job() -> None:
        """Bring what readers see up to the ledger, or say why it is behind."""
        sync()

    @dg.sensor(
        name=layout.name("target_behind"),
        job=job,
        description="Starts `sync` when PostgreSQL has stayed behind the ledger from one look to the next.",
        minimum_interval_seconds=15,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def target_behind(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        with layout.open() as ws:
            is_behind = any(not name.endswith(".duckdb") for name in followers.behind(ws))
        now = int(time.time())
        since = context.cursor or str(now)
        context.update_cursor(since if is_behind else "")
        if not is_behind or since == str(now):
            return dg.SkipReason("A publish may be under way." if is_behind else "Readers see the live release.")
        return dg.RunRequest(run_key=f"{since}.{(now - int(since)) // _CATCH_UP_SECONDS}")

    return dg.Definitions(jobs=[job], sensors=[target_behind])
