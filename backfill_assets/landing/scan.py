"""Finding the deliveries that are new."""

import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

from backfill_assets.landing import paths
from backfill_assets.landing.originals import Arrival, keep, stamp_of
from backfill_assets.landing.pulls.land import pull_for
from backfill_assets.landing.remote import Inbox
from backfill_assets.ledger import batches
from backfill_assets.ledger.backfills import Request
from backfill_assets.workspace import Workspace


def land(ws: Workspace, request: Request | None = None) -> list[str]:
    """Keep every new file, and for a request pull what it needs. Returns what a person should know."""
    notes = []
    with ws.writing():
        for name, source in ws.settings.sources.items():
            if source.path:
                inbox = Inbox.of(ws, source.path)
                with nullcontext() if inbox else ws.ledger.lock("landing"):  # A bucket's files are landed in turns.
                    notes += _land_folder(ws, name, source.path, inbox)
    if request:
        pull_for(ws, request)
    return notes


class Unlanded(NamedTuple):
    ready: dict[str, str]
    """The stamp of each file that is new or changed since the last landing."""
    unmarked: list[str]
    """The files that wait for a `_SUCCESS` in their folder."""


def unlanded(ws: Workspace, name: str) -> Unlanded:
    if not (pattern := ws.settings.sources[name].path):
        return Unlanded({}, [])
    seen, (listed, present) = batches.seen_files(ws.ledger, name), _look(ws, pattern)
    waiting = (path for path in listed if path not in present and path not in seen)
    return Unlanded(_changed(present, seen), sorted(path for path in waiting if paths.is_data(path, pattern)))


def _look(ws: Workspace, pattern: str) -> tuple[Collection[str], dict[str, str]]:
    """Every file where a source's `path` points, and the stamps of the finished ones that it matches."""
    if inbox := Inbox.of(ws, pattern):
        stamps = inbox.stamps()
        return stamps, {path: stamps[path] for path in paths.deliverable(stamps, pattern)}
    root = f"{ws.project.root}/" * (not pattern.startswith("/"))
    listed = list(_listing(ws.project.root, paths.prefix(pattern)))
    stamped = {path: stamp_of(root + path) for path in paths.deliverable(listed, pattern)}
    # A link that leads nowhere has no stamp, and waits for nothing.
    return [path for path in listed if stamped.get(path, True)], {path: at for path, at in stamped.items() if at}


def _changed(present: Mapping[str, str], seen: Mapping[str, tuple[str, int]]) -> dict[str, str]:
    return {path: stamp for path, stamp in present.items() if path not in seen or seen[path][0] != stamp}


def _land_folder(ws: Workspace, name: str, pattern: str, inbox: Inbox | None) -> list[str]:
    seen, present = batches.seen_files(ws.ledger, name), _look(ws, pattern)[1]
    fresh = [
        Arrival(path, Path() if inbox else ws.project.root / path, paths.facts(path, pattern), stamp)
        for path, stamp in _changed(present, seen).items()
    ]
    if gone := seen.keys() - present.keys():
        with ws.ledger.write() as transaction:
            batches.note_files(transaction, name, {}, gone)
    if not present and not seen:
        return [f"Source {name} has no files at {pattern}."]
    if inbox and fresh:
        from backfill_assets.landing.sharing import land_shared

        return land_shared(ws, name, inbox, fresh, seen)
    return keep(ws, name, fresh) if fresh else []


def _listing(root: Path, prefix: str) -> Iterator[str]:
    top = root / prefix
    if top.is_file():
        yield prefix
    for folder, folders, files in os.walk(top, followlinks=True):
        folders[:] = [each for each in folders if not each.startswith(".")]
        below = folder.removeprefix(str(top))
        yield from (f"{prefix}{below}/{file}" if prefix else f"{below}/{file}".lstrip("/") for file in files)
