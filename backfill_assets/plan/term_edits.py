"""How the terms in the project's files come to replace the published ones.

A tightening applies at once. A loosening does too, unless `history.guard_terms` is on: it is then part of an edit like
any other change, and the published term stays in force until that edit is released. An edited calendar or grain always
goes that way, and so does a metric under a name that was used before, since each can move a figure by itself.
The date only ever moves on, unless an edit rewinds it.
"""

import json
from collections.abc import Set
from dataclasses import dataclass
from datetime import date
from functools import cached_property

from backfill_assets.core.amendments import Amendment, amendments
from backfill_assets.core.contracts import Calendar
from backfill_assets.core.events import Decisions
from backfill_assets.core.periods import period_of
from backfill_assets.core.recipes import Edit
from backfill_assets.core.terms import Terms
from backfill_assets.ledger import releases, schema
from backfill_assets.ledger.releases import Release
from backfill_assets.workspace import Workspace

_REWIND = "today@"


@dataclass
class Proposal:
    """The terms of a release, beside those that the project's files and the clock ask for."""

    published: Terms
    own: Terms
    returning: frozenset[str] = frozenset()
    """The metrics that the files add, under a name that has had figures before."""

    @property
    def is_guarded(self) -> bool:
        return self.published.history.guard_terms or self.own.history.guard_terms

    @cached_property
    def amendments(self) -> list[Amendment]:
        return amendments(self.published, self.own)

    @property
    def waiting(self) -> list[Amendment]:
        """Those that apply only once an edit has adopted them."""
        return [
            amendment
            for amendment in self.amendments
            if amendment.cuts_periods or amendment.metric in self.returning or (amendment.loosens and self.is_guarded)
        ]

    @property
    def offered(self) -> frozenset[str]:
        """What a run adopts. Guarded terms are released even if no row changes, since only then are they guarded."""
        return frozenset(amendment.key for amendment in (self.amendments if self.is_guarded else self.waiting))

    def in_force(self, adopted: Set[str] = frozenset()) -> Terms:
        """The terms that a release would record, if its edit adopted these."""
        kept = {amendment.path: amendment.old for amendment in self.waiting if amendment.key not in adopted}
        today = max(self.own.today, rewinds_to(adopted) or self.published.today)
        return self.own.with_values(kept).model_copy(update={"today": today})

    def remaining(self, edit: Edit, rules: Decisions) -> frozenset[str]:
        """The terms that an edit still adopts: those that the files go on asking for, and that are not declined.

        New logic takes declined ones along, or it could drop a table from under a check that has to stay.
        """
        keys = {key for key in edit.terms & self.offered if key not in rules.logic or _rewrites(edit)}
        if (day := rewinds_to(edit.terms)) and day < self.published.today:
            keys.add(rewind_key(day))
        return frozenset(keys)

    def notes(self, adopted: Set[str]) -> list[str]:
        """What a person should know of the terms that a run leaves as they are published."""
        notes = []
        if declined := [amendment.name for amendment in self.waiting if amendment.key not in adopted]:
            notes.append(
                f"The edit to {', '.join(declined)} was declined, so the published terms stay. "
                "Undo it in backfill.yaml. `backfill status` says how to readmit it."
            )
        if self.own.today < self.published.today:
            notes.append(
                f"A release has seen {self.published.today}, so days are settled and closed as of that date. "
                "If it was mistyped: backfill rewind --by NAME --reason TEXT"
            )
        return notes


def proposal(ws: Workspace, release: Release) -> Proposal:
    own, published = ws.project.terms(ws.today), published_terms(ws, release)
    added = own.metrics.keys() - published.metrics.keys()
    returning = frozenset(name for name in added if releases.has_reported(ws.ledger, name))
    own = own.with_tables_of(published, release.summary.outline.logic)
    return Proposal(published.with_names_of(own, never=returning), own, returning)


def published_terms(ws: Workspace, release: Release) -> Terms:
    """Before the first release, the project's own."""
    if not release.number:
        return ws.project.terms(ws.today)
    return release.summary.terms or _of_format_1(ws, release)


def rewind_key(day: date) -> str:
    return f"{_REWIND}{day}"


def rewinds_to(keys: Set[str]) -> date | None:
    return max((date.fromisoformat(key.removeprefix(_REWIND)) for key in keys if key.startswith(_REWIND)), default=None)


def _rewrites(edit: Edit) -> bool:
    return any(edit.replaces.get(table) for table in edit.logic)


def _of_format_1(ws: Workspace, release: Release) -> Terms:
    """Such a release recorded its contracts, its figures and its date. The rest can only be taken from the files."""
    own, outline = ws.project.terms(ws.today), release.summary.outline
    declared_as = {series: table for table, series in outline.series.items()}
    metrics = {}
    for name, metric in release.summary.metrics.items():
        table = declared_as.get(metric.model, metric.model)
        is_older_series = (
            metric.model in outline.series or release.recipe.logic[metric.model][-1].logic.declared_as != table
        )
        if not is_older_series:
            metrics[name.removesuffix(metric.model.removeprefix(table))] = metric.model_copy(update={"model": table})
    if "latest date of format 1" not in ws.cache:
        ws.cache["latest date of format 1"] = max(old.today for old in releases.summaries(ws.ledger) if not old.terms)
    return own.model_copy(
        update={
            "today": ws.cache["latest date of format 1"],
            "history": own.history.model_copy(update={"guard_terms": False}),
            "metrics": metrics,
            "calendars": own.calendars | _calendars_as_reported(release, own),
        }
    )


def _calendars_as_reported(release: Release, own: Terms) -> dict[str, Calendar]:
    """The calendars that no longer give the periods for which a release has figures."""
    grains = {name: metric.grain for name, metric in release.summary.metrics.items() if metric.grain in own.calendars}
    reported: dict[str, set[tuple[date, date, str]]] = {grain: set() for grain in grains.values()}
    for (metric, period), text in release.entries(schema.figures).items() if grains else ():
        first, last = (date.fromisoformat(json.loads(text)[end]) for end in ("first", "last"))
        if metric in grains and period != f"{first:%Y-%m}" and period != "all":
            reported[grains[metric]].add((first, last, period))
    return {
        grain: Calendar(periods={name: first for first, _, name in sorted(periods)}, end=max(periods)[1])
        for grain, periods in reported.items()
        if any(period_of(period[0], grain, own.calendars) != period for period in periods)
    }
