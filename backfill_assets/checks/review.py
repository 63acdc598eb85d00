"""A review: one candidate, the days of it that are being judged, and how protected each is."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Any

from backfill_assets import sql
from backfill_assets.build.candidate import Candidate
from backfill_assets.days import WHOLE, month_end
from backfill_assets.ledger.backfills import Request
from backfill_assets.ledger.events import Rules
from backfill_assets.ledger.findings import Finding, Status
from backfill_assets.project.settings import Model
from backfill_assets.store import views
from backfill_assets.workspace import Workspace


@dataclass
class Review:
    ws: Workspace
    candidate: Candidate
    request: Request
    rules: Rules
    only: Mapping[str, Iterable[date]] | None = None
    """Set when just a part of the candidate is built. Other days are then not looked at."""

    @cached_property
    def scope(self) -> dict[str, frozenset[date]]:
        """For each table, the days that were replaced or asked for."""
        tables = self.candidate.tables
        if self.only is not None:
            return {table: frozenset(self.only.get(table, ())).intersection(days) for table, days in tables.items()}
        asked = self.request.days | {WHOLE} if self.request.days else frozenset()
        return {table: asked.union(self.candidate.replaced[table]).intersection(days) for table, days in tables.items()}

    def changed(self, table: str) -> frozenset[date]:
        """The days whose rows differ from the published ones."""
        candidate = self.candidate
        days = candidate.change.changed.get(table, frozenset())
        if (
            candidate.recipe.start < candidate.base.recipe.start
            and table in candidate.tables
            and candidate.graph.logic(table).is_dimension
        ):
            days -= {candidate.base.recipe.start}  # its opening rows have only gone to the new first day
        return days if self.only is None else days & self.scope.get(table, frozenset())

    def judged(self, table: str) -> frozenset[date]:
        """The days that can be looked at: all, unless this is a preview."""
        return frozenset(self.candidate.tables[table]) if self.only is None else self.scope[table]

    def required(self, table: str) -> Model:
        """What is asked of a table's rows. A key written for edited logic does not apply to the published."""
        base, logic = self.candidate.base, self.candidate.graph.logic(table)
        wants = self.ws.project.table(logic)
        is_published = table in base.recipe.logic and base.recipe.logic[table][-1].logic.version == logic.version
        if is_published and self.is_waiting(table):
            return wants.model_copy(update=base.summary.required.get(table, {}))
        return wants

    def rows(self, table: str, days: Iterable[date] | None = None) -> str:
        """A query for the candidate's rows, with the batch that each came from."""
        return f"({views.select(self.ws.store, self.candidate.tables[table], days, trace=True)})"

    def day_sql(self, table: str, alias: str = "") -> str:
        """The partition of one of those rows."""
        graph = self.candidate.graph
        if graph.logic(table).is_dimension:
            return f"greatest({alias}valid_from::DATE, {sql.literal(graph.first)})"
        return f"{alias}day" if graph.logic(table).is_partitioned else sql.literal(WHOLE)

    def is_settled(self, table: str, day: date, settle_days: int | None = None) -> bool:
        limit = self.ws.settings.history.settle_days if settle_days is None else settle_days
        return day == WHOLE or (self.ws.today - self.candidate.graph.matures(table, day)).days > limit

    def is_closed(self, day: date) -> bool:
        # Age alone does not hold a project's first release: nothing has been reported yet.
        return is_closed(self.ws, self.rules, day) if self.candidate.base.number else day in self.rules.closed

    def is_waiting(self, table: str) -> bool:
        """Whether the candidate runs older logic than the project's files, whose checks may then not fit it."""
        graph, series = self.candidate.graph, dict(self.candidate.recipe.series)
        declared = self.ws.project.logic.get(graph.logic(table).declared_as)
        return declared is None or declared.in_series(series).version != graph.logic(table).version


def is_closed(ws: Workspace, rules: Rules, day: date) -> bool:
    after = ws.settings.history.close_after_days
    return day != WHOLE and (day in rules.closed or (after is not None and (ws.today - month_end(day)).days > after))


def finding(check: str, status: Status, table: str | None, days: Iterable[date], message: str, **more: Any) -> Finding:
    return Finding(check=check, status=status, table=table, days=frozenset(days), message=message, **more)
