"""The inbox, a backfill's page, and the decisions on it."""

import json
from dataclasses import dataclass, field, replace
from functools import partial

from starlette.exceptions import HTTPException
from starlette.responses import Response

from backfill_assets.core import permissions
from backfill_assets.core.backfills import OPEN, Backfill
from backfill_assets.core.days import count, describe
from backfill_assets.errors import BackfillError, UsageError
from backfill_assets.explain import note, report, sections, words
from backfill_assets.explain.comparison import Comparison
from backfill_assets.explain.document import Block, Callout
from backfill_assets.explain.headline import Headline
from backfill_assets.explain.inbox import cause, inbox, waits_for
from backfill_assets.explain.movement import Movement, movements_of
from backfill_assets.explain.status import state_of
from backfill_assets.ledger import backfills, events
from backfill_assets.review.deciding import Answer, decide, last_answer, required_note
from backfill_assets.review.visit import Visit
from backfill_assets.workflow import decisions
from backfill_assets.workflow.replay import with_old_logic
from backfill_assets.workflow.shown import fingerprint, up_to_date
from backfill_assets.workspace import Workspace


@dataclass(frozen=True)
class Report:
    """All of one moment, so that the fingerprint is that of the figures beside it."""

    backfill: Backfill
    title: str
    blocks: list[Block]
    fingerprint: str | None = None
    """None if the evidence could not be shown. Nothing can then be signed."""
    summary: dict[str, str] = field(default_factory=dict)
    """Goes with the form, to say what has changed if the fingerprint no longer fits."""


def show_inbox(visit: Visit) -> Response:
    waiting = inbox(visit.ws.ledger, visit.terms, visit.who)
    return visit.render("inbox.html", inbox=waiting, live=visit.ws.release().summary)


def show(visit: Visit) -> Response:
    asked = _asked_for(visit)
    try:
        shown: Report = visit.compute(partial(_report, number=asked.number))
    except BackfillError as error:  # It can still be rejected.
        problem = Callout("fail", "Its figures cannot be shown.", str(error))
        shown = Report(asked, f"Backfill {asked.id}", [problem, *sections.findings(asked.findings)])
    backfill, terms, answer = shown.backfill, visit.terms, last_answer(visit)
    who, log = visit.who or "", events.log(visit.ws.ledger, backfill=backfill.number)
    if answer and answer.error and backfill.state not in OPEN:
        answer = replace(answer, lines=[f"Someone else decided first: {backfill.id} {state_of(backfill)}."])
    written = answer.form.get("note") if answer else None
    why_not_approve = permissions.why_not_approve(terms, who, backfill)
    if visit.who and not (why_not_approve or waits_for(backfill, terms, who)):
        why_not_approve = f"{who} signs for none of the holds that are left." if terms.review.oidc else None
    return visit.render(
        "backfill.html",
        report=shown,
        backfill=backfill,
        is_open=backfill.state in OPEN,
        cause=cause(backfill),
        verdict=sections.verdict(visit.ws, backfill),
        facts=sections.request(visit.ws, backfill),
        unrecorded=None if any(event.note == written for event in log) else written,
        log=[event for event in log if event.action != "notified"],
        waivable=decisions.waivable(visit.ws, backfill),
        why_not_approve=why_not_approve,
        why_not_waive=permissions.why_not_waive(terms, who, backfill),
        why_not_reject=permissions.why_not_reject(terms, who, backfill),
        summary=json.dumps(shown.summary),
        answer=answer,
        changes=_changes(answer, shown.summary) if answer and answer.has_changed else [],
    )


def show_note(visit: Visit) -> Response:
    backfill = _asked_for(visit)
    if not backfill.change:
        raise UsageError(f"{backfill.id} has not been built, so there is nothing to tell yet.")

    def work(ws: Workspace) -> tuple[str, list[Block]]:
        comparison = Comparison.of(ws, backfill, partial(with_old_logic, ws))
        movements = movements_of(comparison)
        return note.title(comparison, movements), list(note.blocks(comparison, movements))

    title, blocks = visit.compute(work)
    return visit.render("note.html", title=title, blocks=blocks, backfill=backfill)


def approve(visit: Visit) -> Response:
    id, remark, shown = _asked_for(visit).id, visit.form.get("note") or None, visit.form.get("shown", "")
    return decide(visit, "approve", lambda ws, who: decisions.approve(ws, id, who, remark, shown), f"/backfills/{id}")


def reject(visit: Visit) -> Response:
    id, reason = _asked_for(visit).id, visit.form.get("note") or None
    return decide(visit, "reject", lambda ws, who: decisions.reject(ws, id, who, reason), f"/backfills/{id}")


def waive(visit: Visit) -> Response:
    id, check, reason = _asked_for(visit).id, visit.form.get("check", ""), required_note(visit)
    shown = visit.form.get("shown", "")
    return decide(
        visit, "waive", lambda ws, who: decisions.waive(ws, id, check, who, reason, shown), f"/backfills/{id}"
    )


def _asked_for(visit: Visit) -> Backfill:
    try:
        return backfills.get(visit.ws.ledger, visit.request.path_params["id"])
    except UsageError:
        raise HTTPException(404, "There is no such backfill. The inbox has those that wait.") from None


def _report(ws: Workspace, number: int) -> Report:
    backfill = up_to_date(ws, number)
    comparison = Comparison.of(ws, backfill, partial(with_old_logic, ws))
    movements, blocks = movements_of(comparison), list(report.evidence(comparison, backfill))
    title = note.title(comparison, movements).removesuffix(" (not published)")
    return Report(backfill, title, blocks, fingerprint(ws, backfill), _summary(backfill, movements))


def _summary(backfill: Backfill, movements: list[Movement]) -> dict[str, str]:
    lines = {
        f"{movement.name}, {line.name}": f"{words.figure(line.total.old)} → {words.figure(line.total.new)}"
        for movement in movements
        if movement.moved
        for line in Headline(movement).lines[:1]
    }
    for finding in backfill.findings:
        if finding.status in {"hold", "fail"}:
            label = f"{finding.metric or finding.table or backfill.id} ({finding.check})"
            lines[label] = f"{lines.get(label, '')} {finding.message}".strip()
    for table, days in backfill.change.changed.items() if backfill.change else ():
        lines[table] = f"{count(len(days), 'day')}: {describe(days)}"
    return {label: text[:400] for label, text in list(lines.items())[:60]}  # The form has a limit.


def _changes(answer: Answer, now: dict[str, str]) -> list[tuple[str, str, str]]:
    """Each line that differs, as it was shown and as it is."""
    try:
        then = dict(json.loads(answer.form.get("summary", "{}")))
    except (ValueError, TypeError):
        return []
    return [
        (label, then.get(label, "nothing"), now.get(label, "nothing"))
        for label in then | now
        if then.get(label) != now.get(label)
    ]
