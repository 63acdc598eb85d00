"""What every command shares: the global options, the workspace, and how a result leaves the process."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date
from functools import partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click

from backfill_assets.cli.output import progress_bar, to_json
from backfill_assets.core.scopes import Scope, condition, values_of
from backfill_assets.errors import UsageError

if TYPE_CHECKING:
    from backfill_assets.workflow.outcome import Outcome
    from backfill_assets.workspace import Workspace


class Day(click.ParamType[date]):
    name = "date"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> date:
        try:
            day = value if isinstance(value, date) else date.fromisoformat(value)
        except ValueError:
            self.fail(f"{value!r} is not a date. Write it as 2025-01-31.", param, ctx)
        if day.year == date.min.year:
            self.fail(f"{day} is at the very edge of the calendar. Correct it.", param, ctx)
        return day


class Condition(click.ParamType[tuple[str, str]]):
    name = "column=value"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> tuple[str, str]:
        try:
            return condition(value)
        except UsageError as error:
            self.fail(str(error), param, ctx)


def where_option(help: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    return click.option("--where", multiple=True, type=Condition(), callback=_one_value_each, help=help)


def _one_value_each(_context: click.Context, _option: click.Parameter, where: Scope) -> Scope:
    for column, values in values_of(where, dict(where)).items():
        if len(set(values)) > 1:
            raise click.BadParameter(f"no row has two values of {column}. Ask for one at a time.")
    return where


@dataclass
class Session:
    project: Path = Path()
    against: str | None = field(default=None, repr=False)
    today: date | None = None
    json: bool = False
    started: float = field(default_factory=time.time)

    @contextmanager
    def open(self, *, catch_up: bool = True, follow: bool = True) -> Iterator[Workspace]:
        """`catch_up` is for readers and `follow` for Dagster, in case the last command died before they had it."""
        from backfill_assets.cli import history
        from backfill_assets.workflow import followers
        from backfill_assets.workspace import Workspace

        if self.against is not None:
            from backfill_assets.workflow import production

            with production.open_copy(self.project, self.against, self.today) as ws, progress_bar() as ws.progress:
                yield ws
            return
        with Workspace.open(self.project, self.today) as ws, progress_bar() as show:
            ws.progress = show
            if catch_up:
                followers.catch_up(ws)
            if catch_up and follow:
                history.follow(ws)
            yield ws

    def act(self, action: Callable[[Workspace], Outcome], *, signs: bool = False) -> NoReturn:
        """Run or decide, show the outcome, have Dagster follow, and exit with its code.

        After a command that `signs`, a hold that remains exits 0.
        """
        from backfill_assets.cli import history
        from backfill_assets.workflow.journaling import journaled

        context = click.get_current_context()
        with self.open(follow=False) as ws:
            try:
                name = str(context.info_name)
                outcome = action(ws) if history.mode() == "off" else journaled(ws, name, self.started, action)
                decided = time.time()
                if not self.json:
                    from backfill_assets.cli import render

                    render.show_outcome(ws, outcome)
            finally:
                history.follow(ws)
        if self.json:
            seconds = {"engine": round(decided - self.started, 2), "dagster": round(time.time() - decided, 2)}
            self.emit(outcome.to_json() | {"seconds": seconds})
            blocking = [finding for result in outcome.results for finding in result.backfill.blocking]
            for finding in [*outcome.problems, *blocking]:
                if finding.status == "fail" and outcome.status == "failed":
                    click.echo(finding.message, err=True)
        context.exit(0 if signs and outcome.status == "held" else outcome.exit_code)

    def answer(self, value: object, *lines: str) -> None:
        """The value if JSON was asked for, or else the lines."""
        click.echo(to_json(value) if self.json else "\n".join(lines))

    def share_today(self) -> None:
        """Have the Dagster runs that this process starts use `--today` too."""
        if self.today:
            os.environ["BACKFILL_TODAY"] = self.today.isoformat()

    def emit(self, value: object) -> None:
        click.echo(to_json(value))


pass_session = click.make_pass_decorator(Session, ensure=True)


def acts(*, signs: bool = False) -> Callable[[Callable[..., Outcome]], Callable[..., None]]:
    """For a command that is one action: `action(ws, **options)`."""

    def decorate(action: Callable[..., Outcome]) -> Callable[..., None]:
        @pass_session
        @wraps(action)
        def command(session: Session, /, **options: Any) -> None:
            session.act(partial(action, **options), signs=signs)

        return command

    return decorate
