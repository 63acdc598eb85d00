"""Holds that the terms alone would not raise again, and that asking for the same rows anew must not get round."""

from collections.abc import Iterator, Sequence

from backfill_assets.checks.review import Review
from backfill_assets.core.backfills import Backfill
from backfill_assets.core.findings import Finding, finding
from backfill_assets.ledger import backfills


def carried_holds(review: Review, backfill: Backfill, findings: Sequence[Finding], is_guarded: bool) -> list[Finding]:
    carried = [hold for hold in backfill.findings if hold.check == "upgrade" and hold.status == "hold"]
    for held in backfills.in_state(review.ws.ledger, "held"):
        if (review.candidate.edit & (held.objected or held.edit)).but(terms=frozenset()):
            for hold in unmet_conditions(held, backfill):
                message = f"A part of this waits as {held.id}: {hold.message}"
                carried.append(finding("requested", "hold", None, (), message, owner=hold.owner))
            raised = {(hold.table, hold.metric) for hold in (*findings, *carried) if hold.blocks}
            carried += [
                hold for hold in _of_format_1(review, held, is_guarded) if (hold.table, hold.metric) not in raised
            ]
    return carried


def unmet_conditions(held: Backfill, newer: Backfill) -> list[Finding]:
    """The holds that a requester's conditions raised, unless a newer request has its own, or other logic."""
    if held.number >= newer.number or newer.edit.rewrites(held.edit) or newer.request.has_conditions_like(held.request):
        return []
    return [hold for hold in held.blocking if hold.check in {"requested", "expected"}]


def _of_format_1(review: Review, held: Backfill, is_guarded: bool) -> Iterator[Finding]:
    """Format 1 recorded no settling or closing, so a hold that no longer arises is the only sign of a loosening."""
    is_of_format_1 = held.change and held.change.base and not review.ws.release(held.change.base).summary.terms
    for hold in held.blocking:
        if not (hold.table and hold.days & review.changed(hold.table)):
            continue
        if hold.check == "upgrade":
            yield hold
        elif is_of_format_1 and hold.check in {"closed", "tolerance", "row_count"}:
            message = f"This was held before the upgrade, and would now pass: {hold.message}"
            warning = hold.but(check="upgrade", status="warn", owner=None, message=message)
            yield warning.but(status="hold", owner=hold.owner) if is_guarded else warning
