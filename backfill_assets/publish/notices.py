"""Webhook notices, in Slack's format. The audit log is the outbox: what could not be sent goes with a later command."""

import os
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from backfill_assets.core.days import describe
from backfill_assets.core.events import Event
from backfill_assets.core.findings import BuiltIn
from backfill_assets.ledger import backfills, events
from backfill_assets.ledger.database import Ledger
from backfill_assets.project.loader import Project
from backfill_assets.project.settings import Occasion, Webhook

_STALE_AFTER = timedelta(days=2)
_BUSY = (408, 429, 500, 502, 503, 504)


def send_notices(project: Project, ledger: Ledger) -> list[str]:
    """Send what each webhook has not been told. Returns a note for each failure; a run never fails for it."""
    if not (webhooks := project.settings.webhooks):
        return []
    with ledger.lock("notices"):
        return list(dict.fromkeys(note for hook in webhooks for note in _send_all(ledger, project, hook)))


def _send_all(ledger: Ledger, project: Project, hook: Webhook) -> Iterator[str]:
    """A refusal may be of that one notice, so the others still go. After any other failure they wait, in order."""
    webhook, again = f"The webhook in {hook.url_env}", "The next command sends the notice again."
    for event, occasion, text in _unsent(ledger, hook):
        if not (url := os.environ.get(hook.url_env)):
            yield f"No notice was sent: {hook.url_env} is not set."
            return
        try:
            link = project.review_link(f"b{event.backfill}" if event.backfill else None)
            status = _post(url, f"{project.settings.name}: {text} {link}", link, occasion, event)
        except (OSError, ValueError) as error:  # Its text holds the URL, which is a secret.
            yield f"{webhook} could not be reached ({type(error).__name__}). {again}"
            return
        if 200 <= status < 300:
            _record_sent(ledger, hook, event, occasion)
        elif 400 <= status < 500 and status not in _BUSY:
            yield f"{webhook} answered {status} to the `{occasion}` notice. {again}"
        elif 300 <= status < 400:
            yield f"{webhook} answered {status}, a redirect. Put its new address in {hook.url_env}. {again}"
            return
        else:
            yield f"{webhook} answered {status}. {again}"
            return


def _unsent(ledger: Ledger, hook: Webhook) -> Iterator[tuple[Event, Occasion, str]]:
    told = {
        (event.data["event"], event.note) for event in events.log(ledger, ["notified"]) if event.subject == hook.url_env
    }
    for event in events.log(ledger, ["held", "failed", "published", "rolled back"]):
        if datetime.fromisoformat(event.at) < datetime.now(UTC) - _STALE_AFTER:
            continue
        for occasion, text in _notices(ledger, event).items():
            if (occasion in hook.when or event.is_emergency) and (event.id, occasion) not in told:
                yield event, occasion, text


def _record_sent(ledger: Ledger, hook: Webhook, event: Event, occasion: Occasion) -> None:
    with ledger.write() as transaction:
        events.record(
            transaction,
            "notified",
            "webhook",
            backfill=event.backfill,
            subject=hook.url_env,
            note=occasion,
            event=event.id,
        )


def _notices(ledger: Ledger, event: Event) -> dict[Occasion, str]:
    if not event.backfill:
        return {"failed": f"a delivery failed, and readers keep what they had. {event.note}"}
    backfill = backfills.get(ledger, event.backfill)
    if event.action == "held":
        whom = f" for {' and '.join(backfill.waits_for)}" if backfill.waits_for else ""
        return {"held": f"backfill {backfill.id} is held{whom}. {event.note} Decide here:"}
    if event.action == "failed":
        return {"failed": f"backfill {backfill.id} failed, and readers keep what they had. {event.note}"}
    notices: dict[Occasion, str] = {}
    moved = [
        finding
        for finding in backfill.findings
        if finding.metric and finding.check != BuiltIn.EXPECTED and (finding.samples or finding.cleared_by)
    ]
    if moved or event.action == "rolled back":
        what = " ".join(finding.message for finding in moved) or f"It is a rollback by {event.by}: {event.note}"
        if event.is_emergency:
            what = f"Emergency, with no sign-in: the name was typed, and is not verified. {what}"
        notices["restated"] = f"release {event.release} restates published figures. {what}"
    if empty := [finding for finding in backfill.findings if finding.check == BuiltIn.EMPTY_DAYS]:
        gaps = "; ".join(f"{finding.table} on {describe(finding.days)}" for finding in empty)
        notices["missing"] = f"release {event.release} has days with no data: {gaps}."
    return notices


def _post(url: str, text: str, link: str, occasion: Occasion, event: Event) -> int:
    """Returns the status of the answer."""
    import requests
    from requests.adapters import HTTPAdapter
    from urllib3 import Retry

    class Session(requests.Session):
        def get_redirect_target(self, resp: requests.Response) -> str | None:
            """After any other redirect, the next request would be a GET without the notice."""
            return super().get_redirect_target(resp) if resp.status_code in {307, 308} else None

    # Slack reads these three as markup, as in <!channel>.
    escaped = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    body = {
        "text": escaped,
        "mrkdwn": False,
        "event": occasion,
        "backfill": event.backfill and f"b{event.backfill}",
        "release": event.release,
        "url": link,
    }
    retry = Retry(
        total=3,
        backoff_factor=0.25,
        status_forcelist=_BUSY,
        allowed_methods=None,
        raise_on_status=False,
        retry_after_max=30,
    )
    with Session() as session:
        for scheme in ("http://", "https://"):
            session.mount(scheme, HTTPAdapter(max_retries=retry))
        with session.post(url, json=body, timeout=10, stream=True) as response:  # The answer's body is not read.
            return response.status_code
