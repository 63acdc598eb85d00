"""Copying a whole ledger into an empty one."""

import sqlalchemy as sa

from backfill_assets.errors import ConflictError
from backfill_assets.ledger import schema
from backfill_assets.ledger.database import Ledger

_LOGS = (schema.batches, schema.events)


def is_unused(ledger: Ledger) -> bool:
    """Whether nothing has been landed, asked for or decided."""
    return not any(ledger.read(sa.select(table.c.id).limit(1)) for table in _LOGS)


def copy_ledger(source: Ledger, target: Ledger) -> None:
    """Copy one consistent moment of `source`, in one transaction on `target`."""
    with source.engine.connect() as reader, target.write() as writer:
        reader.exec_driver_sql("BEGIN" if source.is_embedded else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        if any(writer.execute(sa.select(table.c.id).limit(1)).first() for table in _LOGS):
            raise ConflictError("The ledger to copy into is already in use. Nothing was copied.")
        for table in schema.metadata.sorted_tables:
            writer.execute(table.delete())
        for table in schema.metadata.sorted_tables:
            for rows in reader.execute(sa.select(table)).mappings().partitions(5000):
                writer.execute(table.insert(), [dict(row) for row in rows])
            if not target.is_embedded and table.autoincrement_column is not None:
                sequence = sa.func.pg_get_serial_sequence(table.name, "id")
                writer.execute(
                    sa.select(sa.func.setval(sequence, sa.func.coalesce(sa.func.max(table.c.id), 0) + 1, False))
                )
