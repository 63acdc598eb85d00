"""What a change may lack. A tombstone needs only its key and authority, and so does a partial update."""

import re

from backfill_assets import sql
from backfill_assets.core.reading import LEFT_OUT, Reading
from backfill_assets.landing.formats.headers import Layout
from backfill_assets.landing.formats.table import Record


def left_out(reading: Reading, layout: Layout, record: Record | None = None) -> str:
    """The value of `LEFT_OUT`: for each column, 1 if the file or this record of it says nothing of that column."""
    positions = dict(layout.declared)

    def is_left_out(name: str) -> bool:
        if reading.columns[name].from_path or name in (*reading.key, *reading.authority):
            return False
        return name not in positions or (record is not None and positions[name] in record.left_out)

    return "".join(str(int(is_left_out(name))) for name in reading.types)


def is_left_out_sql(reading: Reading, name: str) -> str:
    return f"{LEFT_OUT}[{list(reading.types).index(name) + 1}] = '1'" if reading.partial_updates else "false"


def is_tombstone_sql(reading: Reading) -> str:
    """A partial update is no tombstone if it leaves out every column that `deleted_when` names."""
    condition = reading.deleted_when or "false"
    named = [name for name in reading.types if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", condition, re.IGNORECASE)]
    is_silent = " AND ".join(is_left_out_sql(reading, name) for name in named) or "false"
    return f"(NOT ({is_silent}) AND coalesce(({condition}\n), false)::BOOLEAN)"  # It may end in a comment.


def needs_day_sql(reading: Reading) -> str:
    """Whether a row lacks a day that it has to have."""
    assert reading.day is not None
    is_keyless = " OR ".join(f"{sql.name(name)} IS NULL" for name in reading.key)
    is_excused = f"{is_tombstone_sql(reading)} OR {is_left_out_sql(reading, reading.day)}"
    return f"CASE WHEN {sql.name(reading.day)} IS NULL THEN {is_keyless} OR NOT ({is_excused}) ELSE false END"
