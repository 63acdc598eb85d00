"""Every check, under the published terms and under the candidate's own. It needs whatever either demands."""

from collections.abc import Set
from dataclasses import replace
from datetime import date

from backfill_assets.checks.children import check_children
from backfill_assets.checks.contracts import Contract, contracts_of
from backfill_assets.checks.declared import check_canary, check_declared
from backfill_assets.checks.deliveries import check_deliveries
from backfill_assets.checks.expectations import check_expectations
from backfill_assets.checks.former_names import check_former_names
from backfill_assets.checks.history import check_history
from backfill_assets.checks.review import Review
from backfill_assets.checks.scope import check_scope
from backfill_assets.checks.tables import check_tables
from backfill_assets.checks.terms import check_terms
from backfill_assets.checks.tolerance import check_tolerance
from backfill_assets.core.findings import Finding


def judge(review: Review, held_on: date) -> tuple[list[Finding], list[Contract]]:
    """`review` is under the terms that the release would record. The others add only what would stop it."""
    proposal = review.head.proposal
    findings, contracts = _run_checks(review)
    if review.candidate.edit and not any(review.candidate.missing.values()):
        findings += check_scope(review)
        findings += check_terms(review, proposal, contracts)
        findings += check_former_names(review, contracts)
    today = max(review.terms.today, held_on)
    tried = [review.terms]
    guarded = [proposal.in_force(), proposal.without_tightenings()] if proposal.is_guarded else [review.terms]
    for terms in (proposal.own, *guarded):
        if (terms := terms.model_copy(update={"today": today})) not in tried:
            tried.append(terms)
            others = _run_checks(replace(review, terms=terms, terms_must_fit=False))[0]
            findings = _with(findings, [other for other in others if other.blocks and not other.is_project_error])
    return findings, contracts


def judge_part(review: Review, days: Set[date]) -> list[Finding]:
    """Only what can be said of some days by themselves, before the rest of the candidate is built."""
    failures = (finding for finding in check_deliveries(review) if finding.status == "fail")
    undelivered = [failure for failure in failures if not failure.days or failure.days & days]
    return [*review.candidate.faults, *undelivered, *check_tables(review)]


def _run_checks(review: Review) -> tuple[list[Finding], list[Contract]]:
    candidate, request = review.candidate, review.request
    findings = [*candidate.faults, *check_deliveries(review), *check_tables(review)]
    if any(candidate.missing.values()):
        return findings, []
    contracts, unusable = contracts_of(review)
    findings += [
        *unusable,
        *check_children(review),
        *check_declared(review),
        *check_history(review, contracts),
        *check_expectations(review, contracts),
        *(finding for contract in contracts for finding in check_tolerance(contract)),
    ]
    if candidate.edit and review.only is None and (request.canary or not request.is_routine):
        findings += check_canary(review)
    return findings, contracts


def _with(findings: list[Finding], blocking: list[Finding]) -> list[Finding]:
    """Add what other terms object to, in place of the milder findings on the same check."""
    blocking = [
        new
        for new in blocking
        if not any(old.blocks and old.key == new.key and new.days <= old.days for old in findings)
    ]
    subjects = {(new.check, new.table, new.metric) for new in blocking}
    return [old for old in findings if old.blocks or (old.check, old.table, old.metric) not in subjects] + blocking
