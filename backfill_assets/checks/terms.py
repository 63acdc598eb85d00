"""Findings on the terms themselves: what a release would change about how later ones are judged."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import date

from backfill_assets.checks.contracts import Contract
from backfill_assets.checks.returning import check_returning
from backfill_assets.checks.review import Review
from backfill_assets.checks.successors import check_successors
from backfill_assets.core import figures
from backfill_assets.core.amendments import Amendment, amendments
from backfill_assets.core.contracts import Metric
from backfill_assets.core.days import count, describe, is_unpartitioned
from backfill_assets.core.findings import BuiltIn, Finding, Status, finding
from backfill_assets.core.periods import GRAINS, Period, period_of, periods_of
from backfill_assets.core.proposal import Proposal, rewind_key, rewinds_to
from backfill_assets.core.terms import Terms
from backfill_assets.ledger import releases
from backfill_assets.store import views


def check_terms(review: Review, proposal: Proposal, contracts: Sequence[Contract]) -> Iterator[Finding]:
    """`review` is under the terms that the release would record. A loosening waits if terms are guarded, or warns."""
    loosened: Status = "hold" if proposal.is_guarded else "warn"
    published, made = proposal.published, amendments(proposal.published, review.terms)
    for amendment in made:
        yield from _amended(amendment, loosened)
    yield from _rewound(published, review)
    yield from _ended(review, contracts, made, loosened)
    yield from check_successors(review, contracts, published, loosened)
    for contract in contracts:
        yield from check_returning(contract, loosened, made)
        if contract.published:
            owner = contract.published.owner
            yield from _for_both_owners(contract, _recut(contract, published, made))
            yield from _for_both_owners(contract, _delayed(contract, loosened, owner))
            yield from _for_both_owners(contract, _new_formula(contract, loosened, owner))
        elif agreed := published.metrics.get(contract.name):
            yield from _new_formula_on_return(contract, agreed, loosened)


def _for_both_owners(contract: Contract, findings: Iterable[Finding]) -> Iterator[Finding]:
    """If a metric changes hands, what waits for its published owner waits for the new one too."""
    for found in findings:
        yield found
        if found.status == "hold" and not found.lasts_until and contract.metric.owner not in {None, found.owner}:
            yield found.but(owner=contract.metric.owner)


def _amended(amendment: Amendment, loosened: Status) -> Iterator[Finding]:
    adds_or_removes_metric = amendment.metric and len(amendment.path) == 2
    if amendment.loosens and loosened == "hold":
        for owner in amendment.owners:
            yield _finding("hold", str(amendment), amendment.metric, owner, term=amendment.key)
    elif not adds_or_removes_metric:  # `_ended` says when a removed metric stops judging
        yield _finding("warn" if amendment.loosens or amendment.metric else "pass", str(amendment), amendment.metric)


def _rewound(published: Terms, review: Review) -> Iterator[Finding]:
    """Owners sign for the date that was asked for, since the clock moves on while they do."""
    if (asked := rewinds_to(review.candidate.edit.terms)) and review.terms.today < published.today:
        message = (
            f"The date by which days settle and close goes back from {published.today} to {asked}, "
            "so the days that have only aged since may move again."
        )
        owners: list[str | None] = [*sorted(published.all_owners)] or [None]
        for owner in owners:
            yield _finding("hold", message, None, owner, term=rewind_key(asked))


def _ended(review: Review, contracts: Sequence[Contract], made: list[Amendment], loosened: Status) -> Iterator[Finding]:
    kept = {contract.published_name for contract in contracts if not contract.is_leaving}
    signed_for = {amendment.metric for amendment in made if len(amendment.path) == 2}
    for name, metric in review.candidate.base.summary.metrics.items():
        if name not in kept:
            # An old series, for one, ends with its table and by no edit to `metrics`.
            loses_its_table = metric.model not in review.candidate.recipe.logic and name not in signed_for
            status = loosened if loses_its_table else "warn"
            yield _finding(status, f"The contract of {name} ends with this release.", name, metric.owner)


def _recut(contract: Contract, published: Terms, made: list[Amendment]) -> Iterator[Finding]:
    """A period that has been reported keeps its days, in every project: otherwise its figure moves with no row."""
    review, old = contract.review, contract.published
    assert old is not None
    cut = (old.grain, published.calendars.get(old.grain))
    if is_unpartitioned(contract.old) or cut == (
        contract.metric.grain,
        review.terms.calendars.get(contract.metric.grain),
    ):
        return
    if contract.is_leaving or contract.metric.grain not in (*GRAINS, *review.terms.calendars):
        return  # it is removed, perhaps with its calendar
    before, after = periods_of(contract.old, old.grain, published.calendars), contract.periods(contract.new)
    by_name = {period.name: period for period in after.values()}
    is_frozen = contract.name in review.decisions.frozen
    successors = {}
    for period in set(before.values()):
        successor = by_name.get(period.name)
        if successor is None and (is_frozen or old.grain == contract.metric.grain):
            successor = period_of(period.first, contract.metric.grain, review.terms.calendars)
        if successor and successor[:2] != period[:2] and (is_frozen or _is_protected(contract, period, successor)):
            successors[period] = successor
    if not successors:
        return
    was = {day: period for day, period in before.items() if period in successors}
    becomes = {
        day: period for period, new in successors.items() for day in contract.new if new.first <= day <= new.last
    }
    moves = list(figures.moves(contract.before(was), contract.after(becomes)))
    first = min(successors)
    message = (
        f"{count(len(successors), 'reported period')} of {contract.name} would get other days: {first.name} was "
        f"{first.first}..{first.last}, and would be {successors[first].first}..{successors[first].last}."
    )
    causes = {("calendars", old.grain), ("calendars", contract.metric.grain), ("metrics", contract.name, "grain")}
    term = next((amendment.key for amendment in made if amendment.path in causes), None)
    undo = f"backfill unfreeze {contract.name} --by NAME" if is_frozen else None
    held = contract.finding("frozen" if is_frozen else BuiltIn.CALENDAR, "hold", was, message, moves, lasts_until=undo)
    yield held.but(term=term, owner=old.owner)


def _is_protected(contract: Contract, period: Period, successor: Period) -> bool:
    """Whether a period that has ended is protected to its end, or a protected day would join or leave it."""

    def is_protected(day: date) -> bool:
        return day in contract.settled or contract.review.is_closed(day)

    def is_in(day: date, bounds: Period) -> bool:
        return bounds.first <= day <= bounds.last

    moving = (day for day in contract.old if is_in(day, period) != is_in(day, successor))
    return is_protected(period.last) or any(map(is_protected, moving))


def _delayed(contract: Contract, loosened: Status, owner: str | None) -> Iterator[Finding]:
    """A window that looks further ahead is longer settling by another name."""
    review, model = contract.review, contract.metric.model
    table, before = contract.as_published.model, review.published_ages
    if not review.is_rewritten(model) and table == model:
        return
    days = before.delayed(table, review.candidate.graph, model)
    if days := [day for day in days if review.candidate.graph.matures(model, day) > before.graph.matures(table, day)]:
        message = f"A window of {model} looks further ahead, so the figures of {contract.name} settle later."
        if loosened == "hold":
            message += f" That includes {describe(days)}, which may then move again."
        yield finding("ageing", loosened, model, (), message, metric=contract.name, owner=_if_held(loosened, owner))


def _new_formula(contract: Contract, loosened: Status, owner: str | None) -> Iterator[Finding]:
    """A formula that gives the same figures today may be blind tomorrow, so only a rename needs no one."""
    if loosened == "hold" and contract.has_new_formula and not _only_follows_a_rename(contract):
        message = _formula_edit(contract, contract.as_published)
        yield contract.finding(BuiltIn.FORMULA, "hold", contract.changed, message).but(owner=owner)


def _new_formula_on_return(contract: Contract, agreed: Metric, loosened: Status) -> Iterator[Finding]:
    """After a rollback has taken a metric's table away, only the terms still have its formula."""
    if agreed.formula != contract.metric.formula and releases.has_reported(contract.review.ledger, contract.name):
        yield contract.finding(BuiltIn.FORMULA, loosened, (), _formula_edit(contract, agreed))


def _formula_edit(contract: Contract, old: Metric) -> str:
    before, after = figures.formula_text(old), figures.formula_text(contract.metric)
    return f"The formula of {contract.name} was {before}, and is {after}."


def _only_follows_a_rename(contract: Contract) -> bool:
    """Whether the formula is the same but for names, each of which is gone from the candidate."""
    old, new, candidate = contract.as_published, contract.metric, contract.review.candidate
    if old.model != new.model and old.model in candidate.recipe.logic:
        return False
    before, after = views.columns(contract.old).keys(), views.columns(contract.new).keys()
    if len(old_words := _words(old)) != len(new_words := _words(new)):
        return False
    return all(
        was == word or (was in before - after and word in after - before)
        for was, word in zip(old_words, new_words, strict=True)
    )


def _words(metric: Metric) -> list[str]:
    return re.findall(r"'[^']*'|\w+|[^\s\"]", f"{metric.value} ; {metric.filter or ''}")


def _finding(
    status: Status, message: str, metric: str | None, owner: str | None = None, term: str | None = None
) -> Finding:
    return finding("contract", status, None, (), message, metric=metric, owner=_if_held(status, owner), term=term)


def _if_held(status: Status, owner: str | None) -> str | None:
    return owner if status == "hold" else None
