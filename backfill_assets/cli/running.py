"""`plan`, `run` and `resume`."""

from __future__ import annotations

import getpass
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import click

from backfill_assets.cli.session import Condition, Day, Session, acts, pass_session, where_option
from backfill_assets.core.days import count, describe
from backfill_assets.errors import UsageError

if TYPE_CHECKING:
    from backfill_assets.core.requests import Request
    from backfill_assets.explain.preview import PlanSummary
    from backfill_assets.workflow.outcome import Outcome
    from backfill_assets.workspace import Workspace

Command = TypeVar("Command", bound=Callable[..., None])


def _range_options(command: Command) -> Command:
    """What decides a request's edit, so `plan` takes it too."""
    options = [
        click.argument("start", required=False),
        click.argument("end", required=False),
        click.option(
            "--kind",
            type=click.Choice(["coverage", "correction", "migration"]),
            help="coverage only adds days; correction restates history; migration builds new tables beside the old.",
        ),
        click.option(
            "--from", "from_date", type=Day(), help="Apply edited logic from this day on. Earlier days keep the old."
        ),
        click.option(
            "--series",
            default="v2",
            metavar="SUFFIX",
            help="What a migration's new tables and metrics end in. Default: v2.",
        ),
        click.option(
            "--scope",
            multiple=True,
            type=Condition(),
            help="Take in only the rows with this value, and hold the backfill if any other row changes.",
        ),
        click.option(
            "--select", multiple=True, metavar="TABLE", help="Preview only this table, and what it is built from."
        ),
        click.option("--trial", is_flag=True, help="Preview only the first day."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


@click.command()
@_range_options
@where_option("Preview, comparing only the rows with this value.")
@click.option("--reason", help="Why. It goes in the audit log and the restatement note.")
@click.option("--note", help="Your own words for the restatement note.")
@click.option("--by", metavar="NAME", help="Who asks. Default: your login name.")
@click.option(
    "--expect",
    multiple=True,
    help='What should happen, as "revenue up 1-3%" or "mart.orders rows 900-1100". Held if it does not.',
)
@click.option("--hold", is_flag=True, help="Wait for an approval, even if every check passes.")
@click.option("--canary", is_flag=True, help="Hold it, and show it in canary.duckdb.")
@click.option(
    "--scratch",
    is_flag=True,
    help="Try edited logic against the live release, and print the diff as Markdown. Publishes nothing.",
)
@click.option("--no-dev", is_flag=True, help="With --scratch: skip dev.duckdb, to avoid downloading every table.")
@pass_session
def run(session: Session, /, scratch: bool, no_dev: bool, **options: Any) -> None:
    """Build, check and publish all new data, or the days START to END.

    With no range and no --kind, this is the daily run. It uses the models as they were last published, publishes what
    passes the checks, and sets the rest aside.

    With a range or a --kind, it also applies your edits to models, and publishes everything or nothing. START and END
    are both included, and a period such as 2025-03 can stand for both.

    \b
    backfill run 2025-01-01 2025-01-31 --reason "the feed lost two days"
    backfill run 2025-Q1 --kind correction
    backfill run 2025-03 --scope region=emea
    """
    from backfill_assets.workflow import runs

    if scratch:
        _try_out(session, no_dev, **options)
    elif session.against:
        raise UsageError("`run` publishes, and --against only reads production. Add --scratch, or leave out --against.")
    elif no_dev:
        raise UsageError("Only a scratch run makes dev.duckdb. Add --scratch, or leave out --no-dev.")
    else:
        session.act(lambda ws: runs.run(ws, _request(ws, **options)))


def _try_out(session: Session, no_dev: bool, /, **options: Any) -> None:
    from backfill_assets.explain import pull_request
    from backfill_assets.explain.comparison import Comparison
    from backfill_assets.workflow import dev_file, replay, runs
    from backfill_assets.workspace import has_ledger

    no_baseline = UsageError(
        "There is no release here to try this against, so nothing can be said of what it would change. Run it where "
        "the project is published, or name production with --against. To check the SQL alone: backfill validate"
    )
    if not (session.against or has_ledger(session.project)):
        raise no_baseline
    with session.open() as ws:
        if not ws.ledger.head()[0]:
            raise no_baseline
        request = _request(ws, **options)
        with dev_file.scratch(ws) as copy:
            outcome = runs.run(copy, request.but(kind=request.kind or "correction"))
            text = "No table would change."
            if backfill := outcome.backfill:
                comparison = Comparison.of(copy, backfill, partial(replay.with_old_logic, copy))
                text = pull_request.markdown(comparison, backfill)
            if session.against:  # CI shows only this text
                text = "\n\n".join([text, *outcome.notes])
            if not no_dev and (session.against or not ws.settings.team.store_url_env):
                click.echo(dev_file.write(copy, backfill), err=True)
        if session.json:
            status = "preview" if outcome.status == "published" else outcome.status
            release = ws.ledger.head()[0] or None
            unpublished: dict[str, Any] = {"backfill": None, "release": release, "changed": {}, "removed": []}
            unpublished["incomplete"] = sorted(ws.release().summary.outline.incomplete)
            session.emit(outcome.to_json() | {"status": status, **unpublished, "markdown": text})
        else:
            click.echo(text)
        click.get_current_context().exit(outcome.exit_code)


@click.command()
@_range_options
@pass_session
def plan(session: Session, /, **options: Any) -> None:
    """Show what a run would build, and why. Publishes nothing.

    \b
    backfill plan 2025-01-01 2025-01-31
    """
    from backfill_assets.cli import records
    from backfill_assets.explain import preview
    from backfill_assets.workflow import runs

    with session.open() as ws:
        request = runs.checked(ws, _request(ws, **options))
        summary = preview.summarize(ws, request, *runs.dry_run(ws, request))
    if session.json:
        session.emit(records.of_plan(summary))
    else:
        _show_plan(summary)


@click.command()
@click.argument("id")
@acts()
def resume(ws: Workspace, id: str) -> Outcome:
    """Finish an interrupted backfill, or check a waiting one again.

    It keeps the days, files and logic that it started with.
    """
    from backfill_assets.workflow import decisions

    return decisions.resume(ws, id)


def _request(ws: Workspace, start: str | None, end: str | None, by: str | None = None, **options: Any) -> Request:
    from backfill_assets.core.requests import Request
    from backfill_assets.project.ranges import parse_range

    days = parse_range(start, end, ws.settings.calendars, (ws.settings.start, ws.last_day), ws.settings.limits)
    return Request(days=days, by=by or _login(), **options)


def _login() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "unknown"


def _show_plan(plan: PlanSummary) -> None:
    from backfill_assets.cli.render import say, show_table

    rows = []
    for name, table_plan in plan.tables.items():
        reasons = [f"{why}: {describe(days, 3)}" for why, days in table_plan.reasons.items()] or [""]
        about_rows = "?" if table_plan.rows is None else f"{table_plan.rows:,}"
        rows.append([name, len(table_plan.days), len(table_plan.reused), about_rows, reasons[0]])
        rows += [["", None, None, None, why] for why in reasons[1:]]
    if any(table_plan.days for table_plan in plan.tables.values()):
        say(f"Plan, on release {plan.release}:" if plan.release else "Plan for the first release:", bold=True)
        show_table(["table", "build", "reuse", "about rows", "why"], rows, 2)
        say("A model's days are the most that it may need: a day whose inputs turn out unchanged is not built.")
        say(
            "There is no earlier run to estimate the time from."
            if plan.estimated_seconds is None
            else f"Earlier runs suggest about {max(plan.estimated_seconds, 1):,.0f} s."
        )
    else:
        say("Nothing to build.")
    for name, change in plan.logic.items():
        say(f"{name} {change}.", "warn")
    for name, days in plan.gaps.items():
        say(f"{name} has no data for {count(len(days), 'day')}, which will be empty: {describe(days)}.")
    if plan.consumers:
        consumers = (f"{name} ({owner})" if owner else name for name, owner in plan.consumers.items())
        say(f"Downstream: {', '.join(consumers)}.")
    for note in plan.notes:
        say(note)
