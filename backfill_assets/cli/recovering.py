"""Recovering from a bad release or a bad delivery."""

import click

from backfill_assets.cli.deciding import by, optional_reason, reason
from backfill_assets.cli.session import Session, pass_session


@click.command()
@click.option("--to", metavar="RELEASE", help="The release to restore, by number or name. Default: the one before.")
@by
@reason
@pass_session
def rollback(session: Session, to: str | None, by: str, reason: str) -> None:
    """Restore an earlier release, as a new one. What it undoes is declined.

    \b
    backfill rollback --by ana --reason "the rates were in the wrong currency"
    """
    from backfill_assets.release import decisions, recovery

    with session.open() as ws:
        session.report(ws, recovery.rollback(ws, by, reason, None if to is None else decisions.release_number(ws, to)))


@click.command()
@click.argument("subject")
@by
@reason
@pass_session
def freeze(session: Session, subject: str, by: str, reason: str) -> None:
    """Hold whatever would change a metric or table. Readers see it in ops.freezes."""
    from backfill_assets.release import decisions

    with session.open() as ws:
        session.report(ws, decisions.freeze(ws, subject, by, reason))


@click.command()
@click.argument("subject")
@by
@optional_reason
@pass_session
def unfreeze(session: Session, subject: str, by: str, reason: str | None) -> None:
    """Let a frozen metric or table change again."""
    from backfill_assets.release import decisions

    with session.open() as ws:
        session.report(ws, decisions.unfreeze(ws, subject, by, reason))


@click.command()
@click.argument("batch")
@by
@reason
@pass_session
def retract(session: Session, batch: str, by: str, reason: str) -> None:
    """Take a delivery's rows out, through the gate. Its bytes stay.

    BATCH is its number or its path.
    """
    from backfill_assets.release import recovery

    with session.open() as ws:
        session.report(ws, recovery.retract(ws, batch, by, reason))


@click.command()
@click.argument("what")
@by
@optional_reason
@pass_session
def readmit(session: Session, what: str, by: str, reason: str | None) -> None:
    """Make declined data or logic pending again.

    WHAT is the rejected backfill or the rollback (b7), or a batch's number or path.
    """
    from backfill_assets.release import recovery

    with session.open() as ws:
        session.report(ws, recovery.readmit(ws, what, by, reason))


@click.command()
@click.argument("batch")
@by
@reason
@pass_session
def reassert(session: Session, batch: str, by: str, reason: str) -> None:
    """Make an earlier delivery win again over a later one of equal authority.

    BATCH is its number or its path.
    """
    from backfill_assets.release import recovery

    with session.open() as ws:
        session.report(ws, recovery.reassert(ws, batch, by, reason))
