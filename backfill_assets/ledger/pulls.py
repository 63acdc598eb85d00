"""How each day of a pulled source was last fetched."""

from collections.abc import Collection
from datetime import date
from typing import NamedTuple

import sqlalchemy as sa

from backfill_assets.ledger import schema
from backfill_assets.ledger.database import Ledger, Transaction

ITS_END = "its end"
"""What a pull is owed to, if the day had not ended when it was last pulled."""


class Pulled(NamedTuple):
    path: str | None = None
    digest: str | None = None
    """`path` and `digest` are those of the last window that came back with this day in it."""
    error: str | None = None
    """Why the last try failed, if it did."""
    owed_to: str | None = None
    """The range that asked for this day and has not got it yet, or `ITS_END`."""

    @property
    def is_complete(self) -> bool:
        return bool(self.path) and not self.error


def of_source(ledger: Ledger, source: str) -> dict[date, Pulled]:
    rows = ledger.read(sa.select(schema.pulls).where(schema.pulls.c.source == source))
    return {date.fromisoformat(day): Pulled(*rest) for _, day, *rest in rows}


def note(transaction: Transaction, source: str, days: Collection[date], **fields: str | None) -> None:
    """Set some fields of these days, and keep the others."""
    table, texts = schema.pulls, {day.isoformat() for day in days}
    where = table.c.source == source, table.c.day.in_(texts)
    known = set(transaction.scalars(table.update().where(*where).values(fields).returning(table.c.day)))
    if new := [{"source": source, "day": day, **fields} for day in sorted(texts - known)]:
        transaction.execute(table.insert(), new)
