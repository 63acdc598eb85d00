"""A figure's revisions as plain lines, for a page, a chart or a spreadsheet. `why` finds them."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

from backfill_assets.explain.signatures import Signature, accountable
from backfill_assets.explain.why import FigureHistory, Revision

HEADER = (
    "metric", "period", "segment", "release", "published_at", "backfill", "kind", "is_restatement", "before", "after",
    "change", "due_to_data", "due_to_logic", "reason", "requested_by", "signed_by", "verified",
    "is_incomplete",
)  # fmt: skip


@dataclass(frozen=True)
class Line:
    label: str
    """A release, a run of routine releases, or a backfill that waits."""
    release: int | None
    published_at: str | None
    backfill: str | None
    kind: str
    is_restatement: bool
    before: Decimal | None
    after: Decimal | None
    change: Decimal | None
    data: Decimal | None
    logic: Decimal | None
    reason: str | None
    requested_by: str | None
    signatures: list[Signature]
    """For a rollback: who made it."""
    is_incomplete: bool

    @classmethod
    def of(cls, revision: Revision) -> "Line":
        total, backfill = revision.total, revision.backfill
        last = revision.releases[-1] if revision.releases else None
        is_first = total.old is None
        return cls(
            label=revision.label,
            release=last.number if last else None,
            published_at=last.published_at if last else None,
            backfill=backfill.id if backfill else None,
            kind=backfill.kind if backfill else "daily",
            is_restatement=bool(last) and revision.movement.is_restated,
            before=total.old,
            after=total.new,
            change=None if is_first else total.change,
            data=None if is_first else total.data,
            logic=None if is_first else total.logic,
            reason=backfill.request.reason if backfill else None,
            requested_by=backfill.request.by if backfill else None,
            signatures=accountable(revision.comparison.ws.ledger, backfill) if backfill else [],
            is_incomplete=any(
                total.period.first <= day <= total.period.last for day in revision.comparison.new.outline.incomplete
            ),
        )


def rows(history: FigureHistory, lines: Sequence[Line]) -> list[list[object]]:
    """Under `HEADER`."""
    segment = ", ".join(f"{name} is {value}" for name, value in history.where)
    return [
        [
            *(history.name, history.period.name, segment, line.release, line.published_at, line.backfill, line.kind),
            *(line.is_restatement, line.before, line.after, line.change, line.data, line.logic),
            line.reason,
            line.requested_by,
            "; ".join(signature.signer for signature in line.signatures),
            all(signature.identity for signature in line.signatures) if line.signatures else None,
            line.is_incomplete,
        ]
        for line in lines
    ]
