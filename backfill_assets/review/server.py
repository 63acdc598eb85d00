"""Starting the review app, on loopback unless people sign in."""

import socket
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import date
from pathlib import Path
from urllib.parse import urlsplit

from backfill_assets.core.identity import LOOPBACK
from backfill_assets.errors import UsageError
from backfill_assets.project.loader import REVIEW_ADDRESS, REVIEW_PORT
from backfill_assets.review.app import create_app
from backfill_assets.review.sign_in import client_secret
from backfill_assets.review.site import Action, Site
from backfill_assets.webserver import listen, running
from backfill_assets.workflow.outcome import Outcome
from backfill_assets.workspace import Workspace


@contextmanager
def serving(
    root: Path,
    today: date | None,
    act: Callable[[Workspace, str, Action], Outcome],
    host: str = "127.0.0.1",
    port: int | None = None,
) -> Iterator[str]:
    """Yields the address at which people open it. Port 0 takes any free one."""
    with Workspace.open(root, today) as ws:
        project, provider = ws.project, ws.head().proposal.in_force().review.oidc
    url = project.settings.review.url
    is_behind_proxy = bool(url) and urlsplit(url).hostname not in LOOPBACK
    if not provider and (host not in LOOPBACK or is_behind_proxy):
        raise UsageError(
            f"Anyone who reached the app at {url if is_behind_proxy else host} could sign under any name. "
            "Set `review.oidc` in backfill.yaml so that people sign in, or serve it on 127.0.0.1 alone."
        )
    if host not in LOOPBACK and not url:
        raise UsageError("Set `review.url` in backfill.yaml to the https:// address at which people open the app.")
    if provider:
        client_secret(provider)  # Say now that it is missing, and not at the first sign-in.
    if port is None and url and not is_behind_proxy:
        port = urlsplit(url).port
    site = Site(project, today, host not in LOOPBACK or is_behind_proxy, act)
    with closing(site.decisions), closing(site.pages), _listen(host, port, may_move=not url) as listener:
        address = url or f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        (project.state_folder / REVIEW_ADDRESS).write_text(address)
        with running(create_app(site), listener, "The review app"):
            yield address


def _listen(host: str, port: int | None, *, may_move: bool) -> socket.socket:
    """Another project's app may have the usual port."""
    if port is None and may_move:
        with suppress(UsageError):
            return listen(host, REVIEW_PORT)
        return listen(host, 0)
    return listen(host, REVIEW_PORT if port is None else port)
