"""One request: who makes it, whether they may, and how it is answered."""

import logging
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Any
from urllib.parse import quote
from zoneinfo import ZoneInfo

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from backfill_assets.core.days import count
from backfill_assets.core.identity import GROUP, Identity, Who
from backfill_assets.core.terms import Terms
from backfill_assets.core.values import Progress, digest
from backfill_assets.errors import BackfillError, NotAllowedError, ProjectError, UsageError
from backfill_assets.explain import page, words
from backfill_assets.explain.document import printable
from backfill_assets.ledger import backfills, events
from backfill_assets.review import guards
from backfill_assets.review.site import Site
from backfill_assets.review.tasks import Task
from backfill_assets.workspace import Workspace

MOST_FORM_BYTES = 256 * 1024
_TEMPLATES = page.templates(str(__package__))
_TEMPLATES.filters |= {"figure": words.figure, "signed": words.signed, "listed": words.listed}
_TEMPLATES.filters |= {"count": count, "age": lambda iso: _age(datetime.fromisoformat(iso))}
_TEMPLATES.filters["path"] = partial(quote, safe="")
_log = logging.getLogger(__name__)


class Unfinished(Exception):
    """A page's work goes on, so its progress is shown instead."""

    def __init__(self, task: Task) -> None:
        self.task = task


@dataclass
class Visit:
    request: Request
    site: Site
    ws: Workspace
    terms: Terms
    """Those in force, so an edit to the provider or to the owners that waits for approval changes nothing here."""
    form: dict[str, str]
    who: Who | None = None

    def render(self, template: str, status: int = 200, **values: Any) -> Response:
        zone = ZoneInfo(self.ws.settings.timezone)
        return render(
            self.request,
            template,
            status,
            project=self.ws.settings.name,
            who=self.who,
            asks_for_name=not self.terms.review.oidc,
            token=guards.form_token(self.request),
            nonce=secrets.token_hex(8),
            when=lambda iso: f"{datetime.fromisoformat(iso).astimezone(zone):%-d %b %Y, %H:%M %Z}",
            **values,
        )

    def parameter(self, name: str) -> str:
        return self.request.query_params.get(name, "").strip()

    def compute(self, work: Callable[[Workspace], Any], name: str | None = None) -> Any:
        """What this page shows, or all pages of this `name`. Readers share it until something changes."""
        ledger, url = self.ws.ledger, self.request.url
        asked = sorted(item for item in self.request.query_params.multi_items() if item[0] != "after")
        state = ledger.head(), events.last_id(ledger), backfills.checksum(ledger), self.ws.today
        key = digest(name or url.path, asked, state, sorted(self.site.edit_times.items()))

        def run(progress: Progress) -> Any:
            progress("Reading the figures", 0, 0)
            with self.site.open() as ws:
                ws.progress = progress
                return work(ws)

        if not (task := self.site.pages.start(key, run)).is_over():
            raise Unfinished(task)
        if task.future.exception():
            self.site.pages.forget(key)
        return task.future.result()


def endpoint(handle: Callable[[Visit], Response], *, is_open: bool = False) -> Callable[[Request], Awaitable[Response]]:
    """Every page goes through here. Only one that `is_open` is shown to people who have not signed in."""

    async def respond(request: Request) -> Response:
        form = await _read_form(request) if request.method == "POST" else {}
        return await run_in_threadpool(_answer, request, form, handle, is_open)

    return respond


def render(request: Request, template: str, status: int = 200, **values: Any) -> Response:
    here = request.url.path + (f"?{request.url.query}" if request.url.query else "")
    defaults = {"project": None, "who": None, "asks_for_name": False, "answer": None, "here": guards.own_path(here)}
    return HTMLResponse(printable(_TEMPLATES.get_template(template).render(defaults | values)), status, guards.HEADERS)


def stylesheet() -> str:
    return "\n".join(_TEMPLATES.get_template(name).render() for name in ("page.css", "review.css"))


def redirect(path: str) -> Response:
    return RedirectResponse(path, 303, guards.HEADERS)


def download(content: bytes, name: str, media_type: str) -> Response:
    disposition = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}"}
    return Response(content, headers=guards.HEADERS | disposition, media_type=media_type)


def listed(identity: Identity, terms: Terms, readers: tuple[str, ...]) -> Identity | None:
    """The person with only the groups that the project names, which is what the ledger keeps. None if not listed."""
    if not (own := [entry for entry in (*readers, *terms.all_signers) if identity.is_listed_as(entry)]):
        return None
    groups = {entry.removeprefix(GROUP).strip() for entry in own if entry.startswith(GROUP)}
    return identity.but(groups=tuple(sorted(groups)))


async def _read_form(request: Request) -> dict[str, str]:
    length = request.headers.get("content-length", "")
    if not length.isdecimal() or int(length) > MOST_FORM_BYTES:
        raise HTTPException(413, "The form is too large, so nothing was done. Go back, and shorten what you wrote.")
    async with request.form(max_files=0, max_fields=20) as form:
        return {name: str(value).replace("\r\n", "\n").strip() for name, value in form.items()}


def _answer(request: Request, form: dict[str, str], handle: Callable[[Visit], Response], is_open: bool) -> Response:
    site: Site = request.app.state.site
    try:
        with site.open() as ws:
            visit = Visit(request, site, ws, ws.head().proposal.in_force(), form)
            return _turn_away(visit, is_open) or _handle(visit, handle)
    except BackfillError as error:
        _log.error("%s", error)
        # It is not known who asks, so only someone on this machine is told the cause.
        cause = "Its log says why. Tell whoever runs it." if site.is_public else str(error)
        text = f"The app cannot read this project. {cause}"
        return render(request, "problem.html", 503, text=text, written=form.get("note"))


def _turn_away(visit: Visit, is_open: bool) -> Response | None:
    request, provider, settings = visit.request, visit.terms.review.oidc, visit.ws.settings.review
    if not provider and visit.site.is_public:
        raise ProjectError("`review.oidc` was removed, and other machines can reach the app. Restore it.")
    is_post = request.method == "POST"
    if is_post and guards.is_from_elsewhere(request, settings.url):
        raise HTTPException(403, "This form was sent from another site, so nothing was done.")
    if not provider:
        visit.who = request.session.get("name")
    elif (identity := visit.site.sessions.find(request.session.get("id", ""))) and identity.issuer == provider.issuer:
        visit.who = listed(identity, visit.terms, settings.readers)
        if not (visit.who or is_open):
            return render(request, "not_listed.html", 403, name=identity)
    written = visit.form.get("note")
    if provider and not (visit.who or is_open):
        back = guards.own_path(visit.form.get("from")) if is_post else None
        return render(request, "sign_in.html", 401, back=back, written=written)
    if is_post and not guards.has_token(request, visit.form):
        text = "This form is out of date, so nothing was done. Go back, reload the page, and send it again."
        return visit.render("problem.html", 403, text=text, written=written)
    return None


def _handle(visit: Visit, handle: Callable[[Visit], Response]) -> Response:
    try:
        return handle(visit)
    except Unfinished as unfinished:
        return visit.render("progress.html", 202, task=unfinished.task, title="Preparing this page")
    except BackfillError as error:
        status = 403 if isinstance(error, NotAllowedError) else 400 if isinstance(error, UsageError) else 500
        return visit.render("problem.html", status, text=str(error), written=visit.form.get("note"))


def _age(then: datetime) -> str:
    minutes = int((datetime.now(UTC) - then).total_seconds()) // 60
    for unit, length in (("day", 24 * 60), ("hour", 60), ("minute", 1)):
        if minutes >= length:
            return f"{count(minutes // length, unit)} ago"
    return "just now"
