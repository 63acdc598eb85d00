"""Getting what a command did into Dagster's history.

Dagster takes longer to import than a small run takes, so a second process does that while the engine works.
"""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryFile
from threading import Thread
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from backfill_assets.workflow.outcome import Outcome
    from backfill_assets.workspace import Workspace


class Recorder(ExitStack):
    def __init__(self, project: Path, command: str, started: float) -> None:
        super().__init__()
        self._project, self._command, self._started = project, command, started
        self._process: subprocess.Popen[bytes] | None = None
        self._sender: Thread | None = None

    def start(self) -> None:
        """Begin loading Dagster, unless that has begun. It takes a core from the engine for over a second."""
        if self._process or os.environ.get("BACKFILL_DAGSTER_HISTORY") == "off":
            return
        self._errors = self.enter_context(TemporaryFile())  # noqa: SIM115
        command = [sys.executable, "-P", "-m", "backfill_assets.defs.history", str(self._project)]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=self._errors)
        self.callback(self._end)

    def begin(self, ws: Workspace, outcome: Outcome) -> None:
        """If Dagster is loading already, have it write each day's events while the readers catch up."""
        if self._process and not self._sender and any(step.is_news for step in outcome.results):
            message = pickle.dumps((ws.project, ws.today, self._command, outcome, self._started))
            self._sender = Thread(target=self._send, args=[message], daemon=True)
            self._sender.start()

    def finish(self, ws: Workspace, outcome: Outcome) -> None:
        """Returns once Dagster has it. The ledger has it already, so a failure here changes no exit code."""
        if news := [step.backfill for step in outcome.results if step.is_news]:
            self.start()
            self.begin(ws, outcome)
        if not self._sender:
            return
        from backfill_assets.explain.brief import brief

        with suppress(Exception):  # Written here, where the figures are at hand. Failing that, the recorder tries.
            rest = pickle.dumps((outcome.notes, {each.id: brief(ws, each) for each in news}))
            self._sender.join()
            self._send(rest)
        if self._end():
            self._errors.seek(0)
            cause = self._errors.read().decode(errors="replace").strip().rpartition("\n")[2]
            click.echo(f"This run is missing from Dagster's history: {cause or 'its process was stopped'}", err=True)

    def _send(self, message: bytes) -> None:
        assert self._process and self._process.stdin
        with suppress(BrokenPipeError):
            self._process.stdin.write(message)
            self._process.stdin.flush()

    def _end(self) -> int:
        assert self._process and self._process.stdin
        if self._sender:
            self._sender.join()
        else:
            self._process.terminate()
        with suppress(BrokenPipeError):
            self._process.stdin.close()
        with suppress(subprocess.TimeoutExpired):  # With nothing to record, it has time only to finish its set-up.
            self._process.wait(None if self._sender else 5)
        self._process.kill()
        return self._process.wait()
