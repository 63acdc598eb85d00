"""DuckDB's values as PostgreSQL's: a column's type there, and the text that COPY reads for it."""

from typing import Any, NamedTuple

from duckdb.sqltypes import DuckDBPyType

from backfill_assets import sql

# Spelt as PostgreSQL's format_type() does, so that a changed type can be told from an unchanged one.
_SCALARS = {
    "boolean": ["boolean"],
    "smallint": ["tinyint", "utinyint", "smallint"],
    "integer": ["usmallint", "integer"],
    "bigint": ["uinteger", "bigint"],
    "numeric": ["ubigint", "hugeint", "uhugeint", "bignum"],
    "real": ["float"],
    "double precision": ["double"],
    "date": ["date"],
    "time without time zone": ["time"],
    "time with time zone": ["time with time zone"],
    "timestamp without time zone": ["timestamp", "timestamp_s", "timestamp_ms", "timestamp_ns"],
    "timestamp with time zone": ["timestamp with time zone"],
    "interval": ["interval"],
    "uuid": ["uuid"],
    "bytea": ["blob"],
}
_BY_ID = {id: kind for kind, ids in _SCALARS.items() for id in ids}
_NESTED = {"struct", "map", "union", "list", "array", "variant"}


class PostgresColumn(NamedTuple):
    type: str
    text: str
    """DuckDB SQL for the value as text."""


def column(name: str, kind: DuckDBPyType) -> PostgresColumn:
    value = sql.name(name)
    if kind.id in {"list", "array"} and (item := _children(kind)["child"]).id not in _NESTED:
        inner = _scalar("item", item)
        quoted = f"""coalesce('"' || replace(replace({inner.text}, '\\', '\\\\'), '"', '\\"') || '"', 'NULL')"""
        items = f"array_to_string(list_transform({value}, lambda item: {quoted}), ',')"
        return PostgresColumn(
            f"{inner.type}[]", f"CASE WHEN {value} IS NOT NULL THEN '{{' || coalesce({items}, '') || '}}' END"
        )
    return _scalar(value, kind)


def _scalar(value: str, kind: DuckDBPyType) -> PostgresColumn:
    if kind.id in _NESTED:
        return PostgresColumn("jsonb", f"to_json({value})::VARCHAR")
    if kind.id == "blob":
        return PostgresColumn("bytea", f"'\\x' || hex({value})")
    if kind.id == "decimal":
        return PostgresColumn("numeric({precision},{scale})".format(**_children(kind)), f"{value}::VARCHAR")
    return PostgresColumn("jsonb" if str(kind) == "JSON" else _BY_ID.get(kind.id, "text"), f"{value}::VARCHAR")


def _children(kind: DuckDBPyType) -> dict[str, Any]:
    return dict(kind.children)
