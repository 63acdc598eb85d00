"""The one way in which a backfill's state changes: by the lifecycle's table, with its entry in the audit log."""

from contextlib import suppress
from typing import Any

from backfill_assets.core import lifecycle
from backfill_assets.core.backfills import Backfill
from backfill_assets.core.identity import Who
from backfill_assets.core.lifecycle import TRANSITIONS, Trigger
from backfill_assets.errors import ConflictError
from backfill_assets.ledger import backfills, events, journal
from backfill_assets.ledger.database import Ledger, Transaction
from backfill_assets.workflow.outcome import Result


def transition(
    transaction: Transaction, backfill: Backfill, trigger: Trigger, by: Who | None, **event: Any
) -> Backfill:
    """Raises ConflictError if the backfill was decided meanwhile. With no `by`, the audit log is not told."""
    leads_to, action = TRANSITIONS[trigger].leads_to, TRANSITIONS[trigger].logged_as
    backfill = lifecycle.move(backfill, trigger)
    if leads_to:
        backfill = backfills.save(transaction, backfill)
    if action and by is not None:
        events.record(transaction, action, by, backfill=backfill.number, **event)
    is_news = by is not None or action is None
    if leads_to and leads_to != "superseded" and is_news:
        journal.note(transaction, backfill)
    return backfill


def wait(ledger: Ledger, before: Backfill, trigger: Trigger, judged: Backfill) -> Result:
    """Hold or fail a backfill, as now `judged`. The audit log hears of it only when the reasons are new."""
    after = lifecycle.move(judged, trigger)
    if after == before:
        return Result(after, is_news=False)
    new_reasons = {finding.key for finding in after.blocking} - {finding.key for finding in before.blocking}
    is_news = before.state != after.state or bool(new_reasons)
    note = " ".join(finding.message for finding in after.blocking[:3])
    with ledger.write() as transaction:
        after = transition(transaction, judged, trigger, after.request.by if is_news else None, note=note)
    return Result(after, is_news=is_news)


def supersede(ledger: Ledger, backfill: Backfill, by: str, why: str, successor: str | None = None) -> None:
    """End a backfill, unless it has been decided meanwhile."""
    with suppress(ConflictError), ledger.write() as transaction:
        transition(transaction, backfill.but(note=why), "supersede", by, subject=successor)
