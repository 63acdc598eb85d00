"""Decisions about waiting backfills, and about periods."""

import click

from backfill_assets.cli.session import Session, pass_session

by = click.option("--by", required=True, metavar="NAME", help="Who decides. The name is recorded, not authenticated.")
reason = click.option("--reason", required=True, help="Why. It goes in the audit log.")
optional_reason = click.option("--reason", help="Why. It goes in the audit log.")


@click.command()
@click.argument("id")
@by
@click.option("--note", help="A remark for the audit log and the restatement note.")
@pass_session
def approve(session: Session, id: str, by: str, note: str | None) -> None:
    """Sign the holds that you own. It is published once every owner has.

    \b
    backfill approve b3 --by finance --note "matches the bank"
    """
    from backfill_assets.release import decisions

    with session.open() as ws:
        session.report(ws, decisions.approve(ws, id, by, note), held_is_done=True)


@click.command()
@click.argument("id")
@by
@optional_reason
@pass_session
def reject(session: Session, id: str, by: str, reason: str | None) -> None:
    """Drop a backfill. Its data and logic are declined until readmitted."""
    from backfill_assets.release import decisions

    with session.open() as ws:
        session.report(ws, decisions.reject(ws, id, by, reason))


@click.command()
@click.argument("id")
@click.argument("check")
@by
@reason
@pass_session
def waive(session: Session, id: str, check: str, by: str, reason: str) -> None:
    """Let a backfill past one of your own checks that it failed."""
    from backfill_assets.release import decisions

    with session.open() as ws:
        session.report(ws, decisions.waive(ws, id, check, by, reason), held_is_done=True)


@click.command()
@click.argument("id")
@by
@pass_session
def canary(session: Session, id: str, by: str) -> None:
    """Show a held backfill in canary.duckdb, and run the canary queries on it."""
    from backfill_assets.release import decisions

    with session.open() as ws:
        session.report(ws, decisions.canary(ws, id, by), held_is_done=True)


@click.command()
@click.argument("period")
@by
@click.option("--name", help="Also give the live release this name, as close-2025-03.")
@pass_session
def close(session: Session, period: str, by: str, name: str | None) -> None:
    """Close a period, so that any change to it needs approval.

    PERIOD is 2025-03, 2025-Q1, 2025-W11, a day, FIRST..LAST, or a period of one of your calendars.
    """
    from backfill_assets.release import decisions

    with session.open() as ws:
        session.report(ws, decisions.close(ws, period, by, name))


@click.command()
@click.argument("release")
@click.argument("name")
@by
@pass_session
def name(session: Session, release: str, name: str, by: str) -> None:
    """Give a release a name, to use wherever its number works."""
    from backfill_assets.release import decisions

    with session.open() as ws:
        session.report(ws, decisions.name_release(ws, decisions.release_number(ws, release), name, by))
