"""What every command shares: the global options, the workspace, and how a result leaves the process."""

from __future__ import annotations

import json
import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from functools import partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click

from backfill_assets.cli.history import recorder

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

    def act(self, action: Callable[[Workspace], Outcome], *, held_is_done: bool = False) -> NoReturn:
        """Run or decide, show the outcome, record it in Dagster, and exit with its code."""
        context = click.get_current_context()
        with recorder() as history, self.open() as ws:
            outcome, decided = action(ws), time.time()
            if not self.json:
                from backfill_assets.cli import render

                render.outcome(ws, outcome)  # first, since readers have it already
            history.record(ws, str(context.info_name), outcome, self.started)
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


def acts(*, held_is_done: bool = False) -> Callable[[Callable[..., Outcome]], Callable[..., None]]:
    """For a command that is one action: `action(ws, **options)`. With `held_is_done`, a hold that remains exits 0."""

    def decorate(action: Callable[..., Outcome]) -> Callable[..., None]:
        @pass_session
        @wraps(action)
        def command(session: Session, /, **options: Any) -> None:
            session.act(partial(action, **options), held_is_done=held_is_done)

        return command

    return decorate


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
