"""Decisions about waiting backfills, and about periods."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from backfill_assets.cli.session import acts

if TYPE_CHECKING:
    from backfill_assets.workflow.outcome import Outcome
    from backfill_assets.workspace import Workspace

by = click.option("--by", required=True, metavar="NAME", help="Your name, for the audit log. It is not verified.")
reason = click.option("--reason", required=True, help="Why. It goes in the audit log.")
optional_reason = click.option("--reason", help="Why. It goes in the audit log.")


@click.command()
@click.argument("id")
@by
@click.option("--note", "--reason", "note", help="A remark for the audit log and the restatement note.")
@acts(signs=True)
def approve(ws: Workspace, id: str, by: str, note: str | None) -> Outcome:
    """Approve a held backfill. It is published once every owner that it waits for has approved.

    \b
    backfill approve b3 --by finance --note "matches the bank"
    """
    from backfill_assets.workflow import decisions

    return decisions.approve(ws, id, by, note)


@click.command()
@click.argument("id")
@by
@optional_reason
@acts()
def reject(ws: Workspace, id: str, by: str, reason: str | None) -> Outcome:
    """Reject a backfill. No later run publishes its data or logic, unless you `readmit` them."""
    from backfill_assets.workflow import decisions

    return decisions.reject(ws, id, by, reason)


@click.command()
@click.argument("id")
@click.argument("check")
@by
@reason
@acts(signs=True)
def waive(ws: Workspace, id: str, check: str, by: str, reason: str) -> Outcome:
    """Let a backfill past one of your own checks that it failed."""
    from backfill_assets.workflow import decisions

    return decisions.waive(ws, id, check, by, reason)


@click.command()
@click.argument("id")
@by
@acts(signs=True)
def canary(ws: Workspace, id: str, by: str) -> Outcome:
    """Let readers try a held backfill in canary.duckdb. It also runs the canary queries."""
    from backfill_assets.workflow import decisions

    return decisions.canary(ws, id, by)


@click.command()
@click.argument("period")
@by
@click.option("--name", help="Also give the live release this name, as close-2025-03.")
@optional_reason
@acts()
def close(ws: Workspace, period: str, by: str, name: str | None, reason: str | None) -> Outcome:
    """Close a period, so that changes to it need approval. Only a rollback does not.

    PERIOD is 2025-03, 2025-Q1, 2025-W11, a day, FIRST..LAST, or a period of one of your calendars.
    """
    from backfill_assets.workflow import decisions

    return decisions.close(ws, period, by, name, reason)


@click.command()
@click.argument("release")
@click.argument("name")
@by
@acts()
def name(ws: Workspace, release: str, name: str, by: str) -> Outcome:
    """Give a release a name. The name works wherever its number does."""
    from backfill_assets.ledger.names import release_number
    from backfill_assets.workflow import decisions

    return decisions.name_release(ws, release_number(ws.ledger, release), name, by)
