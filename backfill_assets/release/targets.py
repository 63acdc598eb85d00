"""Publish targets: what readers open. The ledger is the truth, and targets catch up with it."""

import json
import shutil
import tempfile
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Protocol

from backfill_assets import sql
from backfill_assets.core.releases import Snapshot
from backfill_assets.core.values import digest
from backfill_assets.errors import BackfillError
from backfill_assets.ledger import backfills, events, locks, releases
from backfill_assets.ledger.releases import Release
from backfill_assets.release import ops
from backfill_assets.store import views
from backfill_assets.store.files import sync
from backfill_assets.workspace import Workspace

_KEEP = "keep-warehouse"


class Target(Protocol):
    """One that cannot be reached raises BackfillError. It is then behind, which fails no run."""

    name: str

    def locked(self) -> AbstractContextManager[object]:
        """Keeps other publishers away, so that an older release never replaces a newer one."""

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

    def locked(self) -> AbstractContextManager[object]:
        return locks.file_lock(self.ws.folder / "locks" / "targets", shared=False, wait=True)

    def shows(self) -> str | None:
        try:
            identity, mark = json.loads(self._note.read_text())
            return str(mark) if identity == self._identity() and not self._log.exists() else None
        except (FileNotFoundError, ValueError):
            return None

    def show(self, snapshot: Snapshot, release: Release, mark: str) -> None:
        aside = self.path.with_name(f"{self.path.name}.new")
        aside.unlink(missing_ok=True)
        # Made elsewhere, as DuckDB cannot write a database below a folder with `?` in its name.
        with tempfile.TemporaryDirectory(prefix="backfill-target-") as folder:
            with self.ws.connect(Path(folder, self.name)) as db:
                earlier = self._attach_earlier(db, Path(folder, "earlier"))
                db.execute("BEGIN")
                views.create(db, self.ws.store, snapshot.tables, self.ws.settings.publish.native)
                ops.create(self.ws, db, release, as_live=True, earlier=earlier)
                ops.create_quarantine(self.ws, db, snapshot.recipe)
                db.execute("COMMIT; CHECKPOINT")
            shutil.copyfile(Path(folder, self.name), aside)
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

    def _attach_earlier(self, db: sql.Connection, copy: Path) -> int:
        """Attach a copy of the present file, which locks no reader out. Returns its release, or 0 if it is no help."""
        import duckdb

        if self.ws.settings.publish.native:  # too large to copy
            return 0
        with suppress(OSError, duckdb.Error):
            shutil.copyfile(self.path, copy)
            if self.shows():  # so no one has written to it, even during the copy
                db.execute(f"ATTACH {sql.literal(copy)} AS {ops.EARLIER} (READ_ONLY)")
                moment = "strftime(published_at AT TIME ZONE 'UTC', '%xT%X.%f+00:00')"
                live = f"SELECT release, {moment} FROM {ops.EARLIER}.ops.releases WHERE is_live"
                [(number, published_at)] = db.execute(live).fetchall()
                # A ledger that was restored from a backup gives its numbers out again.
                if releases.was_published(self.ws.ledger, number, published_at):
                    return int(number)
        return 0

    def _identity(self) -> list[object]:
        """Views name their files by absolute path, so the file is stale once it or the store has moved."""
        status = self.path.stat()
        form = digest(self.ws.settings.publish.native, ops.COLUMNS)
        return [str(self.ws.store.root), status.st_size, status.st_mtime_ns, form]


def catch_up(ws: Workspace) -> list[str]:
    """Bring every target up to the ledger. Returns a note for each that could not be reached."""
    notes = []
    for target, snapshot in () if ws.is_scratch else _targets(ws):
        try:
            if target.shows() != _mark(ws):
                with target.locked():
                    mark, live = _mark(ws), ws.release()
                    if target.shows() != mark:
                        target.show(snapshot(live), live, mark)
        except BackfillError as error:
            notes.append(f"{target.name} is behind: {error} Any command tries again.")
    return notes


def behind(ws: Workspace) -> list[str]:
    """The names of the targets that do not show the ledger's present state, or cannot say."""
    mark, names = _mark(ws), []
    for target, _ in _targets(ws):
        with suppress(BackfillError):
            if target.shows() == mark:
                continue
        names.append(target.name)
    return names


def keep_warehouse_here(ws: Workspace) -> None:
    """Have this machine keep `warehouse.duckdb` up to date from now on, though the store is in a bucket."""
    (ws.folder / _KEEP).touch()


def _targets(ws: Workspace) -> list[tuple[Target, Callable[[Release], Snapshot]]]:
    if not ws.ledger.head()[0]:
        return []
    team = ws.settings.team
    pairs: list[tuple[Target, Target]] = []  # one for the live release, and one for the canary
    if team.publish_url_env:
        from backfill_assets.release.postgres import PostgresTarget

        pairs.append((PostgresTarget(ws, team.publish_url_env), PostgresTarget(ws, team.publish_url_env, "canary_")))
    # The file needs a copy of the whole release, which a worker or a laptop should not fetch unasked.
    if not team.store_url_env or ws.warehouse.exists() or (ws.folder / _KEEP).exists():
        pairs.insert(0, (DuckDBFile(ws, ws.warehouse), DuckDBFile(ws, ws.warehouse.with_name("canary.duckdb"))))
    shown: list[tuple[Target, Callable[[Release], Snapshot]]] = [
        (target, lambda live: live.snapshot) for target, _ in pairs
    ]
    if any(consumer.canary for consumer in ws.settings.consumers.values()) or events.log(ws.ledger, ["canary"]):
        shown += [(target, lambda live: _canary(ws, live)) for _, target in pairs]
    return shown


def _canary(ws: Workspace, live: Release) -> Snapshot:
    """The candidate last sent to the canary, while it is held. At other times, the live release."""
    sent = events.log(ws.ledger, ["canary"])
    backfill = backfills.get(ws.ledger, sent[-1].backfill or 0) if sent else None
    if backfill and backfill.state == "held" and backfill.change:
        return releases.snapshot_of(ws.ledger, backfill.change)
    return live.snapshot


def _mark(ws: Workspace) -> str:
    """Changes whenever readers should see something else."""
    return f"{ws.ledger.head()[0]}.{events.last_id(ws.ledger)}.{backfills.checksum(ws.ledger)}"
