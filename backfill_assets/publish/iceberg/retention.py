"""Letting go of old releases: first of their tags and snapshots, and later of the files that only they had."""

import gzip
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime

from pyarrow.fs import FileInfo, FileSelector, FileSystem
from pyiceberg.io.pyarrow import PyArrowFileIO
from pyiceberg.table import Table, update
from pyiceberg.table.update import TableUpdate

from backfill_assets.errors import BackfillError

LEDGER = "backfill.ledger"
"""A property of a table: the identity of the ledger that made it."""
_TAG = re.compile(r"release-(\d+)")


def tag(release: int) -> str:
    return f"release-{release}"


def releases_in(table: Table) -> set[int]:
    return {int(match[1]) for name in table.refs() if (match := _TAG.fullmatch(name))}


def to_expire(table: Table, kept: range, before: datetime) -> list[TableUpdate]:
    """Remove the tags of releases that are not `kept`, and the old snapshots that no tag or branch then names."""
    ended = {tag(number) for number in releases_in(table) if number not in kept}
    named = {ref.snapshot_id for name, ref in table.refs().items() if name not in ended}
    old = {snapshot.snapshot_id for snapshot in table.snapshots() if snapshot.timestamp_ms < before.timestamp() * 1000}
    return _to_remove(ended, old - named)


def to_erase(table: Table) -> list[TableUpdate]:
    """Remove every snapshot but the current one, whoever made or tagged it."""
    others = {snapshot.snapshot_id for snapshot in table.snapshots()} - {table.metadata.current_snapshot_id}
    return _to_remove({name for name, ref in table.refs().items() if ref.snapshot_id in others}, others)


def unused_files(table: Table) -> dict[str, int]:
    """The location and size of each file that no snapshot has, such as what a crash left."""
    listed = {location: file for folder in ("data", "metadata") for location, file in _listing(table, folder)}
    if theirs := foreign_metadata(table):
        raise BackfillError(
            f"{theirs} is of a table that this project did not make, so nothing is removed from the folder of "
            f"{'.'.join(table.name())}. Move that table's files elsewhere."
        )
    table.refresh()  # after the listing, so that a commit meanwhile keeps its files
    log, used = table.metadata.metadata_log, _used(table)
    # A later one may be of a commit that is under way.
    oldest = (log[0].timestamp_ms if log else 0) / 1000
    return {
        location: file.size
        for location, file in listed.items()
        if location not in used and (not location.endswith(".json") or file.mtime.timestamp() < oldest)
    }


def foreign_metadata(table: Table) -> str | None:
    """A file that shows another's table to be in this one's folder, as one that was renamed from this name is."""
    own = {table.metadata_location, *(entry.metadata_file for entry in table.metadata.metadata_log)}
    for location, _ in _listing(table, "metadata"):
        if ".metadata.json" in location and location not in own:
            with table.io.new_input(location).open() as stream, suppress(ValueError):  # A crash may leave half a file.
                text = stream.read()
                metadata = json.loads(gzip.decompress(text) if text.startswith(b"\x1f\x8b") else text)
                is_this = metadata.get("table-uuid") == str(table.metadata.table_uuid)
                if not is_this and metadata.get("properties", {}).get(LEDGER) != table.properties[LEDGER]:
                    return location
    return None


def remove_unused_files(table: Table) -> dict[str, int]:
    for location in (unused := unused_files(table)):
        table.io.delete(location)
    return unused


def remove_folder(table: Table) -> None:
    files, path = _files(table)
    for folder in ("data", "metadata"):
        files.delete_dir_contents(f"{path}/{folder}", missing_dir_ok=True)


def _to_remove(refs: set[str], snapshots: set[int]) -> list[TableUpdate]:
    """One snapshot to an update: older REST catalogs take no more."""
    return [
        *(update.RemoveSnapshotRefUpdate(ref_name=name) for name in sorted(refs)),
        *(update.RemoveSnapshotsUpdate(snapshot_ids=[id]) for id in sorted(snapshots)),
    ]


def _used(table: Table) -> set[str]:
    metadata, io = table.metadata, table.io
    manifests = {manifest.manifest_path: manifest for own in metadata.snapshots for manifest in own.manifests(io)}
    return {
        table.metadata_location,
        *(entry.metadata_file for entry in metadata.metadata_log),
        *(file.statistics_path for file in (*metadata.statistics, *metadata.partition_statistics)),
        *(snapshot.manifest_list for snapshot in metadata.snapshots),
        *manifests,
        *(entry.data_file.file_path for manifest in manifests.values() for entry in manifest.fetch_manifest_entry(io)),
    }


def _listing(table: Table, folder: str) -> Iterator[tuple[str, FileInfo]]:
    files, path = _files(table)
    for file in files.get_file_info(FileSelector(f"{path}/{folder}", allow_not_found=True, recursive=True)):
        if file.is_file:
            yield table.location() + file.path.removeprefix(path), file


def _files(table: Table) -> tuple[FileSystem, str]:
    """Iceberg's own file interface cannot list a folder."""
    scheme, host, path = PyArrowFileIO.parse_location(table.location())
    return PyArrowFileIO(table.io.properties).fs_by_scheme(scheme, host), path
