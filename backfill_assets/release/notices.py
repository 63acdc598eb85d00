"""Webhook notices, in Slack's format. The audit log is the outbox: what could not be sent goes with a later command."""

import os
from datetime import UTC, datetime, timedelta

from backfill_assets.days import describe
from backfill_assets.ledger import backfills, events
from backfill_assets.ledger.events import Event
from backfill_assets.project.settings import Occasion, Webhook
from backfill_assets.workspace import Workspace

_STALE_AFTER = timedelta(days=2)


def send_notices(ws: Workspace) -> list[str]:
    """Send what each webhook has not been told. Returns a note for each that failed; a run never fails for it."""
    if ws.is_scratch or not ws.settings.webhooks:
        return []
    with ws.ledger.lock("notices"):
        return [note for hook in ws.settings.webhooks if (note := _send_all(ws, hook))]


def _send_all(ws: Workspace, hook: Webhook) -> str | None:
    told = {
        (event.data["event"], event.note)
        for event in events.log(ws.ledger, ["notified"])
        if event.subject == hook.url_env
    }
    for event in events.log(ws.ledger, ["held", "failed", "published", "rolled back"]):
        if datetime.fromisoformat(event.at) < datetime.now(UTC) - _STALE_AFTER:
            continue
        for occasion, text in _notices(ws, event).items():
            if occasion not in hook.when or (event.id, occasion) in told:
                continue
            if not (url := os.environ.get(hook.url_env)):
                return f"No notice was sent: {hook.url_env} is not set."
            if problem := _post(url, f"{ws.settings.name}: {text}", occasion, event):
                return f"The webhook in {hook.url_env} {problem}. The next command sends the notice again."
            with ws.ledger.write() as transaction:
                events.record(
                    transaction,
                    "notified",
                    "webhook",
                    backfill=event.backfill,
                    subject=hook.url_env,
                    note=occasion,
                    event=event.id,
                )
    return None


def _notices(ws: Workspace, event: Event) -> dict[Occasion, str]:
    if not event.backfill:
        return {"failed": f"a delivery failed, and readers keep what they had. {event.note}"}
    backfill = backfills.get(ws.ledger, event.backfill)
    if event.action == "held":
        whom = f" for {' and '.join(backfill.waits_for)}" if backfill.waits_for else ""
        return {"held": f"backfill {backfill.id} is held{whom}. {event.note} See: backfill show {backfill.id}"}
    if event.action == "failed":
        return {"failed": f"backfill {backfill.id} failed, and readers keep what they had. {event.note}"}
    found: dict[Occasion, str] = {}
    moved = [
        each
        for each in backfill.findings
        if each.metric and each.check != "expected" and (each.samples or each.cleared_by)
    ]
    if moved or event.action == "rolled back":
        what = " ".join(each.message for each in moved) or f"It is a rollback by {event.by}: {event.note}"
        found["restated"] = f"release {event.release} restates published figures. {what}"
    if empty := [each for each in backfill.findings if each.check == "empty_days"]:
        gaps = "; ".join(f"{each.table} on {describe(each.days)}" for each in empty)
        found["missing"] = f"release {event.release} has days with no data: {gaps}."
    return found


def _post(url: str, text: str, occasion: Occasion, event: Event) -> str | None:
    """Returns what went wrong, without the URL: it is a secret."""
    import requests
    from requests.adapters import HTTPAdapter, Retry

    # Slack reads these three as markup, as in <!channel>.
    escaped = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    body = {
        "text": escaped,
        "mrkdwn": False,
        "event": occasion,
        "backfill": event.backfill and f"b{event.backfill}",
        "release": event.release,
    }
    retry = Retry(
        total=3,
        backoff_factor=0.25,
        status_forcelist=[429, 500, 502, 503, 504],
        allowed_methods=None,
        raise_on_status=False,
        retry_after_max=30,
    )
    with requests.Session() as session:
        for scheme in ("http://", "https://"):
            session.mount(scheme, HTTPAdapter(max_retries=retry))
        try:
            response = session.post(url, json=body, timeout=10)
        except requests.RequestException as error:
            return f"could not be reached ({type(error).__name__})"
    return None if response.ok else f"answered {response.status_code}"
