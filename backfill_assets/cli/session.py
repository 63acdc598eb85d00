"""What every command shares: the global options, the workspace, and how a result leaves the process."""

from __future__ import annotations

import json
import math
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click

if TYPE_CHECKING:
    from backfill_assets.release.outcome import Outcome
    from backfill_assets.workspace import Progress, Workspace


class Day(click.ParamType[date]):
    name = "date"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> date:
        try:
            return value if isinstance(value, date) else date.fromisoformat(value)
        except ValueError:
            self.fail(f"{value!r} is not a date. Write it as 2025-01-31.", param, ctx)


@dataclass
class Session:
    project: Path = Path()
    today: date | None = None
    json: bool = False
    started: float = field(default_factory=time.time)

    @contextmanager
    def open(self, *, catch_up: bool = True) -> Iterator[Workspace]:
        from backfill_assets.release import targets
        from backfill_assets.workspace import Workspace

        with Workspace.open(self.project, self.today) as ws, _progress_bar() as progress:
            ws.progress = progress
            if catch_up:
                targets.catch_up(ws)  # in case the last command died between the ledger and the readers
            yield ws

    def report(self, ws: Workspace, outcome: Outcome, *, held_is_done: bool = False) -> NoReturn:
        """Record an outcome in Dagster, show it, and exit with its code. A decision is done once it is recorded."""
        from backfill_assets.cli import render

        context = click.get_current_context()
        decided = time.time()
        if not self.json:
            render.outcome(ws, outcome)  # first, since readers have it already
        mirror(ws, str(context.info_name), outcome, self.started)
        if self.json:
            seconds = {"engine": round(decided - self.started, 2), "dagster": round(time.time() - decided, 2)}
            self.emit(outcome.to_json() | {"seconds": seconds})
            for finding in [*outcome.problems, *(each for step in outcome.steps for each in step.backfill.blocking)]:
                if finding.status == "fail" and outcome.status == "failed":
                    click.echo(finding.message, err=True)
        context.exit(0 if held_is_done and outcome.status == "held" else outcome.exit_code)

    def emit(self, value: object) -> None:
        click.echo(to_json(value))


pass_session = click.make_pass_decorator(Session, ensure=True)


def mirror(ws: Workspace, command: str, outcome: Outcome, started: float | None = None) -> None:
    """Show in Dagster what a command did. Dagster takes a second to import, so not when it did nothing."""
    if any(step.is_news for step in outcome.steps) and os.environ.get("BACKFILL_DAGSTER_HISTORY") != "off":
        from backfill_assets.defs.history import record

        try:
            record(ws, command, outcome, started)
        except Exception as error:  # the ledger has the outcome, so the exit code must still tell it
            click.echo(f"This run is missing from Dagster's history: {error}", err=True)


def to_json(value: object) -> str:
    """JSON in which a decimal keeps all its digits."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(str(key))}: {to_json(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(to_json, value)) + "]"
    if isinstance(value, Decimal | float) and not math.isfinite(value):
        return json.dumps(str(value))
    if isinstance(value, Decimal):
        return f"{value:f}"
    return json.dumps(value, default=lambda other: other.isoformat() if hasattr(other, "isoformat") else str(other))


@contextmanager
def _progress_bar() -> Iterator[Progress]:
    """A bar on a terminal while a task lasts, and nothing when piped."""
    if not sys.stderr.isatty():
        yield lambda task, done, total: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
    bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    row = bar.add_task("")

    def update(task: str, done: int, total: int) -> None:
        bar.update(row, description=task, completed=done, total=total)
        (bar.start if done < total else bar.stop)()

    try:
        yield update
    finally:
        bar.stop()
