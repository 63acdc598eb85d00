"""Deliveries, and the index of the days that they touch."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa

from backfill_assets import sql
from backfill_assets.ledger import schema
from backfill_assets.ledger.database import Ledger, Transaction


class Batch(NamedTuple):
    id: int
    source: str
    path: str
    sha256: str
    size: int
    file: str
    """The copy in the store: the original bytes, unless personal columns were removed."""
    file_sha256: str
    facts: dict[str, Any]
    """What its path said: `date`, `first`, `orders`, `part` and `fields`. Also `pulled`, and any unusual `limits`."""
    landed_at: str
    landed_on: str
    repeats: int | None = None
    """The earlier batch with the same bytes. A repeat has no slices."""
    reasserts: int | None = None
    """The earlier batch whose rows a person has declared the freshest again."""

    @property
    def part(self) -> str:
        """What tells it from the other files of its date, even after its source's folder has moved."""
        return str(self.facts.get("part", self.path))

    @property
    def is_freshest(self) -> bool:
        """Whether it outranks what landed before it, even with rows that were seen before."""
        return bool(self.reasserts) or "pulled" in self.facts


EDITION = 2
"""Of the rules for reading a batch. What an earlier edition read keeps its rows, until a correction reads it again.

In edition 1 a tombstone needed a day, a version outside the project's days ended no key, a tied version counted only
where it was first seen, and two spellings of a JSON key were two columns.
"""

Cover = Literal["rows", "declared", "inferred", "withdrawn"]


class Slice(NamedTuple):
    """A batch's rows for one day. Those that take a key from another day form a slice of their own."""

    id: int
    rows: int
    digest: str = ""
    low: str | None = None
    high: str | None = None
    """`low` and `high` bound the first key column, so a search for a key can skip most slices."""
    links: Sequence[int] = ()
    """The earlier slices, on other days, that share a key with this one."""
    cover: Cover = "rows"
    """Why an extract has a slice for a day on which it has no rows."""
    scopes: Sequence[str] = ()
    edition: int = 1
    """The rules that it was read by. See `EDITION`."""

    @property
    def day(self) -> date:
        return day_of(self.id)

    @property
    def content(self) -> tuple[object, ...]:
        """Equal for two slices of a source that say the same of the same day."""
        return self.id >> 32, self.digest, self.cover, *self.scopes

    @property
    def batch(self) -> int:
        return batch_of(self.id)


# A slice's id is made of its day, batch and moved flag, so it stays the same when the originals are read again.
def slice_id(day: date, batch: int) -> int:
    return day.toordinal() << 32 | batch << 1


def slice_id_sql(day: str, batch: str, moved: str) -> str:
    return f"(({sql.ordinal(day)} << 32) | ({batch}::BIGINT << 1) | ({moved})::BIGINT)"


def day_of(slice_id: int) -> date:
    return date.fromordinal(slice_id >> 32)


def batch_of(slice_id: int) -> int:
    return (slice_id & 0xFFFFFFFF) >> 1


def is_moved(slice_id: int) -> bool:
    return bool(slice_id & 1)


@dataclass(frozen=True)
class Contents:
    """What a batch holds, under one version of its source's settings."""

    batch: int
    file: str | None = None
    sha256: str | None = None
    slices: Sequence[Slice] = ()
    quarantine: dict[str, Any] = field(default_factory=dict)
    """`file`, `sha256` and `rows`, if any rows were set aside."""
    refusal: dict[str, Any] = field(default_factory=dict)
    """`message` and the `days` that it may touch, if the file could not be read."""
    is_encoding_guessed: bool = False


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


def add_contents(ledger: Ledger, logic: str, contents: Sequence[Contents]) -> None:
    with ledger.write() as transaction:
        transaction.execute(schema.readings.insert(), [{"logic": logic, **vars(each)} for each in contents])
