"""Holds that the terms alone would not raise again, and that asking for the same rows anew must not get round."""

from collections.abc import Iterator, Sequence

from backfill_assets.checks.review import Review
from backfill_assets.core.backfills import Backfill
from backfill_assets.core.findings import BuiltIn, Finding, finding
from backfill_assets.core.overlaps import unmet_conditions
from backfill_assets.ledger import backfills
from backfill_assets.ledger.releases import StoredRelease


def carried_holds(review: Review, backfill: Backfill, findings: Sequence[Finding]) -> list[Finding]:
    carried = [hold for hold in backfill.findings if hold.check == BuiltIn.UPGRADE and hold.status == "hold"]
    for held in backfills.in_state(review.ledger, "held"):
        if review.candidate.edit.overlaps(held.objected or held.edit):
            for hold in unmet_conditions(held, backfill):
                message = f"A part of this waits as {held.id}: {hold.message}"
                carried.append(finding("requested", "hold", None, (), message, owner=hold.owner))
            raised = {(hold.table, hold.metric) for hold in (*findings, *carried) if hold.blocks}
            carried += [hold for hold in _of_format_1(review, held) if (hold.table, hold.metric) not in raised]
    return carried


def _of_format_1(review: Review, held: Backfill) -> Iterator[Finding]:
    """Format 1 recorded no settling or closing, so a hold that no longer arises is the only sign of a loosening."""
    is_of_format_1 = (
        held.change and held.change.base and not StoredRelease(review.ledger, held.change.base).summary.terms
    )
    for hold in held.blocking:
        if not (hold.table and hold.days & review.changed(hold.table)):
            continue
        if hold.check == BuiltIn.UPGRADE:
            yield hold
        elif is_of_format_1 and hold.check in {BuiltIn.CLOSED, BuiltIn.TOLERANCE, BuiltIn.ROW_COUNT}:
            message = f"This was held before the upgrade, and would now pass: {hold.message}"
            warning = hold.but(check="upgrade", status="warn", owner=None, message=message)
            yield warning.but(status="hold", owner=hold.owner) if review.head.proposal.is_guarded else warning
