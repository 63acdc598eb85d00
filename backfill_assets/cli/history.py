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
from typing import IO, TYPE_CHECKING

import click

if TYPE_CHECKING:
    from backfill_assets.release.outcome import Outcome
    from backfill_assets.workspace import Workspace


class Recorder(ExitStack):
    def __init__(self, project: Path) -> None:
        super().__init__()
        self._command = [sys.executable, "-P", "-m", "backfill_assets.defs.history", str(project)]
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        """Begin loading Dagster, unless that has begun. It takes a core from the engine for over a second."""
        if self._process or os.environ.get("BACKFILL_DAGSTER_HISTORY") == "off":
            return
        self._errors = self.enter_context(TemporaryFile())  # noqa: SIM115
        process = subprocess.Popen(self._command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=self._errors)
        self._process = self.enter_context(process)
        self.callback(process.kill)  # It has recorded nothing unless it was given an outcome.

    def record(self, ws: Workspace, command: str, outcome: Outcome, started: float) -> None:
        """Returns once Dagster has it. The ledger has it already, so a failure here changes no exit code."""
        if not (news := [step.backfill for step in outcome.steps if step.is_news]):
            return
        self.start()
        if not (self._process and self._process.stdin):
            return
        from concurrent.futures import ThreadPoolExecutor

        from backfill_assets.explain.brief import brief

        # The recorder writes each day's events while the reports are written here, where the figures are at hand.
        with suppress(Exception), self._process.stdin as pipe, ThreadPoolExecutor(1) as sender:
            sender.submit(_send, pipe, (ws.project, ws.today, command, outcome, started))
            sender.submit(_send, pipe, {each.id: brief(ws, each) for each in news})
        if self._process.wait():
            self._errors.seek(0)
            cause = self._errors.read().decode(errors="replace").strip().rpartition("\n")[2]
            click.echo(f"This run is missing from Dagster's history: {cause or 'its process was stopped'}", err=True)


def _send(pipe: IO[bytes], message: object) -> None:
    pickle.dump(message, pipe)
    pipe.flush()
