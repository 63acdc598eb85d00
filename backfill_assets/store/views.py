"""The SQL that reads versions as a table."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import date
from itertools import chain
from operator import attrgetter

from backfill_assets import sql
from backfill_assets.core.versions import Shape, Tables, Version, Versions
from backfill_assets.store import parts
from backfill_assets.store.files import Store

TRACE = (("_batch", "INTEGER"), ("_row", "BIGINT"), ("_landed_at", "TIMESTAMP WITH TIME ZONE"))
"""Where a raw or staging row came from. Readers see these; models and fingerprints do not."""
OWN_DAY = "_written_"
"""Goes before the name of a dbt model's own column `day`, if that is not its rows' day as a date."""
IS_ON_ITS_DAY = "_is_on_its_day"
"""False for a row of a dbt model that has no covered day. It is kept on the first, and is in no figure."""
SHARED = ".days.parquet"
"""Ends the name of a file that holds several small days, since opening a file costs as much as reading 5,000 rows."""


def select(store: Store, table: Versions, days: Iterable[date] | None = None, *, trace: bool = False) -> str:
    """A query for a table's rows on some days, or on all. The columns are the same whichever days are read.

    A dimension's days are those on which its rows begin, and its `valid_to` is right only if all are read.
    """
    chosen = table.values() if days is None else [table[day] for day in sorted(set(days)) if day in table]
    by_shape: dict[str, list[Version]] = defaultdict(list)
    for version in chosen:
        by_shape[version.shape_json].append(version)
    parts = [_select(store, version.shape, by_shape[text], trace) for text, version in _shapes(table).items()]
    return " UNION ALL BY NAME ".join(f"({part})" for part in parts) if len(parts) > 1 else parts[0]


def as_written(table: Versions, query: str) -> str:
    """A query for a dbt model's rows, without the `day` that was added to them."""
    if not table or "day" not in table[max(table)].shape.hidden:
        return query
    return without_added_day(columns(table), query)


def without_added_day(names: Iterable[str], query: str) -> str:
    return f"SELECT {written_columns(names)} FROM ({query})"


def written_columns(names: Iterable[str]) -> str:
    own = (name for name in names if name not in {"day", IS_ON_ITS_DAY})
    return ", ".join(f"{sql.name(name)} AS {sql.name(name.removeprefix(OWN_DAY))}" for name in own)


def for_readers(store: Store, table: Versions) -> str:
    return as_written(table, select(store, table, trace=True))


def files_of(store: Store, versions: Iterable[Version]) -> str | None:
    """A scan of the versions' rows as they are stored, hidden columns included."""
    days: dict[str, list[date]] = defaultdict(list)
    for version in versions:
        for name in version.detail.get("files", ()):
            days[name].append(version.day)
    own = [name for name in days if not name.endswith(SHARED)]
    if not (shared := {name: first_piece(name) for name in days if name.endswith(SHARED)}):
        return sql.parquet(store.paths(own)) if own else None
    pieces = sql.members((first + day.toordinal() for name, first in shared.items() for day in days[name]), "BIGINT")
    scan = f"SELECT * EXCLUDE (_piece) FROM {sql.parquet(store.paths(shared))} WHERE _piece IN ({pieces})"
    return f"(FROM {sql.parquet(store.paths(own))} UNION ALL {scan})" if own else f"({scan})"


def first_piece(name: str) -> int:
    """In a shared file, `_piece` is this plus the day's ordinal. It tells a day's rows from those it has elsewhere."""
    return int(name.rpartition("/")[2][:10], 16) << 22


def columns(table: Versions) -> dict[str, str]:
    """A table's columns and types, as models see them."""
    types: dict[str, str] = {}
    for version in _shapes(table).values():
        types = types | dict(version.shape.columns) | types
    return types


def create(db: sql.Connection, store: Store, tables: Tables, native: Iterable[str] = ()) -> None:
    """Give each table its name in a database, as readers see it."""
    for table, days in tables.items():
        if days:
            define(db, table, for_readers(store, days), "TABLE" if table in native else "VIEW")


def define(db: sql.Connection, table: str, query: str, kind: str = "VIEW") -> None:
    schema = sql.name(table.partition(".")[0])
    if table.startswith("main."):  # A working table of the same name would be found first.
        db.execute(f"DROP TABLE IF EXISTS temp.{sql.table(table)}")
    db.execute(f"CREATE SCHEMA IF NOT EXISTS {schema}; CREATE OR REPLACE {kind} {sql.table(table)} AS {query}")


def nothing(columns: Iterable[tuple[str, str]]) -> str:
    """A query with these columns and no rows."""
    return f"SELECT {', '.join(f'NULL::{kind} AS {sql.name(name)}' for name, kind in columns)} WHERE false"


def _shapes(table: Versions) -> dict[str, Version]:
    """A version of each shape. The newest is first, so that the columns come in today's order."""
    is_uniform = len(set(map(attrgetter("shape_json"), table.values()))) == 1
    days = [next(iter(table))] if is_uniform else sorted(table, reverse=True)
    return {table[day].shape_json: table[day] for day in days}


def _select(store: Store, shape: Shape, versions: list[Version], trace: bool) -> str:
    shown = list(shape.columns)
    if trace and shape.layout != "model":
        shown += [("_extra", "JSON"), *TRACE] if shape.layout == "raw" else TRACE
    scan = files_of(store, versions)
    if scan is None:
        return nothing(shown)
    stored = {name: sql.name(name) for name, _ in shown}
    rest = ""
    if shape.layout == "raw":
        # Raw is not a copy: it is the landed files, cut to the admitted slices.
        stored["day"] = "_day"
        rest = f"WHERE {admitted_sql(versions)}"
    elif shape.layout == "dimension":
        stored["valid_to"] = f"lead(valid_from) OVER (PARTITION BY {sql.names(shape.key)} ORDER BY _order)"
        rest = "QUALIFY NOT _deleted"
    return (
        f"SELECT {', '.join(f'{stored[name]}::{kind} AS {sql.name(name)}' for name, kind in shown)} FROM {scan} {rest}"
    )


def admitted_sql(raw: Iterable[Version]) -> str:
    """The condition that a landed row is in one of these versions of a raw table."""
    details = [version.detail for version in raw]
    label = next((detail["label"] for detail in details if "label" in detail), [])
    return parts.among_sql(chain.from_iterable(detail.get("slices", ()) for detail in details), label)
