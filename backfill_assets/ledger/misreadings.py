"""Sources whose deliveries an earlier edition read, and may have read wrongly.

Each is `unchecked` until today's rules have been tried on it. If they give other rows it is `misread`: its tables then
have a new code version, so a correction reads the originals again, and a rollback can undo that.
"""

from collections.abc import Mapping
from typing import Literal

import sqlalchemy as sa

from backfill_assets.core.deliveries import EDITION
from backfill_assets.core.logic import Logic
from backfill_assets.core.values import digest
from backfill_assets.ledger import schema
from backfill_assets.ledger.database import Ledger

State = Literal["unchecked", "misread", "sound"]


def in_state(ledger: Ledger, state: State) -> set[str]:
    """The code versions of those raw tables."""
    table = schema.misreadings
    return {row.logic for row in ledger.read(sa.select(table).where(table.c.state == state))}


def mark(ledger: Ledger, version: str, state: State) -> None:
    table = schema.misreadings
    with ledger.write() as transaction:
        transaction.execute(table.update().where(table.c.logic == version).values(state=state))


def revised(ledger: Ledger, declared: Mapping[str, Logic]) -> dict[str, Logic]:
    """A project's logic, with new code versions for the sources that were misread."""
    misread = in_state(ledger, "misread")
    return {
        table: logic.model_copy(update={"version": digest(logic.version, EDITION)})
        if logic.reading and declared[f"raw.{logic.source}"].version in misread
        else logic
        for table, logic in declared.items()
    }
