"""Decisions under which any change waits: closed periods, a coverage backfill, a freeze, a new definition."""

from collections.abc import Callable, Iterator, Sequence
from datetime import date

from backfill_assets.checks.contracts import Contract
from backfill_assets.checks.review import Review
from backfill_assets.core.contracts import Metric
from backfill_assets.core.days import UNPARTITIONED, describe
from backfill_assets.core.findings import Finding, finding


def check_history(review: Review, contracts: Sequence[Contract]) -> Iterator[Finding]:
    candidate = review.candidate
    yield from _guard(review, contracts, "closed", "which is closed", lambda table, day: review.is_closed(day))
    if review.request.kind == "coverage":
        incomplete = candidate.base.recipe.incomplete

        def is_restated(table: str) -> bool:
            causes = review.restated_causes(table).values()
            return review.is_rewritten(table) or not all(map(incomplete.issuperset, causes))

        def is_reported(table: str, day: date) -> bool:
            old = candidate.published(table).get(day)
            if day in incomplete or (day == UNPARTITIONED and not is_restated(table)):
                return False  # only the added days move it
            return bool(old and old.rows) and not (
                table in candidate.tables and candidate.graph.logic(table).is_dimension
            )

        yield from _guard(review, contracts, "coverage", "but a coverage backfill only adds days", is_reported)
    yield from _frozen(review, contracts)
    yield from _definitions(review, contracts)
    yield from _dropped(review, contracts)


def _guard(
    review: Review, contracts: Sequence[Contract], check: str, why: str, guarded: Callable[[str, date], bool]
) -> Iterator[Finding]:
    """Hold every change to a published table's guarded days: for the owners of its metrics, else of history."""
    candidate = review.candidate
    for contract in contracts:
        table = contract.as_published.model
        if contract.old and (days := [day for day in contract.changed if guarded(table, day)]):
            periods = contract.around(
                days, (day for day in contract.new.keys() | contract.old.keys() if guarded(table, day))
            )
            moves = contract.marked_if_partial(
                contract.compare(periods), periods, "closed" if check == "closed" else "published"
            )
            what = f"{contract.name} changes" if contract.is_redefined else f"The rows behind {contract.name} change"
            yield contract.finding(
                check, "hold", days, f"{what} on {describe(days)}, {why}{':' if moves else '.'}", moves
            )
    watched = {
        contract.metric.model
        for contract in contracts
        if contract.old and contract.as_published.model == contract.metric.model and _stands_in(review, contract.metric)
    }
    for table in candidate.graph.order:
        if table.startswith("raw.") or table in watched or table not in candidate.base.recipe.logic:
            continue
        if days := [day for day in review.changed(table) if guarded(table, day)]:
            message = f"Rows change on {describe(days)}, {why}."
            yield finding(check, "hold", table, days, message, owner=review.terms.history.owner)


def _stands_in(review: Review, metric: Metric) -> bool:
    """Whether its owner signs for a table in place of history's. Anyone can put a metric of their own on a table."""
    terms = review.terms
    if not (terms.is_guarded and terms.history.owner):
        return True
    return (metric.owner or terms.default_owner) == terms.history.owner


def _frozen(review: Review, contracts: Sequence[Contract]) -> Iterator[Finding]:
    by_name = {contract.name: contract for contract in contracts}
    for name, event in review.decisions.frozen.items():
        contract = by_name.get(name)
        days = contract.changed if contract else review.changed(name)
        if contract:
            moved = {
                move.period
                for move in contract.compare(contract.around(days, contract.new.keys() | contract.old.keys()))
            }
            days = frozenset(day for day, period in contract.periods(days).items() if period in moved)
        if days:
            table = contract.metric.model if contract else name if name in review.candidate.tables else None
            message = f"{name} would change on {describe(days)}, and {event.by} has frozen it: {event.note}"
            yield finding(
                "frozen",
                "hold",
                table,
                days,
                message,
                metric=contract and name,
                lasts_until=f"backfill unfreeze {name} --by NAME",
            )


def _definitions(review: Review, contracts: Sequence[Contract]) -> Iterator[Finding]:
    """Logic from a date, or as a new series, gives a metric another meaning. Its owner decides that."""
    candidate, request = review.candidate, review.request
    redefined = candidate.graph.downstream(
        table
        for table, timeline in candidate.edit.logic.items()
        if len(timeline) > 1 or table in candidate.edit.series.values()
    )
    breaks = {
        table: since
        for edited, timeline in candidate.edit.logic.items()
        if len(timeline) == 1
        for since, _ in candidate.base.recipe.logic.get(edited, ())[1:]
        for table in candidate.graph.downstream([edited])
    }
    for contract in contracts:
        if since := breaks.get(contract.metric.model):
            message = (
                f"{contract.name} has kept an older definition before {since}, and would lose it. "
                f"To keep it, reject this and run with --from {since}."
            )
            yield contract.finding("definition", "hold", [day for day in contract.new if day < since], message)
        elif contract.metric.model in redefined and request.from_date:
            days = [day for day in contract.new if day >= request.from_date]
            message = f"{contract.name} gets a new definition from {request.from_date}, which breaks its series there."
            yield contract.finding("definition", "hold", days, message)
        elif contract.metric.model in redefined:
            yield contract.finding(
                "definition", "hold", (), f"{contract.name} starts as a new series, beside the old one."
            )
        elif contract.published and contract.published.definition != contract.metric.definition:
            message = (
                f"The definition of {contract.name} was edited, so its figures are reported anew from this release on."
            )
            yield contract.finding("definition", "warn", (), message)


def _dropped(review: Review, contracts: Sequence[Contract]) -> Iterator[Finding]:
    """A metric that goes takes its freeze along, and a table that goes its closed days."""
    candidate, kept = review.candidate, {contract.name for contract in contracts if not contract.is_leaving}
    for name, metric in candidate.base.summary.metrics.items():
        if name in kept:
            continue
        said = f"{name} would no longer be reported"
        if event := review.decisions.frozen.get(name):
            message, undo = f"{said}, and {event.by} has frozen it: {event.note}", f"backfill unfreeze {name} --by NAME"
            yield finding("frozen", "hold", None, (), message, metric=name, lasts_until=undo)
        lost = {} if metric.model in candidate.recipe.logic else candidate.published(metric.model)
        if days := [day for day in lost if review.is_closed(day)]:
            message = f"{said} for {describe(days)}, which is closed."
            yield finding("closed", "hold", None, days, message, metric=name, owner=metric.owner)
    yield from _renamed(review, contracts)
    watched = {metric.model for metric in candidate.base.summary.metrics.values() if _stands_in(review, metric)}
    for table in sorted(candidate.base.recipe.logic.keys() - candidate.recipe.logic.keys() - watched):
        days = [day for day, version in candidate.published(table).items() if version.rows and review.is_closed(day)]
        if days and not table.startswith("raw."):
            message = f"{table} would be dropped, with its rows for {describe(days)}, which is closed."
            yield finding("closed", "hold", None, days, message, owner=review.terms.history.owner)


def _renamed(review: Review, contracts: Sequence[Contract]) -> Iterator[Finding]:
    """A metric's table keeps its closed rows under a new name, also in the columns that the metric does not read."""
    for contract in contracts:
        if contract.replaces_table:
            kept = (contract.old.keys() & contract.new.keys()) - contract.changed
            differing = (day for day in kept if contract.old[day].content != contract.new[day].content)
            if days := [day for day in differing if review.is_closed(day)]:
                message = (
                    f"{contract.metric.model} replaces {contract.as_published.model}, "
                    f"with other rows on {describe(days)}, which is closed."
                )
                yield contract.finding("closed", "hold" if review.terms.is_guarded else "warn", days, message)
