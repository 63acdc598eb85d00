"""DuckDB's columns as Iceberg's: their types, their field ids, and their values."""

from collections.abc import Iterator, Mapping
from itertools import count
from typing import Any

from duckdb.sqltypes import DuckDBPyType
from pyiceberg import types
from pyiceberg.schema import Schema, assign_fresh_schema_ids
from pyiceberg.types import DecimalType, IcebergType, ListType, MapType, NestedField, StructType

from backfill_assets import sql

Columns = Mapping[str, DuckDBPyType]

_SCALARS: dict[IcebergType, list[str]] = {
    types.BooleanType(): ["boolean"],
    types.IntegerType(): ["integer", "tinyint", "utinyint", "smallint", "usmallint"],
    types.LongType(): ["bigint", "uinteger"],
    types.FloatType(): ["float"],
    types.DoubleType(): ["double"],
    types.DateType(): ["date"],
    types.TimeType(): ["time"],
    types.TimestampType(): ["timestamp", "timestamp_s", "timestamp_ms"],
    types.TimestamptzType(): ["timestamp with time zone"],
    types.BinaryType(): ["blob"],
    types.StringType(): ["varchar"],
}
"""Each with the DuckDB types that it holds exactly. The first of those is how it is written."""
_BY_ID = {id: kind for kind, ids in _SCALARS.items() for id in ids} | {"ubigint": DecimalType(20, 0)}
_ENDS_OF_TIME = {"-infinity": "0001-01-01 00:00:00+00", "infinity": "9999-12-31 23:59:59.999999+00"}


def schema_for(columns: Columns, earlier: Schema | None = None, last_id: int = 0) -> Schema:
    """A column keeps its earlier field id if it keeps its type, so that files which have it can stay."""
    ids, known = count(last_id + 1), {field.name: field for field in earlier.fields} if earlier else {}
    fields = []
    for name, kind in columns.items():
        is_kept = name in known and _but_for_ids(known[name]) == _but_for_ids(_field(name, kind, count(1)))
        fields.append(known[name] if is_kept else _field(name, kind, ids))
    return Schema(*fields)


def values(schema: Schema) -> str:
    """A select list that gives each column its type here."""
    return ", ".join(f"{_value(sql.name(f.name), f.field_type)} AS {sql.name(f.name)}" for f in schema.fields)


def duckdb_type(kind: IcebergType) -> str:
    if isinstance(kind, StructType):
        fields = (f"{sql.name(field.name)} {duckdb_type(field.field_type)}" for field in kind.fields)
        return f"STRUCT({', '.join(fields)})"
    if isinstance(kind, ListType):
        return f"{duckdb_type(kind.element_type)}[]"
    if isinstance(kind, MapType):
        return f"MAP({duckdb_type(kind.key_type)}, {duckdb_type(kind.value_type)})"
    if isinstance(kind, DecimalType):
        return f"DECIMAL({kind.precision},{kind.scale})"
    return _SCALARS[kind][0].upper()


def field_ids(schema: Schema) -> str:
    """DuckDB's FIELD_IDS option. Iceberg's readers find a column by its id, and not by its name."""
    return "{" + ", ".join(map(_field_id, schema.fields)) + "}"


def _field_id(field: NestedField) -> str:
    kind = field.field_type
    inner: tuple[NestedField, ...] = ()
    if isinstance(kind, StructType):
        inner = kind.fields
    elif isinstance(kind, ListType):
        inner = (kind.element_field,)
    elif isinstance(kind, MapType):
        inner = (kind.key_field, kind.value_field)
    ids = f"{{__duckdb_field_id: {field.field_id}, {', '.join(map(_field_id, inner))}}}" if inner else field.field_id
    return f"{sql.name(field.name)}: {ids}"


def _field(name: str, kind: DuckDBPyType, ids: Iterator[int]) -> NestedField:
    return NestedField(next(ids), name, _type(kind, ids), required=False)


def _type(kind: DuckDBPyType, ids: Iterator[int]) -> IcebergType:
    """What Iceberg has no type for, or not every engine reads, is text: an interval, a UUID, nanoseconds."""
    if kind.id not in {"decimal", "struct", "list", "array", "map"}:
        return _BY_ID.get(kind.id, types.StringType())
    parts: dict[str, Any] = dict(kind.children)
    if kind.id == "decimal":
        return DecimalType(parts["precision"], parts["scale"])
    if kind.id == "struct":
        return StructType(*(_field(name, part, ids) for name, part in parts.items()))
    if kind.id == "map":
        return MapType(next(ids), _type(parts["key"], ids), next(ids), _type(parts["value"], ids), value_required=False)
    return ListType(next(ids), _type(parts["child"], ids), element_required=False)


def _but_for_ids(field: NestedField) -> Schema:
    return assign_fresh_schema_ids(Schema(field))


def _value(column: str, kind: IcebergType) -> str:
    """Iceberg has no infinite dates. Warehouses write the first and last day of the calendar for them."""
    name = duckdb_type(kind)
    value = f"{column}::{name}"
    if name not in {"DATE", "TIMESTAMP", "TIMESTAMP WITH TIME ZONE"}:
        return value
    ends = " ".join(f"WHEN '{infinite}'::{name} THEN '{end}'::{name}" for infinite, end in _ENDS_OF_TIME.items())
    return f"CASE {value} {ends} ELSE {value} END"
