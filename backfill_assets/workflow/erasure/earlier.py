"""What an erasure does to the figures of earlier releases. They can be queried, and a rollback publishes them again."""

from collections.abc import Iterator, Mapping
from datetime import date
from typing import NamedTuple

from backfill_assets.checks.contracts import Contract
from backfill_assets.core import figures
from backfill_assets.core.contracts import Metric
from backfill_assets.core.days import UNPARTITIONED
from backfill_assets.core.figures import Move
from backfill_assets.core.periods import Period, around
from backfill_assets.core.releases import Release
from backfill_assets.core.terms import claim_former_name
from backfill_assets.core.versions import Versions
from backfill_assets.ledger import releases
from backfill_assets.workflow.erasure.history import Rebuilt
from backfill_assets.workspace import Workspace


class Moved(NamedTuple):
    release: int
    moves: list[Move]
    is_protected: bool
    """Whether a figure moves over the days that have settled or closed by now."""


def moved_in(ws: Workspace, contract: Contract, rebuilt: Rebuilt) -> Iterator[Moved]:
    """Newest first, and each by its own formula. A change is told once, though many releases share it."""
    live, seen = contract.review.candidate.base.number, set[str]()
    metrics = dict(_as_reported(ws, contract.published_name))
    for number in sorted(rebuilt.replaced, reverse=True):
        if not rebuilt.replaced[number]:
            continue
        release = ws.release(number)
        if not (metric := metrics.get(number)):
            continue
        old = release.tables.get(metric.model, {})
        new = {**old, **{day: own for (table, day), own in rebuilt.replaced[number].items() if table == metric.model}}
        changes = {day: f"{metric.formula} {old[day].id} {new[day].id}" for day in old}
        days = [day for day in old if new[day].content != old[day].content and changes[day] not in seen]
        seen.update(changes[day] for day in days)
        if number == live or not days:
            continue
        calendars = ws.terms_of(release).calendars
        protected = {day for day in old if _is_protected(contract, day, release)}
        moves, at_stake = (
            _compare(ws, metric, old, new, around(among.intersection(days), among, metric.grain, calendars))
            for among in (set(old), protected)
        )
        if moves or at_stake:
            yield Moved(number, moves or at_stake, bool(at_stake))


def _as_reported(ws: Workspace, name: str) -> Iterator[tuple[int, Metric]]:
    """A metric in each release that has it, under whatever name it had then."""
    later: Mapping[str, Metric] = {}
    for summary in reversed(releases.summaries(ws.ledger)):
        if name in later and name not in summary.metrics:
            gone = {own: metric for own, metric in summary.metrics.items() if own not in later}
            name = claim_former_name(gone, later[name]) or name
        if name in summary.metrics:
            later = summary.metrics
            yield summary.number, later[name]


def _is_protected(contract: Contract, day: date, release: Release) -> bool:
    review = contract.review
    if day == UNPARTITIONED or review.is_closed(day):
        return True
    if day in contract.old:
        return day in contract.settled
    # A rollback has taken the day out of the live release.
    is_old = review.is_old_enough(contract.metric.model, day, contract.metric.settle_days)
    return is_old and day not in release.recipe.incomplete


def _compare(ws: Workspace, metric: Metric, old: Versions, new: Versions, periods: dict[date, Period]) -> list[Move]:
    return list(figures.moves(ws.calculator.compute(metric, old, periods), ws.calculator.compute(metric, new, periods)))
