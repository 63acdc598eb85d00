"""Two sides to compare: a release, and a later release or a candidate. Each loads only what is asked of it."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property

from backfill_assets.core import figures
from backfill_assets.core.backfills import Backfill
from backfill_assets.core.candidate import Candidate, changed_days
from backfill_assets.core.contracts import Metric
from backfill_assets.core.findings import Finding
from backfill_assets.core.graph import Graph
from backfill_assets.core.portions import without
from backfill_assets.core.recipes import Recipe, stamp
from backfill_assets.core.releases import Change, Outline, Release
from backfill_assets.core.terms import Terms, claim_former_name
from backfill_assets.core.versions import Version, Versions
from backfill_assets.errors import UsageError
from backfill_assets.ledger import backfills, releases, versions
from backfill_assets.ledger.database import Ledger
from backfill_assets.ledger.names import release_number
from backfill_assets.ledger.releases import StoredRelease
from backfill_assets.ledger.terms import proposal_for
from backfill_assets.workspace import Workspace

Replay = Callable[[Release, Recipe, Mapping[str, Iterable[date]]], Candidate]
"""Builds some days of a recipe with a release's logic. That stores versions, so it is the workflow's to do."""


@dataclass
class Side:
    ws: Workspace
    release: StoredRelease
    change: Change | None = None
    """Set for a candidate: its difference from `release`."""
    adopted: frozenset[str] = frozenset()
    """For a candidate: the edits to the terms that it adopts."""
    _tables: dict[str, Versions] = field(default_factory=dict)

    @classmethod
    def of(cls, ws: Workspace, number: int) -> "Side":
        return cls(ws, ws.release(number))

    @property
    def outline(self) -> Outline:
        return self.change.outline if self.change else self.release.summary.outline

    @cached_property
    def graph(self) -> Graph:
        """The tables and their logic. Its recipe lacks the slices, which are slow to load."""
        return Graph(releases.recipe_of(self.ws.ledger, self.outline, frozenset()))

    @cached_property
    def recipe(self) -> Recipe:
        admitted = self.release.recipe.admitted
        if self.change:
            admitted = self.change.applied_to(admitted)
        return replace(self.graph.recipe, admitted=admitted)

    @cached_property
    def terms(self) -> Terms:
        if self.change:
            proposal = proposal_for(self.ws.ledger, self.release, self.ws.project.terms(self.ws.today))
            return proposal.in_force(self.adopted)
        return self.ws.terms_of(self.release)

    @cached_property
    def metrics(self) -> dict[str, Metric]:
        """A release's contracts as they were. A candidate's are the project's, where its tables can give them."""
        published = self.release.summary.metrics
        if not self.change:
            return published
        metrics, series = {}, figures.series(self.terms.metrics, self.graph.recipe, published, self.ws.project.logic)
        for name, metric in series.items():
            choices = [metric, figures.redefined(metric, published.get(name, metric))]
            if usable := next(filter(self.can_compute, choices), None):
                metrics[name] = usable
        return metrics

    def can_compute(self, metric: Metric) -> bool:
        table = self.versions(metric.model)
        return bool(table) and not self.ws.calculator.problem(metric, table)

    def versions(self, table: str) -> Versions:
        if table not in self._tables:
            self._tables[table] = self._load(table) if table in self.outline.logic else {}
        return self._tables[table]

    def upstream(self, table: str) -> list[str]:
        """A table and all that it is built from, sources first."""
        needed = {table}
        for name in reversed(self.graph.order):
            if name in needed:
                needed.update(self.graph.upstream(name))
        return [name for name in self.graph.order if name in needed]

    def _load(self, table: str) -> dict[date, Version]:
        by_day = dict(self.release.table(table))
        edits = self.change.versions.get(table, {}) if self.change else {}
        known = versions.by_id(self.ws.ledger, filter(None, edits.values()))
        for day, id in edits.items():
            if id in known:
                by_day[day] = known[id]
            elif id:
                raise UsageError(
                    "This candidate's files were freed by `backfill gc`. Run the backfill again to see it."
                )
            elif day not in self.graph.days(table):  # a day that failed to build has not lost its rows
                by_day.pop(day, None)
        return by_day


@dataclass
class Comparison:
    old: Side
    new: Side
    backfill: Backfill | None = None
    """The one backfill that leads from the old side to the new, if one does."""
    where: tuple[tuple[str, str], ...] = ()
    replay: Replay | None = None
    """Without it, a change that is due to both data and logic is left unsplit."""

    @classmethod
    def of(cls, ws: Workspace, backfill: Backfill, replay: Replay | None = None) -> "Comparison":
        """A backfill that has no candidate yet is compared as changing nothing."""
        old = Side.of(ws, backfill.change.base if backfill.change else ws.ledger.head()[0])
        candidate = Side(ws, old.release, backfill.change, backfill.edit.terms)
        new = Side.of(ws, backfill.release) if backfill.release else candidate
        return cls(old, new, backfill, backfill.request.where, replay)

    @classmethod
    def between(cls, ws: Workspace, old: int, new: int, replay: Replay) -> "Comparison":
        if new == old + 1:
            return cls.of(ws, backfill_of(ws.ledger, new), replay)
        return cls(Side.of(ws, old), Side.of(ws, new), replay=replay)

    @property
    def ws(self) -> Workspace:
        return self.old.ws

    @property
    def timezone(self) -> str:
        return self.ws.settings.timezone

    @property
    def tables(self) -> list[str]:
        """The tables of either side, each after those it reads."""
        return sorted(dict.fromkeys([*self.new.graph.order, *self.old.graph.order]), key=layer_of)

    @property
    def findings(self) -> list[Finding]:
        return self.backfill.findings if self.backfill else []

    @property
    def objections(self) -> list[Finding]:
        """The holds and failures, cleared or not."""
        return [finding for finding in self.findings if finding.status in {"hold", "fail"}]

    def side_with(self, table: str) -> Side:
        return self.new if table in self.new.outline.logic else self.old

    def changed(self, table: str) -> frozenset[date]:
        """The days on which a table's rows differ."""
        if self.backfill:
            return self.backfill.change.changed.get(table, frozenset()) if self.backfill.change else frozenset()
        changed = changed_days({table: self.old.versions(table)}, {table: self.new.versions(table)})
        return changed.get(table, frozenset())

    @cached_property
    def slices(self) -> tuple[frozenset[int], frozenset[int]]:
        """The slices that only the new side admits, and those that only the old side does."""
        if self.backfill and self.backfill.change:
            return self.backfill.change.admitted, self.backfill.change.dropped
        old, new = self.old.recipe.admitted, self.new.recipe.admitted
        return without(new, old), without(old, new)

    @cached_property
    def tables_with_new_logic(self) -> list[str]:
        """The tables whose logic differs, or that only one side has."""
        old, new = self.old.graph.recipe.logic, self.new.graph.recipe.logic
        return [table for table in self.tables if stamp(old.get(table, ())) != stamp(new.get(table, ()))]

    @property
    def new_days(self) -> frozenset[date]:
        return self.new.outline.days - self.old.outline.days

    @property
    def growing_days(self) -> frozenset[date]:
        """The days that the old side lacks, or has only a part of. What they gain restates nothing."""
        return self.new_days | self.old.outline.incomplete

    @property
    def ended_days(self) -> frozenset[date]:
        return (self.old.outline.incomplete & self.new.outline.days) - self.new.outline.incomplete

    @cached_property
    def has_returning_days(self) -> bool:
        return releases.has_covered(self.ws.ledger, self.new_days, self.old.release.number)

    @property
    def lost_days(self) -> frozenset[date]:
        return self.old.outline.days - self.new.outline.days

    @property
    def lost_metrics(self) -> list[str]:
        kept = {*self.new.metrics, *self.renamed_metrics}
        return [name for name in self.old.metrics if name not in kept] if self.is_complete else []

    @property
    def renamed_metrics(self) -> dict[str, str]:
        """Each former name, with the new one."""
        gone = {name: metric for name, metric in self.old.metrics.items() if name not in self.new.metrics}
        added = ((name, metric) for name, metric in self.new.metrics.items() if name not in self.old.metrics)
        return {former: name for name, metric in added if (former := claim_former_name(gone, metric))}

    @property
    def is_complete(self) -> bool:
        """Whether all of the new side was built, so that what did not change in it would not change."""
        if not (backfill := self.backfill):
            return True
        if backfill.kind == "erasure":  # It has changed the old side too.
            return False
        is_broken = any(finding.stops_the_build for finding in backfill.blocking)
        return bool(backfill.change) and not (backfill.request.mode == "preview" or is_broken)


def layer_of(table: str) -> int:
    """Sorts raw tables first, then staging, then models."""
    return {"raw": 0, "staging": 1}.get(table.partition(".")[0], 2)


def backfill_of(ledger: Ledger, release: int) -> Backfill:
    return backfills.get(ledger, StoredRelease(ledger, release).summary.backfill)


def find(ledger: Ledger, subject: str | None) -> Backfill:
    """A backfill by its id (`b7`), or by its release's number or name. By default, the newest that has a candidate."""
    if subject is None:
        waiting = [backfill for backfill in backfills.in_state(ledger, "held", "failed") if backfill.change]
        if not (waiting or ledger.head()[0]):
            raise UsageError("Nothing is published yet, and nothing waits. Start with `backfill run`.")
        return waiting[-1] if waiting else backfill_of(ledger, ledger.head()[0])
    if re.fullmatch(r"[bB]\d+", subject):
        return backfills.get(ledger, subject)
    return backfill_of(ledger, release_number(ledger, subject))
