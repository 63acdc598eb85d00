"""Writing a table's days as Iceberg's data files. DuckDB writes them, so that `memory_limit` holds."""

import secrets
import shutil
from collections.abc import Iterator, Mapping
from datetime import date
from pathlib import Path
from typing import Any, cast

from pyiceberg import types
from pyiceberg.conversions import to_bytes
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table import Table
from pyiceberg.typedef import Record
from pyiceberg.utils.datetime import date_to_days
from pyiceberg.utils.truncate import truncate_upper_bound_text_string

from backfill_assets import sql
from backfill_assets.core.days import UNPARTITIONED
from backfill_assets.publish.iceberg import columns
from backfill_assets.publish.iceberg.contents import Contents
from backfill_assets.store.temporary import temporary_folder

_BOUND_LENGTH = 16
_AS_BOUND: dict[type, str] = {
    types.IntegerType: "{}",
    types.LongType: "{}",
    types.DecimalType: "{}",
    types.StringType: "{}",
    types.DateType: "{} - DATE '1970-01-01'",
    types.TimestampType: "epoch_us({})",
    types.TimestamptzType: "epoch_us({})",
}
"""The types whose least and greatest values are noted, for readers to skip files by."""


def stamp_of(file: DataFile) -> str:
    return file.file_path.rpartition("/")[2].partition("-")[0]


def write(
    db: sql.Connection, table: Table, schema: Schema, spec: PartitionSpec, contents: Contents, days: Mapping[date, str]
) -> Iterator[DataFile]:
    """`days` has the stamp of each day to write."""
    values = columns.values(schema)
    partition = sql.name(contents.day_column) if contents.day_column else sql.literal(UNPARTITIONED)
    with temporary_folder("iceberg") as folder:
        db.execute(f"""
            COPY (SELECT {values}, {partition} AS _piece FROM ({contents.query(days)})) TO {sql.literal(folder)}
            (FORMAT parquet, COMPRESSION zstd, PARTITION_BY (_piece), FIELD_IDS {columns.field_ids(schema)})""")
        for path, measures in _measured(db, schema, sorted(folder.glob("*/*"))).items():
            day = date.fromisoformat(path.parent.name.partition("=")[2])
            # A name is never used twice, as readers cache files by name. Opening rows of raw belong to its first day.
            name = f"{days[max(day, min(days))]}-{secrets.token_hex(4)}.parquet"
            location = f"{table.location()}/data/{f'{contents.day_column}={day}/' if spec.fields else ''}{name}"
            with path.open("rb") as written, table.io.new_output(location).create() as stored:
                shutil.copyfileobj(written, stored, 1 << 22)
            file = DataFile.from_args(
                content=DataFileContent.DATA,
                file_path=location,
                file_format=FileFormat.PARQUET,
                partition=Record(date_to_days(day)) if spec.fields else Record(),
                file_size_in_bytes=path.stat().st_size,
                **measures,
            )
            file.spec_id = spec.spec_id
            yield file


def without_values(file: DataFile) -> DataFile:
    """For the record of a removed file, which outlives it. Its bounds are values, which an erasure may be after."""
    kept = ("content", "file_path", "file_format", "partition", "file_size_in_bytes", "record_count")
    bare = DataFile.from_args(**{name: getattr(file, name) for name in kept})
    bare.spec_id = file.spec_id
    return bare


def _measured(db: sql.Connection, schema: Schema, paths: list[Path]) -> dict[Path, dict[str, Any]]:
    if not paths:
        return {}
    fields = [field for field in schema.fields if type(field.field_type) in _AS_BOUND]
    measures = ["_piece", "count(*)"]
    for field in fields:
        name, as_bound = sql.name(field.name), _AS_BOUND[type(field.field_type)].format
        measures += [f"count({name})", as_bound(f"min({name})"), as_bound(f"max({name})")]
    scan = f"read_parquet({sql.files(paths)}, hive_partitioning = false, filename = '_piece')"
    measured = {}
    for path, rows, *found in db.execute(f"SELECT {', '.join(measures)} FROM {scan} GROUP BY 1").fetchall():
        nulls, lower, upper = {}, {}, {}
        for field, filled, low, high in zip(fields, found[::3], found[1::3], found[2::3], strict=True):
            nulls[field.field_id] = rows - filled
            if isinstance(low, str):
                low, high = low[:_BOUND_LENGTH], truncate_upper_bound_text_string(high, _BOUND_LENGTH)
            if high is not None:
                kind = cast(types.PrimitiveType, field.field_type)
                lower[field.field_id], upper[field.field_id] = to_bytes(kind, low), to_bytes(kind, high)
        measured[Path(path)] = {
            "record_count": rows,
            "value_counts": dict.fromkeys(nulls, rows),
            "null_value_counts": nulls,
            "lower_bounds": lower,
            "upper_bounds": upper,
        }
    return measured
