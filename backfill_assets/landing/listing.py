"""Listing the files where a source's `path` points."""

import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from backfill_assets.landing import paths
from backfill_assets.landing.originals import stamp_of
from backfill_assets.landing.remote import Inbox
from backfill_assets.project.loader import Project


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
