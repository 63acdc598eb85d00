"""Finding the deliveries that are new."""

import os
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from backfill_assets.core.requests import Request
from backfill_assets.landing import dating, paths
from backfill_assets.landing.context import Landing
from backfill_assets.landing.listing import Inbox, Listing, look
from backfill_assets.landing.originals import Arrival, keep, land_again, size_in
from backfill_assets.landing.pulls.land import pull_for
from backfill_assets.landing.sharing import land_shared
from backfill_assets.ledger import batches, events, obstacles
from backfill_assets.project.limits import Limits
from backfill_assets.project.loader import Project


def land(landing: Landing, request: Request | None = None) -> list[str]:
    """Keep every new file, and for a request pull what it needs. Returns what a person should know."""
    notes = []
    with landing.writing():
        for name in landing.settings.sources:
            _retry_over_limit(landing, name)
        patterns = {name: source.path for name, source in landing.sources.items() if source.path}
        patterns = {name: pattern for name, pattern in patterns.items() if name not in landing.skipped}
        # Missing folders go last, as whether they matter depends on what the others bring.
        for name in sorted(patterns, key=lambda name: _is_missing(landing.project, patterns[name])):
            inbox = Inbox.of(landing.settings.team, patterns[name])
            with nullcontext() if inbox else landing.ledger.lock("landing"):  # A bucket's files are landed in turns.
                notes += _land_folder(landing, name, patterns[name], inbox)
    if request:
        pull_for(landing, request)
    return notes


class Unlanded(NamedTuple):
    ready: dict[str, str]
    """The stamp of each file that is new or changed since the last landing."""
    unmarked: list[str]
    """The files that wait for a `_SUCCESS` in their folder."""


def unlanded(landing: Landing, name: str) -> Unlanded:
    if name in landing.skipped or not (pattern := landing.settings.sources[name].path):
        return Unlanded({}, [])
    seen, (listed, present, *_) = batches.seen_files(landing.ledger, name), look(landing.project, pattern)
    waiting = (path for path in listed if path not in present and path not in seen)
    return Unlanded(_changed(present, seen), sorted(path for path in waiting if paths.is_data(path, pattern)))


def _retry_over_limit(landing: Landing, name: str) -> None:
    """Land again the files that a limit refused, once the limits have been changed."""
    source = landing.catalogs.as_read(landing.project.logic[f"raw.{name}"])
    limits = landing.settings.limits.for_reading()
    refused = {
        id
        for id, contents in source.contents.items()
        if "`limits." in contents.refusal.get("message", "") and source.batches[id].facts.get("limits", {}) != limits
    }
    if not refused:
        return
    with landing.ledger.lock("landing"):
        known, retracted = batches.all_batches(landing.ledger, name), events.decisions(landing.ledger).batches
        files = {
            path: (stamp, first)
            for path, (stamp, id) in batches.seen_files(landing.ledger, name).items()
            if (first := known[id].repeats or id) in refused and first not in retracted
        }
        if files:
            land_again(landing, [known[id] for id in sorted({id for _, id in files.values()})], files)


def _changed(present: Mapping[str, str], seen: Mapping[str, tuple[str, int]]) -> dict[str, str]:
    return {path: stamp for path, stamp in present.items() if path not in seen or seen[path][0] != stamp}


def _land_folder(landing: Landing, name: str, pattern: str, inbox: Inbox | None) -> list[str]:
    seen, listing = batches.seen_files(landing.ledger, name), look(landing.project, pattern)
    if unreachable := list(_unreachable(landing, name, pattern, listing)):
        obstacles.note(landing.ledger, name, unreachable)
        return []
    present = listing.stamps
    changed = _changed(present, seen)
    unfit = {path: why for path, stamp in changed.items() if (why := _unfit(path, stamp, landing.settings.limits))}
    dated = dating.date_files(landing, name, pattern, [path for path in changed if path not in unfit])
    fresh = [
        Arrival(path, Path() if inbox else landing.project.root / path, facts, present[path])
        for path, facts in dated.facts.items()
    ]
    if gone := seen.keys() - present.keys():
        with landing.ledger.write() as transaction:
            batches.note_files(transaction, name, {}, gone)
    notes = [
        f"The folder {folder} of source {name} can't be listed: {error.strerror}."
        for folder, error in listing.unlisted.items()
        if not isinstance(error, FileNotFoundError)
    ]
    if not present and not seen:
        notes.append(f"Source {name} has no files at {pattern}.")
    if inbox and fresh:
        notes += land_shared(landing, name, inbox, fresh, seen)
    elif fresh:
        notes += keep(landing, name, fresh)
    obstacles.note(landing.ledger, name, [*islice(unfit.values(), 5), *filter(None, [dated.problem])])
    return notes + dating.dated_otherwise(landing, name, present)


def _unfit(path: str, stamp: str, limits: Limits) -> str | None:
    """Why a file can't be landed, as far as its listing shows."""
    if (readable := os.fsencode(path).decode(errors="replace")) != path:
        return f"The name of {readable} is not UTF-8. Rename it."
    if size_in(stamp) > limits.file_bytes:
        cause = f"{path} has more bytes than the limit of {limits.describe('file_bytes')}."
        return f"{cause} Deliver it in parts, or raise the limit."
    return None


def _unreachable(landing: Landing, name: str, pattern: str, listing: Listing) -> Iterator[str]:
    """Why a folder that may hold deliveries can't be seen. One that is made at a source's first delivery holds none."""
    if listing.is_too_long:
        yield (
            f"{pattern} leads to more files and folders than the limit of {landing.settings.limits.describe('files')}. "
            f"Narrow the `path` of {name}, move landed files away, or raise the limit."
        )
    if not listing.unlisted:
        return
    top, landed = paths.prefix(pattern), {batch.path for batch in batches.all_batches(landing.ledger, name).values()}
    for folder, error in listing.unlisted.items():
        if not isinstance(error, FileNotFoundError):
            if folder == top or any(path.startswith(f"{folder}/") for path in landed):
                yield f"The folder {folder} of source {name} can't be listed: {error.strerror}. Put that right."
        elif folder == top and (landed or _has_nothing_yet(landing)):
            missing = (landing.project.root / top).parent if top in landed else landing.project.root / top
            if not missing.exists():
                yield (
                    f"The folder {missing} of source {name} is missing. Mount or restore it, or correct `path`. "
                    "To go on without its files, create it empty."
                )


def _is_missing(project: Project, pattern: str) -> bool:
    return not (Inbox.of(project.settings.team, pattern) or os.access(project.root / paths.prefix(pattern), os.F_OK))


def _has_nothing_yet(landing: Landing) -> bool:
    """Whether a first release would have no day's rows."""
    ledger, sources = landing.ledger, landing.settings.sources
    partitioned = [name for name in sources if sources[name].day] or sources
    has_deliveries = (sources[name].pull or batches.all_batches(ledger, name) for name in partitioned)
    return not (ledger.head()[0] or any(has_deliveries))
