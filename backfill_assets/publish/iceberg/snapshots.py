"""Staging a table's snapshot: it is added and tagged, while plain readers keep the table's rows and columns.

PyIceberg's own writes always build on the current snapshot and schema, so this puts the manifests together itself.
"""

import secrets
from collections.abc import Iterator
from dataclasses import dataclass, field
from uuid import UUID, uuid4

from pyiceberg.manifest import (
    DataFile,
    ManifestEntry,
    ManifestEntryStatus,
    ManifestFile,
    write_manifest,
    write_manifest_list,
)
from pyiceberg.partitioning import PARTITION_FIELD_ID_START, PartitionField, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table import Table, update
from pyiceberg.table.refs import SnapshotRefType
from pyiceberg.table.snapshots import (
    Operation,
    Snapshot,
    SnapshotSummaryCollector,
    Summary,
    update_snapshot_summaries,
)
from pyiceberg.table.update import TableUpdate
from pyiceberg.transforms import IdentityTransform

from backfill_assets import sql
from backfill_assets.core.values import digest
from backfill_assets.publish.iceberg import catalogs, columns, data_files
from backfill_assets.publish.iceberg.contents import Contents

GENERATION = "backfill.generation"
"""A property of a table. A repair changes it, and no file from before that is used again."""
_CONTENTS, _SPEC = "backfill.contents", "backfill.spec-id"


def stage(db: sql.Connection, table: Table, contents: Contents, tag: str | None, parent_tag: str) -> Snapshot:
    """Tag a snapshot that has these contents. One that exists will do: so a rollback, or a retry, writes nothing."""
    own = [snapshot for snapshot in table.snapshots() if _noted(snapshot, GENERATION) == table.properties[GENERATION]]
    wanted, updates = digest(contents.months), list[TableUpdate]()
    if not (snapshot := next((found for found in reversed(own) if _noted(found, _CONTENTS) == wanted), None)):
        tagged = table.snapshot_by_name(parent_tag)
        parent = tagged if tagged in own else next(reversed(own), None)
        snapshot = _Draft(db, table, contents, parent, updates).write(wanted)
        updates.append(update.AddSnapshotUpdate(snapshot=snapshot))
    if tag and table.snapshot_by_name(tag) != snapshot:
        updates.append(_ref(tag, SnapshotRefType.TAG, snapshot))
    catalogs.commit(table, updates)
    return snapshot


def to_show(table: Table, snapshot: Snapshot) -> list[TableUpdate]:
    """What makes a staged snapshot the one that plain readers get."""
    if state_of(table) == state_with(snapshot):
        return []
    return [
        update.SetCurrentSchemaUpdate(schema_id=snapshot.schema_id),
        update.SetDefaultSpecUpdate(spec_id=int(_noted(snapshot, _SPEC) or 0)),
        _ref("main", SnapshotRefType.BRANCH, snapshot),
    ]


def state_of(table: Table) -> list[int | None]:
    """What decides which rows and columns a plain reader gets."""
    return [table.metadata.current_snapshot_id, table.metadata.current_schema_id]


def state_with(snapshot: Snapshot) -> list[int | None]:
    return [snapshot.snapshot_id, snapshot.schema_id]


def schema_of(table: Table, snapshot: Snapshot | None) -> Schema:
    return table.schemas()[snapshot.schema_id] if snapshot and snapshot.schema_id is not None else table.schema()


def by_day(schema: Schema, column: str | None, field_id: int = PARTITION_FIELD_ID_START) -> list[PartitionField]:
    if not column:
        return []
    return [PartitionField(schema.find_field(column).field_id, field_id, IdentityTransform(), column)]


@dataclass
class _Draft:
    """A new snapshot. It builds on the last of ours, and so leaves out what someone else has written since."""

    db: sql.Connection
    table: Table
    contents: Contents
    parent: Snapshot | None
    updates: list[TableUpdate]
    """It adds those for a new schema or partitioning."""
    removed: list[ManifestEntry] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.id = self.table.metadata.new_snapshot_id()
        self.schema = self._schema()
        self.spec = self._spec()
        self.changes = SnapshotSummaryCollector()

    def write(self, wanted: str) -> Snapshot:
        table, parent_id = self.table, self.parent.snapshot_id if self.parent else None
        manifests, number = list(self._manifests()), table.metadata.next_sequence_number()
        location = f"{table.location()}/metadata/snap-{self.id}-0-{uuid4()}.avro"
        with write_manifest_list(2, table.io.new_output(location), self.id, parent_id, number, "deflate") as writer:
            writer.add_manifests(manifests)
        noted = {_CONTENTS: wanted, _SPEC: str(self.spec.spec_id), GENERATION: table.properties[GENERATION]}
        summary = Summary(Operation.OVERWRITE if self.removed else Operation.APPEND, **self.changes.build(), **noted)
        return Snapshot(
            snapshot_id=self.id,
            parent_snapshot_id=parent_id,
            sequence_number=number,
            manifest_list=location,
            schema_id=self.schema.schema_id,
            summary=update_snapshot_summaries(summary, self.parent.summary if self.parent else None),
        )

    def _schema(self) -> Schema:
        earlier = schema_of(self.table, self.parent)
        schema = columns.schema_for(self.contents.columns, earlier, self.table.metadata.last_column_id)
        known = self.table.schemas()
        if same := [other for other in known.values() if other.fields == schema.fields]:
            return same[0]
        schema = Schema(*schema.fields, schema_id=max(known) + 1)
        self.updates.append(update.AddSchemaUpdate(schema=schema))
        return schema

    def _spec(self) -> PartitionSpec:
        metadata, known = self.table.metadata, self.table.specs()
        last_id = max(metadata.last_partition_id or 0, PARTITION_FIELD_ID_START - 1)
        spec = PartitionSpec(*by_day(self.schema, self.contents.day_column, last_id + 1), spec_id=max(known) + 1)
        if same := [other for other in known.values() if other.compatible_with(spec)]:
            return same[0]
        # A catalog checks a new partitioning against the current schema, which is put back in the same commit.
        self.updates += [
            update.SetCurrentSchemaUpdate(schema_id=self.schema.schema_id),
            update.AddPartitionSpecUpdate(spec=spec),
            update.SetCurrentSchemaUpdate(schema_id=metadata.current_schema_id),
        ]
        return spec

    def _manifests(self) -> Iterator[ManifestFile]:
        io = self.table.io
        earlier = {_name(manifest): manifest for manifest in (self.parent.manifests(io) if self.parent else ())}
        names = {digest(month, stamp): month for month, stamp in self.contents.months.items()}
        replaced = (manifest for name, manifest in earlier.items() if name not in names)
        spare = [entry for manifest in replaced for entry in manifest.fetch_manifest_entry(io)]
        needed: set[str] = set()
        for name, month in names.items():
            if name in earlier:
                yield earlier[name]
                continue
            days = self.contents.days(month)
            stamps = set(days.values())
            kept = [entry for entry in spare if data_files.stamp_of(entry.data_file) in stamps]
            needed |= stamps
            lacking = stamps - {data_files.stamp_of(entry.data_file) for entry in kept}
            days = {day: stamp for day, stamp in days.items() if stamp in lacking}
            added = data_files.write(self.db, self.table, self.schema, self.spec, self.contents, days) if days else ()
            yield from self._month(name, kept, list(added))
        self.removed = [entry for entry in spare if data_files.stamp_of(entry.data_file) not in needed]
        yield from self._removals()

    def _month(self, name: str, kept: list[ManifestEntry], added: list[DataFile]) -> Iterator[ManifestFile]:
        if not (kept or added):
            return
        output = self.table.io.new_output(self._location(name))
        with write_manifest(2, self.spec, self.schema, output, self.id, "deflate") as writer:
            for entry in kept:
                writer.existing(entry)
            for file in added:
                writer.add(ManifestEntry.from_args(status=ManifestEntryStatus.ADDED, data_file=file))
                self.changes.add_file(file, self.schema, self.spec)
        yield writer.to_manifest_file()

    def _removals(self) -> Iterator[ManifestFile]:
        """For readers that follow a table's changes."""
        if not self.removed:
            return
        schema, spec = schema_of(self.table, self.parent), self.table.specs()[self.removed[0].data_file.spec_id]
        output = self.table.io.new_output(self._location(digest("removed")))
        with write_manifest(2, spec, schema, output, self.id, "deflate") as writer:
            for entry in self.removed:
                self.changes.remove_file(entry.data_file, schema, spec)
                entry.data_file = data_files.without_values(entry.data_file)
                writer.delete(entry)
        yield writer.to_manifest_file()

    def _location(self, name: str) -> str:
        """Some catalogs accept only the usual form of a manifest's name, so its digest is the first half of a UUID."""
        return f"{self.table.location()}/metadata/{UUID(name + secrets.token_hex(8))}-m0.avro"


def _name(manifest: ManifestFile) -> str:
    return manifest.manifest_path.rpartition("/")[2].replace("-", "")[:16]


def _noted(snapshot: Snapshot, name: str) -> str | None:
    return snapshot.summary[name] if snapshot.summary else None


def _ref(name: str, kind: SnapshotRefType, snapshot: Snapshot) -> TableUpdate:
    return update.SetSnapshotRefUpdate(ref_name=name, type=kind, snapshot_id=snapshot.snapshot_id)
