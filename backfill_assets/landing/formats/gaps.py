"""What a change may lack. A tombstone needs only its key and authority, and so does a partial update."""

from backfill_assets import sql
from backfill_assets.core.reading import Reading
from backfill_assets.landing.formats.headers import ColumnPositions
from backfill_assets.landing.formats.table import TextRecord
from backfill_assets.store.tombstones import is_left_out_sql, is_tombstone_sql


def left_out(reading: Reading, positions: ColumnPositions, record: TextRecord | None = None) -> str:
    """The value of `LEFT_OUT`: for each column, 1 if the file or this record of it says nothing of that column."""
    declared = dict(positions.declared)

    def is_left_out(name: str) -> bool:
        if reading.columns[name].from_path or name in (*reading.key, *reading.authority):
            return False
        return name not in declared or (record is not None and declared[name] in record.left_out)

    return "".join("1" if is_left_out(name) else "0" for name in reading.types)


def needs_day_sql(reading: Reading) -> str:
    """Whether a row lacks a day that it has to have."""
    assert reading.day is not None
    is_keyless = " OR ".join(f"{sql.name(name)} IS NULL" for name in reading.key)
    is_excused = f"{is_tombstone_sql(reading)} OR {is_left_out_sql(reading, reading.day)}"
    return f"CASE WHEN {sql.name(reading.day)} IS NULL THEN {is_keyless} OR NOT ({is_excused}) ELSE false END"
