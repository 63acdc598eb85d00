"""dagster-celery's launcher and worker. `dagster.yaml` names the launcher.

The stock launcher asks the result backend whether a run is alive. That says "started" for ever once a worker's machine
is gone, and "success" for a run that could not record its own failure. This one asks the worker.
"""

import os
import signal
from collections.abc import Mapping
from typing import Any, Self

import dagster as dg
from celery import bootsteps, signals
from celery.worker import state
from dagster._core.launcher.base import CheckRunHealthResult, LaunchRunContext, WorkerStatus
from dagster._core.storage import tags
from dagster._serdes import unpack_value
from dagster_celery.launcher import CeleryRunLauncher
from dagster_celery.make_app import make_app
from dagster_celery.tags import DAGSTER_CELERY_QUEUE_TAG, DAGSTER_CELERY_TASK_ID_TAG
from dagster_celery.tasks import create_execute_job_task

from backfill_assets.defs.backfills import BACKFILL_TAG

WORKER_TAG = "backfill/worker"
_PRELOAD = ["backfill_assets.defs.definitions", "dagster_postgres", "s3fs"]
"""Imported once by the worker, and not again by each run that it forks."""
_ANSWER_SECONDS = 10
"""A worker that is silent for this long counts as dead. If it was only slow, its chunk is built twice, harmlessly."""


class TwoQueueLauncher(CeleryRunLauncher):
    """Sends the runs of backfills to `backfill_queue`, and all others to `default_queue`."""

    def __init__(self, backfill_queue: str, **settings: Any) -> None:
        super().__init__(**settings)
        self._backfill_queue = backfill_queue

    @classmethod
    def config_type(cls) -> Any:
        stock: Any = super().config_type()
        return stock | {"backfill_queue": dg.Field(str)}

    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Mapping[str, Any]) -> Self:
        return cls(inst_data=inst_data, **config_value)

    def launch_run(self, context: LaunchRunContext) -> None:
        run = context.dagster_run
        queue = self._backfill_queue if BACKFILL_TAG in run.tags else self.default_queue
        # "From failure" would leave out the assets that a dead run had recorded for only some of its days.
        chosen = {DAGSTER_CELERY_QUEUE_TAG: queue, tags.RETRY_STRATEGY_TAG: "ALL_STEPS", **run.tags}
        self._instance.add_run_tags(run.run_id, chosen)
        super().launch_run(context._replace(dagster_run=run.with_tags(chosen)))

    def terminate(self, run_id: str) -> bool:
        run = self._instance.get_run_by_id(run_id)
        if not run or run.is_finished:
            return False
        self._instance.report_run_canceling(run)  # Or it would count as a crash, and be retried.
        return super().terminate(run_id)

    def check_run_worker_health(self, run: dg.DagsterRun) -> CheckRunHealthResult:
        task, worker = run.tags.get(DAGSTER_CELERY_TASK_ID_TAG), run.tags.get(WORKER_TAG)
        if not task:  # It was not launched from here.
            return CheckRunHealthResult(WorkerStatus.RUNNING)
        asking = self.celery.control.inspect([worker] if worker else None, timeout=_ANSWER_SECONDS)
        if any(task in tasks for tasks in (asking.query_task(task) or {}).values()):
            return CheckRunHealthResult(WorkerStatus.RUNNING)
        return CheckRunHealthResult(WorkerStatus.FAILED, "no worker is running it")


def run_worker(broker: str, queue: str, slots: int, name: str) -> None:
    app = make_app({"broker": broker, "backend": broker})  # type: ignore[no-untyped-call]
    create_execute_job_task(app)
    app.conf.update(
        worker_disable_prefetch=True,  # A busy worker must not sit on a chunk that an idle one could take.
        worker_max_tasks_per_child=1,  # Each run loads the project as it is now, and gives its memory back.
        worker_redirect_stdouts=False,  # Dagster captures a run's output itself.
        imports=_PRELOAD,
        broker_connection_max_retries=None,
    )
    app.steps["consumer"].add(_FinishRunsOnSigterm)
    signals.task_prerun.connect(_note_worker)
    options = [f"--queues={queue}", f"--concurrency={slots}", f"--hostname={name}@%h", "--loglevel=INFO"]
    app.worker_main(["--quiet", "worker", *options, "--without-gossip", "--without-mingle"])


class _FinishRunsOnSigterm(bootsteps.StartStopStep):  # type: ignore[misc]
    """Leaves the queue at SIGTERM, and lets Celery shut down only once no run is left.

    Celery's own shutdown also waits for them, but answers nobody meanwhile: the launcher would take them for dead.
    """

    requires = ("celery.worker.consumer.tasks:Tasks",)
    _is_stopping = False
    _timer: Any = None

    def start(self, consumer: Any) -> None:
        """Called again each time that the worker connects to the broker."""
        signal.signal(signal.SIGTERM, self._on_sigterm)
        self._timer = consumer.timer.call_repeatedly(0.5, self._wind_down, (consumer,))

    def stop(self, consumer: Any) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None
        self._stop_if_done()

    def _on_sigterm(self, *_: object) -> None:
        self._is_stopping = True
        self._stop_if_done()

    def _wind_down(self, consumer: Any) -> None:
        if self._is_stopping:
            for queue in list(consumer.task_consumer.queues):
                consumer.cancel_task_queue(queue.name)
            self._stop_if_done()

    def _stop_if_done(self) -> None:
        """Without the broker there is nobody to answer, and only Celery's shutdown would notice a run's end."""
        has_broker = self._timer is not None
        if self._is_stopping and not (has_broker and state.reserved_requests):
            state.should_stop = os.EX_OK


def _note_worker(task: Any, kwargs: Mapping[str, Any], **_: object) -> None:
    arguments: Any = unpack_value(kwargs["execute_job_args_packed"])
    with dg.DagsterInstance.get() as instance:
        instance.add_run_tags(arguments.run_id, {WORKER_TAG: task.request.hostname})
