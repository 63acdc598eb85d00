"""A slice's digest: equal for two slices with the same rows, in whatever order."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from backfill_assets import sql
from backfill_assets.core.deliveries import Contents
from backfill_assets.core.logic import Logic
from backfill_assets.core.reading import Reading
from backfill_assets.errors import BackfillError
from backfill_assets.ledger import schema
from backfill_assets.ledger.database import Ledger
from backfill_assets.store.engine import QueryEngine

_MARK = "2:"
"""Tells a digest from format 1's, which were equal for some different rows."""


def row_hash(reading: Reading, timezone: str) -> str:
    return sql.row_hash((sql.name(name), kind) for name, kind in reading.stored(timezone).items())


def of_sum(total: int) -> str:
    return f"{_MARK}{total % 2**64:x}"


def is_current(contents: Contents) -> bool:
    """A batch's digests are all made at once, so one speaks for the rest."""
    return next((part.digest.startswith(_MARK) for part in contents.slices if part.rows), True)


def renewed(ledger: Ledger, engine: QueryEngine, logic: Logic, read: Mapping[int, Contents]) -> dict[int, Contents]:
    """These batches, with format 1's digests replaced for good. Or else a repeat of declined rows would look new."""
    assert logic.reading is not None
    renewed_contents, by_file = dict(read), defaultdict(list)
    for contents in read.values():
        if not is_current(contents):
            by_file[str(contents.file), str(contents.sha256)].append(contents)
    for (file, sha256), batches in by_file.items():
        _require_intact(engine, file, sha256)
        totals = _totals(engine, file, row_hash(logic.reading, logic.timezone))
        with ledger.write() as transaction:
            for old in batches:
                slices = [part._replace(digest=of_sum(totals[part.id])) if part.rows else part for part in old.slices]
                renewed_contents[old.batch] = replace(old, slices=slices)
                row = (schema.readings.c.logic == logic.version) & (schema.readings.c.batch == old.batch)
                transaction.execute(schema.readings.update().where(row).values(slices=slices))
    return renewed_contents


def as_format_1(engine: QueryEngine, logic: Logic, contents: Contents) -> Contents:
    """A batch with the digests that format 1 would have given it, to compare it with one whose file is lost."""
    assert logic.reading is not None
    hashed = sql.format_1_hash(map(sql.name, logic.reading.stored(logic.timezone)))
    totals = _totals(engine, contents.file, hashed) if contents.file else {}
    return replace(
        contents, slices=[part._replace(digest=f"{totals.get(part.id, 0) % 2**64:x}") for part in contents.slices]
    )


def _totals(engine: QueryEngine, file: str, hashed: str) -> dict[int, int]:
    query = f"SELECT _slice, sum({hashed}) FROM {sql.parquet(engine.store.paths([file]))} GROUP BY 1"
    return dict(engine.db.execute(query).fetchall())


def _require_intact(engine: QueryEngine, file: str, sha256: str) -> None:
    try:
        if engine.store.is_intact(file, sha256):
            return
    except FileNotFoundError:
        pass
    raise BackfillError(f"The stored file {file} is missing or has changed. Run `backfill verify --repair`.")
