"""What the checks do differently for a day that is incomplete, and for one that has just ended."""

from datetime import date

from backfill_assets import sql
from backfill_assets.checks.review import Review
from backfill_assets.core.contracts import CategoryShift, Check, KnownRecord, NullRate, Unmatched
from backfill_assets.core.versions import Version
from backfill_assets.ledger import releases
from backfill_assets.store import views


def too_early(review: Review, check: Check) -> frozenset[date]:
    """The days of which a declared check can say nothing yet."""
    needs_whole_day = isinstance(check, CategoryShift) or (isinstance(check, KnownRecord) and check.day)
    return review.candidate.recipe.incomplete if needs_whole_day else frozenset()


def only_warned(review: Review, check: Check) -> frozenset[date]:
    """The days on which a declared check cannot fail yet: a share of a day's first few rows says little."""
    is_share = isinstance(check, NullRate | Unmatched) and check.at_most.endswith("%")
    return review.candidate.recipe.incomplete if is_share else frozenset()


def show_incomplete(review: Review) -> None:
    """Give a check's query the table that the candidate's readers would have."""
    days = sql.members(review.candidate.recipe.incomplete, "DATE")
    views.define(review.engine.db, "ops.incomplete_days", f"FROM ({days}) incomplete(day)")


def fullest(review: Review, table: str) -> dict[date, Version]:
    """For each day that ends: the most that readers have had of it. What it lost while incomplete is judged now."""
    base, published = review.candidate.base, review.candidate.published(table)
    versions = {}
    for day in review.candidate.ending & review.scope[table] & published.keys():
        shown = releases.ever_placed(review.ledger, table, day, base.number)
        versions[day] = max((version for version in shown if version.logic == published[day].logic), key=_fullness)
    return versions


def _fullness(version: Version) -> tuple[int, int]:
    nulls = version.detail.get("nulls", {})
    return sum(nulls.get(name, 0) < version.rows for name, _ in version.shape.columns), version.rows
