"""Reading a table's files through PyIceberg, and refusing what it would not read as it was written."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.expressions import AlwaysTrue
from pyiceberg.io.pyarrow import ArrowScan, schema_to_pyarrow
from pyiceberg.manifest import FileFormat
from pyiceberg.schema import Schema
from pyiceberg.table import DataScan, FileScanTask, Table

from backfill_assets.errors import BackfillError


def live_files(table: Table) -> list[FileScanTask]:
    """The current snapshot's data files, each with the delete files that apply to it."""
    try:  # Given no catalog, the scan reads the manifests itself. A server's plan has no bounds.
        return list(DataScan(table.metadata, table.io).plan_files())
    except ValueError as error:
        if "equality deletes" not in str(error):
            raise
        raise BackfillError(
            "the table has equality deletes, which PyIceberg cannot apply. Compact it until it has none"
        ) from None


def read(table: Table, schema: Schema, task: FileScanTask) -> Iterator[pa.RecordBatch]:
    """One file's live rows. Given more files at once, PyIceberg would hold them all in memory."""
    if task.file.file_format not in {FileFormat.PARQUET, FileFormat.ORC}:
        raise BackfillError(
            f"the table has {task.file.file_format.name.title()} data files, which PyIceberg cannot read. "
            "Rewrite them as Parquet"
        )
    _refuse_lost_nulls(table, schema, task)
    return ArrowScan(table.metadata, table.io, schema, AlwaysTrue()).to_record_batches([task])


def _refuse_lost_nulls(table: Table, schema: Schema, task: FileScanTask) -> None:
    """PyIceberg reads a null list or map of structs as an empty one, so look at the file itself."""
    for field in schema.fields:
        if not _collections(pa.nulls(0, schema_to_pyarrow(field.field_type))):
            continue
        if task.file.file_format == FileFormat.PARQUET and not _has_lost_nulls(table, task, field.field_id):
            continue
        raise BackfillError(
            f"{field.name} has a list or map of structs that may be null, which PyIceberg would read as empty. "
            "Remove the column from `columns`, or store empty ones in Parquet"
        )


def _has_lost_nulls(table: Table, task: FileScanTask, field_id: int) -> bool:
    mapped = {name for field in table.name_mapping() or () if field.field_id == field_id for name in field.names}
    with table.io.new_input(task.file.file_path).open() as stream, pq.ParquetFile(stream) as file:
        ids = {field.name: (field.metadata or {}).get(b"PARQUET:field_id") for field in file.schema_arrow}
        names = [name for name, id in ids.items() if (int(id) == field_id if id else name in mapped)]
        columns = (column for rows in file.iter_batches(columns=names) for column in rows.columns)
        return any(found.null_count for column in columns for found in _collections(column))


def _collections(values: pa.Array) -> list[pa.Array]:
    """The lists and maps of structs in a column, at any depth."""
    if pa.types.is_struct(values.type):
        return [found for field in values.drop_null().flatten() for found in _collections(field)]
    if not pa.types.is_nested(values.type):
        return []
    items = values.items if pa.types.is_map(values.type) else values.flatten()
    return [*([values] if pa.types.is_struct(items.type) else []), *_collections(items)]
