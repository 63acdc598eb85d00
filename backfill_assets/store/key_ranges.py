"""Skipping files whose keys lie elsewhere."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import TypeVar

from backfill_assets import sql

KeyRange = tuple[str, str]
"""The least and the greatest key, as text. Python and DuckDB both order text by code point."""
Place = TypeVar("Place")

_FEW, _MOST_RUNS = 40, 100_000


def may_hold(db: sql.Connection, ranges: Mapping[Place, KeyRange], own: Sequence[KeyRange], keys: str) -> list[Place]:
    """The places whose ranges may take in one of `keys`, a query for text. `own` are ranges that cover those keys."""
    near = _overlapping(ranges, own)
    if len(near) > _FEW + len(own):
        # One stray key stretches a range over months of others, so look at runs of keys that begin alike.
        query = f"SELECT min(key), max(key) FROM ({keys}) keys(key) WHERE key IS NOT NULL GROUP BY left(key, -2)"
        if len(runs := db.execute(f"{query} LIMIT {_MOST_RUNS}").fetchall()) < _MOST_RUNS:
            near = _overlapping(near, runs)
    return list(near)


def _overlapping(ranges: Mapping[Place, KeyRange], others: Sequence[KeyRange]) -> dict[Place, KeyRange]:
    ordered = sorted(others)
    lows, highs = [low for low, _ in ordered], list(accumulate((high for _, high in ordered), max))
    return {
        place: (low, high)
        for place, (low, high) in ranges.items()
        if (n := bisect_right(lows, high)) and highs[n - 1] >= low
    }
