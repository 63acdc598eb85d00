"""The journal of commands, from which Dagster's history catches up.

A command's entry is written in the transaction that first changes a backfill, and completed when the command ends.
So whatever a command has committed is in the journal, even if it then crashes.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from backfill_assets.core.backfills import Backfill
from backfill_assets.core.commands import BackfillAsLeft, Command
from backfill_assets.ledger import schema
from backfill_assets.ledger.database import Ledger, Transaction

_COLUMNS = schema.commands.c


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
    if stored := transaction.scalar(sa.select(_COLUMNS.body).where(_COLUMNS.command == command.id)):
        command = Command.model_validate_json(stored)
    others = [earlier for earlier in command.backfills if earlier.number != backfill.number]
    release = transaction.scalar(sa.select(schema.head.c.release))
    _write(transaction, command.but(release=release, backfills=[*others, BackfillAsLeft.of(backfill)]), has_ended=False)


def end(ledger: Ledger, command: Command) -> None:
    """Complete a command's entry. One that brought no news leaves none."""
    if any(backfill.is_news for backfill in command.backfills):
        with ledger.write() as transaction:
            _write(transaction, command, has_ended=True)


def finished(ledger: Ledger) -> list[str]:
    """The ids of the commands that have ended or died, oldest first."""
    entries = ledger.read(sa.select(_COLUMNS.command, _COLUMNS.has_ended).order_by(_COLUMNS.id))
    return [id for id, has_ended in entries if has_ended or not ledger.is_locked(_lock_name(id))]


def get(ledger: Ledger, id: str) -> Command:
    [entry] = ledger.read(sa.select(_COLUMNS.body).where(_COLUMNS.command == id))
    return Command.model_validate_json(entry.body)


def _write(transaction: Transaction, command: Command, *, has_ended: bool) -> None:
    entry = {"command": command.id, "has_ended": has_ended, "body": command.model_dump_json(exclude_defaults=True)}
    if not transaction.execute(schema.commands.update().where(_COLUMNS.command == command.id).values(entry)).rowcount:
        transaction.execute(schema.commands.insert().values(entry))


def _lock_name(id: str) -> str:
    return f"command-{id}"
