"""What keeps another site from using a person's browser against this one."""

import re
import secrets
from collections.abc import Mapping

from starlette.requests import Request

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; img-src data:; style-src 'self'; form-action 'self'; frame-ancestors 'none'; "
        "base-uri 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",  # With none at all, a browser would send `Origin: null` with our own forms.
    "Cache-Control": "no-store",
}


def form_token(request: Request) -> str:
    """Every form carries it, and another site cannot read it."""
    if "token" not in request.session:
        request.session["token"] = secrets.token_urlsafe(24)
    return str(request.session["token"])


def is_from_elsewhere(request: Request, public_url: str | None) -> bool:
    """Cookies do not tell ports apart, so another app on this host is elsewhere too."""
    own = {f"{request.url.scheme}://{request.url.netloc}".lower(), _origin(public_url or "")}
    return "origin" in request.headers and request.headers["origin"].lower() not in own - {""}


def has_token(request: Request, form: Mapping[str, str]) -> bool:
    return secrets.compare_digest(form.get("token", "").encode(), form_token(request).encode())


def own_path(wanted: str | None) -> str:
    """Where to return to. Anything but a plain path on this site leads to the inbox."""
    return wanted if wanted and re.fullmatch(r"/(?!/)[\w/.~%=&?+:,-]{0,500}", wanted, re.ASCII) else "/"


def _origin(url: str) -> str:
    return url.lower().removesuffix(":443" if url.startswith("https") else ":80")
