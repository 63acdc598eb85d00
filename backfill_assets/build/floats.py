"""A model's floats count to 13 digits: beyond that, a sum depends on the order in which threads finish."""

from typing import Any

from backfill_assets import sql

DIGITS = 13
TYPES = {"DOUBLE", "FLOAT"}


def rounded(column: str, kind: str, digits: int = DIGITS) -> tuple[str, str]:
    """A column with each float in it, however deeply nested, as text of so many digits; and the type of that."""
    if not any(name in kind for name in TYPES):
        return column, kind
    import duckdb

    return _rounded(column, duckdb.sqltype(kind), digits), "VARCHAR" if kind in TYPES else "ANY"


def _rounded(value: str, kind: Any, digits: int, depth: int = 0) -> str:
    def fields(of: str, types: list[tuple[str, Any]]) -> list[str]:
        return [
            _rounded(f"struct_extract_at({of}, {n})", child, digits, depth + 1) for n, (_, child) in enumerate(types, 1)
        ]

    item = f"_item_{depth}"
    if kind.id in {"double", "float"}:
        return f"printf('%.{digits}g', CASE WHEN isnan({value}) THEN 'nan'::DOUBLE ELSE {value} + 0.0 END)"
    if kind.id in {"list", "array"}:
        return f"list_transform({value}, lambda {item}: {_rounded(item, kind.children[0][1], digits, depth + 1)})"
    if kind.id == "map":
        return f"list_transform(map_entries({value}), lambda {item}: row({', '.join(fields(item, kind.children))}))"
    if kind.id in {"struct", "tuple"}:
        return f"row({', '.join([f'{value} IS NULL', *fields(value, kind.children)])})"
    if kind.id == "union":
        members = (
            _rounded(f"union_extract({value}, {sql.literal(tag)})", child, digits, depth + 1)
            for tag, child in kind.children[1:]
        )
        return f"row(union_tag({value})::VARCHAR, {', '.join(members)})"
    return value
