"""Skipping files whose keys lie elsewhere."""

from bisect import bisect_right
from collections.abc import Iterable
from itertools import accumulate


class Zones:
    """Ranges of text keys. Python and DuckDB both order text by code point."""

    def __init__(self, ranges: Iterable[tuple[str, str]]) -> None:
        ordered = sorted(ranges)
        self._lows = [low for low, _ in ordered]
        self._highs = list(accumulate((high for _, high in ordered), max))

    def overlap(self, low: str, high: str) -> bool:
        n = bisect_right(self._lows, high)
        return n > 0 and self._highs[n - 1] >= low
