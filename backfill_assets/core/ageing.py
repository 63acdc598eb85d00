"""When a day starts to age. That is when its window ends, but a wider window never makes a published day younger."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date

from backfill_assets.core.days import dated
from backfill_assets.core.graph import Graph


@dataclass(frozen=True)
class Ages:
    graph: Graph
    aged_through: Mapping[str, date]
    """For a table whose window was widened: the last day that had begun to age by then."""

    def begins(self, table: str, day: date) -> date:
        if table in self.aged_through and day <= self.aged_through[table]:
            return day
        return self.graph.matures(table, day)

    def delayed(self, table: str, after: Graph, successor: str) -> list[date]:
        """A table's days that would begin to age later as days of its successor, which is usually itself."""
        if not after.looks_ahead(successor):
            return []
        days = sorted(dated(self.graph.days(table)))
        return [day for day in days if after.matures(successor, day) > self.begins(table, day)]

    def carried_to(self, after: Graph, successors: Mapping[str, str], today: date) -> dict[str, date]:
        """`aged_through` for the next release. `successors` has the tables whose days must not get younger."""
        aged_through = {}
        for successor, table in successors.items():
            if begun := [day for day in self.delayed(table, after, successor) if self.begins(table, day) < today]:
                aged_through[successor] = max(begun)
        return aged_through
