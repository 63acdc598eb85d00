"""Recovering from a bad release or a bad delivery."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from backfill_assets.cli.deciding import by, optional_reason, reason
from backfill_assets.cli.session import acts

if TYPE_CHECKING:
    from backfill_assets.workflow.outcome import Outcome
    from backfill_assets.workspace import Workspace


@click.command()
@click.option("--to", metavar="RELEASE", help="The release to restore, by number or name. Default: the one before.")
@by
@reason
@acts()
def rollback(ws: Workspace, to: str | None, by: str, reason: str) -> Outcome:
    """Go back to an earlier release, by publishing it as a new one.

    No later run brings back what it undoes, unless you `readmit` that.

    \b
    backfill rollback --by ana --reason "the rates were in the wrong currency"
    """
    from backfill_assets.ledger.names import release_number
    from backfill_assets.workflow.rollback import roll_back

    return roll_back(ws, by, reason, None if to is None else release_number(ws.ledger, to))


@click.command()
@by
@reason
@acts()
def rewind(ws: Workspace, by: str, reason: str) -> Outcome:
    """Recover from a run with a mistyped future date.

    Days settle and close by today's date again. Every owner must approve.
    """
    from backfill_assets.workflow import recovery

    return recovery.rewind(ws, by, reason)


@click.command()
@click.argument("subject", metavar="METRIC|TABLE")
@by
@reason
@acts()
def freeze(ws: Workspace, subject: str, by: str, reason: str) -> Outcome:
    """Stop all changes to a metric or table. Readers see the freeze in ops.freezes."""
    from backfill_assets.workflow import decisions

    return decisions.freeze(ws, subject, by, reason)


@click.command()
@click.argument("subject", metavar="METRIC|TABLE")
@by
@optional_reason
@acts()
def unfreeze(ws: Workspace, subject: str, by: str, reason: str | None) -> Outcome:
    """Let a frozen metric or table change again."""
    from backfill_assets.workflow import decisions

    return decisions.unfreeze(ws, subject, by, reason)


@click.command()
@click.argument("batch")
@by
@reason
@acts()
def retract(ws: Workspace, batch: str, by: str, reason: str) -> Outcome:
    """Take a delivered file's rows out of the tables. The change is checked like any other, and the file is kept.

    BATCH is the file's path, or its batch number.
    """
    from backfill_assets.workflow import recovery

    return recovery.retract(ws, batch, by, reason)


@click.command()
@click.argument("what", metavar="ID|BATCH")
@by
@optional_reason
@acts()
def readmit(ws: Workspace, what: str, by: str, reason: str | None) -> Outcome:
    """Allow rejected or rolled-back data or logic again. The next run takes it.

    ID is the rejected backfill or the rollback, as b7. BATCH is a number or a path.
    """
    from backfill_assets.workflow import recovery

    return recovery.readmit(ws, what, by, reason)


@click.command()
@click.argument("batch")
@by
@reason
@acts()
def reassert(ws: Workspace, batch: str, by: str, reason: str) -> Outcome:
    """Make a file that was sent again count as the newest.

    It then wins over later files of equal authority, and is not ignored as a replay.

    BATCH is the file's path, or its batch number.
    """
    from backfill_assets.workflow import recovery

    return recovery.reassert(ws, batch, by, reason)
