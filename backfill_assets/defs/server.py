"""What `backfill ui` runs: Dagster's UI and daemon for one project, on loopback."""

import os
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import uvicorn

from backfill_assets.defs.instance import open_instance
from backfill_assets.defs.private.hosting import hosted
from backfill_assets.defs.private.storage import BATCH_SETTING
from backfill_assets.errors import BackfillError, UsageError
from backfill_assets.ledger.locks import file_lock
from backfill_assets.project.loader import load
from backfill_assets.project.team import url_in

HOST = "127.0.0.1"
LOCATION = "backfill"


def serve(project_dir: Path, port: int = 3000, on_ready: Callable[[str], None] = print) -> None:
    """Serve until SIGINT or SIGTERM. `on_ready` gets the address once it answers; port 0 takes any free port."""
    project_dir = project_dir.resolve()
    settings = load(project_dir).settings
    if settings.team.broker_url_env:
        url_in(settings.team.broker_url_env, "redis", "rediss")  # Say now what is wrong, and not at the first run.
    os.environ.update(BATCH_SETTING, BACKFILL_PROJECT=str(project_dir))
    with (
        _stop_on_signal() as stop,
        _listen(port) as listener,
        _only_server(project_dir),
        open_instance(project_dir, settings.dagster.postgres_url_env, settings) as instance,
        hosted(instance, "backfill_assets.defs.location", LOCATION) as host,
        _web(host.app, listener),
    ):
        on_ready(f"http://{HOST}:{listener.getsockname()[1]}")
        loaded = _edit_times(project_dir)
        while not stop.wait(1):
            host.check()
            if loaded != (edited := _edit_times(project_dir)):
                loaded = edited
                host.reload()


def _edit_times(project_dir: Path) -> dict[Path, float]:
    files = [project_dir / "backfill.yaml", *project_dir.glob("models/**/*.sql"), *project_dir.glob("models/**/*.py")]
    try:
        return {file: file.stat().st_mtime for file in files}
    except FileNotFoundError:  # An editor is replacing it.
        return {}


@contextmanager
def _stop_on_signal() -> Iterator[threading.Event]:
    stop = threading.Event()
    before = {number: signal.signal(number, lambda *_: stop.set()) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server((HOST, port))
    except (OSError, OverflowError) as error:
        cause = os.strerror(error.errno).lower() if isinstance(error, OSError) and error.errno else "no such port"
        raise UsageError(f"Cannot serve on port {port}: {cause}. Choose another with --port.") from None


@contextmanager
def _only_server(project_dir: Path) -> Iterator[None]:
    """Two daemons on one instance would each start every run."""
    with file_lock(project_dir / ".backfill" / "ui.lock", wait=False) as is_free:
        if not is_free:
            raise UsageError(f"`backfill ui` is already running for {project_dir}. Use that one, or stop it.")
        yield


@contextmanager
def _web(app: Any, listener: socket.socket) -> Iterator[None]:
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=2))
    thread = threading.Thread(target=server.run, args=([listener],), name="webserver")
    thread.start()
    try:
        while not server.started:
            thread.join(0.05)
            if not thread.is_alive():
                raise BackfillError("Dagster's webserver did not start. Its error is above.")
        yield
    finally:
        server.should_exit = True
        thread.join()
