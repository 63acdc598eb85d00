"""Settled days that a rollback took out come back with the figures that they had.

No one signs a rollback. If its days returned as new coverage, a rollback and a run could give them any figure.
"""

from collections.abc import Iterator
from dataclasses import replace
from datetime import date

from backfill_assets.checks import figures
from backfill_assets.checks.contracts import Contract
from backfill_assets.days import WHOLE, describe
from backfill_assets.ledger import events, schema, versions
from backfill_assets.ledger.findings import Finding, Status
from backfill_assets.ledger.releases import Release
from backfill_assets.ledger.versions import Days
from backfill_assets.project.contracts import Metric


def check_withdrawn(contract: Contract, status: Status) -> Iterator[Finding]:
    review, ledger = contract.review, contract.review.ws.ledger
    added = (contract.new.keys() & review.judged(contract.metric.model)) - contract.old.keys() - {WHOLE}
    for event in reversed(events.log(ledger, ["rolled back"]) if added else []):
        assert event.release
        rollback, undone = Release(ledger, event.release), Release(ledger, event.release - 1)
        if (metric := undone.summary.metrics.get(contract.published_name)) is None:
            continue
        had = undone.table(metric.model, added)
        withdrawn = (added & had.keys()) - rollback.table(metric.model, added).keys()
        then = replace(review, terms=review.terms.model_copy(update={"today": _date_of(rollback)}))
        settled = [
            day
            for day in withdrawn
            if had[day].rows and then.is_settled(contract.metric.model, day, contract.metric.settle_days)
        ]
        if periods := contract.periods(settled):
            anchored = had | _anchors(contract, undone, metric)
            before = figures.compute(review.ws, _as_comparable(contract, metric, had), anchored, periods)
            if moves := list(figures.moves(before, figures.compute(review.ws, contract.metric, contract.new, periods))):
                moved = {move.period for move in moves}
                days = [day for day, period in periods.items() if period in moved]
                message = (
                    f"{contract.name} had settled on {describe(days)} when release {rollback.number} rolled that back, "
                    "and returns with other figures:"
                )
                shown = contract.marked_if_partial(moves, periods, "returning")
                yield contract.finding("withdrawn", status, days, message, shown)
        if not (added := added - withdrawn):
            return


def _date_of(release: Release) -> date:
    return release.summary.terms.today if release.summary.terms else release.summary.today


def _anchors(contract: Contract, release: Release, metric: Metric) -> Days:
    """The rollback forgot them too, so it would otherwise start the tolerance afresh."""
    ws = contract.review.ws
    ids = [id for (name, _), id in release.entries(schema.anchors).items() if name == contract.published_name]
    anchors = versions.by_id(ws.ledger, ids).values()
    return {version.day: version for version in anchors if not figures.problem(ws, metric, {version.day: version})}


def _as_comparable(contract: Contract, metric: Metric, rows: Days) -> Metric:
    """The formula of that time, by today's segments if its table has them."""
    segmented = metric.model_copy(update={"by": contract.metric.by})
    return metric.model_copy(update={"by": ()}) if figures.problem(contract.review.ws, segmented, rows) else segmented
