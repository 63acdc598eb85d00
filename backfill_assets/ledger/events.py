"""The audit log, and the rules that its decisions add up to."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa

from backfill_assets.days import span
from backfill_assets.errors import UsageError
from backfill_assets.ledger import schema
from backfill_assets.ledger.batches import batch_of
from backfill_assets.ledger.database import Ledger, Transaction, now

Action = Literal[
    "requested",
    "held",
    "failed",
    "superseded",
    "published",
    "approved",
    "waived",
    "rejected",
    "rolled back",
    "retracted",
    "replaced",
    "readmitted",
    "reasserted",
    "closed",
    "frozen",
    "unfrozen",
    "named",
    "canary",
    "notified",
    "repaired",
]
BINDING: tuple[Action, ...] = (
    "rejected",
    "rolled back",
    "retracted",
    "replaced",
    "readmitted",
    "closed",
    "frozen",
    "unfrozen",
)
"""These change what any backfill may do, so one that was gated before them is gated again."""


class Event(NamedTuple):
    id: int
    at: str
    action: Action
    by: str
    backfill: int | None
    release: int | None
    subject: str | None
    note: str | None
    data: dict[str, Any]


@dataclass
class Rules:
    count: int = 0
    """The head's count of binding decisions when these were read."""
    slices: dict[int, Event] = field(default_factory=dict)
    batches: dict[int, Event] = field(default_factory=dict)
    logic: dict[str, Event] = field(default_factory=dict)
    """`slices`, `batches` and `logic` are what is declined, each with the decision that did it."""
    closed: set[date] = field(default_factory=set)
    frozen: dict[str, Event] = field(default_factory=dict)

    def declines(self, slice_id: int) -> Event | None:
        return self.slices.get(slice_id) or self.batches.get(batch_of(slice_id))


def record(
    transaction: Transaction,
    action: Action,
    by: str,
    *,
    backfill: int | None = None,
    release: int | None = None,
    subject: str | None = None,
    note: str | None = None,
    **data: Any,
) -> None:
    """Log an event. `decline` and `readmit` in its data each map `slices`, `batches` or `logic` to a list."""
    if not by.strip():
        raise UsageError("A decision needs a name. Give yours with --by.")
    note = note and _storable(note)
    transaction.execute(
        schema.events.insert().values(
            at=now(), action=action, actor=by, backfill=backfill, release=release, subject=subject, note=note, data=data
        )
    )
    if action in BINDING:
        transaction.execute(schema.head.update().values(rules=schema.head.c.rules + 1))


def record_once(ledger: Ledger, action: Action, by: str, note: str) -> None:
    """Log an event, unless one has said the same before."""
    table = schema.events
    if not ledger.read(sa.select(table.c.id).where(table.c.action == action, table.c.note == _storable(note))):
        with ledger.write() as transaction:
            record(transaction, action, by, note=note)


def _storable(note: str) -> str:
    return note.replace("\0", "\ufffd")  # It may quote data, and PostgreSQL's text cannot hold a NUL.


def log(ledger: Ledger, actions: Sequence[Action] = (), backfill: int | None = None) -> list[Event]:
    query = sa.select(schema.events).order_by(schema.events.c.id)
    if actions:
        query = query.where(schema.events.c.action.in_(actions))
    if backfill is not None:
        query = query.where(schema.events.c.backfill == backfill)
    return [Event(*row) for row in ledger.read(query)]


def rules(ledger: Ledger) -> Rules:
    found = Rules(count=ledger.head()[1])  # read first: a decision made in between then fails the swap
    for event in log(ledger, BINDING):
        for kind, items in event.data.get("decline", {}).items():
            getattr(found, kind).update(dict.fromkeys(items, event))
        for kind, items in event.data.get("readmit", {}).items():
            for item in items:
                getattr(found, kind).pop(item, None)
        if event.action == "closed":
            found.closed.update(span(*map(date.fromisoformat, event.data["days"])))
        elif event.action == "frozen":
            found.frozen[str(event.subject)] = event
        elif event.action == "unfrozen":
            found.frozen.pop(str(event.subject), None)
    return found


def release_names(ledger: Ledger) -> dict[str, int]:
    return {str(event.subject): int(event.release or 0) for event in log(ledger, ["named"])}


def last_id(ledger: Ledger, action: Action | None = None) -> int:
    query = sa.select(sa.func.max(schema.events.c.id))
    return int(ledger.read(query.where(schema.events.c.action == action) if action else query)[0][0] or 0)
