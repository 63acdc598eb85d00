"""Taking one backfill as far as it can go: to a release, or to a state in which it waits."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from backfill_assets.core.backfills import OPEN, Backfill
from backfill_assets.core.events import Action, Decisions
from backfill_assets.core.findings import Finding
from backfill_assets.errors import ConflictError
from backfill_assets.ledger import backfills, events
from backfill_assets.ledger.releases import Release
from backfill_assets.release import gate, targets
from backfill_assets.release.carried import unmet_conditions
from backfill_assets.release.gate import Attempt
from backfill_assets.release.notices import send_notices
from backfill_assets.release.outcome import Outcome, Step
from backfill_assets.release.publish import publish
from backfill_assets.workspace import Workspace


@contextmanager
def command(ws: Workspace) -> Iterator[Outcome]:
    """Around anything that writes to the ledger. Afterwards readers catch up with it, even if the work failed."""
    outcome = Outcome()
    try:
        with ws.writing():
            yield outcome
        outcome.release = ws.ledger.head()[0]
        ws.on_outcome(outcome)
    finally:
        outcome.notes += targets.catch_up(ws)
    outcome.notes += send_notices(ws)


def current(ws: Workspace) -> tuple[Release, Decisions]:
    """The live release, and the rules."""
    rules = events.rules(ws.ledger)
    return ws.release(), rules


def advance(ws: Workspace, number: int) -> Step:
    """Build and gate a backfill on the live release, again if another publishes first."""
    with ws.ledger.lock(f"backfill-{number}"):
        while (backfill := backfills.get(ws.ledger, number)).state in OPEN:
            base, rules = current(ws)
            with suppress(ConflictError):
                limits = gate.before_building(ws, base, backfill, rules)
                if gate.verdict(limits) != "pass":
                    return wait(ws, backfill, backfill.but(state="held", findings=limits, objected=backfill.edit))
                return conclude(
                    ws, backfill, gate.attempt(ws, base, backfill.but(findings=limits or backfill.findings), rules)
                )
        return Step(backfill, {}, is_news=False)


def conclude(ws: Workspace, backfill: Backfill, attempt: Attempt) -> Step:
    """Act on the gate's verdict."""
    candidate = attempt.candidate
    shown = {
        table: {day: candidate.tables[table][day] for day in days}
        for table, days in attempt.review.scope.items()
        if days
    }
    judged = backfill.but(
        findings=attempt.findings,
        change=candidate.change,
        without=attempt.without,
        note=None,
        seconds=backfill.seconds or attempt.seconds,
        built_days=backfill.built_days or sum(len(candidate.built(table)) for table in candidate.tables),
    )
    if backfill.request.is_preview or (attempt.verdict == "pass" and not candidate.edit):
        with ws.ledger.write() as transaction:
            state = "preview" if backfill.request.is_preview else "unchanged"
            step = Step(backfills.save(transaction, judged.but(state=state, objected=None)), shown)
    elif attempt.verdict == "pass":
        step = Step(publish(ws, judged, attempt), shown)
    else:
        waiting = wait(ws, backfill, judged.but(state=attempt.verdict, objected=attempt.objected()))
        step = Step(waiting.backfill, shown, waiting.is_news)
    if not backfill.request.is_preview:
        supersede(ws, step.backfill)
    return step


def wait(ws: Workspace, before: Backfill, after: Backfill) -> Step:
    """Record that a backfill is held or has failed. The audit log hears of it only when the reasons are new."""
    is_news = before.state != after.state or not _keys(after.blocking) <= _keys(before.blocking)
    with ws.ledger.write() as transaction:
        if after != before:
            after = backfills.save(transaction, after)
        if is_news:
            action: Action = "held" if after.state == "held" else "failed"
            note = " ".join(finding.message for finding in after.blocking[:3])
            events.record(transaction, action, after.request.by, backfill=after.number, note=note)
    return Step(after, {}, is_news)


def supersede(ws: Workspace, newer: Backfill) -> None:
    """Close the backfills that have nothing left to do, or whose work `newer` has taken over."""
    others = [other for other in backfills.in_state(ws.ledger, *OPEN) if other.number != newer.number]
    for older in others:
        if older.state == "building" and (older.launch or ws.ledger.is_locked(f"backfill-{older.number}")):
            continue
        base, rules = current(ws)
        left = gate.rebased(ws, older, base, rules)
        if (not left and newer.state == "published") or (
            older.number < newer.number and _takes_over(newer, older, left <= newer.edit)
        ):
            end(ws, older, newer.request.by, f"Superseded by {newer.id}.", newer.id)


def end(ws: Workspace, backfill: Backfill, by: str, why: str, successor: str | None = None) -> None:
    """Mark a backfill as superseded, unless it has been decided meanwhile."""
    with suppress(ConflictError), ws.ledger.write() as transaction:
        backfills.save(transaction, backfill.but(state="superseded", note=why))
        events.record(transaction, "superseded", by, backfill=backfill.number, subject=successor)


def _takes_over(newer: Backfill, older: Backfill, has_its_edit: bool) -> bool:
    if newer.kind == "rollback" or (older.state == "held" and unmet_conditions(older, newer)):
        return False
    new, old = newer.edit, older.edit
    shares_logic = bool(new.logic.keys() & old.logic.keys() or new.formulas.keys() & old.formulas.keys())
    if newer.request.is_scheduled:
        return (has_its_edit or shares_logic) and older.request.is_scheduled
    retried = older.state != "held" and bool(older.request.days) and older.request.days <= newer.request.days
    # Conditions cover a backfill's rows too, so they do not end because another brings the same logic.
    rewritten = newer.state != "failed" and (new.rewrites(old) if older.request.has_conditions else shares_logic)
    is_as_strict = newer.state == "held" and (newer.request.has_conditions or not older.request.has_conditions)
    return retried or rewritten or (has_its_edit and (is_as_strict or older.state != "held"))


def _keys(findings: list[Finding]) -> set[str]:
    return {finding.key for finding in findings}
