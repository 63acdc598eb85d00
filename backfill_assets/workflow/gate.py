"""The gate: plan a backfill on the live release, build it, check it, and apply the signatures that it has."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from zoneinfo import ZoneInfo

from backfill_assets import sql
from backfill_assets.checks.carried import carried_holds
from backfill_assets.checks.contracts import Contract
from backfill_assets.checks.review import Review
from backfill_assets.checks.suite import judge
from backfill_assets.core.backfills import Backfill
from backfill_assets.core.blame import objected_part
from backfill_assets.core.candidate import Candidate
from backfill_assets.core.days import count, dated
from backfill_assets.core.events import Event
from backfill_assets.core.findings import Finding, finding
from backfill_assets.core.head import Head
from backfill_assets.core.overlaps import first_held_on
from backfill_assets.core.permissions import why_not_sign
from backfill_assets.core.plans import declined_digest, overtaken
from backfill_assets.core.recipes import Edit
from backfill_assets.core.requests import Request, previewed
from backfill_assets.core.signatures import Verdict, verdict, with_signatures
from backfill_assets.ledger import backfills, events
from backfill_assets.ledger.database import Ledger
from backfill_assets.workflow import planning
from backfill_assets.workspace import Workspace


@dataclass(frozen=True)
class Attempt:
    review: Review
    """Under the terms that its release would record."""
    contracts: Sequence[Contract]
    findings: list[Finding]
    seconds: float
    declined_digest: str

    @property
    def candidate(self) -> Candidate:
        return self.review.candidate

    @property
    def verdict(self) -> Verdict:
        return verdict(self.findings)

    def moves(self) -> list[dict[str, str]]:
        """Each metric's largest move, unless a finding has one already."""
        if any(finding.metric and finding.samples for finding in self.findings):
            return []
        largest = []
        for contract in self.contracts:
            moves = contract.compare(contract.around(contract.changed, contract.old.keys() | contract.new.keys()))
            largest += [
                {"metric": contract.name} | row for row in contract.finding("", "pass", (), "", moves).samples[:1]
            ]
        return largest

    def objected(self) -> Edit:
        return objected_part(self.findings, self.candidate, self.review.request)


def attempt(ws: Workspace, head: Head, backfill: Backfill) -> Attempt:
    began, request = time.perf_counter(), backfill.request
    edit = planning.rebased(ws, head, backfill)
    declined = declined_digest(backfill.edit, edit, head.recipe, planning.parted_sources(ws, head, backfill.edit))
    if conflicts := overtaken(edit, head.recipe):
        edit = edit.emptied()
    review = build_for_review(ws, head, request, edit)
    findings, contracts = judge(review, first_held_on(edit, backfills.in_state(ws.ledger, "held")))
    if conflicts:
        message = f"Another release has changed the logic of {', '.join(conflicts)} since. Run the backfill again."
        findings.append(finding("rebase", "fail", None, (), message))
    if edit and (request.hold or request.canary):
        why = "shown on the canary first" if request.canary else "held for review"
        findings.append(finding("requested", "hold", None, (), f"{request.by} asked for it to be {why}."))
    findings += [earlier for earlier in backfill.findings if earlier.is_about_size]
    findings += carried_holds(review, backfill, findings)
    findings = with_signatures(findings, signatures(ws.ledger, head, backfill), declined)
    return Attempt(review, contracts, findings, time.perf_counter() - began, declined)


def build_for_review(
    ws: Workspace, head: Head, request: Request, edit: Edit, part: Mapping[str, Iterable[date]] | None = None
) -> Review:
    """Build an edit, or only a `part` of it, and make it ready for the checks."""
    plan = planning.plan(ws, head, edit)
    preview = previewed(request, plan.recipe)
    candidate = ws.builder.build(plan, only=preview if part is None else part)
    sql.use_zone(ws.engine.db, candidate.graph.timezone)
    if preview and part is None:
        part = candidate.footprint
    return Review(ws.project, ws.ledger, ws.engine, head, candidate, request, head.proposal.in_force(edit.terms), part)


def before_building(ws: Workspace, head: Head, backfill: Backfill) -> list[Finding]:
    """The project's limits on when, and how large, a launched backfill may be."""
    if backfill.change or not backfill.edit or backfill.request.is_routine or backfill.request.mode == "preview":
        return []
    signed = signatures(ws.ledger, head, backfill)
    return with_signatures(_limits(ws, head, backfill), signed, backfill.declined_digest)


def signatures(ledger: Ledger, head: Head, backfill: Backfill) -> list[Event]:
    """Those that count under the terms in force, which may have come to ask for more since they were given."""
    given = events.log(ledger, ["approved", "waived"], backfill.number) if backfill.number else []
    return [
        event
        for event in given
        if not why_not_sign(head.proposal.in_force(), event.identity or event.by, backfill.requesters)
    ]


def _limits(ws: Workspace, head: Head, backfill: Backfill) -> Iterator[Finding]:
    limits = ws.settings.backfills
    if not limits.allows(datetime.now(ZoneInfo(ws.settings.timezone)).time()):
        message = f"Backfills start only during {limits.hours} ({ws.settings.timezone})."
        until = f"backfill resume {backfill.id}, during those hours"
        yield finding("hours", "hold", None, (), message, lasts_until=until)
    terms = head.proposal.in_force()
    if terms.approve_over_days:
        dry = ws.builder.build(planning.plan(ws, head, planning.rebased(ws, head, backfill)), dry=True)
        reached = (stale for table, stale in dry.footprint.items() if not dry.graph.logic(table).is_dimension)
        days = dated(backfill.request.days.union(*reached))
        if len(days) > terms.approve_over_days:
            rule = f"over {terms.approve_over_days} need approval before they are built"
            message = f"It reaches {count(len(days), 'day')}; {rule}."
            yield finding("size", "hold", None, (), message, owner=terms.history.owner)
