"""Moving an embedded project's state to the team's servers. Nothing is deleted, and a move can be run again."""

from contextlib import closing
from dataclasses import dataclass

import sqlalchemy as sa

from backfill_assets.errors import BackfillError, UsageError
from backfill_assets.ledger import inventory, postgres, schema
from backfill_assets.ledger.copying import copy_ledger, is_unused
from backfill_assets.ledger.database import FILE, MOVED, Ledger
from backfill_assets.project.loader import Project
from backfill_assets.store.files import sync
from backfill_assets.store.shared import SharedStore


@dataclass(frozen=True)
class Moved:
    has_ledger: bool
    """False if the ledger was there already."""
    files: int


def move(project: Project) -> Moved:
    """The files go first, so that the team's ledger never names one that the bucket lacks."""
    team, folder = project.settings.team, project.root / ".backfill"
    if not team.ledger_url_env:
        raise UsageError("There is nowhere to move to. Set `team.ledger_url_env` in backfill.yaml.")
    with closing(Ledger(folder, postgres.url_from(team.ledger_url_env))) as shared:
        if not (folder / FILE).exists() or (folder / MOVED).exists():
            return Moved(False, _upload(project, shared))
        with closing(Ledger(folder)) as embedded, embedded.lock("store", wait=False) as is_alone:
            if not is_alone:
                raise BackfillError("Another command is working on this project. Let it end, and run this again.")
            is_there = is_unused(embedded) or _includes(shared, embedded)
            if not (is_there or is_unused(shared)):
                raise UsageError(
                    f"The ledger at {team.ledger_url_env} already has other state, and nothing is overwritten. "
                    "Point that variable at an empty database."
                )
            files = _upload(project, shared if is_there else embedded)
            if not is_there:
                copy_ledger(embedded, shared)
            (folder / MOVED).touch()
            sync(folder)
            return Moved(not is_there, files)


def _upload(project: Project, ledger: Ledger) -> int:
    if not (variable := project.settings.team.store_url_env):
        return 0
    store = SharedStore(project.root / ".backfill" / "store", variable, ledger)
    return store.upload_missing(inventory.stored_files(ledger))


def _includes(shared: Ledger, embedded: Ledger) -> bool:
    """Whether an earlier move copied all of this ledger, and died before it could say so."""
    if shared.identity() != embedded.identity():
        return False
    logs = [sa.select(schema.events.c.id, schema.events.c.at), sa.select(schema.batches.c.id, schema.batches.c.file)]
    return all(set(embedded.read(log)) <= set(shared.read(log)) for log in logs)
