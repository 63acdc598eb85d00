"""Signing in through OpenID Connect, by the code flow with PKCE; or else typing a name."""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any

import httpx2
from anyio import from_thread
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.starlette_client import OAuth
from starlette.exceptions import HTTPException
from starlette.responses import Response

from backfill_assets.core.identity import Identity, Provider
from backfill_assets.errors import UsageError
from backfill_assets.review import guards
from backfill_assets.review.visit import Visit, listed, redirect, render

CALLBACK = "/sign-in/callback"
MOST_NAME = 200
_log = logging.getLogger(__name__)


def begin(visit: Visit) -> Response:
    request, provider = visit.request, _provider(visit)
    request.session["next"] = guards.own_path(visit.parameter("next"))
    site = visit.ws.settings.review.url or str(request.base_url).rstrip("/")
    options = {"prompt": "login"} if visit.parameter("again") else {}
    with _failures_explained():
        response: Response = from_thread.run(
            partial(_client(provider).authorize_redirect, request, site + CALLBACK, **options)
        )
    return response


def finish(visit: Visit) -> Response:
    request, provider, settings = visit.request, _provider(visit), visit.ws.settings.review
    with _failures_explained():
        identity = identity_of(from_thread.run(_claims, visit, provider), provider)
    wanted = guards.own_path(request.session.get("next"))
    _end_session(visit)
    if not listed(identity, visit.terms, settings.readers):
        return render(request, "not_listed.html", 403, name=identity)
    request.session["id"] = visit.site.sessions.begin(identity, settings.session_hours)
    return redirect(wanted)


def sign_out(visit: Visit) -> Response:
    _end_session(visit)
    return redirect("/")


def set_name(visit: Visit) -> Response:
    if visit.terms.review.oidc:
        raise UsageError("People sign in to this project, so it takes no typed name.")
    typed_name(visit)
    return redirect(guards.own_path(visit.form.get("from")))


def typed_name(visit: Visit) -> str:
    """The one in the form, which is remembered for the next."""
    name = visit.form.get("by", "")
    if not (0 < len(name) <= MOST_NAME and name.isprintable()):
        raise UsageError(f"A decision needs your name, in at most {MOST_NAME} characters. Go back, and fill it in.")
    visit.request.session["name"] = visit.who = name
    return name


def identity_of(claims: Mapping[str, Any], provider: Provider) -> Identity:
    email, username = claims.get("email"), claims.get("preferred_username") or claims.get("email")
    groups = claims.get(provider.groups_claim)
    return Identity(
        issuer=provider.issuer,
        subject=str(claims["sub"]),
        email=str(email) if email and claims.get("email_verified") in (True, "true") else None,
        username=str(username) if username else None,
        groups=tuple(group for group in (groups if isinstance(groups, list) else [groups]) if isinstance(group, str)),
    )


def client_secret(provider: Provider) -> str | None:
    if (variable := provider.client_secret_env) and not os.environ.get(variable):
        raise UsageError(f"{variable} is not set. Set it to the client secret that {provider.issuer} gave this app.")
    return os.environ[variable] if variable else None


async def _claims(visit: Visit, provider: Provider) -> dict[str, Any]:
    """Authlib checks the state, and the ID token's signature, issuer, audience, nonce and times."""
    client, issuer = _client(provider), {"essential": True, "values": [provider.issuer]}
    token = await client.authorize_access_token(visit.request, claims_options={"iss": issuer})
    if "id_token" not in token:
        raise ValueError("it sent no ID token")
    claims = dict(token["userinfo"])
    if "email" not in claims and "userinfo_endpoint" in client.server_metadata:  # Some providers keep the token small.
        return with_userinfo(claims, await client.userinfo(token=token))
    return claims


def with_userinfo(claims: Mapping[str, Any], userinfo: Mapping[str, Any]) -> dict[str, Any]:
    """Only the source of the address can say that it is verified."""
    if userinfo.get("sub") != claims["sub"]:
        raise ValueError("its user details are of someone else than its ID token")
    return dict(userinfo) | {name: value for name, value in claims.items() if name != "email_verified"}


@lru_cache(maxsize=2)
def _client(provider: Provider) -> Any:
    scope = " ".join(dict.fromkeys(["openid", *provider.scopes]))
    return OAuth().register(
        "provider",
        client_id=provider.client_id,
        client_secret=client_secret(provider),
        server_metadata_url=f"{provider.issuer.rstrip('/')}/.well-known/openid-configuration",
        client_kwargs={"scope": scope, "code_challenge_method": "S256", "timeout": 10},
    )


def _provider(visit: Visit) -> Provider:
    if not visit.terms.review.oidc:
        raise HTTPException(404, "This project has no sign-in. To add it, set `review.oidc` in backfill.yaml.")
    return visit.terms.review.oidc


def _end_session(visit: Visit) -> None:
    visit.site.sessions.end(visit.request.session.get("id", ""))
    visit.request.session.clear()


@contextmanager
def _failures_explained() -> Iterator[None]:
    """The details go to the log alone, since whoever made the link chose some of their words."""
    try:
        yield
    except AuthlibBaseError as error:
        _log.warning("A sign-in was refused: %r", str(error))
        raise HTTPException(401, "The sign-in could not be verified, or was cancelled. Start it again.") from None
    except (httpx2.HTTPError, ValueError, RuntimeError, UsageError) as error:
        _log.error("The sign-in provider cannot be used: %r", error)
        text = "The sign-in provider cannot be reached, or is not set up for this app. Tell whoever runs the app."
        raise HTTPException(502, text) from None
