"""Writing and reading the audit log."""

from collections.abc import Sequence
from datetime import date
from typing import Any

import sqlalchemy as sa

from backfill_assets.core.days import span
from backfill_assets.core.events import BINDING, Action, Decisions, Event
from backfill_assets.core.identity import Identity, Who
from backfill_assets.errors import UsageError
from backfill_assets.ledger import schema
from backfill_assets.ledger.database import Ledger, Transaction, now


def record(
    transaction: Transaction,
    action: Action,
    by: Who,
    *,
    backfill: int | None = None,
    release: int | None = None,
    subject: str | None = None,
    note: str | None = None,
    **data: Any,
) -> None:
    """Log an event. `decline` and `readmit` in its data each map `slices`, `batches` or `logic` to a list."""
    if not str(by).strip():
        raise UsageError("A decision needs a name. Give yours with --by.")
    note = note and _storable(note)
    if isinstance(by, Identity):
        data["identity"] = by.model_dump(mode="json", exclude_defaults=True)
    about = {"backfill": backfill, "release": release, "subject": subject, "note": note, "data": data}
    transaction.execute(schema.events.insert().values(at=now(), action=action, actor=str(by), **about))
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


def decisions(ledger: Ledger) -> Decisions:
    decisions = Decisions(count=ledger.head()[1])  # read first: a decision made in between then fails the swap
    for event in log(ledger, BINDING):
        for kind, items in event.data.get("decline", {}).items():
            if kind == "slices":
                decisions.decline_slices(set(items), event)
            else:
                getattr(decisions, kind).update(dict.fromkeys(items, event))
        for kind, items in event.data.get("readmit", {}).items():
            if kind == "slices":
                decisions.readmit_slices(set(items))
            else:
                for item in items:
                    getattr(decisions, kind).pop(item, None)
        if event.action == "closed":
            decisions.closed.update(span(*map(date.fromisoformat, event.data["days"])))
        elif event.action == "frozen":
            decisions.frozen[str(event.subject)] = event
        elif event.action == "unfrozen":
            decisions.frozen.pop(str(event.subject), None)
    return decisions


def release_names(ledger: Ledger) -> dict[str, int]:
    return {str(event.subject): int(event.release or 0) for event in log(ledger, ["named"])}


def last_id(ledger: Ledger, *actions: Action) -> int:
    query = sa.select(sa.func.max(schema.events.c.id))
    return int(ledger.read(query.where(schema.events.c.action.in_(actions)) if actions else query)[0][0] or 0)
