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
    """Restore an earlier release, as a new one. What it undoes is declined.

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
    """Age days by today's date again, after a run with a mistyped later one. The owners must approve."""
    from backfill_assets.workflow import recovery

    return recovery.rewind(ws, by, reason)


@click.command()
@click.argument("subject", metavar="METRIC|TABLE")
@by
@reason
@acts()
def freeze(ws: Workspace, subject: str, by: str, reason: str) -> Outcome:
    """Hold whatever would change a metric or table. Readers see it in ops.freezes."""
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
    """Take a batch's rows out, through the gate. Its bytes stay.

    BATCH is its number or its path.
    """
    from backfill_assets.workflow import recovery

    return recovery.retract(ws, batch, by, reason)


@click.command()
@click.argument("what", metavar="ID|BATCH")
@by
@optional_reason
@acts()
def readmit(ws: Workspace, what: str, by: str, reason: str | None) -> Outcome:
    """Make declined data or logic pending again.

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
    """Make an earlier batch win again over a later one of equal authority.

    BATCH is its number or its path.
    """
    from backfill_assets.workflow import recovery

    return recovery.reassert(ws, batch, by, reason)
