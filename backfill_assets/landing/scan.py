"""Finding delivered files, and keeping each one once."""

import hashlib
import os
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from backfill_assets.days import WHOLE
from backfill_assets.errors import BackfillError
from backfill_assets.landing import paths
from backfill_assets.landing.paths import PathFacts
from backfill_assets.landing.pulls import due
from backfill_assets.landing.remote import Inbox
from backfill_assets.ledger import batches, pulls
from backfill_assets.ledger.backfills import Request
from backfill_assets.ledger.batches import Batch
from backfill_assets.ledger.database import now
from backfill_assets.ledger.pulls import Pulled
from backfill_assets.project.sources import Source
from backfill_assets.store.files import sha256, sync
from backfill_assets.workspace import Workspace

_CLOCK_TICK_NS = 20_000_000
_OUTAGES = 3
"""After this many windows in a row have used up their retries, the rest are left for the next run."""


@dataclass(frozen=True)
class Arrival:
    path: str
    """The name it was delivered under."""
    file: Path
    """Where to read it. One in a bucket has no file until it is fetched."""
    facts: PathFacts
    stamp: str
    """Changes whenever the bytes may have."""
    is_pulled: bool = False
    """A pull says what is true now, so it is never a replay of earlier bytes."""


def land(ws: Workspace, request: Request | None = None) -> list[str]:
    """Keep every new delivery of every source. Returns what a person should know.

    Pulled sources are fetched only for a request. A pull that fails is noted in the ledger, for the gate to find.
    """
    notes = []
    with ws.writing():
        for name, source in ws.settings.sources.items():
            if source.path:
                inbox = Inbox.of(ws, source.path)
                with nullcontext() if inbox else ws.ledger.lock("landing"):  # A bucket's files are landed in turns.
                    notes += _land_folder(ws, name, source.path, inbox)
    for name in _pulled(ws) if request else ():
        with ws.writing(), ws.ledger.lock(f"pull-{name}"):
            state = pulls.of_source(ws.ledger, name)
            if not (request and request.days):
                _pull(ws, name, due.for_daily_run(ws, name, state))
            elif ws.settings.start <= min(request.days) <= max(request.days) <= ws.last_day:  # else it is refused
                days = due.for_range(ws, name, request.days, state)
                with ws.ledger.write() as transaction:
                    pulls.note(transaction, name, days, owed_to=due.range_name(request.days))
                _pull(ws, name, days)
    return notes


def pull_missing(ws: Workspace, days: Collection[date]) -> bool:
    """Pull what these days need and no run has asked for. Returns whether there was any."""
    found = False
    for name in _pulled(ws):
        with ws.writing(), ws.ledger.lock(f"pull-{name}"):
            missing = due.needed(ws, name, days) - pulls.of_source(ws.ledger, name).keys()
            _pull(ws, name, missing)
            found |= bool(missing)
    return found


def unlanded(ws: Workspace, name: str) -> dict[str, str]:
    """The stamp of each of a source's files that is new or changed since the last landing."""
    pattern, seen = ws.settings.sources[name].path, batches.seen_files(ws.ledger, name)
    return _changed(_stamps(ws, pattern), seen) if pattern else {}


def _stamps(ws: Workspace, pattern: str) -> dict[str, str]:
    """The finished files that a source's `path` matches now."""
    if inbox := Inbox.of(ws, pattern):
        return inbox.stamps()
    root = f"{ws.project.root}/" * (not pattern.startswith("/"))
    found = paths.deliverable(_listing(ws.project.root, paths.prefix(pattern)), pattern)
    return {path: stamp for path in found if (stamp := _stamp(root + path))}


def _changed(present: Mapping[str, str], seen: Mapping[str, tuple[str, int]]) -> dict[str, str]:
    return {path: stamp for path, stamp in present.items() if path not in seen or seen[path][0] != stamp}


def _land_folder(ws: Workspace, name: str, pattern: str, inbox: Inbox | None) -> list[str]:
    seen, present = batches.seen_files(ws.ledger, name), _stamps(ws, pattern)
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


def _pulled(ws: Workspace) -> list[str]:
    return [name for name, source in ws.settings.sources.items() if source.pull]


def _pull(ws: Workspace, name: str, days: Collection[date]) -> None:
    """Each window is kept as soon as it is complete, so a failure or a crash loses only that one."""
    if not days:
        return
    from backfill_assets.landing.pulls.fetch import PullFailed, Remote  # its clients are slow to import

    windows, outages = due.windows(ws, name, days, pulls.of_source(ws.ledger, name)), 0
    with Remote(ws.project, name) as remote, TemporaryDirectory(prefix="backfill-pull-") as folder:
        file = Path(folder, "rows.csv")
        for n, window in enumerate(windows, 1):
            try:
                _keep_window(ws, name, window, file, remote.fetch(*due.bounds(ws, name, window), file))
                outages = 0
            except BackfillError as error:
                with ws.ledger.write() as transaction:
                    pulls.note(transaction, name, window, error=str(error))
                outages = outages + 1 if isinstance(error, PullFailed) and error.is_outage else 0
                if outages == _OUTAGES:
                    return
            ws.progress(f"pulling {name}", n, len(windows))


def _keep_window(ws: Workspace, name: str, window: list[date], file: Path, digest: str) -> None:
    first, last = due.bounds(ws, name, window)
    if window != [WHOLE]:
        path, facts = f"pull/{name}/{first}_{last}.csv", PathFacts(last, first, {})
    else:
        taken = last if ws.settings.sources[name].snapshots else None
        path, facts = f"pull/{name}/{taken or 'all'}.csv", PathFacts(taken, None, {})
    state = pulls.of_source(ws.ledger, name)
    if any(state.get(day, Pulled())[:2] != (path, digest) for day in window):
        with ws.ledger.write() as transaction:
            pulls.note(transaction, name, window, digest=None)  # or after a crash, the old rows would seem current
        with ws.ledger.lock("landing"):
            keep(ws, name, [Arrival(path, file, facts, digest, is_pulled=True)])
    # A window that others have wholly replaced is like a file taken away: its refusal no longer stands.
    gone = {state.pop(day, Pulled()).path for day in window} - {path, *(each.path for each in state.values())}
    with ws.ledger.write() as transaction:
        pulls.note(transaction, name, window, path=path, digest=digest, error=None, owed_to=None)
        batches.note_files(transaction, name, {}, filter(None, gone))


def keep(
    ws: Workspace, name: str, arrived: Sequence[Arrival], copied: Mapping[str, "Copy | None"] | None = None
) -> list[str]:
    """Land files as batches, by path date and then path. The caller holds the landing lock.

    `copied` has what `copy_in` returned for each path, if that was done ahead.
    """
    source = ws.settings.sources[name]
    known = batches.all_batches(ws.ledger, name)
    newest = {batch.path: batch for batch in known.values()}
    firsts = {_sameness(source, each.sha256, each.facts): each for each in reversed(known.values())}
    arrived = sorted(arrived, key=lambda each: (each.facts.date or date.min, each.path))
    stored = {batch.sha256: batch for batch in known.values()}
    notes: list[str] = []
    added: list[Batch] = []
    written: dict[Path, str] = {}
    stamps: dict[str, tuple[str, int]] = {}
    next_id = batches.next_batch_id(ws.ledger)
    # Personal columns are removed through DuckDB's one connection, so those files go one at a time.
    with ThreadPoolExecutor(1 if source.is_personal else 4) as pool:
        copies = pool.map(
            lambda each: copied[each.path] if copied else copy_in(ws, name, each, newest.get(each.path)), arrived
        )
        for n, (arrival, copy) in enumerate(zip(arrived, copies, strict=True)):
            ws.progress(f"landing {name}", n + 1, len(arrived))
            if copy is None:
                notes.append(f"{arrival.path} is still being written. The next run lands it.")
                continue
            if copy.file is None:
                stamps[arrival.path] = (copy.stamp, newest[arrival.path].id)
                continue
            if twin := stored.get(copy.sha256):
                copy.file.unlink()
                file, file_sha256 = twin.file, twin.file_sha256
            else:
                file, file_sha256 = copy.file.relative_to(ws.store.root).as_posix(), copy.file_sha256
                written[copy.file] = file_sha256
            facts = facts_to_json(arrival.facts) | ({"pulled": True} if arrival.is_pulled else {})
            first = firsts.get(_sameness(source, copy.sha256, facts))
            # An undated table is its file, so going back to earlier bytes is an edit and no replay.
            if arrival.is_pulled or (source.replaces and not source.dated_by and arrival.path in newest):
                first = None
            batch = Batch(
                next_id + len(added), name, arrival.path, copy.sha256, copy.size, file, file_sha256, facts,
                now(), ws.today.isoformat(), repeats=first.id if first else None,
            )  # fmt: skip
            added.append(batch)
            stored[batch.sha256] = batch
            firsts.setdefault(_sameness(source, batch.sha256, facts), batch)
            stamps[arrival.path] = (copy.stamp, batch.id)
            if first:
                notes.append(
                    f"{arrival.path} repeats batch {first.id} byte for byte, and changes nothing. "
                    f"If it is meant to undo a later delivery: backfill reassert {first.id} --by NAME --reason TEXT"
                )
    ws.store.keep(list(written), list(written.values()))
    with ws.ledger.write() as transaction:
        batches.add_batches(transaction, added)
        batches.note_files(transaction, name, stamps, ())
    return notes


def reassert(ws: Workspace, batch: Batch) -> Batch:
    """Land a batch again, as the freshest word on its rows."""
    with ws.ledger.lock("landing"):
        again = batch._replace(
            id=batches.next_batch_id(ws.ledger),
            landed_at=now(),
            landed_on=ws.today.isoformat(),
            repeats=None,
            reasserts=batch.id,
        )
        with ws.ledger.write() as transaction:
            batches.add_batches(transaction, [again])
    return again


def facts_to_json(facts: PathFacts) -> dict[str, Any]:
    dates = {"date": facts.date, "first": facts.first}
    return {name: day.isoformat() for name, day in dates.items() if day} | {"fields": dict(facts.fields)}


def facts_of(batch: Batch) -> PathFacts:
    day, first = (date.fromisoformat(batch.facts[name]) if name in batch.facts else None for name in ("date", "first"))
    return PathFacts(day, first, batch.facts["fields"])


@dataclass(frozen=True)
class Copy:
    stamp: str
    sha256: str
    size: int = 0
    file: Path | None = None
    """None if the path still has the bytes that were last landed from it."""
    file_sha256: str = ""


def copy_in(ws: Workspace, name: str, arrival: Arrival, previous: Batch | None) -> Copy | None:
    """Copy a file into the store. None if it changed meanwhile."""
    source = ws.settings.sources[name]
    target = ws.store.new(f"originals/{name}")
    try:
        before = arrival.file.stat()
        # A write within the clock's present tick would leave the stamp as it is, so let the tick pass.
        time.sleep(min(max(before.st_ctime_ns + _CLOCK_TICK_NS - time.time_ns(), 0), _CLOCK_TICK_NS) / 1e9)
        if previous and not arrival.is_pulled and sha256(arrival.file) == previous.sha256:
            copy = Copy(arrival.stamp, previous.sha256)
        elif source.is_personal:
            from backfill_assets.landing.formats.reader import Delivery, redact

            redact(
                ws.db, Delivery(0, arrival.file, arrival.path, arrival.facts), source.reading, ws.ledger.salt(), target
            )
            copy = Copy(arrival.stamp, sha256(arrival.file), before.st_size, target, sha256(target))
        else:
            digest = hashlib.sha256()
            with arrival.file.open("rb") as original, target.open("wb") as kept:
                while block := original.read(1 << 20):
                    digest.update(block)
                    kept.write(block)
            sync(target)  # here the wait overlaps other copies; `Store.keep` then finds it done
            copy = Copy(arrival.stamp, digest.hexdigest(), before.st_size, target, digest.hexdigest())
        if _stamp(arrival.file) == _stamp_of(before):
            return copy
    except FileNotFoundError:
        pass
    except PermissionError as error:
        raise BackfillError(
            f"{error.filename} cannot be opened: permission denied. Grant access, and run again."
        ) from None
    target.unlink(missing_ok=True)
    return None


def _sameness(source: Source, sha256: str, facts: dict[str, Any]) -> tuple[object, ...]:
    """Equal for two deliveries that say the same thing: the bytes, and whatever the path adds to them."""
    used = {column.from_path for column in source.columns.values() if column.from_path}
    dates = (facts.get("date"), facts.get("first")) if source.replaces or "date" in used else ()
    return sha256, *dates, *(facts["fields"].get(field) for field in sorted(used))


def _listing(root: Path, prefix: str) -> Iterator[str]:
    top = root / prefix
    if top.is_file():
        yield prefix
    for folder, folders, files in os.walk(top, followlinks=True):
        folders[:] = [each for each in folders if not each.startswith(".")]
        below = folder.removeprefix(str(top))
        yield from (f"{prefix}{below}/{file}" if prefix else f"{below}/{file}".lstrip("/") for file in files)


def _stamp(file: Path | str) -> str | None:
    try:
        return _stamp_of(os.stat(file))  # noqa: PTH116 - making a Path takes longer than the call
    except FileNotFoundError:
        return None


def _stamp_of(status: os.stat_result) -> str:
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
