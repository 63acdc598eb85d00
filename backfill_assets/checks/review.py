"""A review: one candidate under one set of terms, the days of it that are being judged, and how protected each is."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date
from functools import cached_property

from backfill_assets import sql
from backfill_assets.core.ageing import Ages
from backfill_assets.core.candidate import Candidate
from backfill_assets.core.days import UNPARTITIONED, with_unpartitioned
from backfill_assets.core.events import Decisions
from backfill_assets.core.graph import Graph
from backfill_assets.core.head import Head
from backfill_assets.core.releases import Release
from backfill_assets.core.requests import Request
from backfill_assets.core.terms import Terms
from backfill_assets.core.versions import Tables
from backfill_assets.ledger.database import Ledger
from backfill_assets.ledger.terms import published_terms
from backfill_assets.project.loader import Project
from backfill_assets.project.settings import Model
from backfill_assets.store import views
from backfill_assets.store.calculator import Calculator
from backfill_assets.store.engine import QueryEngine


@dataclass
class Review:
    project: Project
    ledger: Ledger
    engine: QueryEngine
    head: Head
    candidate: Candidate
    request: Request
    terms: Terms
    """Checks read these, and never the project's settings or the clock."""
    only: Mapping[str, Iterable[date]] | None = None
    """Set when just a part of the candidate is built. Other days are then not looked at."""
    terms_must_fit: bool = True
    """Terms that an edit replaces, or leaves waiting, need not fit its tables."""

    @property
    def decisions(self) -> Decisions:
        return self.head.decisions

    @cached_property
    def calculator(self) -> Calculator:
        return Calculator(self.ledger, self.engine)

    def terms_of(self, release: Release) -> Terms:
        return published_terms(self.ledger, release, self.head.declared.terms)

    @cached_property
    def scope(self) -> dict[str, frozenset[date]]:
        """For each table, the days that were replaced, were asked for, or end."""
        tables = self.candidate.tables
        if self.only is not None:
            return {table: frozenset(self.only.get(table, ())).intersection(days) for table, days in tables.items()}
        asked = with_unpartitioned(self.request.days) if self.request.days else frozenset()
        asked |= self.candidate.ending
        return {table: asked.union(self.candidate.replaced[table]).intersection(days) for table, days in tables.items()}

    @property
    def versions_in_scope(self) -> Tables:
        tables = self.candidate.tables
        return {table: {day: tables[table][day] for day in days} for table, days in self.scope.items() if days}

    @cached_property
    def published_ages(self) -> Ages:
        return Ages(Graph(self.candidate.base.recipe), self.candidate.base.summary.aged_through)

    def changed(self, table: str) -> frozenset[date]:
        """The days whose rows differ from the published ones."""
        days = self._changed_anywhere(table)
        return days if self.only is None else days & self.scope.get(table, frozenset())

    def _changed_anywhere(self, table: str) -> frozenset[date]:
        candidate = self.candidate
        days = candidate.change.changed.get(table, frozenset())
        if (
            candidate.recipe.start < candidate.base.recipe.start
            and table in candidate.tables
            and candidate.graph.logic(table).is_dimension
        ):
            days -= {candidate.base.recipe.start}  # its opening rows have only gone to the new first day
        return days

    def judged(self, table: str) -> frozenset[date]:
        """The days that can be looked at: all, unless this is a preview."""
        return frozenset(self.candidate.tables[table]) if self.only is None else self.scope[table]

    def required(self, table: str) -> Model:
        """What is asked of a table's rows. A key written for edited logic does not apply to the published."""
        base, logic = self.candidate.base, self.candidate.graph.logic(table)
        wants = self.project.table(logic)
        if logic.kind == "staging" and (terms := self.terms.sources.get(logic.source)):
            wants = wants.model_copy(update=terms.model_dump(include={"not_null", "row_tolerance"}))
        elif terms := self.terms.models.get(logic.declared_as):
            wants = wants.model_copy(update=terms.model_dump(include={"key", "not_null", "row_tolerance"}))
        is_published = table in base.recipe.logic and base.recipe.newest(table).version == logic.version
        if is_published and self.is_waiting(table):
            return wants.model_copy(update=base.summary.required.get(table, {}))
        return wants

    def rows(self, table: str, days: Iterable[date] | None = None) -> str:
        """A query for the candidate's rows, with the batch that each came from."""
        return f"({views.select(self.engine.store, self.candidate.tables[table], days, trace=True)})"

    def day_sql(self, table: str, alias: str = "") -> str:
        """The partition of one of those rows."""
        graph = self.candidate.graph
        if graph.logic(table).is_dimension:
            return f"greatest({alias}valid_from::DATE, {sql.literal(graph.first)})"
        return f"{alias}day" if graph.logic(table).is_partitioned else sql.literal(UNPARTITIONED)

    def is_settled(self, table: str, day: date, settle_days: int | None = None) -> bool:
        """Whether a day's figures are protected. Those published as incomplete never are, however old the day."""
        return day not in self.candidate.base.recipe.incomplete and self.is_old_enough(table, day, settle_days)

    def is_old_enough(self, table: str, day: date, settle_days: int | None = None) -> bool:
        """Whether a day is old enough to be protected, by the published windows or by the candidate's."""
        if day == UNPARTITIONED:
            return self.is_rewritten(table) or bool(self.settled_causes(table, settle_days))
        begins = [self.candidate.graph.matures(table, day)] if table in self.candidate.recipe.logic else []
        if table in self.candidate.base.recipe.logic:
            begins.append(self.published_ages.begins(table, day))
        limit = self.terms.history.settle_days if settle_days is None else settle_days
        return (self.terms.today - min(begins)).days > limit

    def is_rewritten(self, table: str) -> bool:
        """Whether a table's rows may change for another reason than deliveries."""
        edit = self.candidate.edit
        return bool(edit.rebuild) or table in edit.logic or table in self.candidate.graph.downstream(edit.logic)

    def restated_causes(self, table: str) -> dict[str, list[date]]:
        """The published days that change in the sources from which a table is built."""
        changed = {
            name: sorted(self._changed_anywhere(name) & self.candidate.published(name).keys())
            for name in self.candidate.graph.sources_of(table)
        }
        return {name: days for name, days in changed.items() if days}

    def settled_causes(self, table: str, settle_days: int | None = None) -> dict[str, list[date]]:
        """Those of them that are settled. An unpartitioned table has no age, so it is as protected as its causes."""
        settled = {
            name: [
                day
                for day in days
                if day == UNPARTITIONED or self.is_settled(name, day, settle_days) or self.is_closed(day)
            ]
            for name, days in self.restated_causes(table).items()
        }
        return {name: days for name, days in settled.items() if days}

    def is_closed(self, day: date) -> bool:
        # Age alone does not hold a project's first release: nothing has been reported yet.
        return day in self.decisions.closed or (bool(self.candidate.base.number) and self.terms.is_closed_by_age(day))

    def is_waiting(self, table: str) -> bool:
        """Whether the candidate runs older logic than the project's files, whose checks may then not fit it."""
        graph, series = self.candidate.graph, dict(self.candidate.recipe.series)
        declared = self.project.logic.get(graph.logic(table).declared_as)
        return declared is None or declared.in_series(series).version != graph.logic(table).version
