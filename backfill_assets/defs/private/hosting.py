"""The webserver and the daemon in one process, over one code server. `dagster dev` starts each of them apart."""

import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import dagster as dg
from dagster._core.errors import DagsterUserCodeUnreachableError
from dagster._core.execution.backfill import BulkActionsFilter, BulkActionStatus
from dagster._core.remote_representation.code_location import GrpcServerCodeLocation
from dagster._core.workspace.context import WorkspaceProcessContext
from dagster._core.workspace.load_target import ModuleTarget
from dagster._daemon.backfill import execute_backfill_jobs
from dagster._daemon.controller import DagsterDaemonController, create_daemon_of_type
from dagster._daemon.daemon import BackfillDaemon, IntervalDaemon
from dagster._utils.log import configure_loggers
from dagster_webserver.app import create_app_from_workspace_process_context

from backfill_assets.defs.backfills import BACKFILL_TAG
from backfill_assets.defs.private.launcher import ForkingLauncher
from backfill_assets.defs.retries import WILL_RETRY_TAG
from backfill_assets.defs.server import LOCATION, MODULE, Host
from backfill_assets.webserver import running


class QuickBackfillDaemon(IntervalDaemon[Any]):
    """Dagster's own iteration over backfills, at an interval of our choice. Its own daemon's is fixed at 30 s."""

    @classmethod
    def daemon_type(cls) -> str:
        return BackfillDaemon.daemon_type()

    def run_iteration(self, workspace_process_context: Any) -> Any:
        instance = workspace_process_context.instance
        going = [BulkActionStatus.REQUESTED, BulkActionStatus.CANCELING, BulkActionStatus.FAILING]
        due = [
            backfill
            for backfill in reversed(instance.get_backfills(BulkActionsFilter(statuses=going)))
            if backfill.status != BulkActionStatus.REQUESTED or not may_end_during_tick(instance, backfill.backfill_id)
        ]
        yield from execute_backfill_jobs(workspace_process_context, self._logger, due)


def may_end_during_tick(instance: dg.DagsterInstance, backfill_id: str) -> bool:
    """Whether a backfill's last runs are going or about to be retried, in an instance that retries.

    A tick reads the events first and the runs last. If a retry ends in between, its days still look failed, and
    Dagster would end the backfill without `release`. So the tick waits until nothing can change under it.
    """
    if not instance.run_retries_enabled:
        return False
    records = instance.get_run_records(dg.RunsFilter(tags={BACKFILL_TAG: backfill_id}))
    unstarted = {dg.DagsterRunStatus.NOT_STARTED, dg.DagsterRunStatus.QUEUED}
    if any(record.dagster_run.status in unstarted and not record.dagster_run.parent_run_id for record in records):
        return False
    for record in records:
        run, has_just_ended = record.dagster_run, (record.end_time or 0) > time.time() - 60
        is_undecided = run.is_failure and has_just_ended and WILL_RETRY_TAG not in run.tags
        if not run.is_finished or is_undecided or run.is_complete_and_waiting_to_retry:
            return True
    return False


@contextmanager
def in_this_process(instance: dg.DagsterInstance, listener: socket.socket) -> Iterator[Host]:
    configure_loggers(log_level="WARNING")
    if isinstance(launcher := instance.run_launcher, ForkingLauncher):
        launcher.warm_up()
    target = ModuleTarget(module_name=MODULE, attribute=None, working_directory=None, location_name=LOCATION)
    others = [kind for kind in instance.get_required_daemon_types() if kind != BackfillDaemon.daemon_type()]
    daemons = [QuickBackfillDaemon(interval_seconds=1), *(create_daemon_of_type(kind, instance) for kind in others)]
    with ExitStack() as stack:
        workspace = stack.enter_context(
            WorkspaceProcessContext(instance, target, version=dg.__version__, code_server_log_level="WARNING")
        )
        controller = stack.enter_context(DagsterDaemonController(workspace, list(map(stack.enter_context, daemons))))
        stack.enter_context(running(create_app_from_workspace_process_context(workspace), listener, "Dagster's UI"))

        def check() -> None:
            controller.check_daemon_threads()
            try:  # Dagster does not watch a code server that it started, and without one no schedule ticks.
                for location in workspace.create_request_context().code_locations:
                    if isinstance(location, GrpcServerCodeLocation):
                        location.client.ping("")
            except DagsterUserCodeUnreachableError:
                workspace.reload_workspace()

        yield Host(workspace.reload_workspace, check)
