"""What the gate makes of an erasure. It changes the past too, so a protected figure may not move at all unsigned."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from backfill_assets.checks.contracts import Contract, contracts_of
from backfill_assets.checks.history import check_history
from backfill_assets.checks.review import Review
from backfill_assets.checks.tables import check_tables
from backfill_assets.core.candidate import Candidate
from backfill_assets.core.days import describe
from backfill_assets.core.erasures import Erasure, Reported
from backfill_assets.core.figures import number
from backfill_assets.core.findings import BuiltIn, Finding
from backfill_assets.core.periods import around
from backfill_assets.core.requests import Request
from backfill_assets.workspace import Workspace


@dataclass(frozen=True)
class Judged:
    findings: list[Finding]
    moved: list[Reported]


def judge(ws: Workspace, request: Request, erasure: Erasure, candidate: Candidate | None) -> Judged:
    if candidate is None:
        return Judged([], [])
    head = ws.head()
    review = Review(ws.project, ws.ledger, ws.engine, head, candidate, request, ws.terms_of(candidate.base))
    review.terms = review.terms.model_copy(update={"today": max(review.terms.today, ws.today)})
    tightened = Review(ws.project, ws.ledger, ws.engine, head, candidate, request, head.proposal.in_force())
    findings: dict[str, Finding] = {}
    for under in (review, tightened):
        contracts = contracts_of(under)[0]
        found = [*check_tables(under), *check_history(under, contracts)]
        found = [finding for finding in found if _counts(finding, erasure, candidate)]
        for finding in (*found, *(finding for contract in contracts for finding in _moves(contract))):
            if finding.blocks or finding.key not in findings:
                findings[finding.key] = finding
    return Judged(list(findings.values()), list(_reported(contracts)))


def _counts(finding: Finding, erasure: Erasure, candidate: Candidate) -> bool:
    """Emptying a column is meant to change closed rows. And a person may be all that began on a dimension's day."""
    if finding.status != "hold" or finding.lasts_until:
        return finding.blocks
    is_dimension = bool(finding.table) and candidate.graph.logic(str(finding.table)).is_dimension
    return erasure.removes_rows and not (finding.check == BuiltIn.ROW_COUNT and is_dimension)


def _moves(contract: Contract) -> Iterator[Finding]:
    review, days = contract.review, contract.old.keys() | contract.new.keys()
    if not (moves := contract.compare(contract.around(contract.changed, days))):
        return
    protected = {day for day in days if day in contract.settled or review.is_closed(day)}
    at_stake = contract.compare(contract.around(contract.changed & protected, protected))
    moved = {move.period for move in at_stake or moves}
    on = [day for day, period in contract.periods(contract.changed).items() if period in moved]
    message = f"The erasure moves {contract.name} on {describe(on)}, in every release that has those rows:"
    yield contract.finding(BuiltIn.ERASURE, "hold" if at_stake else "warn", on, message, moves)


def _reported(contracts: Sequence[Contract]) -> Iterator[Reported]:
    """The totals that move, by each metric's own periods and by month."""
    for contract in contracts:
        days, calendars = contract.old.keys() | contract.new.keys(), contract.review.terms.calendars
        grains = (
            ["month", contract.metric.grain] if contract.metric.grain in {"day", "week"} else [contract.metric.grain]
        )
        for grain in grains:
            for move in contract.compare(around(contract.changed, days, grain, calendars)):
                if not move.segment:
                    (first, last, name), before, after = move.period, number(move.old), number(move.new)
                    yield Reported(
                        metric=contract.name, period=name, first=first, last=last, before=before, after=after
                    )
