"""One snapshot of a source's table: which files each day has, and their rows."""

import hashlib
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyiceberg.schema import Schema
from pyiceberg.table import FileScanTask, Table
from pyiceberg.types import NestedField

from backfill_assets import sql
from backfill_assets.core.days import UNPARTITIONED
from backfill_assets.errors import BackfillError
from backfill_assets.landing.formats import headers
from backfill_assets.landing.formats.table import Refusal
from backfill_assets.landing.pulls.iceberg import scans
from backfill_assets.landing.pulls.iceberg.days import DayColumn
from backfill_assets.landing.pulls.rows import as_text, write_csv
from backfill_assets.project.settings import Settings
from backfill_assets.project.sources import Source

_ROWS_AT_ONCE = 10_000


@dataclass
class _File:
    task: FileScanTask
    hash: int
    range: tuple[int, int] | None
    """The ordinals between which its days must be."""
    may_lack_day: bool
    days: set[date] | None = None
    """Those that it has, once they are known."""


class Snapshot:
    """The table as it was loaded, whatever is committed later. Digests are sums, and so ignore order."""

    def __init__(self, table: Table, source: Source, settings: Settings) -> None:
        self._table, self._limits = table, settings.limits
        fields = _declared(table, source)
        self._schema = Schema(*fields.values())
        self._day = None if source.is_pulled_whole else DayColumn(fields[str(source.dated_by)], source, settings)
        columns = sorted((field.field_id, field.name, str(field.field_type)) for field in fields.values())
        self._base = _hash(str(table.metadata.table_uuid), columns, self._day and self._day.rule)
        """Of all else that decides what is read from the same files."""
        self._files = [self._file(task) for task in scans.live_files(table)]

    def suspects(self, days: Iterable[date]) -> dict[date, str]:
        """For each day, a digest of the files that may have its rows. For `UNPARTITIONED`, that is all of them."""
        ordinals = sorted(day.toordinal() for day in days)
        steps = [0] * (len(ordinals) + 1)
        for file in self._files:
            if file.range:
                steps[bisect_left(ordinals, file.range[0])] += file.hash
                steps[bisect_right(ordinals, file.range[1])] -= file.hash
        totals = dict(zip(map(date.fromordinal, ordinals), accumulate(steps), strict=False))
        totals[UNPARTITIONED] = sum(file.hash for file in self._files)
        return {day: _digest(self._base + total) for day, total in totals.items()}

    def files(self, days: Sequence[date]) -> dict[date, str]:
        """For each day of a window, a digest of the files that have its rows."""
        files = self._having(days)
        return {day: _digest(self._base + sum(file.hash for file in files if day in self._days(file))) for day in days}

    def days_after(self, last: date) -> set[date]:
        files = (file for file in self._files if file.range and file.range[1] > last.toordinal())
        return {day for file in files for day in self._days(file) if day > last}

    def write(self, days: Sequence[date], file: Path) -> dict[date, str]:
        """Write the rows of a window as CSV. Returns a digest of each day's."""
        totals, names = dict.fromkeys(days, 0), [field.name for field in self._schema.fields]

        def counted() -> Iterator[dict[str, Any]]:
            for day, row in self._rows(days):
                cells = {name: as_text(value) for name, value in row.items()}
                totals[day] += _hash(sorted(cells.items()))
                yield cells

        write_csv(counted(), file, names, self._limits)
        return {day: _digest(total) for day, total in totals.items()}

    def _rows(self, days: Sequence[date]) -> Iterator[tuple[date, dict[str, Any]]]:
        for file in self._having(days):
            for rows in scans.read(self._table, self._schema, file.task):
                batch = self._day.near(rows, days[0], days[-1]) if self._day else rows
                if not batch.num_rows:
                    continue
                own = self._day.of_rows(self._db, batch) if self._day else pa.repeat(UNPARTITIONED, len(batch))
                is_wanted = pc.is_in(own, pa.array(days))
                yield from zip(own.filter(is_wanted).to_pylist(), _dicts(batch.filter(is_wanted)), strict=True)

    def _having(self, days: Sequence[date]) -> list[_File]:
        """The files that have rows on these days, which are in order."""
        first, last = days[0].toordinal(), days[-1].toordinal()
        if days[0] == UNPARTITIONED:
            suspects = [file for file in self._files if file.may_lack_day]
        else:
            suspects = [file for file in self._files if file.range and file.range[0] <= last and first <= file.range[1]]
        return [file for file in suspects if not self._days(file).isdisjoint(days)]

    def _days(self, file: _File) -> set[date]:
        if file.days is None:
            assert self._day
            batches = scans.read(self._table, Schema(self._day.field), file.task)
            found = (self._day.of_rows(self._db, batch).unique().drop_null() for batch in batches)
            file.days = {day for days in found for day in days.to_pylist()}
        return file.days

    def _file(self, task: FileScanTask) -> _File:
        data = task.file
        deletes = sorted((file.file_path, file.file_size_in_bytes) for file in task.delete_files)
        identity = _hash(data.file_path, data.file_size_in_bytes, data.record_count, deletes)
        if not self._day:
            return _File(task, identity, None, may_lack_day=True, days={UNPARTITIONED})
        spec = self._table.specs()[data.spec_id]
        return _File(task, identity, self._day.range(data, spec), self._day.may_be_null(data, spec))

    @cached_property
    def _db(self) -> sql.Connection:
        return sql.connect()


def _declared(table: Table, source: Source) -> dict[str, NestedField]:
    """The table's field for each column that the source keeps. They match as a file's headers do."""
    fields, name = table.schema().fields, ".".join(table.name())
    columns = {name: column for name, column in source.columns.items() if not column.from_path}
    if source.dated_by in columns:
        columns[source.dated_by] = columns[source.dated_by].model_copy(update={"optional": False})
    try:
        places = headers.positions([field.name for field in fields], columns).declared
    except Refusal as refusal:
        raise BackfillError(str(refusal).replace("the header", f"the table {name}")) from None
    return {name: fields[at] for name, at in places if columns[name].personal != "drop"}


def _dicts(batch: pa.RecordBatch) -> Iterator[dict[str, Any]]:
    # As a double, the float 0.1 would be 0.10000000149011612.
    columns = [column.cast(pa.string()) if pa.types.is_float32(column.type) else column for column in batch.columns]
    for rows in pa.table(columns, batch.schema.names).to_batches(_ROWS_AT_ONCE):
        yield from rows.to_pylist(maps_as_pydicts="strict")


def _hash(*values: object) -> int:
    return int.from_bytes(hashlib.sha256(repr(values).encode()).digest())


def _digest(total: int) -> str:
    return f"{total % 2**128:x}"
