"""Days whose pull failed, or was never made, are not published as if they were complete."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from datetime import date

from backfill_assets.checks.review import Review
from backfill_assets.core.catalog import Catalog
from backfill_assets.core.days import describe, is_unpartitioned
from backfill_assets.core.deliveries import is_moved
from backfill_assets.core.findings import Finding, finding
from backfill_assets.ledger import pulls
from backfill_assets.ledger.database import Ledger
from backfill_assets.ledger.pulls import Pulled
from backfill_assets.project.settings import Settings


def failed_pulls(settings: Settings, ledger: Ledger, name: str) -> list[Finding]:
    """One finding for each cause."""
    if name not in settings.sources or not settings.sources[name].pull:
        return []
    return [_failure(name, (), message) for message in _errors(name, pulls.of_source(ledger, name))]


def check_pulls(review: Review, source: Catalog) -> Iterator[Finding]:
    settings, candidate, name = review.project.settings, review.candidate, source.source
    if name not in settings.sources or not settings.sources[name].pull:
        return
    # A source that joins a published project brings all of its days, or none.
    joins = candidate.base.number > 0 and f"raw.{name}" not in candidate.base.recipe.logic
    days = candidate.recipe.days if joins else candidate.edit.days | review.request.days
    state, needed = pulls.of_source(review.ledger, name), settings.sources[name].days_to_pull(days, settings.start)
    faults = _errors(name, state)
    if untried := {day for day in needed if not (day in state and (state[day].path or state[day].error))}:
        faults[f"{name} has not been pulled for {describe(untried)}. The next run pulls it."] = untried
    for message, on in faults.items():
        if lacking := on & needed:
            # No day is complete without the whole table, or without a dimension's earlier rows.
            onward = source.reading.kind == "dimension" or is_unpartitioned(lacking)
            hit = {day for day in days if day >= min(lacking)} if onward else {max(d, min(days)) for d in lacking}
            yield _failure(name, () if joins else hit, message)
    if late := _left_behind(review, source):
        message = f"{name} was pulled for {describe(late)} after this backfill was planned. Run the backfill again."
        yield _failure(name, late, message)


def _errors(name: str, state: Mapping[date, Pulled]) -> dict[str, set[date]]:
    days_by_error = defaultdict(set)
    for day, pulled in state.items():
        if pulled.error:
            days_by_error[pulled.error.rstrip(".")].add(day)
    return {
        f"The pull of {name} failed for {describe(days)}: {error}. Put that right and run again; "
        "what was pulled is kept.": days
        for error, days in days_by_error.items()
    }


def _left_behind(review: Review, source: Catalog) -> list[date]:
    """New days that would be empty only because a resumed backfill was pinned before their rows came."""
    candidate = review.candidate
    if not source.reading.day:
        return []
    return [
        day
        for day, slices in source.by_day(source.slices, candidate.graph.first, candidate.edit.days).items()
        if candidate.recipe.admitted.isdisjoint(slice.id for slice in slices)
        and any(slice.rows and not is_moved(slice.id) and not review.decisions.declines(slice.id) for slice in slices)
    ]


def _failure(name: str, days: Iterable[date], message: str) -> Finding:
    return finding("delivery", "fail", f"raw.{name}", days, message)
