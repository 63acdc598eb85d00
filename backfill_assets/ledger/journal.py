"""The journal of commands, from which Dagster's history catches up.

A command's entry is written in the transaction that first changes a backfill, and completed when the command ends.
So whatever a command has committed is in the journal, even if it then crashes.

Entries are rows of `events` with ids below zero, counting down. The audit log is the rows above zero.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from backfill_assets.core.backfills import Backfill
from backfill_assets.core.commands import BackfillAsLeft, Command
from backfill_assets.ledger import schema
from backfill_assets.ledger.database import Ledger, Transaction, now

_BEGUN, _ENDED = "command begun", "command ended"
_COLUMNS = schema.events.c


@contextmanager
def keeping(ledger: Ledger, command: Command) -> Iterator[None]:
    """Note under `command` what is done through this ledger. A lock tells others that it lives."""
    with ledger.lock(_lock_name(command.id)):
        ledger.engine.update_execution_options(command=command)
        try:
            yield
        finally:
            ledger.engine.update_execution_options(command=None)
            ledger.discard_lock(_lock_name(command.id))


def note(transaction: Transaction, backfill: Backfill) -> None:
    """Add a backfill to the entry of the command that is changing its state, if there is one."""
    command: Command | None = transaction.get_execution_options().get("command")
    if command is None:
        return
    if stored := transaction.scalar(sa.select(_COLUMNS.data).where(_is_unfinished(command))):
        command = Command.model_validate(stored)
    others = [earlier for earlier in command.backfills if earlier.number != backfill.number]
    release = transaction.scalar(sa.select(schema.head.c.release))
    _write(transaction, _BEGUN, command.but(release=release, backfills=[*others, BackfillAsLeft.of(backfill)]))


def end(ledger: Ledger, command: Command) -> None:
    """Complete a command's entry. One that brought no news leaves none."""
    if any(backfill.is_news for backfill in command.backfills):
        with ledger.write() as transaction:
            _write(transaction, _ENDED, command)


def finished(ledger: Ledger) -> list[str]:
    """The ids of the commands that have ended or died, oldest first."""
    query = sa.select(_COLUMNS.subject, _COLUMNS.action).where(_COLUMNS.id < 0).order_by(_COLUMNS.id.desc())
    return [id for id, action in ledger.read(query) if action == _ENDED or not ledger.is_locked(_lock_name(id))]


def get(ledger: Ledger, id: str) -> Command:
    [row] = ledger.read(sa.select(_COLUMNS.data).where(_COLUMNS.id < 0, _COLUMNS.subject == id))
    return Command.model_validate(row.data)


def _write(transaction: Transaction, action: str, command: Command) -> None:
    data = command.model_dump(mode="json", exclude_defaults=True)
    row = {"at": now(), "action": action, "actor": command.name, "subject": command.id, "data": data}
    if not transaction.execute(schema.events.update().where(_is_unfinished(command)).values(row)).rowcount:
        lowest = transaction.scalar(sa.select(sa.func.min(_COLUMNS.id)).where(_COLUMNS.id < 0)) or 0
        transaction.execute(schema.events.insert().values(id=lowest - 1, **row))


def _is_unfinished(command: Command) -> sa.ColumnElement[bool]:
    return sa.and_(_COLUMNS.action == _BEGUN, _COLUMNS.subject == command.id)


def _lock_name(id: str) -> str:
    return f"command-{id}"
