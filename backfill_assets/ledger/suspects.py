"""Published versions that may not hold the rows of their recipe.

Format 1 could take changed rows for unchanged ones, so each of its versions is `unchecked` until it has been built
again. One that differs is `stale`, and stays published until a correction replaces it.
"""

from collections import defaultdict
from collections.abc import Collection
from datetime import date
from typing import Literal

import sqlalchemy as sa

from backfill_assets.ledger import schema
from backfill_assets.ledger.database import Ledger, Transaction

State = Literal["unchecked", "stale"]


def live(ledger: Ledger, state: State) -> dict[str, dict[date, str]]:
    """The ids of the live release's versions that are in this state, by table and day."""
    suspect, placed = schema.suspects.c, schema.placements.c
    tables: dict[str, dict[date, str]] = defaultdict(dict)
    ids = sa.select(suspect.version).where(suspect.state == state)
    if ledger.read(ids.limit(1)):
        query = sa.select(placed.name, placed.key, placed.value).where(placed.until == schema.OPEN)
        for table, day, id in ledger.read(query.where(placed.value.in_(ids)).order_by(placed.name, placed.key)):
            tables[table][date.fromisoformat(day)] = id
    return dict(tables)


def mark_stale(transaction: Transaction, ids: Collection[str]) -> None:
    clear(transaction, ids)
    if ids:
        transaction.execute(schema.suspects.insert(), [{"version": id, "state": "stale"} for id in ids])


def clear(transaction: Transaction, ids: Collection[str]) -> None:
    if ids:
        delete = schema.suspects.delete().where(schema.suspects.c.version == sa.bindparam("id"))
        transaction.execute(delete, [{"id": id} for id in ids])
