"""The pages, and what surrounds them."""

import secrets
from urllib.parse import urlsplit

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.sessions import SessionMiddleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from backfill_assets.core.values import digest
from backfill_assets.review import backfills, deciding, figures, releases, sign_in
from backfill_assets.review.site import Site
from backfill_assets.review.visit import endpoint, render, stylesheet

_PAGES = {
    "/": backfills.show_inbox,
    "/backfills/{id}": backfills.show,
    "/backfills/{id}/note": backfills.show_note,
    "/decisions/{key}": deciding.progress,
    "/figures": figures.show_metrics,
    "/figures/{metric}": figures.show_history,
    "/figures/{metric}/history.csv": figures.download_history,
    "/releases": releases.show_releases,
    "/releases/{number:int}/rollback": releases.preview_rollback,
    "/audit": releases.show_audit_trail,
    "/audit.csv": releases.download_audit_trail,
    "/export": releases.prepare_export,
    "/export.zip": releases.download_export,
}
_FORMS = {
    "/backfills/{id}/approve": backfills.approve,
    "/backfills/{id}/reject": backfills.reject,
    "/backfills/{id}/waive": backfills.waive,
    "/releases/{number:int}/rollback": releases.rollback,
    "/close": releases.close,
    "/unfreeze": releases.unfreeze,
    "/name": sign_in.set_name,
}


def create_app(site: Site) -> Starlette:
    style, url = stylesheet(), urlsplit(site.project.settings.review.url or "")
    routes = [
        *(Route(path, endpoint(handle)) for path, handle in _PAGES.items()),
        *(Route(path, endpoint(handle), methods=["POST"]) for path, handle in _FORMS.items()),
        Route("/sign-in", endpoint(sign_in.begin, is_open=True)),
        Route(sign_in.CALLBACK, endpoint(sign_in.finish, is_open=True)),
        Route("/sign-out", endpoint(sign_in.sign_out, is_open=True), methods=["POST"]),
        Route("/style.css", lambda _: Response(style, media_type="text/css")),
    ]
    # Any other name could be one that a stranger's site has pointed at this machine.
    hosts = ["127.0.0.1", "localhost", "[::1]", *filter(None, [url.hostname])]
    middleware = [
        Middleware(TrustedHostMiddleware, allowed_hosts=hosts, www_redirect=False),
        Middleware(
            SessionMiddleware,
            secret_key=secrets.token_urlsafe(32),
            session_cookie=f"review_{digest(site.project.root)}",  # Two projects on one host share its cookies.
            max_age=None,
            https_only=url.scheme == "https",
        ),
    ]
    app = Starlette(routes=routes, middleware=middleware, exception_handlers={HTTPException: _problem, 500: _problem})
    app.state.site = site
    return app


def _problem(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return render(request, "problem.html", error.status_code, text=error.detail, written=None)
    text = "Something went wrong, and the app's log says what. The inbox shows what still waits."
    return render(request, "problem.html", 500, text=text, written=None)
