"""A recipe's tables: their order, their days, and how far their windows reach."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Mapping
from datetime import date
from functools import cached_property
from graphlib import CycleError, TopologicalSorter

from backfill_assets.core.days import UNPARTITIONED, is_unpartitioned, span, union
from backfill_assets.core.logic import Input, Logic
from backfill_assets.core.recipes import Recipe
from backfill_assets.errors import UsageError


class Graph:
    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.known = recipe.days | recipe.withheld
        self.first = recipe.start
        self.last = max(self.known, default=date.min)
        self._available: dict[str, frozenset[date]] = {}

    @cached_property
    def order(self) -> list[str]:
        """Each table after those it reads."""
        needs = {table: self.upstream(table) for table in self.recipe.logic}
        try:
            return [table for table in TopologicalSorter(needs).static_order() if table in needs]
        except CycleError as cycle:
            raise UsageError(
                f"Old and new logic together form a cycle: {' reads '.join(cycle.args[1][::-1])}. "
                "Apply this change to all history, without a from-date."
            ) from None

    def logic(self, table: str, day: date = date.max) -> Logic:
        """A table's logic on a day, or its newest."""
        timeline = self.recipe.logic[table]
        return next(logic for since, logic in reversed(timeline) if since <= day)

    def upstream(self, table: str) -> list[str]:
        return list(dict.fromkeys(name for _, logic in self.recipe.logic[table] for name in logic.upstream))

    @property
    def timezone(self) -> str:
        """That of its sources. The project's files may have another, which waits as any edit to logic does."""
        return self.logic(self.order[0]).timezone if self.order else "UTC"

    def sources_of(self, table: str) -> list[str]:
        """The staging tables from which a table is built, and the raw tables that a model on the way reads itself."""
        models = (name for name in self.order if not self.logic(name).reading)
        read_by_models = {name for model in models for name in self.upstream(model)}
        return [
            name
            for name in self.order
            if (self.logic(name).kind == "staging" or (self.logic(name).kind == "raw" and name in read_by_models))
            and table in self.downstream([name])
        ]

    def downstream(self, tables: Iterable[str]) -> set[str]:
        """These tables, and all that are built from them."""
        reached = set(tables)
        for table in self.order:
            if reached.intersection(self.upstream(table)):
                reached.add(table)
        return reached

    def inputs(self, table: str) -> list[Input]:
        """What a model reads, on any of its days."""
        return list(dict.fromkeys(read for _, logic in self.recipe.logic[table] for read in logic.inputs.values()))

    def days(self, table: str) -> frozenset[date]:
        """The days that a table has: those covered, if the days that its windows look back on are too."""
        if not self.recipe.days:
            return frozenset()
        if not self.logic(table).is_partitioned:
            return frozenset([UNPARTITIONED])
        available = self._availability(table)
        return available if self.logic(table).is_dimension else available - self.recipe.withheld

    def reads(self, read: Input, days: Iterable[date]) -> set[date]:
        """The input's days that these days are built from."""
        days = set(days)
        if not self.logic(read.table).is_partitioned:
            return {UNPARTITIONED} if days else set()
        if is_unpartitioned(days):
            return set(self.days(read.table))
        return union(read.window.reads(day, self.first, self.last) for day in days) if read.window.is_wide else days

    def reaches(self, table: str, read: Input, days: Collection[date]) -> frozenset[date]:
        """The table's days that are built from these days of an input."""
        if days and (is_unpartitioned(days) or not self.logic(table).is_partitioned):
            return self.days(table)
        return self.days(table) & union(read.window.reaches(day, self.first, self.last) for day in days)

    def needs(self, wanted: Mapping[str, Iterable[date]]) -> dict[str, set[date]]:
        """The wanted days of some tables, with the upstream days that they are built from."""
        needed = {table: set(wanted.get(table, ())) for table in self.order}
        for table in reversed(self.order):
            logic = self.logic(table)
            if needed[table] and logic.is_built_in_one_piece:
                needed[table] = set(self.days(table))
            if logic.kind == "staging":
                needed[logic.upstream[0]] |= {UNPARTITIONED} if logic.parent and needed[table] else needed[table]
            for read in self.inputs(table):
                needed[read.table] |= self.reads(read, needed[table])
        return needed

    def matures(self, table: str, day: date) -> date:
        """The last day whose data feeds this one. A monthly row starts to age only when its month ends."""
        if not self.looks_ahead(table):
            return day
        bounded = (read for read in self.logic(table, day).inputs.values() if read.window.ahead != "all")
        return max(
            (self.matures(read.table, read.window.reads(day, day, date.max)[1]) for read in bounded), default=day
        )

    def looks_ahead(self, table: str) -> bool:
        return table in self._looking_ahead

    @cached_property
    def _looking_ahead(self) -> set[str]:
        return self.downstream(table for table in self.order if any(read.window.ahead for read in self.inputs(table)))

    def _availability(self, table: str) -> frozenset[date]:
        if table not in self._available:
            every = (self.last - self.first).days + 1
            if not self.logic(table).has_separate_days:
                self._available[table] = frozenset(span(self.first, self.last))
            elif len(self.known) == every:
                self._available[table] = self.known
            else:
                self._available[table] = frozenset(self._complete(table))
        return self._available[table]

    def _complete(self, table: str) -> Iterable[date]:
        have = {name: sorted(self._availability(name)) for name in self.upstream(table)}
        for day in self.known:
            logic = self.logic(table, day)
            for read in logic.inputs.values():
                first = read.window.reads(day, self.first, self.last)[0] if logic.is_incremental else day
                if bisect_right(have[read.table], day) - bisect_left(have[read.table], first) <= (day - first).days:
                    break
            else:
                yield day
