"""Making damaged files again from what they were derived from.

Parquet with the same rows need not have the same bytes. So a repair is a new file, proved by its fingerprint to hold
the rows that were lost, which the ledger then names in place of the old one. Rows never change.
"""

import shutil
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date

import duckdb

from backfill_assets.build.writer import content_now, has_content
from backfill_assets.core.days import describe
from backfill_assets.core.deliveries import Contents
from backfill_assets.core.findings import Finding, finding
from backfill_assets.core.versions import Version
from backfill_assets.errors import BackfillError
from backfill_assets.landing.index import read_again
from backfill_assets.ledger import batches, events, inventory, releases
from backfill_assets.ledger.inventory import StoredFile
from backfill_assets.ledger.releases import StoredRelease
from backfill_assets.store import digests
from backfill_assets.store.files import sha256
from backfill_assets.upkeep import verify
from backfill_assets.workflow import followers
from backfill_assets.workflow.replay import replay
from backfill_assets.workspace import Workspace


def repair(ws: Workspace) -> list[Finding]:
    """Mend what can be mended. Returns a warning for each thing done or tried, and then what `verify` finds."""
    with ws.writing(), ws.ledger.lock("repair"):
        if wrong := list(verify.check_ledger(ws)):
            return wrong
        files = inventory.stored_files(ws.ledger)
        broken = {name: files[name] for name in verify.damaged(ws, files)}
        done = [
            *(message for file in _of(broken, "original") for message in _original(ws, file, broken)),
            *(message for file in _of(broken, "landed") for message in _landed(ws, file, broken)),
            *_tables(ws, broken, files),
        ]
        if all(file.kind == "original" for file in broken.values()):  # readers need none of those
            warehouse = followers.warehouse_file(ws)
            if done or verify.warehouse_problem(ws):
                warehouse.forget()
                followers.catch_up(ws)
                done += [f"{warehouse.name} was written again."] if warehouse.path.exists() else []
            done += _iceberg(ws)
    return [*(finding("repair", "warn", None, (), message) for message in done), *verify.verify(ws)]


def _iceberg(ws: Workspace) -> list[str]:
    if not (lake := followers.iceberg(ws)) or not ws.ledger.head()[0]:
        return []
    try:
        tables = list(lake.damaged()[1])
        lake.write_anew(tables)
    except BackfillError:
        return []  # `verify` says why it cannot be reached.
    return [f"{table} is written to Iceberg again." for table in tables]


def _original(ws: Workspace, file: StoredFile, broken: dict[str, StoredFile]) -> Iterator[str]:
    """An original is derived from nothing, but its bytes may still be where they were delivered."""
    known = batches.all_batches(ws.ledger)
    for batch in (known[id] for id in file.batches):
        if (delivered := ws.project.root / batch.path).is_file():
            copy = ws.store.new(f"originals/{batch.source}")
            shutil.copyfile(delivered, copy)
            if sha256(copy) == file.sha256:
                _substitute(ws, [file], ws.store.keep([copy]))
                del broken[file.name]
                yield f"{file.name} was copied again from {batch.path}."
                return
            copy.unlink()


def _landed(ws: Workspace, file: StoredFile, broken: dict[str, StoredFile]) -> Iterator[str]:
    assert file.logic is not None
    before = batches.contents_of(ws.ledger, file.logic)
    rows_file = before[file.batches[0]].file
    together = [id for id, read in before.items() if id in file.batches or (rows_file and read.file == rows_file)]
    if any(set(original.batches).intersection(together) for original in _of(broken, "original")):
        yield f"{file.name} cannot be read again until its originals are back."
        return
    again: Sequence[Contents] = ()
    logic = releases.load_logic(ws.ledger, [file.logic])[file.logic]
    with suppress(duckdb.IOException, duckdb.InvalidInputException):  # an earlier file could not be repaired
        again = read_again(ws.landing, logic, together)
    again = [
        read if digests.is_current(before[read.batch]) else digests.as_format_1(ws.engine, logic, read)
        for read in again
    ]
    if not again or any(_substance(read) != _substance(before[read.batch]) for read in again):
        yield f"{file.name} was not replaced: its originals do not give the same rows now. Restore it from a backup."
        return
    contents = again[together.index(file.batches[0])]
    new = vars(contents) if file.name == rows_file else contents.quarantine
    _substitute(ws, [file], {new["file"]: new["sha256"]})
    del broken[file.name]
    yield f"{file.name} was read again from its originals."


def _tables(ws: Workspace, broken: dict[str, StoredFile], files: Mapping[str, StoredFile]) -> Iterator[str]:
    """Each lost day is built from the recipe of a release or candidate that has it, in one build for each recipe."""
    published, waiting = inventory.published_in(ws.ledger), inventory.waiting_in(ws.ledger)
    by_owner: dict[int | str, dict[tuple[str, date], Version]] = defaultdict(dict)
    for file in _of(broken, "table"):
        spare: list[str] = []
        for alike in file.by_day().values():
            if version := next(
                (version for version in alike if version.id in published or version.id in waiting), None
            ):
                by_owner[published.get(version.id) or waiting[version.id].id][version.table, version.day] = version
            else:
                spare += [version.id for version in alike]
        with ws.ledger.write() as transaction:
            inventory.forget(transaction, spare)
        if len(spare) == len(file.versions):
            yield f"{file.name} was dropped: no release or waiting backfill has it."

    if _of(broken, "landed"):
        by_owner.clear()  # there is nothing to build them from
    for owner, lost in by_owner.items():
        change = None if isinstance(owner, int) else waiting[next(iter(lost.values())).id].change
        recipe = (
            releases.snapshot_of(ws.ledger, change).recipe if change else StoredRelease(ws.ledger, int(owner)).recipe
        )
        wanted = {table: [day for name, day in lost if name == table] for table, _ in lost}
        rebuilt = replay(ws, recipe, wanted).tables
        for table, days in wanted.items():
            same = [day for day in days if _is_same(ws, lost[table, day], rebuilt[table].get(day))]
            for day in same:
                old = [files[name] for name in lost[table, day].detail["files"]]
                of_day = [
                    replace(file, versions=[version for version in file.versions if version.day == day]) for file in old
                ]
                _substitute(ws, of_day, rebuilt[table][day].detail["files"])
            if same:
                yield f"{table} for {describe(same)} was built again from raw."
            if other := set(days).difference(same):
                yield f"{table} for {describe(other)} does not build to the same rows. Restore its file from a backup."
    for name in broken.keys() - inventory.stored_files(ws.ledger).keys():
        del broken[name]


def _is_same(ws: Workspace, lost: Version, new: Version | None) -> bool:
    if new is not None and has_content(ws.engine, new, lost.content):
        return True
    with suppress(duckdb.Error):  # a fingerprint from another DuckDB can be compared only by reading its file
        return new is not None and content_now(ws.engine, lost) == new.content
    return False


def _substitute(ws: Workspace, old: list[StoredFile], new: Mapping[str, str]) -> None:
    with ws.ledger.write() as transaction:
        inventory.substitute(transaction, old, new)
        events.record(transaction, "repaired", "verify", subject=old[0].name, note=f"Replaced by {', '.join(new)}.")
    ws.forget_caches()


def _substance(contents: Contents) -> tuple[object, ...]:
    slices = [(slice.id, slice.rows, slice.digest) for slice in contents.slices if slice.rows]
    return slices, contents.quarantine.get("rows")


def _of(files: Mapping[str, StoredFile], kind: str) -> list[StoredFile]:
    return [file for file in files.values() if file.kind == kind]
