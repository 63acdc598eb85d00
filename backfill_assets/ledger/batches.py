"""Deliveries, and the index of the days that they touch."""

from collections.abc import Iterable, Sequence

import sqlalchemy as sa

from backfill_assets import sql
from backfill_assets.core.deliveries import Batch, Contents, Slice
from backfill_assets.core.logic import Logic
from backfill_assets.ledger import schema
from backfill_assets.ledger.database import Ledger, Transaction


def slice_id_sql(day: str, batch: str, moved: str) -> str:
    return f"(({sql.ordinal(day)} << 32) | ({batch}::BIGINT << 1) | ({moved})::BIGINT)"


def all_batches(ledger: Ledger, source: str | None = None, after: int = 0) -> dict[int, Batch]:
    query = sa.select(schema.batches).where(schema.batches.c.id > after).order_by(schema.batches.c.id)
    rows = ledger.read(query.where(schema.batches.c.source == source) if source else query)
    return {row.id: Batch(*row) for row in rows}


def next_batch_id(ledger: Ledger) -> int:
    return int(ledger.read(sa.select(sa.func.max(schema.batches.c.id)))[0][0] or 0) + 1


def add_batches(transaction: Transaction, batches: Sequence[Batch]) -> None:
    if batches:
        transaction.execute(schema.batches.insert(), [batch._asdict() for batch in batches])


def seen_files(ledger: Ledger, source: str) -> dict[str, tuple[str, int]]:
    """Each path in the source's folder at the last scan, with its stamp and the batch that has its bytes."""
    rows = ledger.read(sa.select(schema.seen).where(schema.seen.c.source == source))
    return {row.path: (row.stamp, row.batch) for row in rows}


def note_files(transaction: Transaction, source: str, files: dict[str, tuple[str, int]], gone: Iterable[str]) -> None:
    seen = schema.seen
    if paths := [{"old": path} for path in (*files, *gone)]:
        transaction.execute(seen.delete().where(seen.c.source == source, seen.c.path == sa.bindparam("old")), paths)
    if files:
        rows = [{"source": source, "path": path, "stamp": at, "batch": batch} for path, (at, batch) in files.items()]
        transaction.execute(seen.insert(), rows)


def contents_of(ledger: Ledger, logic: str, after: int = 0) -> dict[int, Contents]:
    """Batches are read in order, so those `after` the last that a caller has are all that it lacks."""
    readings = schema.readings
    rows = ledger.read(sa.select(readings).where(readings.c.logic == logic, readings.c.batch > after).order_by("batch"))
    return {
        batch: Contents(batch, file, sha256, [Slice(*fields) for fields in slices], quarantine, refusal, is_guessed)
        for _, batch, file, sha256, slices, quarantine, refusal, is_guessed in rows
    }


def readers(ledger: Ledger) -> list[Logic]:
    """The raw logic of all settings that have read a batch, those that read the latest first."""
    readings, logic = schema.readings.c, schema.logic.c
    query = (
        sa.select(logic.body).join(schema.readings, readings.logic == logic.version).group_by(logic.version, logic.body)
    )
    rows = ledger.read(query.order_by(sa.func.max(readings.batch).desc(), logic.version))
    return [Logic.model_validate_json(row.body) for row in rows]


def add_contents(ledger: Ledger, logic: str, contents: Sequence[Contents]) -> None:
    with ledger.write() as transaction:
        transaction.execute(schema.readings.insert(), [{"logic": logic, **vars(read)} for read in contents])
