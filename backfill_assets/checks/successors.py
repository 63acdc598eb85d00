"""What was asked of a dropped table is asked of the one that replaces it, so that a rename sheds no term."""

from collections.abc import Iterator, Sequence

from backfill_assets.checks.contracts import Contract
from backfill_assets.checks.review import Review
from backfill_assets.core.amendments import Amendment, amendments
from backfill_assets.core.findings import Finding, Status, finding
from backfill_assets.core.logic import Logic
from backfill_assets.core.terms import Terms
from backfill_assets.store import views


def check_successors(
    review: Review, contracts: Sequence[Contract], published: Terms, loosened: Status
) -> Iterator[Finding]:
    candidate = review.candidate
    for table in sorted(candidate.base.recipe.logic.keys() - candidate.recipe.logic.keys()):
        dropped = candidate.base.recipe.newest(table)
        loosenings = {
            successor: _loosenings(published, dropped, review.terms, candidate.graph.logic(successor))
            for successor in _successors(review, contracts, dropped)
        }
        strictest = min(loosenings, key=lambda successor: len(loosenings[successor]), default="")
        for amendment in loosenings.get(strictest, ()):
            message = f"{strictest} replaces {table}. {amendment}"
            for owner in amendment.owners if loosened == "hold" else [None]:
                yield finding("contract", loosened, strictest, (), message, owner=owner, term=amendment.key)


def _successors(review: Review, contracts: Sequence[Contract], dropped: Logic) -> list[str]:
    """The table that its metric now reads, or that keeps its name, or else those with the same columns."""
    candidate = review.candidate
    if dropped.kind == "raw" or not (rows := candidate.published(dropped.table)):
        return []
    read_instead = [contract.metric.model for contract in contracts if contract.as_published.model == dropped.table]
    heir, _ = review.project.settings.former_names.get(dropped.table, ("", None))
    if not read_instead and heir in candidate.tables:
        return [heir]
    alike = (
        table
        for table, versions in candidate.tables.items()
        if versions and views.columns(versions).keys() == views.columns(rows).keys()
    )
    kinds = {"staging"} if dropped.reading else {"daily", "whole", "unpartitioned"}
    return read_instead or [table for table in alike if candidate.graph.logic(table).kind in kinds]


def _loosenings(published: Terms, dropped: Logic, recorded: Terms, successor: Logic) -> list[Amendment]:
    (block, name), (new_block, new_name) = _place(dropped), _place(successor)
    if name not in getattr(published, block) or not (new := getattr(recorded, new_block).get(new_name)):
        return []
    edits = amendments(published, published.with_values({(block, name): new.model_dump()}))
    return [amendment for amendment in edits if amendment.loosens]


def _place(logic: Logic) -> tuple[str, str]:
    return ("sources", logic.source) if logic.reading else ("models", logic.declared_as)
