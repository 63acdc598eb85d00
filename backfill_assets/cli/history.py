"""Getting what a command did into Dagster's history.

Dagster takes longer to import than a small run takes, so a second process does that while the engine works.
It starts before anyone knows whether there will be something to record: waiting would slow every run that has.
"""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, TYPE_CHECKING

import click

if TYPE_CHECKING:
    from backfill_assets.release.outcome import Outcome
    from backfill_assets.workspace import Workspace


@dataclass(frozen=True)
class Recorder:
    process: subprocess.Popen[bytes] | None = None
    errors: IO[bytes] | None = None

    def record(self, ws: Workspace, command: str, outcome: Outcome, started: float) -> None:
        """Returns once Dagster has it. The ledger has it already, so a failure here changes no exit code."""
        news = [step.backfill for step in outcome.steps if step.is_news]
        if not (self.process and self.process.stdin and self.errors and news):
            return
        from concurrent.futures import ThreadPoolExecutor

        from backfill_assets.explain.brief import brief

        # The recorder writes each day's events while the reports are written here, where the figures are at hand.
        with suppress(Exception), self.process.stdin as pipe, ThreadPoolExecutor(1) as sender:
            sender.submit(_send, pipe, (ws.project, ws.today, command, outcome, started))
            sender.submit(_send, pipe, {each.id: brief(ws, each) for each in news})
        if self.process.wait():
            self.errors.seek(0)
            cause = self.errors.read().decode(errors="replace").strip().rpartition("\n")[2] or "its process was stopped"
            click.echo(f"This run is missing from Dagster's history: {cause}", err=True)


@contextmanager
def recorder(project: Path) -> Iterator[Recorder]:
    if os.environ.get("BACKFILL_DAGSTER_HISTORY") == "off":
        yield Recorder()
        return
    command = [sys.executable, "-P", "-m", "backfill_assets.defs.history", str(project)]
    with (
        TemporaryFile() as errors,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=errors) as process,
    ):
        try:
            yield Recorder(process, errors)
        finally:
            process.kill()  # It has recorded nothing unless it was given an outcome.


def _send(pipe: IO[bytes], message: object) -> None:
    pickle.dump(message, pipe)
    pipe.flush()
