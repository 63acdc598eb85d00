"""Freeing what no release, batch or open backfill needs: dropped candidates, and the litter of crashes."""

from dataclasses import dataclass, replace

import duckdb

from backfill_assets import sql
from backfill_assets.core.backfills import OPEN
from backfill_assets.errors import BackfillError
from backfill_assets.ledger import backfills, inventory
from backfill_assets.publish.compaction import CompactedFiles
from backfill_assets.upkeep.verify import check_ledger
from backfill_assets.workflow import dev_file, followers
from backfill_assets.workspace import Workspace


@dataclass(frozen=True)
class Garbage:
    versions: frozenset[str]
    files: dict[str, int]
    """Each file's name in the store, or its whole path if it is elsewhere, with its size."""

    @property
    def size(self) -> int:
        return sum(self.files.values())


def collect(ws: Workspace, *, apply: bool = False) -> Garbage:
    """Find the garbage once no build is running, and with `apply` remove it."""
    with ws.alone():
        for problem in check_ledger(ws):
            raise BackfillError(f"{problem.message} Nothing was removed.")
        garbage = _find(ws)
        if apply:
            # The ledger first: a crash in between then leaves litter, and never a version without its file.
            with ws.ledger.write() as transaction:
                inventory.forget(transaction, garbage.versions)
            for name in garbage.files:
                ws.store.remove(name)
        return garbage


def with_compacted(ws: Workspace, garbage: Garbage, notes: list[str], *, apply: bool) -> Garbage:
    """Add the compacted copies that nothing reads. Call it before catching up, which replaces the warehouse."""
    warehouse, canary = followers.warehouse_file(ws), followers.warehouse_file(ws, is_canary=True)
    copies = CompactedFiles(ws.engine, ws.project.state_folder)
    with warehouse.locked():
        try:
            unused = copies.unused(ws.release().tables, [warehouse.path, canary.path, ws.project.root / dev_file.NAME])
        except duckdb.Error as error:
            notes.append(f"The compacted copies were left, as it is not known which are read: {sql.cause(error)}")
            return garbage
        files = {str(path): path.stat().st_size for path in unused}
        for path in unused if apply else ():
            path.unlink()
    return replace(garbage, files=garbage.files | files)


def with_iceberg(ws: Workspace, garbage: Garbage, notes: list[str], *, apply: bool) -> Garbage:
    """Add the files there that no snapshot has any more. If it cannot be reached, `notes` says so."""
    try:
        files = lake.free_files(apply=apply) if (lake := followers.iceberg(ws)) else {}
    except BackfillError as error:
        notes.append(f"Iceberg's files were left: {error}")
        return garbage
    return replace(garbage, files=garbage.files | files)


def _find(ws: Workspace) -> Garbage:
    needed = inventory.published_in(ws.ledger).keys() | inventory.waiting_in(ws.ledger).keys()
    # A backfill that has not reached the gate names no versions yet, so whatever was built since it began stays.
    unfinished = [backfill.created_at for backfill in backfills.in_state(ws.ledger, *OPEN) if backfill.change is None]
    spare = frozenset(
        version.id
        for version in inventory.all_versions(ws.ledger)
        if version.id not in needed and not any(began <= version.built_at for began in unfinished)
    )
    kept = {
        name
        for name, file in inventory.stored_files(ws.ledger).items()
        if file.batches or any(version.id not in spare for version in file.versions)
    }
    return Garbage(spare, {name: size for name, size in sorted(ws.store.listing()) if name not in kept})
