"""Who is signed in. It is kept in memory, so that signing out ends it, and no stored secret can forge it."""

import secrets
import time

from backfill_assets.core.identity import Identity


class Sessions:
    def __init__(self) -> None:
        self._open: dict[str, tuple[Identity, float]] = {}

    def begin(self, identity: Identity, hours: float) -> str:
        """Returns the token for the person's cookie."""
        for token in list(self._open):
            self.find(token)
        token = secrets.token_urlsafe(32)
        self._open[token] = identity, time.time() + hours * 3600
        return token

    def find(self, token: str) -> Identity | None:
        identity, ends = self._open.get(token, (None, 0))
        if ends <= time.time():
            self.end(token)
            return None
        return identity

    def end(self, token: str) -> None:
        self._open.pop(token, None)
