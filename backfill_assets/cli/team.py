"""`team move`, `team sync` and `team worker`."""

import os

import click

from backfill_assets.cli.session import Session, pass_session
from backfill_assets.core.days import count
from backfill_assets.errors import BackfillError


@click.group()
def team() -> None:
    """Run on PostgreSQL, a bucket and several workers."""


@team.command()
@pass_session
def move(session: Session) -> None:
    """Copy this project's ledger, files and Dagster history to the servers that backfill.yaml names.

    Nothing is deleted. If it stops, run it again.
    """
    from backfill_assets.cli import history
    from backfill_assets.project.loader import load
    from backfill_assets.upkeep.move import move
    from backfill_assets.workflow.followers import catch_up
    from backfill_assets.workspace import Workspace

    project, runs = load(session.project), 0
    history.wait_for_follower(project.root / ".backfill")  # Its last run would be left behind.
    moved = move(project)
    if project.settings.dagster.postgres_url_env:
        from backfill_assets.defs.team import move_history

        runs = move_history(project)
    with Workspace.open(project.root, session.today) as ws:
        notes, release = catch_up(ws), ws.ledger.head()[0]
        history.follow(ws, always=True)  # for commands that had not reached Dagster when the settings changed
    copied = {"ledger": moved.has_ledger, "files": moved.files, "runs": runs}
    parts = [count(moved.files, "file"), count(runs, "Dagster run")]
    if moved.has_ledger:
        parts.insert(0, "the ledger")
    text = f"Copied {', '.join(parts)}. Release {release} is live."
    session.answer({"status": "ok", "release": release, **copied, "notes": notes}, text, *notes)


@team.command()
@click.option("--warehouse", is_flag=True, help="Also keep warehouse.duckdb on this machine, from now on.")
@pass_session
def sync(session: Session, warehouse: bool) -> None:
    """Bring PostgreSQL, Iceberg and warehouse.duckdb up to the live release, or say why one is behind."""
    from backfill_assets.workflow import followers
    from backfill_assets.workspace import Workspace

    with Workspace.open(session.project, session.today) as ws:
        if warehouse:
            followers.keep_warehouse_here(ws)
        if notes := followers.catch_up(ws):
            raise BackfillError("\n".join(notes))
        release = ws.ledger.head()[0]
    text = f"Readers see release {release}." if release else "Nothing is published yet."
    session.answer({"status": "ok", "release": release}, text)


@team.command()
@click.option(
    "--queue",
    type=click.Choice(["backfills", "daily"]),
    required=True,
    help="The chunks of backfills, or else the daily run and decisions.",
)
@click.option("--slots", default=1, type=click.IntRange(1), help="How many runs it takes at once. Default: 1.")
@click.option("--name", metavar="NAME", help="Unique on this machine. Default: its queue and process id.")
@pass_session
def worker(session: Session, queue: str, slots: int, name: str | None) -> None:
    """Take Dagster's runs from one queue. SIGTERM stops it once its runs have ended."""
    from backfill_assets.workspace import Workspace

    with Workspace.open(session.project, session.today) as ws:
        project = ws.project
    from backfill_assets.defs.team import work

    session.share_today()
    work(project, queue, slots, name or f"{queue}-{os.getpid()}")
