"""Days whose pull failed, or was never made, are not published as if they were complete."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from datetime import date

from backfill_assets.checks.review import Review
from backfill_assets.core.catalog import Catalog
from backfill_assets.core.days import dated, describe, is_unpartitioned
from backfill_assets.core.deliveries import is_moved
from backfill_assets.core.findings import Finding, finding
from backfill_assets.ledger import pulls
from backfill_assets.ledger.database import Ledger
from backfill_assets.ledger.pulls import ITS_END, Pulled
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
    joins = candidate.adds_source(name)
    days = candidate.recipe.days if joins else candidate.edit.days | review.request.days
    state, needed = pulls.of_source(review.ledger, name), settings.sources[name].days_to_pull(days, settings.start)
    faults = _errors(name, state)
    if untried := {day for day in needed if not (day in state and (state[day].path or state[day].error))}:
        faults[f"{name} has not been pulled for {describe(untried)}. The next run pulls it."] = untried
    ended = (day for day in dated(needed & state.keys()) - candidate.recipe.incomplete if day < review.terms.today)
    if partial := {day for day in ended if state[day].owed_to == ITS_END and not state[day].error}:
        faults[f"{name} was last pulled for {describe(partial)} before that had ended. The next run pulls it."] = (
            partial
        )
    for message, on in faults.items():
        if lacking := on & needed:
            # No day is complete without the whole table, or without a dimension's earlier rows.
            onward = source.reading.kind == "dimension" or is_unpartitioned(lacking)
            hit = {day for day in days if day >= min(lacking)} if onward else {max(d, min(days)) for d in lacking}
            yield _failure(name, days if joins else hit, message)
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
    """Days that would be empty or partial only because a resumed backfill was pinned before their rows came."""
    candidate = review.candidate
    if not source.reading.day:
        return []
    late = []
    ended = candidate.edit.days - candidate.recipe.incomplete
    for day, slices in source.by_day(source.slices, candidate.graph.first, ended).items():
        admitted = [slice.batch for slice in slices if slice.id in candidate.recipe.admitted]
        if not admitted or day in candidate.ending:
            newer = (slice for slice in slices if slice.batch > max(admitted, default=0) and slice.rows)
            if any(not is_moved(slice.id) and not review.decisions.declines(slice.id) for slice in newer):
                late.append(day)
    return late


def _failure(name: str, days: Iterable[date], message: str) -> Finding:
    return finding("delivery", "fail", f"raw.{name}", days, message)
