"""Running a web app in a thread, until a signal says to stop."""

import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import uvicorn

from backfill_assets.errors import BackfillError, UsageError


def listen(host: str, port: int) -> socket.socket:
    """Port 0 takes any free one."""
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        cause = os.strerror(error.errno).lower() if isinstance(error, OSError) and error.errno else "no such port"
        raise UsageError(f"Cannot serve on port {port}: {cause}. Choose another with --port.") from None


@contextmanager
def running(app: Any, listener: socket.socket, name: str) -> Iterator[None]:
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=2))
    thread = threading.Thread(target=server.run, args=([listener],), name=name)
    thread.start()
    try:
        while not server.started:
            thread.join(0.05)
            if not thread.is_alive():
                raise BackfillError(f"{name} did not start. Its error is above.")
        yield
    finally:
        server.should_exit = True
        thread.join()


@contextmanager
def stop_on_signal() -> Iterator[threading.Event]:
    stop = threading.Event()
    before = {number: signal.signal(number, lambda *_: stop.set()) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
