"""Deliveries that would get round a rejection, a rollback or a retraction."""

from collections.abc import Iterator, Mapping
from datetime import date
from itertools import product
from typing import NamedTuple

from backfill_assets import sql
from backfill_assets.checks.review import Review
from backfill_assets.core.catalog import Catalog
from backfill_assets.core.days import describe
from backfill_assets.core.deliveries import Slice, batch_of, day_of
from backfill_assets.core.findings import Finding, finding
from backfill_assets.core.plans import parted_otherwise
from backfill_assets.ledger import batches
from backfill_assets.store import landed


class _Day(NamedTuple):
    arriving: list[Slice]
    declined: list[Slice]
    live: list[Slice]


def check_declined(review: Review, source: Catalog) -> Iterator[Finding]:
    candidate, decisions, first = review.candidate, review.decisions, review.candidate.graph.first
    if not decisions.declines_rows:
        return
    arriving = source.by_day(candidate.edit.admit, first)
    days, wanted = {}, arriving.keys() | candidate.ending
    live = source.by_day(candidate.base.recipe.admitted, first, wanted)
    in_part = [source.by_day(ids, first, wanted) for ids, event in decisions.parts if event.action != "replaced"]
    for day, slices in source.by_day(source.slices, first, wanted).items():
        judged = ((slice, decisions.declines(slice.id)) for slice in slices)
        declined = [slice for slice, event in judged if event and event.action != "replaced"]
        declined += [slice for by_day in in_part for slice in by_day.get(day, ())]
        days[day] = _Day(arriving.get(day, []), [slice for slice in declined if slice.rows], live.get(day, [])[::-1])

    table, owner = f"staging.{source.source}", review.terms.history.owner
    if back := {day: path for day, on_day in days.items() for path in _bringing_back(review, source, on_day)}:
        message = f"{min(back.values())} has, among others, all the rows that were declined for {describe(back)}."
        yield finding("declined", "hold", table, back, message, owner=owner)
    ended = (candidate.edit.days - candidate.recipe.incomplete) & days.keys()
    if source.reading.has_days and (partial := [day for day in ended if _is_rest(days[day])]):
        message = f"Most rows for {describe(partial)} are declined, so those that are left are not the whole day."
        yield finding("declined", "hold", table, partial, message, owner=owner)
    if renamed := _declined_elsewhere(review, source, arriving):
        message = f"{min(renamed.values())} was declined for {describe(renamed)}, under another source's name."
        yield finding("declined", "hold", table, renamed, message, owner=owner)
    if paths := _recut(review, source):
        message = f"The new settings move declined rows of {min(paths)} to other days, where they may count again."
        yield finding("declined", "hold", table, (), message, owner=owner)


def check_parted(review: Review, source: Catalog) -> Iterator[Finding]:
    """New settings may put a file's rows in other scopes. What was decided for some of its scopes then ends."""
    candidate, raw = review.candidate, f"raw.{source.source}"
    if raw not in candidate.edit.logic or raw not in candidate.base.recipe.logic:
        return
    decided = (candidate.base.recipe.admitted, *(ids for ids, _ in review.decisions.parts))
    before = candidate.published_source(source.source)
    if ids := set().union(*(parted_otherwise(before, source, ids) for ids in decided)):
        message = (
            f"{source.batches[batch_of(min(ids))].path} is admitted or declined for only some scopes, and the new "
            "settings cut it otherwise. Its other rows, pending or declined, may then count too."
        )
        yield finding("declined", "hold", f"staging.{source.source}", (), message, owner=review.terms.history.owner)


def _declined_elsewhere(review: Review, source: Catalog, arriving: Mapping[date, list[Slice]]) -> dict[date, str]:
    """A renamed source lands its files anew, as batches that no one has declined. Returns a path for each day."""
    decisions, known = review.decisions, batches.all_batches(review.ledger) if arriving else {}
    others = {id: batch.sha256 for id, batch in known.items() if batch.source != source.source}
    files = {others[id] for id in others.keys() & decisions.batches.keys()}
    slices = set(decisions.slices).union(*(ids for ids, _ in decisions.parts))
    parts = {(others[batch_of(id)], day_of(id)) for id in slices if batch_of(id) in others}
    return {
        day: batch.path
        for day, slices in arriving.items()
        for batch in (source.batches[slice.batch] for slice in slices)
        if batch.sha256 in files or (batch.sha256, day) in parts
    }


def _recut(review: Review, source: Catalog) -> list[str]:
    """Rows are declined by file and day, so in a file that is partly declined they can slip to another day."""
    candidate, raw = review.candidate, f"raw.{source.source}"
    if raw not in candidate.edit.logic or raw not in candidate.base.recipe.logic:
        return []
    before = candidate.published_source(source.source).slices
    declined = (before[id] for id in before.keys() & review.decisions.slices.keys())
    return [
        source.batches[slice.batch].path
        for slice in declined
        if slice.batch not in review.decisions.batches and slice.rows > source.slices.get(slice.id, Slice(0, 0)).rows
    ]


def _bringing_back(review: Review, source: Catalog, day: _Day) -> Iterator[str]:
    """The arriving files that have all of a declined slice's rows and more, unless those rows are live anyway."""
    for new, old in product(day.arriving, day.declined):
        # The same rows again are declined already, unless they have come under another label.
        is_larger = new.rows > old.rows or bool(new.marks or old.marks)
        is_back = is_larger and not source.batches[new.batch].reasserts and _has(review, source, new, old)
        if is_back and not any(_has(review, source, slice, old) for slice in day.live):
            yield source.batches[new.batch].path


def _is_rest(day: _Day) -> bool:
    """A corrected delivery is about as large as the declined one. A few late rows are not the day."""
    rows = sum(slice.rows for slice in (*day.arriving, *day.live))
    return any(0 < rows * 2 <= slice.rows for slice in day.declined)


def _has(review: Review, source: Catalog, larger: Slice, part: Slice) -> bool:
    def rows(slice: Slice) -> str:
        own = landed.scan(review.engine, source, slice.ids, review.candidate.graph.timezone)
        return f"SELECT {sql.names(source.reading.types)} FROM {own}"

    return larger.rows >= part.rows and not review.engine.recall(f"FROM ({rows(part)} EXCEPT {rows(larger)}) LIMIT 1")
