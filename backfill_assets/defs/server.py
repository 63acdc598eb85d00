"""What `backfill ui` runs: Dagster's UI and daemon for one project, on loopback."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import dagster as dg
import yaml

from backfill_assets.defs.instance import project_instance, set_run_environment, uses_private_api
from backfill_assets.errors import BackfillError, UsageError
from backfill_assets.ledger.locks import file_lock
from backfill_assets.project.loader import load
from backfill_assets.project.team import url_in
from backfill_assets.webserver import listen, stop_on_signal

ADDRESS, MODULE, LOCATION = "127.0.0.1", "backfill_assets.defs.location", "backfill"


class Host(NamedTuple):
    reload: Callable[[], object]
    """Loads the definitions again."""
    check: Callable[[], None]
    """Raises if a part has stopped for good."""


def serve(project_dir: Path, port: int = 3000, on_ready: Callable[[str], None] = print) -> None:
    """Serve until SIGINT or SIGTERM. `on_ready` gets the address once it answers; port 0 takes any free port."""
    project = load(project_dir.resolve())
    if variable := project.settings.team.broker_url_env:
        url_in(variable, "redis", "rediss")  # Say now what is wrong, and not at the first run.
    set_run_environment(project)
    hosted = _dagster_dev
    if uses_private_api():
        from backfill_assets.defs.private.hosting import in_this_process as hosted
    lock = file_lock(project.root / ".backfill" / "ui.lock", wait=False)
    with stop_on_signal() as stop, listen(ADDRESS, port) as listener, lock as is_only_server:
        if not is_only_server:  # Two daemons on one instance would each start every run.
            raise UsageError(f"`backfill ui` is already running for {project.root}. Use that one, or stop it.")
        url = f"http://{ADDRESS}:{listener.getsockname()[1]}"
        with project_instance(project) as instance, hosted(instance, listener) as host:
            on_ready(url)
            loaded = project.edit_times()
            while not stop.wait(1):
                host.check()
                if loaded != (edited := project.edit_times()):
                    loaded = edited
                    with suppress(BackfillError):  # Its models may import other files now. Dagster shows any mistake.
                        project = load(project.root)
                    host.reload()


@contextmanager
def _dagster_dev(instance: dg.DagsterInstance, listener: socket.socket) -> Iterator[Host]:
    from dagster_graphql import DagsterGraphQLClient

    port = listener.getsockname()[1]
    listener.close()
    workspace = Path(os.environ["BACKFILL_PROJECT"], ".backfill", "workspace.yaml")
    location = {"module_name": MODULE, "location_name": LOCATION, "working_directory": str(workspace.parent)}
    workspace.write_text(yaml.safe_dump({"load_from": [{"python_module": location}]}))
    options = [f"--workspace={workspace}", f"--host={ADDRESS}", f"--port={port}", "--log-level=warning"]
    environment = os.environ | {"DAGSTER_HOME": instance.root_directory, "DAGSTER_DISABLE_TELEMETRY": "1"}
    with subprocess.Popen([sys.executable, "-P", "-m", "dagster", "dev", *options], env=environment) as process:

        def check() -> None:
            if process.poll() is not None:
                raise BackfillError("`dagster dev` has stopped. Its error is above.")

        try:
            while not _answers(port):
                check()
                time.sleep(0.2)
            yield Host(lambda: DagsterGraphQLClient(ADDRESS, port).reload_repository_location(LOCATION), check)
        finally:
            process.send_signal(signal.SIGINT)


def _answers(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((ADDRESS, port)) == 0
