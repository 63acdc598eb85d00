"""`status`, `show`, `releases` and `query`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from backfill_assets.cli.session import Session, pass_session
from backfill_assets.core.days import count, describe

if TYPE_CHECKING:
    from backfill_assets.explain.status import Status
    from backfill_assets.workspace import Workspace


@click.command()
@pass_session
def status(session: Session) -> None:
    """Show what is live, what waits and for whom, and what is pending or declined."""
    from backfill_assets.cli import records
    from backfill_assets.explain.status import status

    with session.open() as ws:
        found = status(ws)
        if session.json:
            session.emit(records.of_status(ws, found))
        else:
            _show_status(ws, found)


@click.command()
@click.argument("id")
@pass_session
def show(session: Session, id: str) -> None:
    """Show a backfill: its request, what it changes, its findings and who decided what."""
    from backfill_assets.cli import records, render
    from backfill_assets.explain.preview import logic_changes
    from backfill_assets.explain.words import moment
    from backfill_assets.ledger import backfills, events
    from backfill_assets.ledger.releases import StoredRelease

    with session.open() as ws:
        backfill = backfills.get(ws.ledger, id)
        log = [each for each in events.log(ws.ledger, backfill=backfill.number) if each.action != "notified"]
        logic = logic_changes(
            backfill.edit,
            StoredRelease(ws.ledger, backfill.change.base if backfill.change else ws.ledger.head()[0]).recipe,
        )
        if session.json:
            history = [{"at": each.at, "action": each.action, "by": each.by, "note": each.note} for each in log]
            return session.emit(records.of_backfill(ws, backfill) | {"logic": logic, "log": history})
        request = backfill.request
        asked = f" for {describe(request.days)}" if request.days else ""
        when = moment(ws, backfill.created_at)
        render.say(f"Requested by {request.by}{asked}, {when}. {request.reason or ''}".rstrip())
        for table, change in logic.items() if backfill.kind != "rollback" else ():
            render.say(f"{table} {change}.")
        render.backfill(ws, backfill, passes=True)
        render.say()
        rows = [
            [
                moment(ws, each.at),
                each.action,
                each.by,
                each.subject,
                None if each.action in {"held", "failed"} else each.note,
            ]
            for each in log
        ]
        return render.table([], rows)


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
        found: list[dict[str, Any]] = [dict(zip(columns, row, strict=True)) for row in rows]
        if session.json:
            return session.emit(found)
        if not found:
            return render.say("Nothing is published yet. Start with `backfill run`.")
        lines = [
            [
                each["release"],
                ", ".join(["live"] * each["is_live"] + each["names"]),
                moment(ws, each["published_at"].isoformat()),
                each["backfill"],
                each["kind"] + (f" to {each['restores']}" if each["restores"] else ""),
                each["changed_days"],
                each["requested_by"],
                ", ".join(each["approved_by"]),
                each["reason"],
            ]
            for each in found
        ]
        return render.table(
            ["release", "", "published", "backfill", "kind", "days", "by", "approved by", "reason"], lines
        )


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
    """Run a SELECT on the live release, an earlier one, or a candidate.

    \b
    backfill query "SELECT sum(revenue_usd) FROM mart.daily_revenue" --release 1
    backfill query "SHOW ALL TABLES"
    """
    from backfill_assets.cli import render
    from backfill_assets.explain import query

    with session.open() as ws:
        chosen = query.choose(ws, release, as_of, backfill)
        if output:
            n = query.export(ws, sql, *chosen, output)
            return (
                session.emit({"path": output, "rows": n})
                if session.json
                else render.say(f"Wrote {count(n, 'row')} to {output}.")
            )
        columns, rows = query.run(ws, sql, *chosen)
    if session.json:
        # Two columns of one name would otherwise share a key, and lose one.
        keys = [f"{name}_{columns[:n].count(name)}" if name in columns[:n] else name for n, name in enumerate(columns)]
        return session.emit([dict(zip(keys, row, strict=True)) for row in rows])
    return render.table(columns, ([("NULL" if value is None else value) for value in row] for row in rows))


def _show_status(ws: Workspace, found: Status) -> None:
    from backfill_assets.cli import render
    from backfill_assets.explain.words import moment

    live, unmarked = found.live, filter(None, [found.unmarked])
    if live.number:
        since = moment(ws, live.published_at)
        render.say(f"Release {live.number} is live, since {since}: {describe(live.outline.days)}.", bold=True)
    else:
        render.say("Nothing is published yet. Start with `backfill run`.", bold=True)
    kind = "" if {*live.outline.logic, *live.metrics}.isdisjoint(found.edits) else " --kind correction"
    lines = [
        *(["Behind", f"{name} lacks this release. `backfill team sync` says why."] for name in found.behind),
        *(["Frozen", f"{name}, by {event.by}: {event.note}"] for name, event in found.frozen.items()),
        *[["Closed", describe(found.closed)]] * bool(found.closed),
        *[["Not covered", describe(found.uncovered)]] * bool(found.uncovered),
        *(["Not landed", f"{count(n, 'new or changed file')} of {name}"] for name, n in found.unlanded.items()),
        *(["Not landed", f"{count(len(each), 'file')} with no _SUCCESS yet, such as {each[0]}"] for each in unmarked),
        *(["Pending", str(each)] for each in found.pending),
        *(["Outside", f"{each}, waiting because the project does not have those days"] for each in found.outside),
        *(["Refused", each.message] for each in found.refused),
        *(["Declined", f"{each.what}: {each.why}"] for each in found.declined),
        *[["Edited", f"{', '.join(found.edits)}. Release with `backfill run{kind}`."]] * bool(found.edits),
    ]
    render.table([], lines, 2)
    for backfill in found.waiting:
        render.say()
        render.backfill(ws, backfill)
    if live.number and not lines and not found.waiting:
        render.say("Nothing is pending, and nothing waits.")
