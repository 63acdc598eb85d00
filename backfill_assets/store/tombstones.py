"""SQL that tells what a landed change says: whether it ends its key, and which fields it leaves out."""

import re

from backfill_assets.core.reading import LEFT_OUT, Reading


def is_left_out_sql(reading: Reading, name: str) -> str:
    return f"{LEFT_OUT}[{list(reading.types).index(name) + 1}] = '1'" if reading.partial_updates else "false"


def is_tombstone_sql(reading: Reading) -> str:
    """A partial update is no tombstone if it leaves out every column that `deleted_when` names."""
    condition = reading.deleted_when or "false"
    named = [name for name in reading.types if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", condition, re.IGNORECASE)]
    is_silent = " AND ".join(is_left_out_sql(reading, name) for name in named) or "false"
    return f"(NOT ({is_silent}) AND coalesce(({condition}\n), false)::BOOLEAN)"  # It may end in a comment.
