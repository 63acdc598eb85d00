"""The SQL that tells whether a row is in a request's scope."""

from collections.abc import Iterable, Mapping

from backfill_assets import sql
from backfill_assets.core.scopes import Scope, values_of
from backfill_assets.store.parts import text_sql


def as_typed(db: sql.Connection, values: Iterable[str], kind: str) -> list[str]:
    """Those values that a column of this type can hold, as it spells them. The empty one stands for null."""

    def spelt(value: str) -> str | None:
        text = sql.literal(value)
        typed = f"TRY_CAST({text} AS {kind})"
        # A cast rounds, and 1.5 must not pass for tenant 2.
        is_rounded = f"TRY_CAST({text} AS DOUBLE) <> TRY_CAST({typed}::VARCHAR AS DOUBLE)"
        found: str | None = sql.value(db, f"SELECT if({is_rounded}, NULL, {typed}::VARCHAR)")
        return found

    return [text for value in values if (text := spelt(value) if value else "") is not None]


def inside_sql(db: sql.Connection, scope: Scope, columns: Mapping[str, str]) -> str:
    """The condition for rows with these columns and types. It is never null, and is false if they have none of its."""
    conditions = []
    for name, values in values_of(scope, columns).items():
        texts = as_typed(db, values, columns[name])
        conditions.append(f"{text_sql([name])} IN ({', '.join(map(sql.literal, texts))})" if texts else "false")
    return " AND ".join(conditions) or "false"
