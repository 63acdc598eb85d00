"""Iceberg as a publish target. Its other modules are imported late, so that a missing extra only leaves it behind."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import date
from typing import TYPE_CHECKING

from backfill_assets.core.releases import Snapshot
from backfill_assets.core.values import digest
from backfill_assets.errors import BackfillError, UsageError, suggest
from backfill_assets.ledger import events
from backfill_assets.ledger.database import Ledger
from backfill_assets.ledger.releases import StoredRelease
from backfill_assets.project.iceberg import IcebergPublish
from backfill_assets.project.loader import Project
from backfill_assets.project.team import is_chosen
from backfill_assets.publish.former_names import with_former_names
from backfill_assets.store.engine import QueryEngine
from backfill_assets.store.iceberg import open_catalog, require_iceberg

if TYPE_CHECKING:
    from backfill_assets.publish.iceberg.releases import Publisher
    from backfill_assets.publish.iceberg.tables import Tables


def mistakes_in(project: Project) -> Iterator[str]:
    """What would keep a release out of Iceberg, as far as the project's files tell. No catalog is asked."""
    if not (settings := project.settings.publish.iceberg):
        return
    tables = [*project.logic, *project.settings.former_names]
    faults = [_fault_in_name(table) for table in tables if is_chosen(table, settings.tables)]
    faults += [
        f"`tables` has {pattern}, which is no table. {suggest(pattern, tables)}"
        for pattern in settings.tables
        if not any(is_chosen(table, (pattern,)) for table in tables)
    ]
    try:
        require_iceberg()
        settings.folder(project.root)
    except UsageError as error:
        faults.append(str(error))
    for fault in filter(None, faults):
        yield str(project.document.error(["publish", "iceberg"], f"{fault.rstrip('.')}."))


def _fault_in_name(table: str) -> str | None:
    if re.fullmatch(r"[\w -]+\.[\w -]+", table):
        return None
    return f"the name {table} cannot be part of a file's URL. Rename it, or leave it out of `publish.iceberg.tables`"


class IcebergTarget:
    name = "Iceberg"

    def __init__(
        self, project: Project, ledger: Ledger, engine: QueryEngine, settings: IcebergPublish, today: date
    ) -> None:
        self._project, self._ledger, self._engine = project, ledger, engine
        self._settings, self._today = settings, today
        self._choice = digest(settings.tables, settings.keep_days)

    def locked(self) -> AbstractContextManager[object]:
        return self._ledger.lock("iceberg")

    def shows(self) -> str | None:
        with self._tables() as tables:
            note = tables.note
            mark, _, choice = note.mark.partition(" ")
            is_done = choice == self._choice and note.erasure == events.last_id(self._ledger, "erased")
            return mark if is_done and tables.are_as_noted() else None

    def show(self, snapshot: Snapshot, release: StoredRelease, mark: str) -> None:
        with self._publisher() as publisher:
            for fault in filter(None, map(_fault_in_name, self._settings.chosen(snapshot))):
                raise BackfillError(f"{fault}.")
            publisher.publish(snapshot, release, f"{mark} {self._choice}")

    def damaged(self) -> tuple[int, dict[str, str]]:
        """The release that it shows, and what is wrong with each table that does not have that release's rows."""
        with self.locked(), self._publisher() as publisher:
            return publisher.tables.note.release, publisher.damaged()

    def write_anew(self, names: list[str]) -> None:
        """Have the next publish use none of these tables' files."""
        with self.locked(), self._tables() as tables:
            tables.distrust(names)

    def free_files(self, *, apply: bool) -> dict[str, int]:
        """The files that no snapshot has, with their sizes. With `apply` they are removed."""
        with self.locked(), self._tables() as tables:
            from backfill_assets.publish.iceberg import retention

            find = retention.remove_unused_files if apply else retention.unused_files
            return {location: size for table in tables.made().values() for location, size in find(table).items()}

    @contextmanager
    def _tables(self) -> Iterator["Tables"]:
        folder = self._settings.folder(self._project.root)
        with open_catalog(self._project, self._settings, create=True) as catalog:
            from backfill_assets.publish.iceberg.tables import Tables

            yield Tables(catalog, self._ledger.identity(), folder)

    @contextmanager
    def _publisher(self) -> Iterator["Publisher"]:
        with self._tables() as tables, self._engine.connect() as db:
            from backfill_assets.publish.iceberg.releases import Publisher

            yield Publisher(tables, self._settings, self._ledger, self._engine.store, db, self._as_shown)

    def _as_shown(self, release: StoredRelease) -> Snapshot:
        return with_former_names(self._project, self._ledger, self._today, release.snapshot, release.number)
