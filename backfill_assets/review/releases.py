"""The releases and the audit trail; closing a period, lifting a freeze, rolling back, and the export for auditors."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any, TypeVar

from starlette.exceptions import HTTPException
from starlette.responses import Response

from backfill_assets.core import permissions
from backfill_assets.core.days import DAY
from backfill_assets.core.periods import Period
from backfill_assets.errors import UsageError
from backfill_assets.explain import audit, undoing
from backfill_assets.explain.comparison import Comparison, Side
from backfill_assets.explain.document import Block
from backfill_assets.ledger import backfills, events
from backfill_assets.project.ranges import parse_period
from backfill_assets.review.deciding import decide, last_answer, required_note
from backfill_assets.review.visit import Visit, download
from backfill_assets.workflow import decisions
from backfill_assets.workflow.replay import with_old_logic
from backfill_assets.workflow.rollback import restored_summary, roll_back
from backfill_assets.workspace import Workspace

PER_PAGE = 30
Row = TypeVar("Row")


def show_releases(visit: Visit) -> Response:
    ledger, terms, who = visit.ws.ledger, visit.terms, visit.who or ""
    frozen, listed = events.decisions(ledger).frozen, _releases(visit.ws)
    published = visit.ws.terms_of(visit.ws.release())
    return visit.render(
        "releases.html",
        **_page(visit, listed),
        live=len(listed),
        closings=events.log(ledger, ["closed"])[::-1],
        closes_after=terms.history.close_after_days,
        last_month=f"{visit.ws.today.replace(day=1) - DAY:%Y-%m}",
        frozen=[(event, permissions.why_not_unfreeze(terms, who, name, published)) for name, event in frozen.items()],
        why_not_decide=permissions.why_not_decide(terms, who),
        answer=last_answer(visit),
    )


def show_audit_trail(visit: Visit) -> Response:
    log = [event for event in events.log(visit.ws.ledger) if event.action != "notified"]
    return visit.render("audit.html", **_page(visit, log[::-1]))


def download_audit_trail(visit: Visit) -> Response:
    return download(audit.audit_log(visit.ws), "audit-log.csv", "text/csv; charset=utf-8")


def prepare_export(visit: Visit) -> Response:
    """A page comes between, since a browser would go on showing the progress after a download."""
    return visit.render("export.html", period=_export(visit)[0])


def download_export(visit: Visit) -> Response:
    period, content = _export(visit)
    return download(content, f"restatements-{period}.zip", "application/zip")


def close(visit: Visit) -> Response:
    period, shown = _period(visit, visit.form.get("period", "")).name, _shown(visit)
    name, reason = visit.form.get("name") or None, visit.form.get("note") or None
    return decide(visit, "close", lambda ws, who: decisions.close(ws, period, who, name, reason, shown), "/releases")


def unfreeze(visit: Visit) -> Response:
    subject, reason = visit.form.get("subject", ""), visit.form.get("note") or None
    return decide(visit, "unfreeze", lambda ws, who: decisions.unfreeze(ws, subject, who, reason), "/releases")


def preview_rollback(visit: Visit) -> Response:
    number = _earlier_release(visit)

    def work(ws: Workspace) -> tuple[int, list[Block]]:
        live = ws.ledger.head()[0]
        now, restored = Side.of(ws, live), Side.of(ws, number)
        restored.metrics = restored_summary(ws, now.release, restored.release).metrics  # Newer metrics stay.
        comparison = Comparison(now, restored, replay=partial(with_old_logic, ws))
        return live, list(undoing.blocks(comparison))

    live, blocks = visit.compute(work)
    return visit.render(
        "rollback.html",
        number=number,
        live=live,
        blocks=blocks,
        undone=[release for release in _releases(visit.ws) if number < release["release"] <= live],
        why_not_decide=permissions.why_not_decide(visit.terms, visit.who or ""),
        answer=last_answer(visit),
        is_restored=visit.ws.release(live).summary.restores == number,
    )


def rollback(visit: Visit) -> Response:
    number, reason, shown = _earlier_release(visit), required_note(visit), _shown(visit)
    page = f"/releases/{number}/rollback"
    return decide(visit, "rollback", lambda ws, who: roll_back(ws, who, reason, number, shown), page)


def _export(visit: Visit) -> tuple[str, bytes]:
    period = _period(visit, visit.parameter("period"))
    return period.name, visit.compute(lambda ws: audit.export(ws, period, partial(with_old_logic, ws)), "export")


def _releases(ws: Workspace) -> list[dict[str, Any]]:
    """Newest first, each with its headline, its event, its names, and whether each signer was verified."""
    published = {event.release: event for event in events.log(ws.ledger, ["published", "rolled back"])}
    verified = {(event.backfill, event.by) for event in events.log(ws.ledger, ["approved", "waived"]) if event.identity}
    names = defaultdict(list)
    for name, number in events.release_names(ws.ledger).items():
        names[number].append(name)
    return [
        headline
        | {
            "event": event,
            "names": names[event.release or 0],
            "signers": [(name, (event.backfill, name) in verified) for name in headline["approved_by"]],
        }
        for headline in sorted(backfills.headlines(ws.ledger), key=lambda headline: -(headline["release"] or 0))
        if (event := published.get(headline["release"]))
    ]


def _page(visit: Visit, rows: Sequence[Row]) -> dict[str, Any]:
    asked = visit.parameter("page")
    pages = max(-(-len(rows) // PER_PAGE), 1)
    number = min(max(int(asked), 1), pages) if asked.isdecimal() and len(asked) < 10 else 1
    return {"rows": rows[(number - 1) * PER_PAGE : number * PER_PAGE], "page": number, "pages": pages}


def _period(visit: Visit, text: str) -> Period:
    return parse_period(text, visit.terms.calendars, visit.ws.settings.limits)


def _earlier_release(visit: Visit) -> int:
    number: int = visit.request.path_params["number"]
    if not 0 < number < visit.ws.ledger.head()[0]:
        raise HTTPException(404, "A rollback restores a release before the live one. Choose one under Releases.")
    return number


def _shown(visit: Visit) -> int:
    """The release that was live when the form was shown."""
    shown = visit.form.get("live", "")
    if not (shown.isdecimal() and len(shown) < 10):
        raise UsageError("The form does not say which release it was for. Reload the page, and send it again.")
    return int(shown)
