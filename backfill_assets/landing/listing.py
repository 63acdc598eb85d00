"""Listing the files where a source's `path` points, on disk or in a bucket."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple, Self

from backfill_assets.landing import paths
from backfill_assets.landing.originals import stamp_of
from backfill_assets.project.loader import Project
from backfill_assets.project.team import Team, url_in
from backfill_assets.store.bucket import Bucket, Stat

_SCHEME = "s3://"


class Listing(NamedTuple):
    files: list[str]
    stamps: dict[str, str]
    """Of the finished files that the pattern matches."""
    unlisted: dict[str, OSError]
    """The folders that could not be listed."""
    is_too_long: bool = False
    """Whether it was given up at the limit."""


def look(project: Project, pattern: str) -> Listing:
    most, given_up = project.settings.limits.files, Listing([], {}, {}, is_too_long=True)
    if inbox := Inbox.of(project.settings.team, pattern):
        if len(stamps := inbox.stamps(most + 1)) > most:
            return given_up
        return Listing(list(stamps), {path: stamps[path] for path in paths.deliverable(stamps, pattern)}, {})
    root = "" if pattern.startswith("/") else f"{project.root}/"
    unlisted: dict[str, OSError] = {}
    if len(entries := list(islice(_entries(project.root, paths.prefix(pattern), unlisted), most + 1))) > most:
        return given_up
    listed = list(filter(None, entries))
    stamped = {path: stamp_of(root + path) for path in paths.deliverable(listed, pattern)}
    # A link that leads nowhere has no stamp, and waits for nothing.
    files = [path for path in listed if stamped.get(path, True)]
    return Listing(files, {path: stamp for path, stamp in stamped.items() if stamp}, unlisted)


def _entries(root: Path, prefix: str, unlisted: dict[str, OSError]) -> Iterator[str | None]:
    """Each file, and None for each folder: links that lead in circles may give no file at all."""
    top = root / prefix

    def as_delivered(path: str) -> str:
        below = path.removeprefix(str(top))
        return f"{prefix}{below}" if prefix else below.lstrip("/")

    def note(error: OSError) -> None:
        unlisted[as_delivered(str(error.filename))] = error

    if os.path.isfile(top):  # noqa: PTH113 - `Path.is_file` raises where access is denied
        yield prefix
        return
    for folder, folders, files in os.walk(top, onerror=note, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith(".")]
        yield from (None for _ in folders)
        yield from (as_delivered(f"{folder}/{file}") for file in files)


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
