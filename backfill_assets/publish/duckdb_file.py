"""Publishing to `warehouse.duckdb`."""

import json
import shutil
from contextlib import AbstractContextManager, suppress
from datetime import date
from pathlib import Path

from backfill_assets import sql
from backfill_assets.core.releases import Snapshot
from backfill_assets.core.values import digest
from backfill_assets.core.versions import Tables, Versions
from backfill_assets.ledger import locks, releases
from backfill_assets.ledger.database import Ledger
from backfill_assets.ledger.releases import StoredRelease
from backfill_assets.project.loader import Project
from backfill_assets.publish import ops
from backfill_assets.publish.compaction import MANY_FILES, CompactedFiles, as_compacted, can_be_compacted
from backfill_assets.store import orphans, views
from backfill_assets.store.engine import QueryEngine
from backfill_assets.store.files import sync
from backfill_assets.store.temporary import temporary_folder

_TINY_TABLE = 20_000
"""In rows."""


class DuckDBFile:
    """A small read-only file of views, written aside and renamed into place. Readers keep the one they have open."""

    def __init__(self, project: Project, ledger: Ledger, engine: QueryEngine, path: Path) -> None:
        self.path, self.name = path, path.name
        self._ledger, self._engine, self._native = ledger, engine, project.settings.publish.native
        self._lock = project.state_folder / "locks" / "targets"
        self._note = project.state_folder / f"{path.name}.json"
        self._log = path.with_name(f"{path.name}.wal")
        self._compacted = CompactedFiles(engine, project.state_folder)

    def locked(self) -> AbstractContextManager[object]:
        return locks.file_lock(self._lock, shared=False, wait=True)

    def shows(self) -> str | None:
        try:
            identity, mark = json.loads(self._note.read_text())
            return str(mark) if identity == self._identity() and not self._log.exists() else None
        except (FileNotFoundError, ValueError):
            return None

    def show(self, snapshot: Snapshot, release: StoredRelease, mark: str) -> None:
        aside = self.path.with_name(f"{self.path.name}.new")
        aside.unlink(missing_ok=True)
        # Made elsewhere, as DuckDB cannot write a database below a folder with `?` in its name.
        with temporary_folder("target") as folder:
            with self._engine.connect(Path(folder, self.name)) as db:
                earlier = self._attach_earlier(db, Path(folder, "earlier"))
                db.execute("BEGIN")
                index = self._compacted.by_table()
                tables = {name: as_compacted(table, index.get(name, {})) for name, table in snapshot.named.items()}
                native = {*self._native, *(name for name, table in snapshot.named.items() if _is_scattered(table))}
                views.create(db, self._compacted.store if index else self._engine.store, tables, native)
                ops.create(self._ledger, db, release, snapshot.recipe, as_live=True, earlier=earlier)
                ops.create_quarantine(self._ledger, self._engine.store, db, snapshot.recipe)
                orphans.create(db, self._engine.store, snapshot)
                db.execute("COMMIT; CHECKPOINT")
            shutil.copyfile(Path(folder, self.name), aside)
        aside.chmod(0o444)
        sync(aside)
        self._log.unlink(missing_ok=True)  # left by a reader who opened it for writing; it would lock everyone out
        self._compacted.note_last_use(self.path)
        aside.replace(self.path)
        sync(self.path.parent)
        self._note.write_text(json.dumps([self._identity(), mark]))

    def was_written_here(self) -> bool:
        """False before the first release, and after the project has moved."""
        try:
            return bool(json.loads(self._note.read_text())[0][0] == str(self._engine.store.root))
        except (FileNotFoundError, ValueError):
            return False

    def forget(self) -> None:
        """Have the file written again from the store, whatever it seems to show."""
        with self.locked():
            self._note.unlink(missing_ok=True)
            self._compacted.remove()

    def compact(self, tables: Tables, before: date) -> None:
        """Make the views faster from the next `show` on. Days from `before` are likely to be replaced, and are left."""
        with self.locked():
            for name, table in tables.items():
                if name not in self._native:
                    self._compacted.add(name, table, before)

    def _attach_earlier(self, db: sql.Connection, copy: Path) -> int:
        """Attach a copy of the present file, which locks no reader out. Returns its release, or 0 if it is no help."""
        import duckdb

        if self._native:  # too large to copy
            return 0
        with suppress(OSError, duckdb.Error):
            shutil.copyfile(self.path, copy)
            if self.shows():  # so no one has written to it, even during the copy
                db.execute(f"ATTACH {sql.literal(copy)} AS {ops.EARLIER} (READ_ONLY)")
                moment = "strftime(published_at AT TIME ZONE 'UTC', '%xT%X.%f+00:00')"
                live = f"SELECT release, {moment} FROM {ops.EARLIER}.ops.releases WHERE is_live"
                [(number, published_at)] = db.execute(live).fetchall()
                # A ledger that was restored from a backup gives its numbers out again.
                if releases.was_published(self._ledger, number, published_at):
                    return int(number)
        return 0

    def _identity(self) -> list[object]:
        """Views name their files by absolute path, so the file is stale once it or the store has moved."""
        status = self.path.stat()
        form = digest(self._native, ops.COLUMNS, *self._compacted.names())
        return [str(self._engine.store.root), status.st_size, status.st_mtime_ns, form]


def _is_scattered(table: Versions) -> bool:
    """Whether a table is so small, and in so many files, that opening them would be most of any query."""
    if not can_be_compacted(table) or sum(version.rows for version in table.values()) > _TINY_TABLE:
        return False
    return len({name for version in table.values() for name in version.detail.get("files", ())}) >= MANY_FILES
