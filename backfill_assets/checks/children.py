"""Findings about child sources: new days that lack their rows, and rows that lack their parent."""

from collections.abc import Iterator

from backfill_assets import sql
from backfill_assets.checks.review import Review
from backfill_assets.core.backlog import backlog
from backfill_assets.core.days import count, describe
from backfill_assets.core.deliveries import day_of, is_moved
from backfill_assets.core.findings import Finding, finding
from backfill_assets.core.logic import Logic
from backfill_assets.core.portions import joined
from backfill_assets.store import landed, orphans, views


def check_children(review: Review) -> Iterator[Finding]:
    graph = review.candidate.graph
    for logic in map(graph.logic, graph.order):
        if logic.is_staged_child and review.only is None and review.candidate.tables[logic.table]:
            yield from _left_behind(review, logic)
            yield from _childless(review, logic)
            yield from _orphans(review, logic)


def _left_behind(review: Review, logic: Logic) -> Iterator[Finding]:
    """Rows that landed before their parents may wait in another backfill. A new day would then look complete."""
    assert logic.parent and logic.parent.reading
    candidate, engine = review.candidate, review.engine
    source, days = candidate.sources[logic.source], candidate.edit.days
    # A slice of the day itself goes wherever the day does, and rows that come from another day can follow later.
    pending = backlog(review.head, source, candidate.recipe).pending if days else ()
    if not (ids := [id for id in pending if day_of(id) not in days and not is_moved(id)]):
        return
    parents = f"SELECT day, {landed.as_keys(logic.parent.reading.key)} FROM {review.rows(logic.parent.table, days)}"
    rows = landed.scan(engine, source, ids, logic.timezone)
    query = f"SELECT day, min(_batch) FROM {rows} JOIN ({parents}) ON {landed.matches(source.reading.parent_columns)}"
    if batches := dict(engine.db.execute(f"{query} GROUP BY day").fetchall()):
        message = (
            f"{source.batches[min(batches.values())].path} has rows for {describe(batches)}, which this backfill "
            "lacks. Decide the one that has them (see `backfill status`), and run again."
        )
        yield finding("child_rows", "hold", logic.table, batches, message, owner=review.terms.history.owner)


def _childless(review: Review, logic: Logic) -> Iterator[Finding]:
    assert logic.parent is not None
    candidate = review.candidate
    own, parents = candidate.tables[logic.table], candidate.tables[logic.parent.table]
    days = (candidate.edit.days | review.request.days).intersection(own) - candidate.recipe.incomplete
    if empty := [day for day in days if parents[day].rows and not own[day].rows]:
        message = f"{count(len(empty), 'day')} empty, though {logic.parent.source} has rows: {describe(empty)}."
        yield finding("empty_days", "warn", logic.table, empty, message)


def _orphans(review: Review, logic: Logic) -> Iterator[Finding]:
    """Only those that the edit brings or leaves behind are looked for, so the cost does not grow with history."""
    assert logic.parent is not None
    candidate, engine, table = review.candidate, review.engine, logic.table
    source, admitted, published = candidate.sources[logic.source], candidate.recipe.admitted, candidate.published(table)
    is_new = table in candidate.edit.logic
    suspects = source.own(admitted if is_new else joined(candidate.edit.admit, candidate.edit.retract))
    left = set() if is_new else review.changed(table) & published.keys()
    if not (suspects or left):
        return
    key = source.reading.key
    keys = f"SELECT {landed.as_keys(key)} FROM {landed.scan(engine, source, suspects, logic.timezone)}"
    if left:
        keys += f" UNION ALL SELECT {landed.as_keys(key)} FROM ({views.select(engine.store, published, left)})"
    engine.db.execute(f"CREATE OR REPLACE TEMP TABLE suspects AS {keys}")
    ranges = {day: version.key_range(key[0]) for day, version in candidate.tables[table].items() if version.rows}
    staged = review.rows(table, landed.near(engine, ranges, "suspects"))
    engine.db.execute(f"DELETE FROM suspects USING {staged} WHERE {landed.matches(key)}")
    versions = landed.with_keys(engine, source, admitted, "suspects", logic.timezone)
    rows = orphans.select(logic, f"(FROM {versions} SEMI JOIN suspects ON {landed.matches(key)})", staged)
    if total := sql.value(engine.db, f"SELECT count(*) FROM ({rows})"):
        message = (
            f"{count(total, 'row')} of {logic.source} with no parent in {logic.parent.table}, and so on no day until "
            f"it is there. To list all orphans: backfill query 'FROM ops.{logic.source}_orphans'"
        )
        samples = sql.samples(engine.db, f"SELECT {sql.names(source.reading.types)} FROM ({rows})")
        yield finding("orphans", "warn", table, (), message, samples=samples, numbers={"orphans": total})
