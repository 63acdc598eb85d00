"""The rows that a restatement is measured from.

For a table with days they are the published ones, and only settled days are compared. An unpartitioned table mixes all
its days, so it is built once more with just the new and settling ones. What the candidate differs by is then the
restatement alone: a good new day can neither be taken for one nor hide one.
"""

from backfill_assets import sql
from backfill_assets.build.builder import Builder
from backfill_assets.checks.review import Review
from backfill_assets.core.blame import blame
from backfill_assets.core.days import is_unpartitioned
from backfill_assets.core.deliveries import day_of
from backfill_assets.core.findings import finding
from backfill_assets.core.plans import plan
from backfill_assets.core.recipes import Edit
from backfill_assets.core.versions import Versions


def baseline(review: Review, table: str, successor: str, settle_days: int | None = None) -> Versions:
    """For a published table. Its `successor` in the candidate is itself, unless it has been renamed."""
    candidate = review.candidate
    published = candidate.published(table)
    if not is_unpartitioned(published) or review.only is not None:
        return published
    settled = review.settled_causes(successor, settle_days)
    edit = candidate.edit
    settled_days = set().union(*settled.values())
    settling = frozenset(id for id in edit.retract if day_of(id) not in settled_days)
    deliveries = Edit(start=edit.start, days=edit.days, withhold=edit.withhold, admit=edit.admit)
    if settled:
        changes = [finding("tolerance", "hold", source, days, "") for source, days in settled.items()]
        traced = blame(changes, deliveries, candidate)
        # Where no delivery is the cause, as with a retraction or a source's new settings, `blame` returns them all.
        causes = traced.admit if traced != deliveries else {id for id in edit.admit if day_of(id) in settled_days}
        deliveries = deliveries.but(admit=deliveries.admit - causes)
    if not (deliveries := deliveries.but(retract=settling)):
        return published
    builder = Builder(review.project, review.ledger, review.engine)
    built = builder.build(plan(review.head, deliveries, candidate.catalogs), only={table: published})
    sql.use_zone(review.engine.db, candidate.graph.timezone)
    has_settled_changes = any(
        built.change.changed.get(source, frozenset()).intersection(days) for source, days in settled.items()
    )
    return published if built.missing[table] or has_settled_changes else built.tables[table]
