"""The tables that this project has made in a catalog, and the note of what they show."""

import secrets
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from duckdb.sqltypes import DATE
from pyiceberg.catalog import Catalog
from pyiceberg.exceptions import NoSuchNamespaceError, NoSuchTableError
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.table import Table, update
from pyiceberg.table.update import TableUpdate

from backfill_assets.core.values import Value
from backfill_assets.errors import BackfillError
from backfill_assets.publish.iceberg import catalogs, columns, retention, snapshots
from backfill_assets.publish.iceberg.contents import Contents, Nothing

POINTER = "ops.releases"
"""Its live row tells readers which tag to read. It moves last, and carries the note."""
_NOTE = "backfill.shown"


class NotOurs(BackfillError):
    """A table of that name is there, and this project's ledger did not make it."""


class Note(Value):
    mark: str = ""
    release: int = 0
    published_at: str = ""
    first_release: int = 0
    """Tags before it are not kept."""
    erasure: int = 0
    """The last that has been carried out here."""
    tables: dict[str, list[int | None]] = {}
    """Each with its `snapshots.state_of`. One is listed before it is made, so that none is ever forgotten."""
    dropped: tuple[str, ...] = ()
    """Those that the release lacks. They stay for the sake of earlier ones."""


class Tables:
    def __init__(self, catalog: Catalog, ledger: str, folder: Path | None) -> None:
        """`ledger` is its identity, and `folder` is where an embedded catalog is."""
        self.catalog, self._ledger, self._folder = catalog, ledger, folder
        self._loaded: dict[str, Table | None] = {}

    def get(self, name: str) -> Table | None:
        if name not in self._loaded:
            self._loaded[name] = None
            with suppress(NoSuchTableError, NoSuchNamespaceError):
                self._loaded[name] = self._checked(name, self.catalog.load_table(name))
        return self._loaded[name]

    def get_or_create(self, name: str, contents: Contents) -> Table:
        table = self.get(name) or self._create(name, contents)
        if not table.snapshots():
            self._keep_apart(table)
        return table

    def _keep_apart(self, table: Table) -> None:
        """A catalog picks a folder by the table's name, and may pick one that another's table is in."""
        try:
            is_shared = bool(retention.foreign_metadata(table))
        except (OSError, ValueError):
            return  # Nothing is ever removed from a folder that cannot be listed.
        if is_shared:
            left = table.metadata_location
            catalogs.commit(table, [update.SetLocationUpdate(location=f"{table.location()}-{self._ledger}")])
            table.io.delete(left)

    def _create(self, name: str, contents: Contents) -> Table:
        schema = columns.schema_for(contents.columns)
        self.catalog.create_namespace_if_not_exists(name.partition(".")[0])
        table = self._loaded[name] = self.catalog.create_table(
            name,
            schema,
            partition_spec=PartitionSpec(*snapshots.by_day(schema, contents.day_column)),
            properties={
                "format-version": "2",
                "write.metadata.previous-versions-max": "10",
                retention.LEDGER: self._ledger,
                snapshots.GENERATION: secrets.token_hex(4),
            },
        )
        return table

    def made(self) -> dict[str, Table]:
        """Without any that someone has dropped, or replaced with their own."""
        made = {}
        for name in self.note.tables:
            with suppress(NotOurs):
                if table := self.get(name):
                    made[name] = table
        return made

    def untag(self, release: int) -> None:
        tag = retention.tag(release)
        for table in self.made().values():
            catalogs.commit(table, [update.RemoveSnapshotRefUpdate(ref_name=tag)] if tag in table.refs() else [])

    def recover_folders(self, published: Collection[str]) -> None:
        """A table that is no longer published, and that someone has dropped, leaves files that no erasure would find.

        It is made again with no tag, and so the next publish drops it with all that is in its folder.
        """
        for name in self.note.tables:
            if name not in published:
                with suppress(NotOurs):
                    self.get_or_create(name, Nothing({"day": DATE}, None))

    def drop(self, name: str) -> None:
        """It is empty, and so is its folder of all but metadata, which a crash may leave."""
        if table := self.get(name):
            self.catalog.drop_table(name)
            retention.remove_folder(table)
        self._loaded[name] = None

    def distrust(self, names: Iterable[str]) -> None:
        for table in filter(None, map(self.get, names)):
            catalogs.commit(table, [update.SetPropertiesUpdate(updates={snapshots.GENERATION: secrets.token_hex(4)})])
            self.write_note(self.note.but(mark=""))

    @property
    def note(self) -> Note:
        pointer = self.get(POINTER)
        return Note.model_validate_json(pointer.properties.get(_NOTE, "{}")) if pointer else Note()

    def to_note(self, note: Note) -> TableUpdate:
        return update.SetPropertiesUpdate(updates={_NOTE: note.model_dump_json()})

    def write_note(self, note: Note) -> None:
        if note != self.note and (pointer := self.get(POINTER)):
            catalogs.commit(pointer, [self.to_note(note)])

    def are_as_noted(self) -> bool:
        """Whether no one else has written to a table, dropped it, or moved the live release's tag."""
        note, made = self.note, self.made()
        tag = retention.tag(note.release)
        return note.tables == {name: snapshots.state_of(table) for name, table in made.items()} and all(
            name in note.dropped or table.snapshot_by_name(tag) == table.current_snapshot()
            for name, table in made.items()
        )

    def _checked(self, name: str, table: Table) -> Table:
        if table.properties.get(retention.LEDGER) != self._ledger:
            del self._loaded[name]
            raise NotOurs(
                f"it has a {name} that this project's ledger did not make, and nothing is overwritten. "
                "Publish to another catalog, rename that table, or leave it out of `publish.iceberg.tables`."
            )
        if self._folder and not table.location().startswith(f"file://{self._folder}/"):
            raise BackfillError(
                f"{self._folder} was copied from elsewhere, and Iceberg names its files by their whole path. "
                "Remove that folder, and the live release is published to it anew."
            )
        return table
