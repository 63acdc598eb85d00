"""A slice's digest: equal for two slices with the same rows, in whatever order."""

from backfill_assets import sql
from backfill_assets.project.sources import Reading


def row_hash(reading: Reading, timezone: str) -> str:
    return sql.row_hash(map(sql.name, (*reading.types, *reading.instants(timezone).values())))


def of_sum(total: int) -> str:
    return f"{total % 2**64:x}"
