"""Deliveries that would get round a rejection, a rollback or a retraction."""

from collections.abc import Iterator
from itertools import product

from backfill_assets import sql
from backfill_assets.checks.review import Review, finding
from backfill_assets.days import describe
from backfill_assets.landing.catalog import Catalog
from backfill_assets.ledger.batches import Slice
from backfill_assets.ledger.findings import Finding


def check_declined(review: Review, source: Catalog) -> Iterator[Finding]:
    candidate, rules, first = review.candidate, review.rules, review.candidate.graph.first
    if not (rules.slices or rules.batches):
        return
    arriving = source.by_day(candidate.edit.admit, first)
    on_those_days = source.by_day(source.slices, first, arriving.keys())
    back, partial = {}, []
    for day, slices in on_those_days.items():
        live = [each for each in reversed(slices) if each.id in candidate.base.recipe.admitted]
        decisions = ((each, rules.declines(each.id)) for each in slices if each.rows)
        declined = [each for each, event in decisions if event and event.action != "replaced"]
        for new, old in product(arriving[day], declined):
            is_back = new.rows > old.rows and not source.batches[new.batch].reasserts and _has(review, source, new, old)
            if is_back and not any(_has(review, source, each, old) for each in live):
                back[day] = source.batches[new.batch].path
        # A corrected delivery is about as large as the declined one. A few late rows are not the day.
        rows = sum(each.rows for each in arriving[day])
        if source.reading.day and day in candidate.edit.days and any(0 < rows * 2 <= each.rows for each in declined):
            partial.append(day)
    table, owner = f"staging.{source.source}", review.ws.settings.history.owner
    if back:
        message = f"{min(back.values())} has, among others, all the rows that were declined for {describe(back)}."
        yield finding("declined", "hold", table, back, message, owner=owner)
    if partial:
        message = f"Most rows for {describe(partial)} are declined, so those that are left are not the whole day."
        yield finding("declined", "hold", table, partial, message, owner=owner)


def _has(review: Review, source: Catalog, larger: Slice, part: Slice) -> bool:
    def rows(each: Slice) -> str:
        files = sql.parquet(review.ws.store.paths(source.files([each.id])))
        return f"SELECT {sql.names(source.reading.types)} FROM {files} WHERE _slice = {each.id}"

    return larger.rows >= part.rows and not review.ws.recall(f"FROM ({rows(part)} EXCEPT {rows(larger)}) LIMIT 1")
