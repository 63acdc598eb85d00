"""`status`, `show`, `releases` and `query`."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from backfill_assets.cli.output import require_writable
from backfill_assets.cli.session import Session, pass_session
from backfill_assets.core.days import count, describe
from backfill_assets.core.scopes import described
from backfill_assets.errors import UsageError

if TYPE_CHECKING:
    from backfill_assets.explain.status import Status
    from backfill_assets.workspace import Workspace


@click.command()
@pass_session
def status(session: Session) -> None:
    """Show what is published, what is waiting, and what to do next."""
    from backfill_assets.cli import records
    from backfill_assets.explain.status import status
    from backfill_assets.workflow import planning

    with session.open() as ws:
        current = status(ws, partial(planning.sources, ws))
        if session.json:
            session.emit(records.of_status(ws, current))
        else:
            _show_status(ws, current)


@click.command()
@click.argument("id")
@pass_session
def show(session: Session, id: str) -> None:
    """Show a backfill's request, changes, check results and decisions."""
    from backfill_assets.cli import records, render
    from backfill_assets.explain.manifest import event_to_json
    from backfill_assets.explain.preview import describe_logic_edits
    from backfill_assets.explain.words import moment
    from backfill_assets.ledger import backfills, events

    with session.open() as ws:
        backfill = backfills.get(ws.ledger, id)
        log = [event for event in events.log(ws.ledger, backfill=backfill.number) if event.action != "notified"]
        base = ws.release(backfill.change.base if backfill.change else None)
        logic = describe_logic_edits(backfill.edit, base.recipe)
        if session.json:
            history = [event_to_json(event) for event in log]
            return session.emit(records.of_backfill(ws, backfill) | {"logic": logic, "log": history})
        request = backfill.request
        asked = f" for {describe(request.days)}" if request.days else ""
        asked += f", in the scope {described(request.scope)}" if request.scope else ""
        when = moment(ws.settings.timezone, backfill.created_at)
        render.say(f"Requested by {request.by}{asked}, {when}. {request.reason or ''}".rstrip())
        if backfill.kind != "rollback":
            for table, change in logic.items():
                render.say(f"{table} {change}.")
        render.show_backfill(ws, backfill, passes=True)
        render.say()
        rows = []
        for event in log:
            note = None if event.action in {"held", "failed"} else event.note
            rows.append([moment(ws.settings.timezone, event.at), event.action, event.by, event.subject, note])
        return render.show_table([], rows)


@click.command()
@pass_session
def releases(session: Session) -> None:
    """List every release, oldest first."""
    from backfill_assets.cli import render
    from backfill_assets.explain import query
    from backfill_assets.explain.words import moment
    from backfill_assets.ledger.releases import StoredRelease

    with session.open() as ws:
        nothing = StoredRelease(ws.ledger, 0)
        text = "SELECT r.*, changed_days FROM ops.releases r JOIN ops.backfill_runs USING (backfill) ORDER BY r.release"
        columns, rows = query.run(ws, text, nothing.snapshot, nothing)
        releases: list[dict[str, Any]] = [dict(zip(columns, row, strict=True)) for row in rows]
        if session.json:
            return session.emit(releases)
        if not releases:
            return render.say("Nothing is published yet. Start with `backfill run`.")
        lines = [
            [
                release["release"],
                ", ".join(["live", *release["names"]] if release["is_live"] else release["names"]),
                moment(ws.settings.timezone, release["published_at"].isoformat()),
                release["backfill"],
                release["kind"] + (f" to {release['restores']}" if release["restores"] else ""),
                release["changed_days"],
                release["requested_by"],
                ", ".join(release["approved_by"]),
                release["reason"],
            ]
            for release in releases
        ]
        header = ["release", "", "published", "backfill", "kind", "days", "by", "approved by", "reason"]
        return render.show_table(header, lines)


@click.command()
@click.argument("sql")
@click.option("--release", metavar="N", help="Query this release, by number or name.")
@click.option("--as-of", metavar="TIME", help="Query the release that was live then. A bare date means its end.")
@click.option("--backfill", metavar="ID", help="Query this backfill's candidate.")
@click.option("--output", "-o", type=click.Path(dir_okay=False, path_type=Path), help="Write a .csv or .parquet file.")
@pass_session
def query(
    session: Session, sql: str, release: str | None, as_of: str | None, backfill: str | None, output: Path | None
) -> None:
    """Query the published tables, an earlier release or a backfill.

    \b
    backfill query "SELECT sum(revenue_usd) FROM mart.daily_revenue" --release 1
    backfill query "SHOW ALL TABLES"
    """
    from backfill_assets.cli import render
    from backfill_assets.explain import query

    with session.open() as ws:
        chosen = query.choose(ws, release, as_of, backfill)
        if output:
            path = output.resolve()
            if path.suffix not in {".csv", ".parquet"}:
                raise UsageError(f"{path.name} must end in .csv or .parquet. Rename it.")
            require_writable(path, ws.project.state_folder)
            written = query.export(ws, sql, *chosen, path)
            if session.json:
                return session.emit({"path": output, "rows": written})
            return render.say(f"Wrote {count(written, 'row')} to {output}.")
        columns, rows = query.run(ws, sql, *chosen)
    if session.json:
        keys = _distinct(columns)
        return session.emit([dict(zip(keys, row, strict=True)) for row in rows])
    return render.show_table(columns, ([("NULL" if value is None else value) for value in row] for row in rows))


def _distinct(columns: list[str]) -> list[str]:
    """Two columns of one name would otherwise share a key in JSON, and lose one."""
    keys: list[str] = []
    for name in columns:
        key, n = name, 0
        while key in keys or (n and key in columns):
            key = f"{name}_{(n := n + 1)}"
        keys.append(key)
    return keys


def _show_status(ws: Workspace, current: Status) -> None:
    from backfill_assets.cli import render
    from backfill_assets.explain.status import status_lines
    from backfill_assets.explain.words import moment

    live = current.live
    if live.number:
        since = moment(ws.settings.timezone, live.published_at)
        render.say(f"Release {live.number} is live, since {since}: {describe(live.outline.days)}.", bold=True)
    else:
        render.say("Nothing is published yet. Start with `backfill run`.", bold=True)
    lines = list(status_lines(current))
    render.show_table([], lines, 2)
    for backfill in current.waiting:
        render.say()
        render.show_backfill(ws, backfill)
    if any(backfill.waits_for for backfill in current.waiting):
        start = "" if ws.settings.review.url else " (`backfill review` starts it)"
        render.say(f"To decide in a browser: {ws.project.review_link()}{start}")
    if live.number and not lines and not current.waiting:
        render.say("Nothing is pending, and nothing waits.")
