"""What waits, and for whom. It is read from the stored findings alone, so it stays quick however much waits."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal, InvalidOperation

from backfill_assets.core import permissions
from backfill_assets.core.backfills import OPEN, Backfill
from backfill_assets.core.days import count
from backfill_assets.core.deliveries import batch_of
from backfill_assets.core.events import Event
from backfill_assets.core.findings import Finding
from backfill_assets.core.identity import Who
from backfill_assets.core.scopes import described
from backfill_assets.core.terms import Terms
from backfill_assets.explain import words
from backfill_assets.ledger import backfills, events
from backfill_assets.ledger.database import Ledger

FLAGGED_FOR = timedelta(days=14)


@dataclass(frozen=True)
class LargestMove:
    """Of one metric, as the gate wrote it down."""

    metric: str
    period: str
    before: str
    after: str
    change: str

    @property
    def share(self) -> str:
        """Nothing for figures that were rounded, as it might not be the report's."""
        try:
            before, change = (Decimal(text.replace(",", "")) for text in (self.before, self.change))
        except InvalidOperation:
            return ""
        is_exact = all(len(text.partition(".")[2]) < 4 for text in (self.before, self.after, self.change))
        return words.percent(change / abs(before)) if is_exact and abs(before) >= 1 else ""


@dataclass(frozen=True)
class Item:
    backfill: Backfill
    cause: str
    moves: list[LargestMove]
    reasons: list[str]
    """What else stops it."""


@dataclass(frozen=True)
class Inbox:
    mine: list[Item]
    others: list[Item]
    stopped: list[Item]
    """Failed, or not finished."""
    emergencies: list[Event]
    """The recent rollbacks that no one signed in for."""


def inbox(ledger: Ledger, terms: Terms, who: Who | None) -> Inbox:
    """The oldest come first."""
    recent = (datetime.now(UTC) - FLAGGED_FOR).isoformat()
    flagged = [event for event in events.log(ledger, ["rolled back"]) if event.is_emergency and event.at > recent]
    found = Inbox([], [], [], flagged)
    for backfill in backfills.in_state(ledger, *OPEN):
        if backfill.state != "held":
            found.stopped.append(_item(backfill))
        else:
            (found.mine if who and waits_for(backfill, terms, who) else found.others).append(_item(backfill))
    return found


def waits_for(backfill: Backfill, terms: Terms, who: Who) -> bool:
    owns_a_hold = any(terms.may_sign(who, hold.owner) for hold in backfill.approvable)
    return owns_a_hold and not permissions.why_not_approve(terms, who, backfill)


def cause(backfill: Backfill) -> str:
    """The requester's reason, or else what the backfill brings."""
    text = backfill.request.reason or words.listed(_parts(backfill)) or backfill.kind
    text += f", where {described(scope)}" if (scope := backfill.request.scope) else ""
    return text[0].upper() + text[1:]


def _item(backfill: Backfill) -> Item:
    moves: dict[str, LargestMove] = {}
    for finding in backfill.blocking if any(map(_largest_move, backfill.blocking)) else backfill.findings:
        if move := _largest_move(finding):
            moves.setdefault(move.metric, move)
    reasons = [finding.message for finding in backfill.blocking if not _largest_move(finding)]
    if backfill.state == "building":
        reasons = [backfill.note or "It is being built, or was interrupted."]
    return Item(
        backfill,
        cause(backfill),
        [*moves.values(), *(LargestMove(**move) for move in backfill.moves)],
        list(dict.fromkeys(reasons)),
    )


def _largest_move(finding: Finding) -> LargestMove | None:
    if finding.metric and finding.samples and finding.samples[0].keys() == {"period", "before", "after", "change"}:
        return LargestMove(finding.metric, **finding.samples[0])
    return None


def _parts(backfill: Backfill) -> Iterator[str]:
    edit = backfill.edit
    if edit.admit:
        yield count(len(set(map(batch_of, edit.admit))), "delivered file")
    if edit.retract:
        yield f"{count(len(set(map(batch_of, edit.retract))), 'file')} taken out"
    if edit.days:
        yield count(len(edit.days), "new day")
    if edit.logic or edit.formulas:
        yield f"new logic for {words.listed([*edit.logic, *edit.formulas], 3)}"
    if edit.terms:
        yield "an edit to the terms"
    if edit.rebuild:
        yield "days that were found stale"
