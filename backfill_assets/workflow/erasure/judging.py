"""What the gate makes of an erasure. It changes the past too, so a protected figure may not move at all unsigned."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import sqlalchemy as sa

from backfill_assets.checks.anchors import Anchors
from backfill_assets.checks.contracts import Contract, contracts_of
from backfill_assets.checks.history import check_history
from backfill_assets.checks.review import Review
from backfill_assets.checks.tables import check_tables
from backfill_assets.core.candidate import Candidate
from backfill_assets.core.days import describe
from backfill_assets.core.erasures import Erasure, Reported
from backfill_assets.core.figures import Move, number
from backfill_assets.core.findings import BuiltIn, Finding
from backfill_assets.core.periods import around
from backfill_assets.core.releases import Release
from backfill_assets.core.requests import Request
from backfill_assets.core.terms import Terms
from backfill_assets.ledger import schema
from backfill_assets.ledger.releases import Entries
from backfill_assets.workflow.erasure import earlier
from backfill_assets.workflow.erasure.history import Rebuilt
from backfill_assets.workspace import Workspace


@dataclass(frozen=True)
class Judged:
    findings: list[Finding]
    moved: list[Reported]
    contracts: Sequence[Contract] = ()
    """Under the published terms, and then under those in force."""

    @property
    def metrics(self) -> set[str]:
        return {contract.name for contract in self.contracts}

    def anchor_edits(self, signed: Sequence[Finding]) -> dict[sa.Table, Entries]:
        """A figure that its owner has approved is measured from that number from now on."""
        edits = defaultdict[sa.Table, dict[tuple[str, str], None]](dict)
        for contract in self.contracts:
            anchors = Anchors(contract)
            days, periods = anchors.after_publishing(signed)
            name = contract.published_name
            edits[schema.anchors] |= {(name, str(day)): None for day in anchors.versions if str(day) not in days}
            edits[schema.drifts] |= {(name, period): None for period in anchors.drifts if period not in periods}
        return dict(edits)


def terms_today(ws: Workspace, release: Release) -> Terms:
    terms = ws.terms_of(release)
    return terms.model_copy(update={"today": max(terms.today, ws.today)})


def judge(ws: Workspace, request: Request, erasure: Erasure, candidate: Candidate | None) -> Judged:
    if candidate is None:
        return Judged([], [])
    head = ws.head()
    review = Review(ws.project, ws.ledger, ws.engine, head, candidate, request, terms_today(ws, candidate.base))
    tightened = replace(review, terms=head.proposal.in_force())
    findings: dict[str, Finding] = {}
    every: list[Contract] = []
    for under in (review, tightened):
        every += (contracts := contracts_of(under)[0])
        found = [*check_tables(under), *check_history(under, contracts)]
        found = [finding for finding in found if _counts(finding, erasure, candidate)]
        for finding in (*found, *(finding for contract in contracts for finding in _moves(contract))):
            if finding.blocks or finding.key not in findings:
                findings[finding.key] = finding
    return Judged(list(findings.values()), list(_reported(contracts)), every)


def with_earlier(ws: Workspace, judged: Judged, rebuilt: Rebuilt) -> Judged:
    """Add what moves only in earlier releases, as when the rows were corrected away since."""
    findings = {finding.key: finding for finding in judged.findings}
    totals = {(total.metric, total.first, total.last): total for total in judged.moved}
    for contract in judged.contracts:
        for release, moves, is_protected in earlier.moved_in(ws, contract, rebuilt):
            for total in _totals(contract.name, moves):
                named = total.but(period=f"{total.period} in release {release}")
                totals.setdefault((total.metric, total.first, total.last), named)
            message = f"The erasure moves {contract.name} in release {release}:"
            found = [contract.finding(BuiltIn.ERASURE, "hold", (), message, moves)] if is_protected else []
            if event := contract.review.decisions.frozen.get(contract.name):
                message = f"{contract.name} would change in release {release}, and {event.by} has frozen it."
                until = f"backfill unfreeze {contract.name} --by NAME"
                found.append(contract.finding("frozen", "hold", (), message, lasts_until=until).but(owner=None))
            findings |= {new.key: new for new in found if new.key not in findings or not findings[new.key].blocks}
    return replace(judged, findings=list(findings.values()), moved=list(totals.values()))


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
            yield from _totals(contract.name, contract.compare(around(contract.changed, days, grain, calendars)))


def _totals(metric: str, moves: Iterable[Move]) -> Iterator[Reported]:
    for move in moves:
        if not move.segment:
            (first, last, name), before, after = move.period, number(move.old), number(move.new)
            yield Reported(metric=metric, period=name, first=first, last=last, before=before, after=after)
