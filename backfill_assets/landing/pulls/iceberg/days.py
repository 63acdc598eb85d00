"""The days of a table's rows: as far as a file's metadata tells them, and exactly."""

from contextlib import suppress
from datetime import date
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyiceberg import types
from pyiceberg.conversions import from_bytes
from pyiceberg.manifest import DataFile
from pyiceberg.partitioning import PartitionSpec

from backfill_assets import sql
from backfill_assets.core.days import DAY, UNPARTITIONED, month_end
from backfill_assets.errors import BackfillError
from backfill_assets.landing.formats.table import TextTable
from backfill_assets.landing.formats.values import FileNotation, parser_for
from backfill_assets.project.settings import Settings
from backfill_assets.project.sources import Source

_EPOCH, _LAST = date(1970, 1, 1).toordinal(), date.max.toordinal()
_IN_A_DAY = {"date": 1, "timestamp": 86_400 * 10**6, "timestamptz": 86_400 * 10**6}
_IN_A_DAY |= {"timestamp_ns": 86_400 * 10**9, "timestamptz_ns": 86_400 * 10**9}
_ZONES_APART = 2
"""The most days by which two clocks differ."""


class DayColumn:
    """Rows from before `start` count on the day before it, and those that have no day on `UNPARTITIONED`."""

    def __init__(self, field: types.NestedField, source: Source, settings: Settings) -> None:
        self.field, self._kind = field, str(field.field_type)
        self._column = column = source.columns[str(source.dated_by)]
        if self._kind not in _IN_A_DAY and (self._kind != "string" or column.format):
            raise BackfillError(
                f"{field.name} gives the day, so in the table it must be a date, a timestamp or ISO text, and it is "
                f"a {self._kind}{' with a `format`' if column.format else ''}. Take the day from another column"
            )
        self._first, self._before = source.first_pulled(settings.start), settings.start - DAY
        zones = source.timezone or settings.timezone, settings.timezone
        written_in = "UTC" if "tz" in self._kind else None if self._kind == "string" else zones[0]
        self._margin = 0 if column.type == "date" or written_in == zones[1] else _ZONES_APART
        # Landing's own cast, so that the two never disagree about a row's day.
        parser = parser_for(column, FileNotation(TextTable((), lambda: iter(())), (), source.format))
        moment = parser.cast_sql("cell", zones)
        if column.type == "timestamptz":
            moment = f"timezone({sql.literal(zones[1])}, {moment})"
        self._query = f"""
            SELECT CASE WHEN cell IS NULL THEN {sql.literal(UNPARTITIONED)}
                WHEN day >= {sql.literal(self._first)} THEN greatest(day, {sql.literal(self._before)}) END AS day,
                cell IS NOT NULL AND day IS NULL AS is_unreadable
            FROM (SELECT cell, ({moment})::DATE AS day FROM (SELECT cell::VARCHAR AS cell FROM cells))"""
        self.rule = column.type, zones, str(self._first), str(self._before)
        """All the settings that decide a row's day."""

    def of_rows(self, db: sql.Connection, rows: pa.RecordBatch) -> pa.Array:
        """Each row's day, or null if it is too early to be pulled."""
        cells = rows[self.field.name]
        if self._kind.endswith("_ns"):
            cells = cells.cast(pa.timestamp("us", cells.type.tz), safe=False)
        db.register("cells", pa.table({"cell": cells}))
        days = pa.table(db.sql(self._query))
        if days["is_unreadable"].combine_chunks().true_count:
            advice = "Declare it as timestamp if it has a time of day" if self._column.type == "date" else ""
            raise BackfillError(
                f"{self.field.name} has a value that is not an ISO {self._column.type.removesuffix('tz')}, so its row "
                f"has no day. {advice + ', or correct' if advice else 'Correct'} it in the table"
            )
        return days["day"].combine_chunks()

    def near(self, rows: pa.RecordBatch, first: date, last: date) -> pa.RecordBatch:
        """Drop rows that are plainly on other days, which is far quicker than finding each one's day."""
        if self._kind == "string" or first <= self._before:
            return rows
        cells = rows[self.field.name]
        days = cells.cast(pa.timestamp(cells.type.unit)) if self._kind != "date" else cells
        days = days.cast(pa.date32()).cast(pa.int32())
        low, high = first.toordinal() - self._margin - _EPOCH, last.toordinal() + self._margin - _EPOCH
        return rows.filter(pc.and_(pc.greater_equal(days, low), pc.less_equal(days, high)))

    def may_be_null(self, file: DataFile, spec: PartitionSpec) -> bool:
        nulls = (file.null_value_counts or {}).get(self.field.field_id)
        return self.field.optional and nulls != 0 and not self._partitions(file, spec)

    def range(self, file: DataFile, spec: PartitionSpec) -> tuple[int, int] | None:
        """The ordinals between which a file's days must be. None if it has no day that is pulled."""
        if (file.null_value_counts or {}).get(self.field.field_id) == file.record_count:
            return None
        ranges = [self._by_bounds(file), *(self._by_partition(*part) for part in self._partitions(file, spec))]
        first = max(low for low, _ in ranges) - self._margin
        last = min(high for _, high in ranges) + self._margin
        before = self._before.toordinal()
        return (max(first, before), max(last, before)) if last >= self._first.toordinal() else None

    def _partitions(self, file: DataFile, spec: PartitionSpec) -> list[tuple[str, Any]]:
        """Each transform of this column by which the file is partitioned, with its value unless that is null."""
        own = ((at, part) for at, part in enumerate(spec.fields) if part.source_id == self.field.field_id)
        return [(str(part.transform), file.partition[at]) for at, part in own if file.partition[at] is not None]

    def _by_bounds(self, file: DataFile) -> tuple[int, int]:
        low, high = ((bounds or {}).get(self.field.field_id) for bounds in (file.lower_bounds, file.upper_bounds))
        # A date column that has become a timestamp still has its old bounds, of four bytes.
        if not (low and high) or (self._kind.startswith("timestamp") and len(low) < 8):
            return 1, _LAST
        kind = self.field.field_type
        assert isinstance(kind, types.PrimitiveType)
        return self._between(from_bytes(kind, low), from_bytes(kind, high))

    def _by_partition(self, transform: str, value: Any) -> tuple[int, int]:
        with suppress(ValueError):  # a year that Python does not have
            match transform:
                case "identity":
                    return self._between(value, value)
                case "hour" | "day":
                    day = _EPOCH + (value // 24 if transform == "hour" else value)
                    return day, day
                case "month":
                    first = date(1970 + value // 12, value % 12 + 1, 1)
                    return first.toordinal(), month_end(first).toordinal()
                case "year":
                    return date(1970 + value, 1, 1).toordinal(), date(1970 + value, 12, 31).toordinal()
        return 1, _LAST

    def _between(self, low: Any, high: Any) -> tuple[int, int]:
        if self._kind != "string":
            return _EPOCH + low // _IN_A_DAY[self._kind], _EPOCH + high // _IN_A_DAY[self._kind]
        with suppress(ValueError):
            first, last = date.fromisoformat(low[:10]), date.fromisoformat(high[:10])
            if (str(first), str(last)) == (low[:10], high[:10]):  # No other spelling sorts as its days do.
                return first.toordinal(), last.toordinal()
        return 1, _LAST
