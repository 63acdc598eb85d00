"""The follower: a detached process that brings Dagster's history up to the ledger's journal.

A command starts one and does not wait, since Dagster takes longer to import than a small run takes. Nothing is handed
over but the project's folder, so if either process dies, the next command's follower does what is left.
"""

import fcntl
import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import click

from backfill_assets.ledger import journal
from backfill_assets.ledger.locks import file_lock
from backfill_assets.workflow.journaling import journaled
from backfill_assets.workflow.outcome import Outcome
from backfill_assets.workspace import Workspace

_LOCK, _NOTE = "follower.lock", "follower.json"
"""In `.backfill`. The note has how far the last follower came, or why it failed."""


def mode() -> str:
    """`off`, `wait`, or anything else for the default."""
    return os.environ.get("BACKFILL_DAGSTER_HISTORY", "")


def follow(ws: Workspace, *, always: bool = False) -> None:
    """Start a follower if the journal has news for Dagster. The ledger has it all, so a failure here is a warning."""
    try:
        position, folder = _position(ws) if mode() != "off" else None, ws.project.root / ".backfill"
        is_behind = position and (always or _read_note(folder).get("position") != position)
        cause = _start(folder, wait=mode() == "wait") if is_behind else None
    except Exception as error:
        cause = _cause(error)
    if cause:
        click.echo(f"Dagster's history is behind: {cause}. Any command tries again.", err=True)


def recorded(ws: Workspace, name: str, action: Callable[[Workspace], Outcome]) -> Outcome:
    """Take an action as the command `name`, and have Dagster follow."""
    try:
        return action(ws) if mode() == "off" else journaled(ws, name, time.time(), action)
    finally:
        follow(ws)


def wait_for_follower(folder: Path) -> None:
    if (folder / _LOCK).exists():
        with file_lock(folder / _LOCK):
            return


def _position(ws: Workspace) -> str:
    """Changes whenever a command finishes, even if a later one has finished before it."""
    ids = journal.finished(ws.ledger)
    return f"{len(ids)}:{ids[-1]}" if ids else ""


def _read_note(folder: Path) -> dict[str, str]:
    try:
        return dict(json.loads((folder / _NOTE).read_text()))
    except (OSError, ValueError):
        return {}


def _write_note(folder: Path, **note: str) -> None:
    (folder / _NOTE).write_text(json.dumps(note))


def _cause(error: Exception) -> str:
    return str(getattr(error, "orig", error)).strip().partition("\n")[0].rstrip(".") or type(error).__name__


def _start(folder: Path, *, wait: bool) -> str | None:
    """Start a follower unless one is at work. Returns why the last one failed, which with `wait` is this one."""
    with (folder / _LOCK).open("a+") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return None
        last_failure = _read_note(folder).get("error")
        _write_note(folder, error="its process was stopped")  # Which stands unless it lives to write another.
        # It inherits the lock as its standard input, so there is never a moment with two.
        command, quiet = [sys.executable, "-P", "-m", __spec__.name, str(folder)], subprocess.DEVNULL
        follower = subprocess.Popen(command, stdin=lock, stdout=quiet, stderr=quiet, start_new_session=True)
        if wait:
            follower.wait()
            return _read_note(folder).get("error")
        threading.Thread(target=follower.wait, daemon=True).start()  # Or the review app would gather zombies.
        return last_failure


def _exit_if_moved(folder: Path) -> None:
    """Dagster makes the folders that it misses, and would bring back a project that was deleted or moved."""
    with suppress(OSError):
        if os.path.samestat((folder / _LOCK).stat(), os.fstat(0)):
            return
    os._exit(0)


def _main(folder: Path) -> None:
    sys.addaudithook(lambda event, _: _exit_if_moved(folder) if event in {"os.mkdir", "sqlite3.connect"} else None)
    if mode() != "wait":
        os.nice(5)  # The next command goes first.
    try:
        from backfill_assets.defs.history import catch_up
        from backfill_assets.defs.instance import project_instance

        with Workspace.open(folder.parent) as ws, project_instance(ws.project) as instance:
            position = _position(ws)
            catch_up(ws, instance)
            _write_note(folder, position=position)
            if mode() != "wait":  # A command that has ended meanwhile found the lock taken, and relies on this.
                fcntl.flock(0, fcntl.LOCK_UN)
                follow(ws)
    except Exception as error:
        _exit_if_moved(folder)
        _write_note(folder, error=_cause(error))


if __name__ == "__main__":
    _main(Path(sys.argv[1]))
    os._exit(0)  # Tearing down Dagster's modules would take half a second.
