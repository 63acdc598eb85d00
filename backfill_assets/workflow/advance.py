"""Taking one backfill as far as it can go: to a release, or to a state in which it waits."""

from contextlib import suppress
from dataclasses import replace

from backfill_assets.checks.carried import delivery_failures
from backfill_assets.core import lifecycle
from backfill_assets.core.backfills import OPEN, Backfill
from backfill_assets.core.findings import Finding
from backfill_assets.core.overlaps import supersedes
from backfill_assets.core.signatures import verdict
from backfill_assets.errors import ConflictError
from backfill_assets.ledger import backfills
from backfill_assets.ledger.database import Ledger
from backfill_assets.workflow import gate, planning
from backfill_assets.workflow.gate import Attempt
from backfill_assets.workflow.outcome import Result
from backfill_assets.workflow.releasing import publish
from backfill_assets.workflow.transitions import supersede, transition, wait
from backfill_assets.workspace import Workspace


def advance(ws: Workspace, number: int) -> Result:
    """Take a backfill through the gate, and again if another publishes first."""
    with ws.ledger.lock(f"backfill-{number}"):
        while (backfill := backfills.get(ws.ledger, number)).state in OPEN:
            if backfill.kind == "erasure":
                return Result(backfill, is_news=False, is_due=True)
            head = ws.head()
            with suppress(ConflictError):
                limits = gate.before_building(ws, head, backfill)
                if verdict(limits) != "pass" and not ws.production_sources:  # a branch puts no load on production
                    return hold_unbuilt(ws.ledger, backfill, limits)
                earlier = [*limits, *delivery_failures(backfill.findings)] if limits else backfill.findings
                return conclude(ws, backfill, gate.attempt(ws, head, backfill.but(findings=earlier)))
        return Result(backfill, is_news=False)


def hold_unbuilt(ledger: Ledger, backfill: Backfill, limits: list[Finding]) -> Result:
    kept = [failure.but(status="warn") for failure in delivery_failures(backfill.findings)]
    return wait(ledger, backfill, "hold", backfill.but(findings=[*limits, *kept], objected=backfill.edit))


def conclude(ws: Workspace, backfill: Backfill, attempt: Attempt) -> Result:
    """Act on the gate's verdict."""
    candidate = attempt.candidate
    judged = backfill.but(
        findings=attempt.findings,
        change=candidate.change,
        declined_digest=attempt.declined_digest,
        objected=None,
        moves=[],
        note=None,
        seconds=backfill.seconds or attempt.seconds,
        built_days=backfill.built_days or sum(len(candidate.built(table)) for table in candidate.tables),
    )
    match trigger := lifecycle.after_judging(judged, has_work=bool(candidate.edit)):
        case "publish":
            result = Result(publish(ws, judged, attempt))
        case "hold" | "fail":
            result = wait(ws.ledger, backfill, trigger, judged.but(objected=attempt.objected(), moves=attempt.moves()))
        case _:
            with ws.ledger.write() as transaction:
                result = Result(transition(transaction, judged, trigger, by=None))
    if trigger != "finish preview":
        _supersede_others(ws, result.backfill)
    return replace(result, versions=attempt.review.versions_in_scope)


def _supersede_others(ws: Workspace, newer: Backfill) -> None:
    """Close the backfills that have nothing left to do, or whose work `newer` has taken over."""
    for older in backfills.in_state(ws.ledger, *OPEN):
        if older.number == newer.number:
            continue
        is_in_flight = older.state == "building" and (older.launch or ws.ledger.is_locked(f"backfill-{older.number}"))
        if not is_in_flight and supersedes(newer, older, planning.rebased(ws, ws.head(), older)):
            supersede(ws.ledger, older, newer.request.by, f"Superseded by {newer.id}.", newer.id)
