"""Publish targets: what readers open. The ledger is the truth, and targets catch up with it."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from backfill_assets.ledger import backfills, events, releases
from backfill_assets.ledger.releases import Release, Snapshot
from backfill_assets.release import ops
from backfill_assets.store import views
from backfill_assets.store.files import sync
from backfill_assets.workspace import Workspace


class Target(Protocol):
    name: str

    def shows(self) -> str | None:
        """The mark of what readers see now, if anything."""

    def show(self, snapshot: Snapshot, release: Release, mark: str) -> None:
        """Replace what readers see, all at once. `release` is the live one, for the `ops` tables."""


class DuckDBFile:
    """A small read-only file of views, written aside and renamed into place. Readers keep the one they have open."""

    def __init__(self, ws: Workspace, path: Path) -> None:
        self.ws, self.path, self.name = ws, path, path.name
        self._note = ws.folder / f"{path.name}.json"
        self._log = path.with_name(f"{path.name}.wal")

    def shows(self) -> str | None:
        try:
            identity, mark = json.loads(self._note.read_text())
            return str(mark) if identity == self._identity() and not self._log.exists() else None
        except (FileNotFoundError, ValueError):
            return None

    def show(self, snapshot: Snapshot, release: Release, mark: str) -> None:
        aside = self.path.with_name(f"{self.path.name}.new")
        for litter in (aside, aside.with_name(f"{aside.name}.wal")):
            litter.unlink(missing_ok=True)
        with self.ws.connect(aside) as db:
            db.execute("BEGIN")
            views.create(db, self.ws.store, snapshot.tables, self.ws.settings.publish.native)
            ops.create(self.ws, db, release)
            ops.create_quarantine(self.ws, db, snapshot.recipe)
            db.execute("COMMIT; CHECKPOINT")
        aside.chmod(0o444)
        sync(aside)
        self._log.unlink(missing_ok=True)  # left by a reader who opened it for writing; it would lock everyone out
        aside.replace(self.path)
        sync(self.path.parent)
        self._note.write_text(json.dumps([self._identity(), mark]))

    def was_written_here(self) -> bool:
        """False before the first release, and after the project has moved."""
        try:
            return bool(json.loads(self._note.read_text())[0][0] == str(self.ws.store.root))
        except (FileNotFoundError, ValueError):
            return False

    def forget(self) -> None:
        """Have the file written again, whatever it seems to show."""
        self._note.unlink(missing_ok=True)

    def _identity(self) -> list[object]:
        """Views name their files by absolute path, so the file is stale once it or the store has moved."""
        status = self.path.stat()
        return [str(self.ws.store.root), status.st_size, status.st_mtime_ns, list(self.ws.settings.publish.native)]


def catch_up(ws: Workspace) -> list[str]:
    """Bring every target up to the ledger. Returns a note for each that could not be reached."""
    if ws.is_scratch or not behind(ws):
        return []
    with ws.ledger.lock("targets"):
        mark, live = _mark(ws), releases.live(ws.ledger)
        for target, snapshot in _targets(ws):
            if target.shows() != mark:
                target.show(snapshot(live), live, mark)
    return []


def behind(ws: Workspace) -> list[str]:
    """The names of the targets that do not show the ledger's present state."""
    mark = _mark(ws)
    return [target.name for target, _ in _targets(ws) if target.shows() != mark]


def _targets(ws: Workspace) -> list[tuple[Target, Callable[[Release], Snapshot]]]:
    if not ws.ledger.head()[0]:
        return []
    found: list[tuple[Target, Callable[[Release], Snapshot]]] = [
        (DuckDBFile(ws, ws.warehouse), lambda live: live.snapshot)
    ]
    if any(each.canary for each in ws.settings.consumers.values()) or events.log(ws.ledger, ["canary"]):
        found.append((DuckDBFile(ws, ws.warehouse.with_name("canary.duckdb")), lambda live: _canary(ws, live)))
    return found


def _canary(ws: Workspace, live: Release) -> Snapshot:
    """The candidate last sent to the canary, while it is held. At other times, the live release."""
    sent = events.log(ws.ledger, ["canary"])
    backfill = backfills.get(ws.ledger, sent[-1].backfill or 0) if sent else None
    if backfill and backfill.state == "held" and backfill.change:
        return releases.snapshot_of(ws.ledger, backfill.change)
    return live.snapshot


def _mark(ws: Workspace) -> str:
    """Changes whenever readers should see something else."""
    return f"{ws.ledger.head()[0]}.{events.last_id(ws.ledger)}.{backfills.pulse(ws.ledger)}"
