"""Deliveries in a bucket: which are there, and fetching one intact."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from backfill_assets.landing import paths
from backfill_assets.project.team import Team, url_in
from backfill_assets.store.bucket import Bucket, Stat

_SCHEME = "s3://"


@dataclass(frozen=True)
class Inbox:
    """Where a source's `path` leads, if that is a bucket."""

    url: str
    pattern: str
    base: str
    """What a delivery's path has before its name in the bucket.

    Nothing, under `team.landing_url_env`: a file keeps the path that it had on disk, and so is not delivered anew.
    """

    @classmethod
    def of(cls, team: Team, pattern: str) -> Self | None:
        variable = team.landing_url_env
        if pattern.startswith(_SCHEME):
            url = _SCHEME + pattern.removeprefix(_SCHEME).partition("/")[0]
            return cls(url, pattern, f"{url}/")
        if variable and not pattern.startswith("/"):
            return cls(url_in(variable, "s3"), pattern, "./" if pattern.startswith("./") else "")
        return None

    @cached_property
    def bucket(self) -> Bucket:
        return Bucket(self.url)

    def stamps(self, most: int) -> dict[str, str]:
        """Up to `most` files below the pattern's folder, from a listing alone. A stamp changes when the bytes do."""
        listing = self.bucket.listing(f"{paths.prefix(self.pattern)}/".removeprefix(self.base).strip("/"), most)
        return {self.base + name: _stamp(stat) for name, stat in listing.items()}

    def fetch(self, path: str, stamp: str, to: Path) -> bool:
        """False if the file was replaced or removed since it was listed: a download in parts could mix the two."""
        name = path.removeprefix(self.base)
        now = self.bucket.download(name, to) and self.bucket.stat(name)
        return isinstance(now, Stat) and _stamp(now) == stamp


def _stamp(stat: Stat) -> str:
    return f"{stat.size}:{stat.etag}"
