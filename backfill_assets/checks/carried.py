"""Objections that the checks alone would not raise again, and that resuming or asking anew must not get round."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import date

from backfill_assets.checks.review import Review
from backfill_assets.core.backfills import Backfill
from backfill_assets.core.backlog import backlog
from backfill_assets.core.days import describe, with_unpartitioned
from backfill_assets.core.deliveries import batch_of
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
    return [*carried, *_mended_since(review, backfill, findings)]


def _mended_since(review: Review, backfill: Backfill, findings: Sequence[Finding]) -> Iterator[Finding]:
    """A failed delivery that has been made good. The backfill was planned before that, so it still lacks the rows."""
    candidate, failed = review.candidate, _undelivered(delivery_failures(backfill.findings))
    standing = _undelivered(delivery_failures(findings))
    for name, source in candidate.sources.items():
        if not (days := failed[f"raw.{name}"] - standing[f"raw.{name}"]):
            continue
        pending = backlog(review.head, source, candidate.recipe).pending
        late = (id for id in pending if source.batches[batch_of(id)].landed_at > backfill.created_at)
        on = set(source.by_day(late, candidate.graph.first))
        if not backfill.request.scope:  # Rows for its own days also come when new settings read an old file.
            own = with_unpartitioned(backfill.edit.days | backfill.request.days)
            on |= source.by_day(pending, candidate.graph.first).keys() & own
        if source.reading.day:
            days &= on
        else:  # Its rows may count on any later day, and a child's on any day at all.
            days = {day for day in days if on and (source.reading.parent or day >= min(on))}
        if days:
            message = f"{name} was delivered for {describe(days)} after this backfill was planned. Run it again."
            yield finding(BuiltIn.DELIVERY, "fail", f"raw.{name}", days, message)


def delivery_failures(findings: Iterable[Finding]) -> list[Finding]:
    """The days' failed deliveries. While a limit holds a backfill unbuilt, it keeps them as warnings."""
    return [each for each in findings if each.is_built_in(BuiltIn.DELIVERY) and each.days and each.status != "pass"]


def _undelivered(failures: Iterable[Finding]) -> dict[str | None, set[date]]:
    days = defaultdict[str | None, set[date]](set)
    for failure in failures:
        days[failure.table] |= failure.days
    return days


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
