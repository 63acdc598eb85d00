"""A dropped table's readers may be sent to another, under `former_names`. That is judged as the table is dropped."""

from collections.abc import Iterator, Sequence

from backfill_assets.checks.contracts import Contract
from backfill_assets.checks.review import Review
from backfill_assets.core.candidate import changed_days
from backfill_assets.core.days import describe
from backfill_assets.core.findings import BuiltIn, Finding, Status, finding, former_name_term


def check_former_names(review: Review, contracts: Sequence[Contract]) -> Iterator[Finding]:
    """Each name gets a finding, even if it passes: that is the record by which readers get the name."""
    candidate = review.candidate
    dropped = candidate.base.recipe.logic.keys() - candidate.recipe.logic.keys()
    for old, (new, _) in review.project.settings.former_names.items():
        if old in dropped and new in candidate.tables:
            yield from _judge(review, contracts, old, new)


def _judge(review: Review, contracts: Sequence[Contract], old: str, new: str) -> Iterator[Finding]:
    def said(status: Status, more: str, owner: str | None = None) -> Finding:
        message = f"Readers of {old} get {new}{more}."
        return finding(BuiltIn.FORMER_NAME, status, new, (), message, owner=owner, term=former_name_term(old, new))

    candidate = review.candidate
    before = candidate.published(old)
    after = {day: version for day, version in candidate.tables[new].items() if day in before}
    differing = changed_days({old: before}, {old: after}).get(old, frozenset())
    yield said("warn", f", which has other rows on {describe(differing)}") if differing else said("pass", "")
    # A metric that moves to the new table compares the two itself, and goes on protecting what these readers see.
    following = {contract.published_name for contract in contracts if contract.metric.model == new}
    watching = {name: metric for name, metric in candidate.base.summary.metrics.items() if metric.model == old}
    for name in sorted(watching.keys() - following):
        yield said("hold", f", but the contract of {name} does not move there with them", watching[name].owner)
    if closed := [day for day in differing if review.is_closed(day)]:
        for owner in dict.fromkeys(metric.owner for metric in watching.values()) or [review.terms.history.owner]:
            hold = said("hold", f", with other rows on {describe(closed)}, which is closed", owner)
            yield hold.but(check=BuiltIn.CLOSED, days=frozenset(closed))
