"""Keeping each delivery once, as a batch with its original bytes."""

import hashlib
import os
import time
import zipfile
from collections.abc import Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

from backfill_assets.core.deliveries import Batch
from backfill_assets.errors import BackfillError
from backfill_assets.landing.context import Landing
from backfill_assets.landing.paths import PathFacts, below, matches
from backfill_assets.ledger import batches, erasures
from backfill_assets.ledger.database import now
from backfill_assets.project.limits import FileLimits
from backfill_assets.project.sources import Source
from backfill_assets.store.files import sha256, sync

_CLOCK_TICK_NS = 20_000_000
DROPPED = "whole"
"""The fact `erased` of a batch whose file could not be searched. Its bytes are new if they are delivered again."""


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


def in_order(arrived: Iterable[Arrival], source: Source) -> list[Arrival]:
    """By path date and then path. An extract with no date is taken to be of the day that it lands."""
    undated = date.max if source.replaces else date.min
    return sorted(arrived, key=lambda arrival: (arrival.facts.date or undated, arrival.path))


def keep(
    landing: Landing, name: str, arrived: Sequence[Arrival], copied: Mapping[str, "Copy | None"] | None = None
) -> list[str]:
    """Land files as batches. The caller holds the landing lock.

    `copied` has what `copy_in` returned for each path, if that was done ahead.
    """
    source = landing.settings.sources[name]
    known = batches.all_batches(landing.ledger, name)
    newest = {batch.path: batch for batch in known.values()}
    kept = [batch for batch in known.values() if not _is_dropped(batch)]
    firsts = {_sameness(source, batch.sha256, batch.facts): batch for batch in reversed(kept)}
    arrived = in_order(arrived, source)
    stored = {batch.file_sha256: batch for batch in known.values()}
    present = batches.seen_files(landing.ledger, name).keys() if source.replaces else set()
    notes: list[str] = []
    added: list[Batch] = []
    written: dict[Path, str] = {}
    stamps: dict[str, tuple[str, int]] = {}
    next_id = batches.next_batch_id(landing.ledger)
    # Personal data is removed through DuckDB's one connection, so those files go one at a time.
    with ThreadPoolExecutor(1 if source.is_personal or erasures.standing(landing.ledger) else 4) as pool:
        copies = pool.map(
            lambda arrival: (
                copied[arrival.path] if copied else copy_in(landing, name, arrival, newest.get(arrival.path))
            ),
            arrived,
        )
        for n, (arrival, copy) in enumerate(zip(arrived, copies, strict=True)):
            landing.progress(f"landing {name}", n + 1, len(arrived))
            if copy is None:
                notes.append(f"{arrival.path} is still being written. The next run lands it.")
                continue
            if copy.file is None:
                stamps[arrival.path] = (copy.stamp, newest[arrival.path].id)
                continue
            facts = _stored_facts(arrival, landing.settings.limits)
            if source.path and source.replaces and arrival.facts.date:
                facts["part"] = _part(arrival.path, source.path, newest.get(arrival.path), known, present)
            first = firsts.get(_sameness(source, copy.sha256, facts))
            # An undated table is its file, so going back to earlier bytes is an edit and no replay.
            if arrival.is_pulled or (source.replaces and not source.dated_by and arrival.path in newest):
                first = None
            # What an erasure takes from the same bytes can depend on their path and their age.
            if twin := first or stored.get(copy.file_sha256):
                copy.file.unlink()
                file, file_sha256 = twin.file, twin.file_sha256
            else:
                file, file_sha256 = copy.file.relative_to(landing.store.root).as_posix(), copy.file_sha256
                written[copy.file] = file_sha256
            if "erased" in twin.facts if twin else copy.is_erased:
                facts["erased"] = True
            batch = Batch(
                next_id + len(added), name, arrival.path, copy.sha256, copy.size, file, file_sha256, facts,
                now(), landing.today.isoformat(), repeats=first.id if first else None,
            )  # fmt: skip
            added.append(batch)
            stored[batch.file_sha256] = batch
            firsts.setdefault(_sameness(source, batch.sha256, facts), batch)
            stamps[arrival.path] = (copy.stamp, batch.id)
            if first:
                notes.append(
                    f"{arrival.path} repeats batch {first.id} byte for byte, and changes nothing. "
                    f"If it is meant to undo a later delivery: backfill reassert {first.id} --by NAME --reason TEXT"
                )
    landing.store.keep(list(written), list(written.values()))
    with landing.ledger.write() as transaction:
        batches.add_batches(transaction, added)
        batches.note_files(transaction, name, stamps, ())
    return notes


def reassert(landing: Landing, batch: Batch) -> Batch:
    """Land a batch again, as the freshest word on its rows."""
    with landing.ledger.lock("landing"):
        again = batch._replace(
            id=batches.next_batch_id(landing.ledger),
            landed_at=now(),
            landed_on=landing.today.isoformat(),
            repeats=None,
            reasserts=batch.id,
        )
        with landing.ledger.write() as transaction:
            batches.add_batches(transaction, [again])
    return again


def land_again(landing: Landing, refused: Sequence[Batch], paths: Mapping[str, tuple[str, int]]) -> None:
    """Give refused batches another try under today's limits. `paths` has each one's files, as `seen_files` does."""
    first, limits = batches.next_batch_id(landing.ledger), landing.settings.limits.for_reading()
    again = {
        batch.id: batch._replace(id=first + n, facts=batch.facts | {"limits": limits}, landed_at=now())
        for n, batch in enumerate(refused)
    }
    with landing.ledger.write() as transaction:
        batches.add_batches(transaction, list(again.values()))
        files = {path: (stamp, again[id].id) for path, (stamp, id) in paths.items()}
        batches.note_files(transaction, refused[0].source, files, ())


def _stored_facts(arrival: Arrival, limits: FileLimits) -> dict[str, Any]:
    dates = {"date": arrival.facts.date, "first": arrival.facts.first}
    facts: dict[str, Any] = {name: day.isoformat() for name, day in dates.items() if day}
    facts |= {"fields": dict(arrival.facts.fields), "orders": list(arrival.facts.orders)}
    if arrival.is_pulled:
        facts["pulled"] = True
    return facts | {"limits": unusual} if (unusual := limits.for_reading()) else facts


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
    is_erased: bool = False
    """Whether an erasure may have taken records out of it."""


def copy_in(landing: Landing, name: str, arrival: Arrival, previous: Batch | None) -> Copy | None:
    """Copy a file into the store. None if it changed meanwhile."""
    target = landing.store.new(f"originals/{name}")
    try:
        before = arrival.file.stat()
        # A write within the clock's present tick would leave the stamp as it is, so let the tick pass.
        time.sleep(min(max(before.st_ctime_ns + _CLOCK_TICK_NS - time.time_ns(), 0), _CLOCK_TICK_NS) / 1e9)
        if previous and not (arrival.is_pulled or _is_dropped(previous)) and sha256(arrival.file) == previous.sha256:
            copy = Copy(arrival.stamp, previous.sha256)
        elif _write_redacted(landing, name, arrival, target):
            is_erased = bool(erasures.standing(landing.ledger))
            copy = Copy(arrival.stamp, sha256(arrival.file), before.st_size, target, sha256(target), is_erased)
        else:
            digest = hashlib.sha256()
            with arrival.file.open("rb") as original, target.open("wb") as kept:
                while block := original.read(1 << 20):
                    digest.update(block)
                    kept.write(block)
            sync(target)  # here the wait overlaps other copies; `Store.keep` then finds it done
            copy = Copy(arrival.stamp, digest.hexdigest(), before.st_size, target, digest.hexdigest())
        if stamp_of(arrival.file) == _stamp(before):
            return copy
    except FileNotFoundError:
        pass
    except BackfillError:
        if not (previous and _is_dropped(previous) and sha256(arrival.file) == previous.sha256):
            raise
        return Copy(arrival.stamp, previous.sha256)  # It was only touched, and still cannot be searched.
    except PermissionError as error:
        raise BackfillError(
            f"{error.filename} cannot be opened: permission denied. Grant access, and run again."
        ) from None
    target.unlink(missing_ok=True)
    return None


def _is_dropped(batch: Batch) -> bool:
    return batch.facts.get("erased") == DROPPED


def _write_redacted(landing: Landing, name: str, arrival: Arrival, target: Path) -> bool:
    """Write the copy to keep of a file whose own bytes must not be kept. False for any other."""
    source, standing = landing.settings.sources[name], erasures.standing(landing.ledger)
    own = [erasure for erasure in standing if erasure.source == name or _was_named(landing, name, erasure.source)]
    if not (source.is_personal or own or (standing and zipfile.is_zipfile(arrival.file))):
        return False
    from backfill_assets.landing.formats.erased import write_if_needed
    from backfill_assets.landing.formats.table import DeliveredFile

    delivery = DeliveredFile(0, arrival.file, arrival.path, arrival.facts, landing.settings.limits)
    searched = list(own)
    is_written = write_if_needed(landing.engine.db, delivery, source.reading, landing.ledger.salt(), searched, target)
    for before, after in zip(own, searched, strict=True):
        if learnt := after.learnt_since(before):
            erasures.add_keys(landing.ledger, learnt)
    return is_written


def _was_named(landing: Landing, name: str, former: str) -> bool:
    """Whether a source reads the files, and the sheet, of one that has left the project. It lands them all anew."""
    source = landing.settings.sources[name]
    if former in landing.settings.sources or not (pattern := source.path):
        return False
    readings = (logic.reading for logic in batches.readers(landing.ledger) if logic.source == former)
    return any(reading and reading.format.sheet == source.format.sheet for reading in readings) and any(
        matches(batch.path, pattern) for batch in batches.all_batches(landing.ledger, former).values()
    )


def _part(path: str, pattern: str, before: Batch | None, known: Mapping[int, Batch], present: Collection[str]) -> str:
    """New bytes at a path are the same part as the old. If those had only been moved there, they keep their name."""
    if before is None:
        return below(path, pattern)
    return known[before.repeats].part if before.repeats and known[before.repeats].path not in present else before.part


def _sameness(source: Source, sha256: str, facts: dict[str, Any]) -> tuple[object, ...]:
    """Equal for two deliveries that say the same thing: the bytes, and whatever the path adds to them."""
    used = {column.from_path for column in source.columns.values() if column.from_path}
    dates = (facts.get("date"), facts.get("first")) if source.replaces or "date" in used else ()
    return sha256, *dates, *(facts["fields"].get(field) for field in sorted(used))


def stamp_of(file: Path | str) -> str | None:
    try:
        return _stamp(os.stat(file))  # noqa: PTH116 - making a Path takes longer than the call
    except FileNotFoundError:
        return None


def size_in(stamp: str) -> int:
    """Every file's stamp begins with it, on disk or in a bucket."""
    return int(stamp.partition(":")[0])


def _stamp(status: os.stat_result) -> str:
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
