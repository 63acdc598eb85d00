"""Skipping files whose keys lie elsewhere."""

from bisect import bisect_right
from collections.abc import Iterable, Mapping
from itertools import accumulate
from typing import TypeVar

from backfill_assets import sql

Zone = tuple[str, str]
"""The least and the greatest key, as text. Python and DuckDB both order text by code point."""
Place = TypeVar("Place")

_FEW = 40


def may_hold(db: sql.Connection, zones: Mapping[Place, Zone], own: Iterable[Zone], keys: str) -> list[Place]:
    """The places whose zones take in one of `keys`, a query for text. `own` are zones that cover those keys."""
    ordered = sorted(own)
    lows, highs = [low for low, _ in ordered], list(accumulate((high for _, high in ordered), max))
    near = [place for place, (low, high) in zones.items() if (n := bisect_right(lows, high)) and highs[n - 1] >= low]
    if len(near) <= _FEW + len(ordered):
        return near
    # One stray key stretches a zone over months of others, so look at the keys themselves.
    lows, highs = ([zones[place][end] for place in near] for end in (0, 1))
    listed = f"SELECT unnest(range({len(near)})), unnest({sql.texts(lows)}), unnest({sql.texts(highs)})"
    query = f"""
        SELECT n FROM ({listed}) zones(n, low, high) ASOF JOIN ({keys}) keys(key) ON low <= key
        WHERE key <= high ORDER BY n"""
    return [near[n] for (n,) in db.execute(query).fetchall()]
