"""The terms of a release. Format 1 did not record them, so they are worked out from what it did record."""

import json
from datetime import date
from functools import lru_cache

from backfill_assets.core.contracts import Calendar
from backfill_assets.core.identity import Signing
from backfill_assets.core.periods import period_of
from backfill_assets.core.proposal import Proposal, propose
from backfill_assets.core.releases import Release
from backfill_assets.core.terms import Terms
from backfill_assets.ledger import releases, schema
from backfill_assets.ledger.database import Ledger


def proposal_for(ledger: Ledger, release: Release, own: Terms) -> Proposal:
    published = published_terms(ledger, release, own)
    added = own.metrics.keys() - published.metrics.keys()
    returning = frozenset(name for name in added if releases.has_reported(ledger, name))
    return propose(published, own, release.summary.outline.logic, returning)


def published_terms(ledger: Ledger, release: Release, own: Terms) -> Terms:
    """Before the first release, the project's `own`."""
    if not release.number:
        return own
    return release.summary.terms or _of_format_1(ledger, release, own)


def _of_format_1(ledger: Ledger, release: Release, own: Terms) -> Terms:
    """Such a release recorded its contracts, its figures and its date. The rest can only be taken from the files."""
    outline = release.summary.outline
    declared_as = {series: table for table, series in outline.series.items()}
    metrics = {}
    for name, metric in release.summary.metrics.items():
        table = declared_as.get(metric.model, metric.model)
        is_older_series = metric.model in outline.series or release.recipe.newest(metric.model).declared_as != table
        if not is_older_series:
            metrics[name.removesuffix(metric.model.removeprefix(table))] = metric.model_copy(update={"model": table})
    return own.model_copy(
        update={
            "today": _latest_date_of_format_1(ledger),
            "history": own.history.model_copy(update={"guard_terms": False}),
            "review": Signing(),
            "metrics": metrics,
            "calendars": own.calendars | _calendars_as_reported(ledger, release, own),
        }
    )


@lru_cache(maxsize=1)
def _latest_date_of_format_1(ledger: Ledger) -> date:
    return max(summary.today for summary in releases.summaries(ledger) if not summary.terms)


def _calendars_as_reported(ledger: Ledger, release: Release, own: Terms) -> dict[str, Calendar]:
    """The calendars that no longer give the periods for which a release has figures."""
    grains = {name: metric.grain for name, metric in release.summary.metrics.items() if metric.grain in own.calendars}
    reported: dict[str, set[tuple[date, date, str]]] = {grain: set() for grain in grains.values()}
    for (metric, period), text in releases.entries_of(ledger, release.number, schema.figures).items() if grains else ():
        first, last = (date.fromisoformat(json.loads(text)[end]) for end in ("first", "last"))
        if metric in grains and period != f"{first:%Y-%m}" and period != "all":
            reported[grains[metric]].add((first, last, period))
    return {
        grain: Calendar(periods={name: first for first, _, name in sorted(periods)}, end=max(periods)[1])
        for grain, periods in reported.items()
        if any(period_of(period[0], grain, own.calendars) != period for period in periods)
    }
