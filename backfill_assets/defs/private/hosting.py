"""The webserver and the daemon in one process, over one code server. `dagster dev` starts each of them apart."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import dagster as dg
from dagster._core.errors import DagsterUserCodeUnreachableError
from dagster._core.execution import asset_backfill
from dagster._core.remote_representation.code_location import GrpcServerCodeLocation
from dagster._core.workspace.context import WorkspaceProcessContext
from dagster._core.workspace.load_target import ModuleTarget
from dagster._daemon import controller
from dagster._utils.log import configure_loggers
from dagster_webserver.app import create_app_from_workspace_process_context

from backfill_assets.defs.private.launcher import ForkingLauncher

BACKFILL_TICK_SECONDS = 1
"""A backfill waits one tick to start, one for `release` and two for its status. Dagster's tick is 30 s."""


@dataclass(frozen=True)
class Host:
    app: Any
    """The UI, as an ASGI application."""
    reload: Callable[[], None]
    """Loads the definitions again."""
    check: Callable[[], None]
    """Raises if a part of the daemon has stopped, and replaces a code server that has."""


@contextmanager
def hosted(instance: dg.DagsterInstance, module: str, location: str) -> Iterator[Host]:
    """Run the daemon over the definitions in `module`, and offer their UI."""
    configure_loggers(log_level="WARNING")
    controller.DEFAULT_DAEMON_INTERVAL_SECONDS = BACKFILL_TICK_SECONDS
    asset_backfill.backfill_runs_are_complete = _twice(asset_backfill.backfill_runs_are_complete)
    if not instance.event_log_storage.is_run_sharded:
        # In PostgreSQL a bulk write can commit after later events, and the daemon would have read past it.
        os.environ.setdefault("ASSET_BACKFILL_CURSOR_OFFSET", "5000")
    if isinstance(launcher := instance.run_launcher, ForkingLauncher):
        launcher.warm_up()
    target = ModuleTarget(module_name=module, attribute=None, working_directory=None, location_name=location)
    with ExitStack() as stack:
        workspace = stack.enter_context(
            WorkspaceProcessContext(instance, target, version=dg.__version__, code_server_log_level="WARNING")
        )
        daemons = [stack.enter_context(daemon) for daemon in controller.create_daemons_from_instance(instance)]
        running = stack.enter_context(controller.DagsterDaemonController(workspace, daemons))
        app = create_app_from_workspace_process_context(workspace)

        def check() -> None:
            running.check_daemon_threads()
            if _has_lost_its_code(workspace):
                workspace.reload_workspace()

        yield Host(app, workspace.reload_workspace, check)


def _twice(are_complete: Callable[..., bool]) -> Callable[..., bool]:
    """Have a backfill's runs count as complete only on the second tick in a row that finds them so.

    A tick reads the events first and the runs last. If a retry ends in between, its days still look failed, and
    Dagster would end the backfill without `release`.
    """
    found_complete: set[str] = set()

    def check(backfill_id: str, *arguments: Any, **options: Any) -> bool:
        was_complete = backfill_id in found_complete
        found_complete.discard(backfill_id)
        if is_complete := are_complete(backfill_id, *arguments, **options):
            found_complete.add(backfill_id)
        return was_complete and is_complete

    return check


def _has_lost_its_code(workspace: WorkspaceProcessContext) -> bool:
    """Dagster does not watch a code server that it started, and without one no schedule ticks."""
    try:
        for location in workspace.create_request_context().code_locations:
            if isinstance(location, GrpcServerCodeLocation):
                location.client.ping("")
    except DagsterUserCodeUnreachableError:
        return True
    return False
