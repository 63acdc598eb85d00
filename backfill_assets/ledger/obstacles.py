"""What kept a source's files from landing, at the last try. Until it is gone, no new day is known to be complete."""

from collections.abc import Collection

import sqlalchemy as sa

from backfill_assets.ledger import schema
from backfill_assets.ledger.database import Ledger


def of_source(ledger: Ledger, source: str) -> list[str]:
    table = schema.obstacles
    return sorted(row.message for row in ledger.read(sa.select(table).where(table.c.source == source)))


def note(ledger: Ledger, source: str, messages: Collection[str]) -> None:
    table = schema.obstacles
    if sorted(messages) != of_source(ledger, source):
        with ledger.write() as transaction:
            transaction.execute(table.delete().where(table.c.source == source))
            for message in messages:
                transaction.execute(table.insert().values(source=source, message=message))
