"""Where a landed row stands in its file. Landing keeps only the record's number, so the kept copy is read again."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from backfill_assets.core.deliveries import Batch
from backfill_assets.core.reading import Reading
from backfill_assets.landing.formats import unpack
from backfill_assets.landing.formats.opened import open_delivery
from backfill_assets.landing.formats.table import DeliveredFile
from backfill_assets.landing.originals import facts_of
from backfill_assets.project.limits import FileLimits
from backfill_assets.store.damage import require_intact
from backfill_assets.store.engine import QueryEngine


@dataclass(frozen=True)
class Place:
    unit: str
    """`line` of a text, `row` of a sheet, or `record` of a JSON array or of Parquet."""
    number: int
    sheet: str | None = None

    def __str__(self) -> str:
        return f"{self.unit} {self.number}" + (f" of sheet {self.sheet}" if self.sheet else "")


def places(engine: QueryEngine, batch: Batch, reading: Reading, rows: Collection[int]) -> dict[int, Place]:
    """By `_row`, which counts a file's records from 1, the bad ones included."""
    require_intact(engine.store, batch.file, batch.file_sha256)
    [file], limits = engine.store.paths([batch.file]), FileLimits(**batch.facts.get("limits", {}))
    delivery = DeliveredFile(batch.id, Path(file), batch.path, facts_of(batch), limits)
    with unpack.scratch_folder() as scratch:
        table = open_delivery(engine.db, delivery, reading, scratch).table
        records = enumerate(islice(table.records(), max(rows)), 1)
        return {row: Place(table.unit, record.line, table.sheet) for row, record in records if row in rows}
